//===- Elementary.cpp - The hardware's functions, roots and remainders ----===//

#include "Elementary.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <cmath>

using namespace mlir;
using namespace gg;
using namespace gg::tile;
namespace numbers = llvm::numbers;

Elementary::Elementary(Operation *op, Backend backend)
    : e(op), type(op->getResult(0).getType()), words(withElements(type, e.getI32Type())),
      doubles(withElements(type, e.getF64Type())), backend(backend) {}

Value Elementary::hasBit(Value integers, int bit) {
  const Value masked = e.make<arith::AndIOp>(integers, e.number(integers.getType(), 1 << bit));
  return e.make<arith::CmpIOp>(arith::CmpIPredicate::ne, masked, e.number(integers.getType(), 0));
}

Value Elementary::polynomial(Value x, ArrayRef<double> coefficients) {
  Value sum = number(coefficients.front());
  for (const double coefficient : coefficients.drop_front())
    sum = fma(sum, x, number(coefficient));
  return sum;
}

Value Elementary::call(StringRef nvidia, StringRef amd, Value x) {
  const StringAttr name = e.getStringAttr(backend == Backend::NVVM ? nvidia : amd);
  auto scalar = [&](Value element) -> Value {
    return e.make<LLVM::CallIntrinsicOp>(e.getF32Type(), name, element).getResult(0);
  };
  if (!isa<VectorType>(type))
    return scalar(x);
  const Values elements = e.make<vector::ToElementsOp>(x).getResults();
  return e.make<vector::FromElementsOp>(type, llvm::map_to_vector(elements, scalar));
}

Value Elementary::quickExp(Value x) {
  if (backend == Backend::CPU)
    return e.make<math::ExpOp>(x);
  return quickExp2(times(x, number(numbers::log2e)));
}

/// Exact at integers, as the hardware is; upstream's `exp(x ln 2)` is not.
Value Elementary::quickExp2(Value x) {
  if (backend != Backend::CPU)
    return call("llvm.nvvm.ex2.approx.ftz", "llvm.amdgcn.exp2", x);
  x = select(compare(x, How::OGT, 128), number(128), x);
  x = select(compare(x, How::OLT, -127), number(-127), x);
  const Value whole = e.make<math::FloorOp>(x);
  // The low bits of this sum are the biased exponent.
  const Value biased = bits(plus(whole, number(0x1p23 + 127)));
  const Value scale = fromBits(e.make<arith::ShLIOp>(biased, word(23)));
  return times(scale, quickExp(times(minus(x, whole), number(numbers::ln2))));
}

Value Elementary::quickReciprocal(Value x) {
  if (backend == Backend::CPU)
    return over(number(1), x);
  return call("llvm.nvvm.rcp.approx.ftz.f", "llvm.amdgcn.rcp", x);
}

Value Elementary::quickRsqrt(Value x) {
  if (backend == Backend::CPU)
    return quickReciprocal(quickSqrt(x));
  return call("llvm.nvvm.rsqrt.approx.ftz.f", "llvm.amdgcn.rsq", x);
}

Value Elementary::quickSqrt(Value x) {
  if (backend == Backend::CPU)
    return e.make<math::SqrtOp>(x);
  return call("llvm.nvvm.sqrt.approx.ftz.f", "llvm.amdgcn.sqrt", x);
}

Value Elementary::rsqrt(Value x) {
  const Value tiny = isSubnormal(x);
  return times(quickRsqrt(times(x, choice(tiny, 0x1p24, 1))), choice(tiny, 0x1p12, 1));
}

/// One step of Newton's method makes it exact where the root is.
Value Elementary::cbrt(Value x) {
  const Value size = abs(x), rough = quickExp2(times(log2(size), number(1.0 / 3)));
  const Value wide = e.make<arith::ExtFOp>(doubles, rough);
  const Value ratio = over(e.make<arith::ExtFOp>(doubles, size), times(wide, wide));
  const Value excess = e.make<arith::TruncFOp>(type, minus(ratio, wide));
  const Value root = withSign(fma(excess, number(1.0 / 3), rough), x);
  return select(e.make<math::IsNaNOp>(root), x, root);
}

/// C's `fmod`, by long division. A digit of 28 bits times the divisor is exact in f64, and ten of
/// them span the range of f32.
Value Elementary::remainder(Value x, Value y) {
  const Value dividend = e.make<arith::ExtFOp>(doubles, x),
              divisor = e.make<arith::ExtFOp>(doubles, y);
  const Values start = {dividend, times(divisor, e.number(doubles, 0x1p252))};
  const Values end = e.loop(0, 10, 1, start, [&](Int, ValueRange now) -> Values {
    const Value digit = e.make<math::TruncOp>(over(now[0], now[1]));
    return {minus(now[0], times(digit, now[1])), times(now[1], e.number(doubles, 0x1p-28))};
  });
  const Value rest = withSign(e.make<arith::TruncFOp>(type, end[0]), x), size = abs(x);
  return select(e.make<arith::CmpFOp>(How::OLT, size, abs(y)), x, rest);
}
