//===- Copies.cpp - Between a caller's layout and a kernel's --------------===//
//
// All sizes are dynamic, so a few kernels serve every call.
//
//===----------------------------------------------------------------------===//

#include "Planner.h"
#include "gg/Dialect/GroupedMM/Programs.h"

using namespace mlir;
using namespace gg;
using namespace gg::calls;

namespace {

/// With a last dimension for the bytes of an element.
Tensor asBytes(const Tensor &tensor) {
  Tensor bytes = tensor;
  for (int64_t &stride : bytes.strides)
    stride *= tensor.itemBytes();
  bytes.shape.push_back(tensor.itemBytes());
  bytes.strides.push_back(1);
  bytes.type = GG_BYTE;
  return bytes;
}

/// A tensor with no contiguous dimension gets one, of length 1.
Argument toArgument(Tensor tensor) {
  const std::string dims(tensor.rank(), '?');
  const int64_t bytes = tensor.itemBytes();
  tensor.type = bytes == 1 ? GG_BYTE : bytes == 2 ? GG_BF16 : bytes == 4 ? GG_I32 : GG_I64;
  if (tensor.rank() == 1 && tensor.strides[0] == 1)
    return {tensor, {}, dims, "?"};
  if (tensor.rank() > 1)
    if (const std::optional<Layout> layout = Matrices{tensor}.inPlace())
      return {tensor, *layout, dims, "?"};
  return {tensor.unsqueezed(tensor.rank()), {}, dims + "_", "?"};
}

} // namespace

void Planner::copy(const Tensor &from, const Tensor &to) {
  if (from.isEmpty())
    return;
  const bool bytes = !from.isOnElements() || !to.isOnElements();
  const int rank = from.rank() + int(bytes);
  Function function = {
      "copy", {toArgument(bytes ? asBytes(from) : from), toArgument(bytes ? asBytes(to) : to)}, {}};
  function.updatesLast = true;
  const int read = function.inputs[0].tensor.rank(), written = function.inputs[1].tensor.rank();
  if (std::max(read, written) > GG_MAX_RANK)
    return (void)fail("a tensor of rank 4 needs a contiguous dimension");
  launch(std::move(function), [&](ImplicitLocOpBuilder &b, ArrayRef<Value> given, ArrayRef<Type>) {
    b.getInsertionBlock()->getParentOp()->setAttr(grouped_mm::kKernelAttribute, b.getUnitAttr());
    SmallVector<AffineExpr> position;
    for (int dim = 0; dim < read; ++dim)
      position.push_back(dim < rank ? b.getAffineDimExpr(dim) : b.getAffineConstantExpr(0));
    return Values{grouped_mm::buildCopy(b, given[0], given[1],
                                        AffineMap::get(written, 0, position, b.getContext()))};
  });
}
