//===- Sizes.cpp - Each group's end, from each group's length -------------===//

#include "gg/Dialect/GroupedMM/Sizes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace gg::grouped_mm;

namespace {

/// As an i64, and so small that no sum of sizes overflows.
Value readSize(OpBuilder &b, Location at, Value sizes, Value group) {
  const Value size = tensor::ExtractOp::create(b, at, sizes, group);
  if (!size.getType().isInteger(64))
    return arith::ExtSIOp::create(b, at, b.getI64Type(), size);
  const Value most = arith::ConstantIntOp::create(b, at, kMaxSummedSize, 64);
  const Value least = arith::ConstantIntOp::create(b, at, -kMaxSummedSize, 64);
  return arith::MaxSIOp::create(b, at, arith::MinSIOp::create(b, at, size, most), least);
}

} // namespace

void gg::grouped_mm::sizesToOffsets(OpBuilder &builder, MatmulOp op) {
  if (!op.getSizes())
    return;
  const OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPoint(op);
  const Value sizes = op.getOffsets();
  const Value empty = tensor::EmptyOp::create(builder, op.getLoc(),
                                              tensor::getMixedSizes(builder, op.getLoc(), sizes),
                                              builder.getI64Type());
  auto add = [&](OpBuilder &b, Location at, Value group, ValueRange sum) {
    const Value next = arith::AddIOp::create(b, at, sum[0], readSize(b, at, sizes, group));
    scf::YieldOp::create(b, at, next);
  };
  auto sums = linalg::GenericOp::create(
      builder, op.getLoc(), empty.getType(), ValueRange(), empty, builder.getDimIdentityMap(),
      utils::IteratorType::parallel, [&](OpBuilder &b, Location at, ValueRange) {
        const Value first = arith::ConstantIndexOp::create(b, at, 0);
        const Value one = arith::ConstantIndexOp::create(b, at, 1);
        const Value end = arith::AddIOp::create(b, at, linalg::IndexOp::create(b, at, 0), one);
        const Value zero = arith::ConstantIntOp::create(b, at, 0, 64);
        linalg::YieldOp::create(b, at,
                                scf::ForOp::create(b, at, first, end, one, zero, add).getResults());
      });
  op.getOffsetsMutable().assign(sums.getResult(0));
  op.setSizes(false);
}
