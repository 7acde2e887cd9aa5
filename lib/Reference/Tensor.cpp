//===- Tensor.cpp - A buffer in the host's memory -------------------------===//

#include "Tensor.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/StringSwitch.h"

#include <cmath>
#include <cstring>
#include <numeric>

using namespace gg;
using namespace gg::trial;
using llvm::APFloat;

static const llvm::fltSemantics *semanticsNamed(llvm::StringRef type) {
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

int64_t trial::countElements(At sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), int64_t(1), std::multiplies<>());
}

int64_t trial::flatten(At position, At sizes) {
  int64_t number = 0;
  for (size_t dim = 0; dim < sizes.size(); ++dim)
    number = number * sizes[dim] + position[dim];
  return number;
}

Position trial::unflatten(int64_t number, At sizes) {
  Position position(sizes.size());
  for (size_t dim = sizes.size(); dim-- > 0; number /= sizes[dim])
    position[dim] = number % sizes[dim];
  return position;
}

void Box::forEach(llvm::function_ref<void(At)> use) const {
  if (!std::equal(first.begin(), first.end(), end.begin(), std::less<>()))
    return;
  for (Position at = first;;) {
    use(at);
    size_t dim = at.size();
    for (; dim > 0 && ++at[dim - 1] == end[dim - 1]; --dim)
      at[dim - 1] = first[dim - 1];
    if (dim == 0)
      return;
  }
}

Tensor::Tensor(const BufferPlan &plan, At sizes)
    : semantics(semanticsNamed(plan.type)), width(gg::elementBits(plan.type)),
      contiguousDim(plan.contiguousDim) {
  needed = elementBytes(plan.type);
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

void Tensor::fill(Box box, llvm::ArrayRef<uint64_t> palette, uint64_t seed) {
  if (memory.empty())
    return;
  int64_t length = 1;
  if (!box.first.empty()) {
    length = box.end[contiguousDim] - box.first[contiguousDim];
    box.end[contiguousDim] = box.first[contiguousDim] + 1;
  }
  box.forEach([&](At line) {
    for (int64_t at = offset(line), end = at + length; at < end; ++at) {
      // The finalizer of SplitMix64.
      uint64_t hash = seed + uint64_t(at) * 0x9e3779b97f4a7c15;
      hash = (hash ^ hash >> 30) * 0xbf58476d1ce4e5b9;
      hash = (hash ^ hash >> 27) * 0x94d049bb133111eb;
      store(at, palette[(hash >> 32) * palette.size() >> 32]);
    }
  });
}

void Tensor::fillIntegers(llvm::ArrayRef<int64_t> values) {
  if (!memory.empty())
    Box::whole(sizes()).forEach([&](At at) { store(offset(at), values.consume_front()); });
}

int64_t Tensor::offset(At position) const {
  return std::inner_product(position.begin(), position.end(), shape.strides, int64_t(0));
}

Number Tensor::operator[](At position) const {
  const int64_t at = offset(position);
  const uint8_t *address = reinterpret_cast<const uint8_t *>(memory.data()) + at * width / 8;
  auto read = [&](auto value) {
    std::memcpy(&value, address, sizeof(value));
    return value;
  };
  if (!semantics && width == 4)
    return *address >> (at % 2 * 4) & 0xf;
  if (!semantics) {
    uint64_t bits = 0;
    std::memcpy(&bits, address, width / 8);
    return Number(llvm::SignExtend64(bits, width));
  }
  if (width <= 8)
    return decoded[width == 8 ? *address : (*address >> (at % 2 * 4)) & 0xf];
  return width == 16 ? decoded[read(uint16_t())] : read(float());
}
