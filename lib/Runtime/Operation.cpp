//===- Operation.cpp - The types of the typed calls -----------------------===//

#include "gg/Runtime/Operation.h"

#include <algorithm>

using namespace gg;

std::string_view gg::spell(GgType type) {
  constexpr std::string_view kNames[] = {"",           "bf16",      "f16",     "f32",
                                         "i32",        "i64",       "i8",      "f8E4M3FN",
                                         "f8E4M3FNUZ", "f8E8M0FNU", "f4E2M1FN"};
  return size_t(type) < std::size(kNames) ? kNames[type] : "";
}

int64_t gg::bytesOf(GgType type) { return elementBytes(spell(type)); }

int64_t gg::spanOf(const GgTensor &tensor) {
  GgBuffer buffer = {nullptr, tensor.rank, {}, {}};
  std::copy_n(tensor.sizes, tensor.rank, buffer.sizes);
  std::copy_n(tensor.strides, tensor.rank, buffer.strides);
  return spanOf(buffer, int(8 * bytesOf(GgType(tensor.type))));
}
