//===- Scalar.h - Arithmetic on floating-point values in IR -----*- C++ -*-===//

#ifndef GG_DIALECT_GROUPEDMM_SCALAR_H
#define GG_DIALECT_GROUPEDMM_SCALAR_H

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace gg::grouped_mm {

/// A value whose operators build `arith` ops, so that a formula reads as one.
struct Scalar {
  mlir::ImplicitLocOpBuilder &b;
  mlir::Value value;

  operator mlir::Value() const { return value; }
  Scalar like(double number) const {
    return {b, mlir::arith::ConstantOp::create(b, b.getFloatAttr(value.getType(), number))};
  }
  template <typename Op, typename... Others>
  Scalar apply(Others... others) const {
    return {b, Op::create(b, value, mlir::Value(others)...)};
  }
  /// `then` where this compares so with `other`, and else `otherwise`.
  Scalar choose(mlir::arith::CmpFPredicate predicate, Scalar other, Scalar then,
                Scalar otherwise) const {
    const mlir::Value holds = mlir::arith::CmpFOp::create(b, predicate, value, other.value);
    return {b, mlir::arith::SelectOp::create(b, holds, then.value, otherwise.value)};
  }
  /// As another floating-point type.
  Scalar as(mlir::Type type) const {
    const mlir::Type from = value.getType();
    if (from == type)
      return *this;
    if (from.getIntOrFloatBitWidth() < type.getIntOrFloatBitWidth())
      return {b, mlir::arith::ExtFOp::create(b, type, value)};
    const bool asWide = from.getIntOrFloatBitWidth() == type.getIntOrFloatBitWidth();
    return {b, mlir::arith::TruncFOp::create(b, type, asWide ? as(b.getF32Type()).value : value)};
  }
  Scalar operator-() const { return apply<mlir::arith::NegFOp>(); }
};

#define GG_SCALAR_OPERATOR(symbol, Op)                                                             \
  inline Scalar operator symbol(Scalar a, Scalar c) { return a.apply<mlir::arith::Op>(c); }        \
  inline Scalar operator symbol(Scalar a, double c) { return a symbol a.like(c); }                 \
  inline Scalar operator symbol(double a, Scalar c) { return c.like(a) symbol c; }
GG_SCALAR_OPERATOR(+, AddFOp)
GG_SCALAR_OPERATOR(-, SubFOp)
GG_SCALAR_OPERATOR(*, MulFOp)
GG_SCALAR_OPERATOR(/, DivFOp)
#undef GG_SCALAR_OPERATOR

} // namespace gg::grouped_mm

#endif // GG_DIALECT_GROUPEDMM_SCALAR_H
