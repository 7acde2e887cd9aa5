//===- Tensor.cpp - An operand in the host's memory -----------------------===//

#include "Tensor.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/StringSwitch.h"

#include <cmath>
#include <cstring>
#include <numeric>

using namespace gg;
using namespace gg::run;
using llvm::APFloat;

static const llvm::fltSemantics *semanticsOf(llvm::StringRef type) {
  return llvm::StringSwitch<const llvm::fltSemantics *>(type)
      .Case("f32", &APFloat::IEEEsingle())
      .Case("bf16", &APFloat::BFloat())
      .Case("f16", &APFloat::IEEEhalf())
      .Case("f8E4M3FN", &APFloat::Float8E4M3FN())
      .Case("f8E4M3FNUZ", &APFloat::Float8E4M3FNUZ())
      .Case("f8E8M0FNU", &APFloat::Float8E8M0FNU())
      .Case("f4E2M1FN", &APFloat::Float4E2M1FN())
      .Default(nullptr);
}

double run::roundingError(double value, const llvm::fltSemantics &type) {
  const double smallestNormal = std::ldexp(1.0, APFloat::semanticsMinExponent(type));
  return std::ldexp(std::max(std::abs(value), smallestNormal),
                    -int(APFloat::semanticsPrecision(type)));
}

Tensor::Tensor(const BufferPlan &plan, llvm::ArrayRef<int64_t> sizes)
    : semantics(semanticsOf(plan.type)), width(gg::elementBits(plan.type)),
      contiguousDim(plan.contiguousDim) {
  if (sizes.empty())
    return;
  shape.rank = int64_t(sizes.size());
  llvm::copy(sizes, shape.sizes);
  shape.strides[contiguousDim] = 1;
  uint64_t step = llvm::alignTo(sizes[contiguousDim], std::max(plan.alignment * 8 / width, 1));
  needed = double(step) * width / 8;
  for (int dim = int(shape.rank) - 1; dim >= 0; --dim) {
    if (dim == contiguousDim)
      continue;
    shape.strides[dim] = int64_t(step);
    step *= sizes[dim];
    needed *= double(sizes[dim]);
  }
}

uint64_t Tensor::nan() const { return semantics == &APFloat::Float8E4M3FNUZ() ? 0x80 : UINT64_MAX; }

void Tensor::allocate() {
  Chunk blank;
  std::memset(blank.bytes, uint8_t(nan()), sizeof(blank));
  memory.assign(llvm::divideCeil(size_t(needed), sizeof(Chunk)), blank);
  for (uint32_t bits = 0; semantics && width <= 16 && bits < 1U << width; ++bits)
    decoded.push_back(float(APFloat(*semantics, llvm::APInt(width, bits)).convertToDouble()));
}

GgBuffer Tensor::view() {
  GgBuffer buffer = shape;
  buffer.data = memory.data();
  return buffer;
}

uint64_t Tensor::encode(double value) const {
  APFloat number(value);
  bool inexact = false;
  number.convert(*semantics, APFloat::rmNearestTiesToEven, &inexact);
  return number.bitcastToAPInt().getZExtValue();
}

void Tensor::store(int64_t offset, uint64_t bits) {
  uint8_t *address = reinterpret_cast<uint8_t *>(memory.data()) + offset * width / 8;
  if (width == 4)
    *address =
        uint8_t(offset % 2 ? (*address & 0xf) | bits << 4 : (*address & 0xf0) | (bits & 0xf));
  else
    std::memcpy(address, &bits, width / 8);
}

void Tensor::fill(const GgBuffer &part, int64_t start, llvm::function_ref<uint64_t()> bits) {
  if (memory.empty())
    return;
  int64_t rows = 1;
  for (int dim = 0; dim < part.rank; ++dim)
    rows *= dim == contiguousDim ? 1 : part.sizes[dim];
  for (int64_t row = 0; row < rows; ++row) {
    int64_t first = start, rest = row;
    for (int dim = int(part.rank) - 1; dim >= 0; --dim) {
      if (dim == contiguousDim)
        continue;
      first += rest % part.sizes[dim] * part.strides[dim];
      rest /= part.sizes[dim];
    }
    for (int64_t column = 0; column < part.sizes[contiguousDim]; ++column)
      store(first + column, bits());
  }
}

void Tensor::fillRandomly(std::mt19937_64 &random) {
  // Rounding each of a billion elements with APFloat would take minutes.
  std::vector<uint64_t> palette;
  for (uint64_t code = 0; width <= 8 && code < decoded.size(); ++code)
    if (!std::isnan(decoded[code]))
      palette.push_back(code);
  while (width > 8 && palette.size() < 4096)
    palette.push_back(encode(std::ldexp(double(random() >> 11), -52) - 1));
  fill(shape, 0, [&] { return palette[(random() >> 32) * palette.size() >> 32]; });
}

void Tensor::fillIntegers(llvm::ArrayRef<int64_t> values) {
  fill(shape, 0, [&] { return values.consume_front(); });
}

void Tensor::poison(int dim, int64_t first, int64_t end, std::optional<int64_t> batch) {
  GgBuffer part = shape;
  part.sizes[dim] = end - first;
  if (batch)
    part.sizes[0] = 1;
  fill(part, batch.value_or(0) * shape.strides[0] + first * shape.strides[dim],
       [&] { return nan(); });
}

int64_t Tensor::offset(llvm::ArrayRef<int64_t> position) const {
  position = position.take_back(shape.rank);
  return std::inner_product(position.begin(), position.end(), shape.strides, int64_t(0));
}

int64_t Tensor::offset(llvm::StringRef symbols, const Index &index) const {
  int64_t offset = 0;
  for (size_t dim = 0; dim < symbols.size(); ++dim)
    offset += index[axisOf(symbols[dim])] * shape.strides[dim];
  return offset;
}

double Tensor::operator[](int64_t offset) const {
  const uint8_t *address = reinterpret_cast<const uint8_t *>(memory.data()) + offset * width / 8;
  if (width <= 8)
    return decoded[width == 8 ? *address : (*address >> (offset % 2 * 4)) & 0xf];
  auto read = [&](auto value) {
    std::memcpy(&value, address, sizeof(value));
    return value;
  };
  if (width == 16)
    return decoded[read(uint16_t())];
  return semantics ? double(read(float())) : double(read(int32_t()));
}
