//===- Merge.cpp - Several generics as one kernel -------------------------===//
//
// Upstream's fusion would leave affine ops wherever a body asks for its indices.
//
//===----------------------------------------------------------------------===//

#include "gg/Dialect/GroupedMM/Elementwise.h"

#include "gg/Runtime/LaunchPlan.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace gg::grouped_mm;
using linalg::GenericOp;

namespace {

/// They keep a kernel within its registers, and its compilation short.
constexpr size_t kMostOperands = 16, kMostOps = 128;
/// A body this short costs less to repeat than its result does to store.
constexpr size_t kCheapOps = 2;

size_t countOps(GenericOp op) { return op.getBody()->getOperations().size() - 1; }

bool isStorable(Value tensor) {
  const auto type = cast<RankedTensorType>(tensor.getType());
  std::string element;
  llvm::raw_string_ostream(element) << type.getElementType();
  return type.getRank() >= 1 && type.getRank() <= GG_MAX_RANK && gg::elementBits(element) != 0;
}

bool shouldMerge(GenericOp consumer, OpOperand *input) {
  auto producer = input->get().getDefiningOp<GenericOp>();
  if (!producer || !isGeneralized(producer) ||
      consumer->getNumOperands() + producer->getNumOperands() > kMostOperands ||
      countOps(consumer) + countOps(producer) > kMostOps)
    return false;
  if (!isStorable(input->get()))
    return true;
  if (llvm::any_of(*producer.getBody(), [](Operation &op) { return op.getNumRegions() != 0; }))
    return false;
  return countOps(producer) <= kCheapOps ||
         (consumer.getMatchingIndexingMap(input).isPermutation() &&
          llvm::all_of(producer->getUsers(), [&](Operation *user) { return user == consumer; }));
}

/// The producer's inputs take the place of this one, and its body that of the element.
void merge(GenericOp consumer, OpOperand *input) {
  const auto result = cast<OpResult>(input->get());
  auto producer = cast<GenericOp>(result.getOwner());
  const AffineMap through = consumer.getMatchingIndexingMap(input);
  const unsigned place = input->getOperandNumber();
  Block *body = consumer.getBody();
  SmallVector<Value> inputs = consumer.getInputs();
  SmallVector<AffineMap> maps = consumer.getIndexingMapsArray();
  IRMapping mapping;
  for (OpOperand &operand : producer->getOpOperands()) {
    if (producer.isDpsInit(&operand) && !producer.payloadUsesValueFromOperand(&operand))
      continue;
    const Value element = producer.getMatchingBlockArgument(&operand);
    mapping.map(element, body->insertArgument(inputs.size(), element.getType(), element.getLoc()));
    maps.insert(maps.begin() + inputs.size(),
                producer.getMatchingIndexingMap(&operand).compose(through));
    inputs.push_back(operand.get());
  }

  auto b = ImplicitLocOpBuilder::atBlockBegin(producer.getLoc(), body);
  for (Operation &op : producer.getBody()->without_terminator())
    b.clone(op, mapping);
  const Value yielded = producer.getBody()->back().getOperand(result.getResultNumber());
  body->getArgument(place).replaceAllUsesWith(mapping.lookupOrDefault(yielded));
  producer.walk([&](linalg::IndexOp old) {
    auto copy = mapping.lookup(old.getResult()).getDefiningOp<linalg::IndexOp>();
    const AffineExpr index = through.getResult(old.getDim());
    if (auto loop = dyn_cast<AffineDimExpr>(index))
      return copy.setDim(loop.getPosition());
    b.setInsertionPoint(copy);
    copy.replaceAllUsesWith(
        arith::ConstantIndexOp::create(b, cast<AffineConstantExpr>(index).getValue()).getResult());
    copy.erase();
  });
  body->eraseArgument(place);
  inputs.erase(inputs.begin() + place);
  maps.erase(maps.begin() + place);
  consumer.getInputsMutable().assign(inputs);
  consumer.setIndexingMapsAttr(b.getAffineMapArrayAttr(maps));
  if (producer->use_empty())
    producer.erase();
}

} // namespace

void gg::grouped_mm::mergeGenerics(Block &block) {
  // Only ops before the current one are erased.
  for (GenericOp consumer : block.getOps<GenericOp>())
    for (int64_t input = 0; isGeneralized(consumer) && input < consumer.getNumDpsInputs();)
      if (OpOperand *operand = consumer.getDpsInputOperand(input); shouldMerge(consumer, operand))
        merge(consumer, operand);
      else
        ++input;
}
