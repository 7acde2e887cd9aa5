//===- FormKernels.cpp - From a function to kernels and a plan ------------===//

#include "Planner.h"
#include "Quantized.h"
#include "SplitOff.h"
#include "UnpackTokens.h"
#include "Variants.h"
#include "gg/Dialect/GroupedMM/GroupedMM.h"
#include "gg/Dialect/GroupedMM/Programs.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace gg::grouped_mm {
#define GEN_PASS_DEF_FORMKERNELSPASS
#include "gg/Dialect/GroupedMM/Programs.h.inc"
} // namespace gg::grouped_mm

using namespace mlir;
using namespace gg;
using namespace gg::grouped_mm;

namespace {

LogicalResult checkForm(func::FuncOp function) {
  if (!function.getBody().hasOneBlock())
    return function.emitError("a function that becomes a program must have one block");
  if (function.front().getOperations().size() > kMaxProgramOps)
    return function.emitError() << "the function has more ops than the limit of " << kMaxProgramOps;
  const WalkResult walk = function.walk([&](Operation *op) -> WalkResult {
    if (isa_and_present<GroupedMMDialect>(op->getDialect()) && !isa<YieldOp>(op) &&
        op->getParentOp() != function)
      return op->emitOpError("must stand directly in a function that becomes a program; for loops "
                             "and branches there is --gg-lower-to-runtime-calls");
    return success();
  });
  return failure(walk.wasInterrupted());
}

/// A variant that launches what the next one does is left out.
void addVariant(ProgramPlan &plan, VariantPlan variant) {
  if (plan.variants.empty() || plan.variants.front().steps != variant.steps)
    plan.variants.insert(plan.variants.begin(), std::move(variant));
}

/// Replaces the function by its kernels. The result is its entry in `gg.programs`, or null if it is
/// one kernel.
FailureOr<Attribute> split(func::FuncOp function, const Target &target, SymbolTable &symbols) {
  if (failed(checkForm(function)))
    return failure();
  eraseUnused(function.front());
  const Variants variants(function, target);
  SmallVector<std::pair<int64_t, OwningOpRef<func::FuncOp>>> copies;
  for (const int64_t bound : variants.findBounds()) {
    const func::FuncOp copy = *copies.emplace_back(bound, function.clone()).second;
    if (failed(variants.specialize(copy, bound)))
      return failure();
    eraseUnused(func::FuncOp(copy).front());
    dealCodes(copy, target);
    if (failed(splitOff(copy)))
      return failure();
    spreadFactors(copy);
    unpackTokens(copy, target);
    joinQuantizes(copy, target);
    eraseUnused(func::FuncOp(copy).front());
  }
  const bool direct = llvm::all_of(copies, [](auto &copy) { return isOneKernel(*copy.second); });

  // The kernels for the most rows come first, and get the plain names.
  Kernels kernels(function.getName(), target);
  ProgramPlan plan;
  for (auto &[bound, copy] : llvm::reverse(copies)) {
    FailureOr<VariantPlan> variant = failure();
    if (!direct)
      variant = planLaunches(*copy, kernels, plan.interface.buffers);
    else if (const FailureOr<int> kernel = kernels.add(std::move(copy), ""); succeeded(kernel))
      variant = VariantPlan{0, {}, {{*kernel, {}}}};
    if (failed(variant))
      return failure();
    variant->mostRows = bound;
    addVariant(plan, std::move(*variant));
  }
  if (plan.variants.size() > 1)
    plan.rows = variants.chooser();
  plan.interface.target = target.name;

  Builder b(function);
  const StringAttr name = function.getNameAttr();
  symbols.remove(function);
  const ArrayAttr names = kernels.insert(symbols, function->getIterator());
  function.erase();
  if (direct && names.size() == 1)
    return Attribute();
  return Attribute(b.getDictionaryAttr(
      {{"name", name}, {"kernels", names}, {"plan", b.getStringAttr(toJson(plan))}}));
}

struct FormKernels : grouped_mm::impl::FormKernelsPassBase<FormKernels> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    SymbolTable symbols(module);
    SmallVector<Attribute> programs;
    for (func::FuncOp function : llvm::to_vector(module.getOps<func::FuncOp>())) {
      if (function->hasAttr(kKernelAttribute) || !holdsGroupedOps(function))
        continue;
      const StringRef name = target.empty() ? findRecordedTarget(function) : StringRef(target);
      const Target *chosen = findTarget(name);
      if (!chosen) {
        function.emitError(describeUnknownTarget(name));
        return signalPassFailure();
      }
      const FailureOr<Attribute> program = split(function, *chosen, symbols);
      if (failed(program))
        return signalPassFailure();
      if (*program)
        programs.push_back(*program);
    }
    if (!programs.empty())
      module->setAttr(kProgramsAttribute, ArrayAttr::get(&getContext(), programs));
  }

  static StringRef findRecordedTarget(func::FuncOp function) {
    for (MatmulOp op : function.getOps<MatmulOp>())
      if (auto name = op.getConfig() ? op.getConfig()->getAs<StringAttr>("target") : nullptr)
        return name;
    return "cpu";
  }
};

} // namespace
