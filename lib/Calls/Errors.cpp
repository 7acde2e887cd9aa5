//===- Errors.cpp - How errors speak of tensors ---------------------------===//

#include "Errors.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace gg;
using llvm::ArrayRef;

std::string calls::describe(GgType type) {
  constexpr const char *kNames[] = {
      "absent", "bfloat16",      "float16",         "float32",        "int32",           "int64",
      "uint8",  "float8_e4m3fn", "float8_e4m3fnuz", "float8_e8m0fnu", "float4_e2m1fn_x2"};
  return size_t(type) < std::size(kNames) ? kNames[type] : std::to_string(type);
}

std::string calls::describe(ArrayRef<int64_t> shape) {
  return llvm::formatv("[{0}]", llvm::iterator_range(shape));
}

std::string calls::describe(GgType type, ArrayRef<int64_t> shape) {
  return describe(type) + (type == GG_ABSENT ? "" : " of shape " + describe(shape));
}

std::string calls::either(ArrayRef<GgType> types) {
  return llvm::join(llvm::map_range(types, [](GgType type) { return describe(type); }), " or ");
}

Status calls::checkNoRepeats(const std::string &name, const Tensor &tensor) {
  llvm::SmallVector<std::pair<int64_t, int64_t>, GG_MAX_RANK> dims;
  for (auto [stride, size] : llvm::zip(tensor.strides, tensor.shape))
    dims.emplace_back(stride, size);
  llvm::sort(dims);
  int64_t reach = 0;
  for (const auto &[stride, size] : dims) {
    if (size > 1 && stride <= reach && !tensor.isEmpty())
      return invalidArgument("elements of " + name + " share memory: its shape is " +
                             describe(tensor.shape) + " and its strides are " +
                             describe(tensor.strides));
    reach += (size - 1) * stride;
  }
  return {};
}
