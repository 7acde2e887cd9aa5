//===- Steps.cpp - A K step on the CPU ------------------------------------===//

#include "Steps.h"

using namespace mlir;
using namespace gg::tile;

static int findStreamedAxis(DotOp op, const gg::Config &config) {
  return config.swap && getLoads(op.getRhs()).size() == 1 ? 0 : 1;
}

static SmallVector<Operand, 2> readOperand(DotOp op, int axis) {
  return llvm::map_to_vector<2>(getLoads(op->getOperand(axis)),
                                [&](LoadOp load) { return Operand(load, axis); });
}

Step::Step(DotOp op, const Config &config)
    : config(config), parts(readOperand(op, findStreamedAxis(op, config))),
      held(readOperand(op, 1 - streamed().axis).front()) {}

int Step::findSumsAxis() const {
  return takesBlocks(*this) && streamed().alongK() ? held.axis : streamed().axis;
}

Int Step::countDepth(Emitter &e) const {
  if (!config.shorten)
    return e(held.depth);
  Int depth = held.depthInside(e);
  for (const Operand &part : parts)
    depth = depth.max(part.depthInside(e));
  return depth;
}

/// The halves share their code, in a loop that picks the window.
void Step::forEachPart(Emitter &e, function_ref<void(const Operand &, Int)> body) const {
  if (parts.size() == 1)
    return body(streamed(), e(0));
  e.loop(0, 2, 1, [&](Int half) {
    Operand part = parts[0];
    const Operand &other = parts[1];
    Window &window = part.window;
    for (auto [index, second] : llvm::zip(window.indices, other.window.indices))
      index = e.select(half.is(0), index, second);
    for (const int dim : {0, 1}) {
      window.limit[dim] = e.select(half.is(0), window.limit[dim], other.window.limit[dim]);
      if (window.mask[dim] == Mask::None || other.window.mask[dim] == Mask::Zero)
        window.mask[dim] = other.window.mask[dim];
    }
    part.aligned = std::min(part.aligned, other.aligned);
    body(part, half * part.lines);
  });
}
