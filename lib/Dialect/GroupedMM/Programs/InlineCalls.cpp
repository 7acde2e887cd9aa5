//===- InlineCalls.cpp - A program is one function ------------------------===//

#include "gg/Dialect/GroupedMM/GroupedMM.h"
#include "gg/Dialect/GroupedMM/Programs.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Transforms/Inliner.h"
#include "mlir/Transforms/InliningUtils.h"

namespace gg::grouped_mm {
#define GEN_PASS_DEF_INLINECALLSPASS
#include "gg/Dialect/GroupedMM/Programs.h.inc"
} // namespace gg::grouped_mm

using namespace mlir;
using namespace gg::grouped_mm;

namespace {

/// Of all the ops that one function takes from its callees, those in regions too.
constexpr size_t kMaxInlinedOps = 16 * kMaxProgramOps;

func::CallOp findCall(func::FuncOp function) {
  func::CallOp found;
  function.walk([&](func::CallOp call) { return found = call, WalkResult::interrupt(); });
  return found;
}

bool reachesGroupedOps(func::FuncOp function, const SymbolTable &symbols) {
  llvm::SetVector<Operation *> reached;
  reached.insert(function);
  for (size_t next = 0; next < reached.size(); ++next) {
    if (holdsGroupedOps(reached[next]))
      return true;
    reached[next]->walk([&](func::CallOp call) {
      if (Operation *callee = symbols.lookup(call.getCallee()))
        reached.insert(callee);
    });
  }
  return false;
}

LogicalResult inlineAll(func::FuncOp function, const SymbolTable &symbols,
                        llvm::SetVector<Operation *> &callees) {
  InlinerInterface interface(function.getContext());
  size_t ops = 0, calls = 0;
  while (func::CallOp call = findCall(function)) {
    auto callee = symbols.lookup<func::FuncOp>(call.getCallee());
    if (!callee || callee.isExternal() || callee == function)
      return call.emitOpError("must call another function that has a body, to be in a program");
    callee.walk([&](Operation *) { ++ops; });
    if (ops > kMaxInlinedOps || ++calls > kMaxProgramOps)
      return call.emitOpError("is recursive, or makes the function larger than the limit");
    // A program has no calls, whatever they ask.
    call.removeNoInlineAttr();
    callee.removeNoInlineAttr();
    if (failed(inlineCall(interface, InlinerConfig().getCloneCallback(), call, callee,
                          &callee.getBody())))
      return call.emitOpError("cannot be inlined");
    call.erase();
    callees.insert(callee);
  }
  return success();
}

struct InlineCalls : gg::grouped_mm::impl::InlineCallsPassBase<InlineCalls> {
  void runOnOperation() override {
    const SymbolTable symbols(getOperation());
    llvm::SetVector<Operation *> callees;
    for (const func::FuncOp function : getOperation().getOps<func::FuncOp>())
      if (reachesGroupedOps(function, symbols) && failed(inlineAll(function, symbols, callees)))
        return signalPassFailure();
    for (Operation *callee : callees)
      if (cast<func::FuncOp>(callee).isPrivate() &&
          SymbolTable::symbolKnownUseEmpty(callee, getOperation()))
        callee->erase();
  }
};

} // namespace

bool gg::grouped_mm::holdsGroupedOps(Operation *function) {
  return function
      ->walk([](Operation *op) {
        return WalkResult(failure(isa_and_present<GroupedMMDialect>(op->getDialect())));
      })
      .wasInterrupted();
}
