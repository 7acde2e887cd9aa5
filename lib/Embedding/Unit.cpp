//===- Unit.cpp - The ops that one call computes --------------------------===//

#include "Unit.h"

#include "gg/Dialect/GroupedMM/RowOps.h"
#include "gg/Embedding/CallAttributes.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace gg::grouped_mm;

namespace {

void addWithSources(Operation *op, llvm::SetVector<Operation *> &ops) {
  for (OpOperand &operand : op->getOpOperands())
    if (Operation *source = operand.get().getDefiningOp();
        gg::absorbs(operand) && !ops.contains(source))
      addWithSources(source, ops);
  ops.insert(op);
}

/// The first scatter, and those right after it. Another op between them might overwrite the rows
/// of one before the call reads them.
SmallVector<Operation *> listScatters(const Fusion &fusion) {
  SmallVector<Operation *> all, run;
  for (const Output &output : fusion.outputs)
    if (output.scatter)
      all.push_back(output.scatter);
  if (all.empty())
    return run;
  for (Operation *op = *llvm::min_element(all, std::mem_fn(&Operation::isBeforeInBlock));
       llvm::is_contained(all, op); op = op->getNextNode())
    run.push_back(op);
  return run;
}

} // namespace

bool gg::absorbs(OpOperand &use) {
  Operation *user = use.getOwner();
  return isa_and_present<DequantizeOp, GatherOp>(use.get().getDefiningOp()) &&
         isa_and_present<GroupedMMDialect>(user->getDialect()) && !isRowOp(user) &&
         !isa<EpilogueOp, ScatterOp>(user) && (!isa<MatmulOp>(user) || use.getOperandNumber() < 2);
}

bool gg::mayDefer(OpOperand &use) {
  return absorbs(use) ||
         (isa_and_present<MatmulOp, EpilogueOp>(use.get().getDefiningOp()) &&
          isa<EpilogueOp, ScatterOp>(use.getOwner()) && use.getOperandNumber() == 0);
}

OpOperand *gg::findInPlaceOperand(Operation *op) {
  if (auto scatter = dyn_cast<ScatterOp>(op))
    return &scatter.getIntoMutable();
  auto matmul = dyn_cast<MatmulOp>(op);
  return matmul && matmul.getAccumulate() ? &matmul.getAccumulateMutable()[0] : nullptr;
}

gg::Unit::Unit(Operation *main) : main(main), results(main->getOpResults()) {
  addWithSources(main, ops);
  if (!isa<MatmulOp>(main))
    return;
  const Fusion fusion(cast<MatmulOp>(main));
  if (fusion.epilogue) {
    ops.insert(fusion.epilogue);
    results = llvm::to_vector(fusion.epilogue->getOpResults());
  }
  for (Operation *scatter : listScatters(fusion)) {
    ops.insert(scatter);
    *llvm::find(results, scatter->getOperand(0)) = scatter->getOpResult(0);
  }
}

SmallVector<OpOperand *> gg::Unit::listInputs() const {
  SmallVector<OpOperand *> operands;
  for (Operation *op : ops)
    for (OpOperand &operand : op->getOpOperands())
      if (!mayDefer(operand) || !ops.contains(operand.get().getDefiningOp()))
        operands.push_back(&operand);
  return operands;
}

std::string gg::Unit::outline() const {
  const SmallVector<OpOperand *> inputs = listInputs();
  const auto types =
      llvm::map_to_vector(inputs, [](OpOperand *use) { return use->get().getType(); });
  const auto values = llvm::to_vector_of<Value>(results);
  ImplicitLocOpBuilder b(main->getLoc(), main->getContext());
  OwningOpRef<func::FuncOp> function =
      func::FuncOp::create(b.getLoc(), main->getName().stripDialect(),
                           b.getFunctionType(types, ValueRange(values).getTypes()));
  function.get()->setAttr(kAnyLayoutAttribute, b.getUnitAttr());
  b.setInsertionPointToStart(function->addEntryBlock());
  IRMapping copies;
  for (Operation *op : ops)
    // They may be of dialects that libgg does not have.
    b.clone(*op, copies)->walk([](Operation *copy) {
      copy->setDiscardableAttrs(ArrayRef<NamedAttribute>());
    });
  for (auto [use, argument] : llvm::zip(inputs, function->getArguments()))
    copies.lookup(use->getOwner())->setOperand(use->getOperandNumber(), argument);
  func::ReturnOp::create(
      b, llvm::map_to_vector(values, [&](Value result) { return copies.lookup(result); }));
  return printFunction(*function);
}

std::string gg::printFunction(Operation *function) {
  OpPrintingFlags flags;
  flags.enableDebugInfo(false).useLocalScope();
  std::string text;
  llvm::raw_string_ostream stream(text);
  function->print(stream, flags);
  // Other kinds of location may hold attributes of any dialect.
  if (auto place = function->getLoc()->findInstanceOf<FileLineColLoc>()) {
    stream << " loc(\"";
    llvm::printEscapedString(place.getFilename(), stream);
    stream << "\":" << place.getLine() << ":" << place.getColumn() << ")";
  }
  return text;
}
