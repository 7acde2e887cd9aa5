//===- SelectConfig.cpp - Recording the target and the choices ------------===//

#include "gg/Dialect/GroupedMM/ConfigModel.h"
#include "gg/Dialect/GroupedMM/Passes.h"
#include "gg/Dialect/GroupedMM/RowOps.h"

namespace gg::grouped_mm {
#define GEN_PASS_DEF_SELECTCONFIGPASS
#include "gg/Dialect/GroupedMM/Passes.h.inc"
} // namespace gg::grouped_mm

using namespace mlir;
using namespace gg::grouped_mm;

namespace {

/// A row op has nothing to choose but its target.
LogicalResult recordTarget(Operation *op, const gg::Target &target) {
  auto recorded = op->getAttrOfType<StringAttr>("target");
  if (recorded && recorded != target.name)
    return op->emitError() << "the op was made for " << recorded.getValue() << ", not "
                           << target.name;
  op->setAttr("target", StringAttr::get(op->getContext(), target.name));
  return success();
}

void recordVectors(MatmulOp op, StringRef vectors) {
  NamedAttrList values(op.getConfigAttr());
  if (!values.get("vectors"))
    values.set("vectors", StringAttr::get(op.getContext(), vectors));
  op.setConfigAttr(values.getDictionary(op.getContext()));
}

struct SelectConfig : gg::grouped_mm::impl::SelectConfigPassBase<SelectConfig> {
  using Base::Base;

  void runOnOperation() override {
    const gg::Target *chosen = gg::findTarget(target);
    if (!chosen && !target.empty()) {
      emitError(getOperation()->getLoc(), gg::describeUnknownTarget(target));
      return signalPassFailure();
    }
    getOperation()->walk([&](MatmulOp op) {
      if (!vectors.empty())
        recordVectors(op, vectors);
      if (failed(selectConfig(op, chosen)))
        signalPassFailure();
    });
    getOperation()->walk([&](Operation *op) {
      if (chosen && isRowOp(op) && failed(recordTarget(op, *chosen)))
        signalPassFailure();
    });
  }
};

} // namespace
