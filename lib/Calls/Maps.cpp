//===- Maps.cpp - Small kernels that compute each element of their results -===//

#include "Maps.h"

#include "gg/Dialect/GroupedMM/Programs.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace gg;
using namespace gg::calls;

Index MapBuilder::position(int dim) { return {*this, linalg::IndexOp::create(*this, dim)}; }

Index MapBuilder::sizeOf(int input) {
  return {*this, tensor::DimOp::create(*this, inputs[input], 0)};
}

Value MapBuilder::read(int input, ValueRange at) {
  return tensor::ExtractOp::create(*this, inputs[input], at);
}

Index MapBuilder::toIndex(Value integer) {
  return {*this, arith::IndexCastOp::create(*this, getIndexType(), integer)};
}

Index MapBuilder::choose(Value condition, Index then, Index otherwise) {
  return {*this, arith::SelectOp::create(*this, condition, then.value, otherwise.value)};
}

/// The results become inputs that are updated in place, as nothing else tells their sizes.
void calls::launchMap(Planner &planner, Function function,
                      function_ref<Values(MapBuilder &)> element) {
  const size_t count = function.results.size();
  const int rank = function.results.front().tensor.rank();
  function.inputs.append(std::exchange(function.results, {}));
  function.updatesLast = true;
  planner.launch(std::move(function), [&](ImplicitLocOpBuilder &b, ArrayRef<Value> given,
                                          ArrayRef<Type>) {
    b.getInsertionBlock()->getParentOp()->setAttr(grouped_mm::kKernelAttribute, b.getUnitAttr());
    const ValueRange results = given.take_back(count);
    return Values(linalg::GenericOp::create(
                      b, results.getTypes(), ValueRange(), results,
                      SmallVector<AffineMap>(count, b.getMultiDimIdentityMap(rank)),
                      SmallVector<utils::IteratorType>(rank, utils::IteratorType::parallel),
                      [&](OpBuilder &inner, Location at, ValueRange) {
                        MapBuilder body = {{at, inner}, given};
                        linalg::YieldOp::create(body, element(body));
                      })
                      .getResults());
  });
}
