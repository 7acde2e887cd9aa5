//===- LoopBuilder.h - Loops and scalars on tensors, in few words ---*- C++ -*-===//

#ifndef GG_LIB_CONVERSION_GROUPEDMMTOLINALG_LOOPBUILDER_H
#define GG_LIB_CONVERSION_GROUPEDMMTOLINALG_LOOPBUILDER_H

#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinTypes.h"

namespace gg::portable {

using mlir::Value;
using Values = llvm::SmallVector<Value>;

/// An index, a condition or an f32, with operators that build `arith` ops. Indices are signed.
struct Scalar {
  mlir::ImplicitLocOpBuilder *b;
  Value value;

  operator Value() const { return value; }

  Scalar operator+(Value other) const;
  Scalar operator-(Value other) const;
  Scalar operator*(Value other) const;
  Scalar operator/(Value other) const;
  Scalar operator%(Value other) const;
  Scalar operator<(Value other) const;
  Scalar operator<=(Value other) const;
  Scalar operator&(Value other) const;
  Scalar operator|(Value other) const;
  Scalar is(Value other) const;
  /// Of floats, these two keep NaN.
  Scalar min(Value other) const;
  Scalar max(Value other) const;
  /// Whether an index is from 0 up to, but not including, `end`.
  Scalar indexes(Value end) const;
  Scalar ceilDiv(int64_t divisor) const;
  Scalar select(Value ifTrue, Value ifFalse) const;
};

using Position = llvm::SmallVector<Scalar, 4>;

class LoopBuilder : public mlir::ImplicitLocOpBuilder {
public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;

  Scalar operator()(Value value) { return {this, value}; }
  Scalar operator()(int64_t index);
  Scalar number(double f32);
  Scalar truth(bool condition);
  /// Every bit is zero.
  Value zero(mlir::Type element);

  /// An integer as an index, or a float as f32.
  Scalar widen(Value element);
  /// The reverse.
  Value narrow(Value scalar, mlir::Type element);

  /// A negative `dim` counts from the end.
  Scalar size(Value tensor, int64_t dim);
  Value element(Value tensor, llvm::ArrayRef<Scalar> at);
  Scalar read(Value tensor, llvm::ArrayRef<Scalar> at) { return widen(element(tensor, at)); }
  Value write(Value scalar, Value tensor, llvm::ArrayRef<Scalar> at);

  /// Runs `then` only where the condition holds.
  Values when(Value condition, llvm::function_ref<Values()> then, mlir::ValueRange otherwise);
  Scalar when(Value condition, llvm::function_ref<Value()> then, Value otherwise);
  Values loop(Value from, Value to, mlir::ValueRange start,
              llvm::function_ref<Values(Scalar, mlir::ValueRange)> step);
  Scalar reduce(Value from, Value to, Value start, llvm::function_ref<Value(Scalar, Scalar)> step);

  /// A tensor of these sizes whose elements are not set.
  Value empty(llvm::ArrayRef<mlir::OpFoldResult> sizes, mlir::Type element);
  /// One of a result's type. Its sizes must follow from the op's operands.
  Value emptyLike(Value result);
  Value fill(Value tensor, Value scalar);
  /// A parallel `linalg.generic`. `body` is given the position, and the elements there of `inputs`
  /// and of `into`. Its result is narrowed.
  Value map(mlir::ValueRange inputs, Value into,
            llvm::function_ref<Value(const Position &, mlir::ValueRange)> body);
  Value generate(Value into, llvm::function_ref<Value(const Position &)> body);
};

} // namespace gg::portable

#endif // GG_LIB_CONVERSION_GROUPEDMMTOLINALG_LOOPBUILDER_H
