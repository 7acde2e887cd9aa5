//===- Maps.h - Small kernels that compute each element of their results --*- C++ -*-===//

#ifndef GG_LIB_CALLS_MAPS_H
#define GG_LIB_CALLS_MAPS_H

#include "Planner.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace gg::calls {

/// A signed value of type `index`, whose operators build `arith` ops.
struct Index {
  mlir::ImplicitLocOpBuilder &b;
  mlir::Value value;

  operator mlir::Value() const { return value; }
  Index like(int64_t number) const { return {b, mlir::arith::ConstantIndexOp::create(b, number)}; }
  mlir::Value operator<(Index other) const {
    return mlir::arith::CmpIOp::create(b, mlir::arith::CmpIPredicate::slt, value, other.value);
  }
};

#define GG_INDEX_OPERATOR(symbol, Op)                                                              \
  inline Index operator symbol(Index a, Index c) {                                                 \
    return {a.b, mlir::arith::Op::create(a.b, a.value, c.value)};                                  \
  }                                                                                                \
  inline Index operator symbol(Index a, int64_t c) { return a symbol a.like(c); }
GG_INDEX_OPERATOR(+, AddIOp)
GG_INDEX_OPERATOR(-, SubIOp)
GG_INDEX_OPERATOR(*, MulIOp)
GG_INDEX_OPERATOR(/, DivUIOp)
GG_INDEX_OPERATOR(%, RemUIOp)
#undef GG_INDEX_OPERATOR

/// It stands in the body for one element.
struct MapBuilder : mlir::ImplicitLocOpBuilder {
  Index position(int dim);
  Index sizeOf(int input);
  /// Zero outside the input.
  mlir::Value read(int input, mlir::ValueRange at);
  mlir::Value read(int input, Index at) { return read(input, mlir::ValueRange(at.value)); }
  Index toIndex(mlir::Value integer);
  Index choose(mlir::Value condition, Index then, Index otherwise);

  llvm::ArrayRef<mlir::Value> inputs;
};

/// The results have one shape. `element` gives a value for each.
void launchMap(Planner &planner, Function function,
               llvm::function_ref<Values(MapBuilder &)> element);

} // namespace gg::calls

#endif // GG_LIB_CALLS_MAPS_H
