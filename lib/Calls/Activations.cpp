//===- Activations.cpp - A block's activation, by name or from IR ---------===//

#include "Activations.h"

#include "TraceRules.h"
#include "gg/Compiler/Parse.h"
#include "gg/Dialect/GroupedMM/GroupedMM.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Parser/Parser.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace gg;
using namespace gg::calls;

namespace {

// At a tie the first operand gets the gradient. Their order below is that of PyTorch's conventions.
Scalar max(Scalar a, Scalar b) { return a.apply<arith::MaximumFOp>(b); }
Scalar min(Scalar a, Scalar b) { return a.apply<arith::MinimumFOp>(b); }

struct Named {
  StringRef name;
  bool gated;
  Scalar (*build)(Scalar gate, Scalar up);
};

constexpr Named kNamed[] = {
    {"swiglu", true, [](Scalar gate, Scalar up) { return gate * sigmoid(gate) * up; }},
    {"geglu", true, [](Scalar gate, Scalar up) { return gelu(gate, false) * up; }},
    {"geglu_tanh", true, [](Scalar gate, Scalar up) { return gelu(gate, true) * up; }},
    {"clamped_swiglu", true,
     [](Scalar gate, Scalar up) {
       const Scalar low = min(gate, gate.like(7)), within = min(max(up, up.like(-7)), up.like(7));
       const Scalar bent = low * sigmoid(1.702 * low);
       return (within + 1) * bent;
     }},
    {"relu2", false, [](Scalar x, Scalar) {
       const Scalar positive = max(x.like(0), x);
       return positive * positive;
     }}};

LogicalResult buildNamed(ImplicitLocOpBuilder &b, Region &region, StringRef name, bool gated) {
  const Named *found = llvm::find_if(kNamed, [&](const Named &one) { return one.name == name; });
  if (found == std::end(kNamed))
    return b.emitError() << "activation must be a function or one of "
                         << llvm::join(
                                llvm::map_range(
                                    kNamed, [](auto &one) { return "'" + one.name.str() + "'"; }),
                                ", ")
                         << ", not '" << name.take_front(80) << "'";
  if (found->gated != gated)
    return b.emitError() << name << " needs a w_up with " << (gated ? "as many" : "twice as many")
                         << " columns as w_down has rows";
  Block *body = b.createBlock(&region);
  while (body->getNumArguments() < (gated ? 2U : 1U))
    body->addArgument(b.getF32Type(), b.getLoc());
  const Value result = found->build({b, body->getArgument(0)}, {b, body->getArguments().back()});
  grouped_mm::YieldOp::create(b, result);
  return success();
}

} // namespace

FailureOr<bool> calls::buildActivation(ImplicitLocOpBuilder &b, Region &region,
                                       StringRef activation, bool gated, bool backward) {
  const OpBuilder::InsertionGuard guard(b);
  if (!activation.contains('@')) {
    if (failed(buildNamed(b, region, activation, gated)))
      return failure();
    return false;
  }
  if (const Status status = checkLimits({activation, {}, "activation"}); status.failed())
    return b.emitError(status.message), failure();
  OwningOpRef<ModuleOp> module =
      parseSourceString<ModuleOp>(decodeText(activation), b.getContext());
  if (!module)
    return failure();
  auto derivative = backward ? module->lookupSymbol<func::FuncOp>("derivative") : nullptr;
  auto function = derivative ? derivative : module->lookupSymbol<func::FuncOp>("activation");
  if (!function || !function.getBody().hasOneBlock() ||
      !isa<func::ReturnOp>(function.front().back()))
    return b.emitError("the activation's IR needs a func.func @activation of one block"), failure();
  region.takeBody(function.getBody());
  Operation &end = region.front().back();
  b.setInsertionPoint(&end);
  grouped_mm::YieldOp::create(b, end.getOperands());
  end.erase();
  return derivative != nullptr;
}
