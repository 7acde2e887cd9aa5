//===- Tensor.cpp - An operand in the host's memory -----------------------===//

#include "Tensor.h"

#include "llvm/ADT/APFloat.h"

#include <cmath>
#include <cstring>

using namespace gg;
using namespace gg::run;
using llvm::APFloat;

static const llvm::fltSemantics *semanticsOf(llvm::StringRef type) {
  if (type == "bf16")
    return &APFloat::BFloat();
  if (type == "f16")
    return &APFloat::IEEEhalf();
  return type == "f32" ? &APFloat::IEEEsingle() : nullptr;
}

Tensor::Tensor(const BufferPlan &plan, llvm::ArrayRef<int64_t> sizes)
    : elementSize(elementBytes(plan.type)), contiguousDim(plan.contiguousDim),
      semantics(semanticsOf(plan.type)) {
  if (sizes.empty())
    return;
  shape.rank = int64_t(sizes.size());
  llvm::copy(sizes, shape.sizes);
  shape.strides[contiguousDim] = 1;
  uint64_t step = llvm::alignTo(sizes[contiguousDim], std::max(plan.alignment / elementSize, 1));
  needed = double(step) * elementSize;
  for (int dim = int(shape.rank) - 1; dim >= 0; --dim) {
    if (dim == contiguousDim)
      continue;
    shape.strides[dim] = int64_t(step);
    step *= sizes[dim];
    needed *= double(sizes[dim]);
  }
}

void Tensor::allocate() {
  Chunk nan;
  std::memset(nan.bytes, 0xff, sizeof(nan));
  memory.assign(llvm::divideCeil(size_t(needed), sizeof(Chunk)), nan);
  if (elementSize == 2)
    for (uint32_t bits = 0; bits < 1 << 16; ++bits)
      halves.push_back(APFloat(*semantics, llvm::APInt(16, bits)).convertToFloat());
}

GgBuffer Tensor::view() {
  GgBuffer buffer = shape;
  buffer.data = memory.data();
  return buffer;
}

void Tensor::store(int64_t offset, uint64_t bits) {
  std::memcpy(reinterpret_cast<char *>(memory.data()) + offset * elementSize, &bits, elementSize);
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
  std::array<uint64_t, 4096> palette;
  for (uint64_t &bits : palette) {
    APFloat value(std::ldexp(double(random() >> 11), -52) - 1);
    bool inexact = false;
    value.convert(*semantics, APFloat::rmNearestTiesToEven, &inexact);
    bits = value.bitcastToAPInt().getZExtValue();
  }
  fill(shape, 0, [&] { return palette[random() % palette.size()]; });
}

void Tensor::fillIntegers(llvm::ArrayRef<int64_t> values) {
  fill(shape, 0, [&] { return values.consume_front(); });
}

void Tensor::poison(int dim, int64_t first, int64_t batch) {
  GgBuffer part = shape;
  part.sizes[dim] -= first;
  if (shape.rank == 3)
    part.sizes[0] = 1;
  fill(part, batch * shape.strides[0] + first * shape.strides[dim], [] { return UINT64_MAX; });
}

int64_t Tensor::offset(llvm::StringRef symbols, const Index &index) const {
  int64_t offset = 0;
  for (size_t dim = 0; dim < symbols.size(); ++dim)
    offset += index[axisOf(symbols[dim])] * shape.strides[dim];
  return offset;
}

int64_t Tensor::stride(llvm::StringRef symbols, Axis axis) const {
  Index step{};
  step[axis] = 1;
  return offset(symbols, step);
}

float Tensor::operator[](int64_t offset) const {
  const char *address = reinterpret_cast<const char *>(memory.data()) + offset * elementSize;
  if (elementSize == 2) {
    uint16_t bits = 0;
    std::memcpy(&bits, address, sizeof(bits));
    return halves[bits];
  }
  float value = 0;
  std::memcpy(&value, address, sizeof(value));
  return value;
}

double Tensor::roundingError(double value) const {
  const double smallestNormal = std::ldexp(1.0, APFloat::semanticsMinExponent(*semantics));
  return std::ldexp(std::max(std::abs(value), smallestNormal),
                    -int(APFloat::semanticsPrecision(*semantics)));
}
