//===- Groups.cpp - How an op divides its rows ----------------------------===//

#include "Groups.h"

#include <numeric>

using namespace gg::trial;
using namespace gg::grouped_mm;
using Rule = gg::OffsetsPlan::Rule;

std::optional<Division> Division::of(mlir::Operation *op) {
  Division division;
  if (auto matmul = llvm::dyn_cast<MatmulOp>(op)) {
    const Form form = matmul.getForm();
    division.divider = matmul.getDivider();
    division.holdsSizes = matmul.getSizes();
    division.constantEnds = getConstantValues(matmul);
    division.rule = matmul.getRule();
    division.multiple = matmul.getOffsetsMultiple();
    division.symbol = form == Form::RaggedK ? 'K' : form == Form::RaggedN ? 'N' : 'M';
    const Operand operand = matmul.getNamedTensors()[form == Form::RaggedN];
    division.tensor = operand.value;
    division.dim = int(operand.symbols.find(division.symbol));
    return division;
  }
  if (auto quantize = llvm::dyn_cast<QuantizeOp>(op))
    division.divider = quantize.getWithin();
  else if (auto amax = llvm::dyn_cast<AmaxOp>(op))
    division.divider = amax.getWithin();
  else
    return std::nullopt;
  if (division.divider)
    division.constantEnds = getConstantValues(division.divider);
  division.tensor = op->getOperand(0);
  division.dim = int(llvm::cast<mlir::ShapedType>(division.tensor.getType()).getRank()) - 2;
  division.rule = division.dim == 0 ? Rule::ZeroTail : Rule::Counts;
  return division;
}

int64_t Groups::countRows() const {
  if (batched)
    return std::accumulate(ends.begin(), ends.end(), int64_t(0));
  return ends.empty() ? 0 : ends.back();
}
