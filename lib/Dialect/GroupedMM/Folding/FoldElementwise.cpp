//===- FoldElementwise.cpp - From linalg ops to an epilogue ---------------===//

#include "BuildEpilogue.h"
#include "Zeros.h"
#include "gg/Dialect/GroupedMM/Folding.h"
#include "gg/Dialect/GroupedMM/Shapes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/RegionKindInterface.h"

namespace gg::grouped_mm {
#define GEN_PASS_DEF_FOLDELEMENTWISEPASS
#include "gg/Dialect/GroupedMM/Folding.h.inc"
} // namespace gg::grouped_mm

using namespace mlir;
using namespace gg::grouped_mm;

namespace {

/// Erases those of the ops that nothing uses, and what only they used.
void eraseUnused(llvm::SetVector<Operation *> ops) {
  while (!ops.empty()) {
    Operation *op = ops.pop_back_val();
    // Another matmul may yet be visited.
    if (op->walk([](MatmulOp) { return WalkResult::interrupt(); }).wasInterrupted() ||
        !isOpTriviallyDead(op))
      continue;
    op->walk([&](Operation *user) {
      for (const Value operand : user->getOperands())
        if (Operation *producer = operand.getDefiningOp(); producer && !op->isAncestor(producer))
          ops.insert(producer);
    });
    ops.remove_if([&](Operation *other) { return op->isProperAncestor(other); });
    op->erase();
  }
}

void replace(const Chain &chain, EpilogueOp epilogue) {
  for (auto [old, result] : llvm::zip(chain.results(), epilogue.getResults()))
    old.replaceUsesWithIf(result, [&](OpOperand &use) { return chain.escapesThrough(use); });
  for (const Value value : llvm::make_first_range(chain.halved)) {
    for (Operation *user : llvm::filter_to_vector(value.getUsers(), Chain::measures)) {
      OpBuilder b(user);
      auto dim = cast<tensor::DimOp>(user);
      dim.replaceAllUsesWith(chain.sizeOf(b, value, *dim.getConstantIndex()));
      Operation *index = dim.getIndex().getDefiningOp();
      dim.erase();
      if (index->use_empty())
        index->erase();
    }
  }
  eraseUnused(chain.ops);
  if (chain.matmul->use_empty())
    chain.matmul.erase();
}

/// Tries on a copy of the matmul, which joins the epilogue's kernel as that is its only use.
bool fold(const Chain &chain) {
  Operation *last = chain.ops.back();
  OpBuilder b(last->getContext());
  b.setInsertionPointAfter(last);
  Operation *copy = b.clone(*chain.matmul);
  const EpilogueOp epilogue = buildEpilogue(b, chain, copy->getResult(0));
  // The verifier knows what an epilogue can do.
  if (epilogue && isValid(epilogue) && (!mayPromiseZeros(chain.matmul) || keepsZeros(epilogue))) {
    replace(chain, epilogue);
    return true;
  }
  while (&*std::prev(b.getInsertionPoint()) != last)
    std::prev(b.getInsertionPoint())->erase();
  return false;
}

struct FoldElementwise : gg::grouped_mm::impl::FoldElementwisePassBase<FoldElementwise> {
  void runOnOperation() override {
    SmallVector<MatmulOp> matmuls;
    getOperation()->walk([&](MatmulOp op) {
      // In a graph, such as a module's body, the order of ops says nothing.
      if (mayHaveSSADominance(*op->getParentRegion()))
        matmuls.push_back(op);
    });
    // From the last, so that an op that takes two products joins the later of them.
    for (const MatmulOp matmul : llvm::reverse(matmuls))
      for (Chain chain(matmul); !chain.ops.empty(); chain.dropLast())
        if (!chain.slices.contains(chain.ops.back()) && fold(chain))
          break;
  }
};

} // namespace

void gg::grouped_mm::registerFoldedDialects(DialectRegistry &registry) {
  registry.insert<linalg::LinalgDialect, tensor::TensorDialect>();
}
