//===- Groups.cpp - Which group an element belongs to ---------------------===//

#include "Groups.h"

#include "gg/Dialect/GroupedMM/Shapes.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"

#include <cmath>

using namespace mlir;
using namespace gg;
using namespace gg::portable;
using grouped_mm::Form;
using Rule = OffsetsPlan::Rule;

namespace {

constexpr StringLiteral kSymbols = "GMNK";

} // namespace

Scalar portable::obeysRules(LoopBuilder &b, Value values, Scalar extent, Rule rule,
                            int64_t multiple) {
  const Values last = b.loop(
      b(0), b.size(values, 0), Values{b.truth(true), b(0)}, [&](Scalar group, ValueRange before) {
        const Scalar value = b.read(values, group);
        Scalar sound = b(before[0]) & (b(before[1]) <= value) & (value <= extent);
        if (multiple > 1)
          sound = sound & ((value % b(multiple)).is(b(0)) | value.is(extent));
        return Values{sound, rule == Rule::Counts ? before[1] : value.value};
      });
  return rule == Rule::Cover ? b(last[0]) & extent.is(last[1]) : b(last[0]);
}

Groups::Groups(LoopBuilder &b, grouped_mm::MatmulOp op)
    : ragged(grouped_mm::raggedSymbol(op.getForm())), b(b), form(op.getForm()),
      divider(op.getDivider()) {
  for (auto [symbol, size] : llvm::zip(kSymbols, extents))
    size = grouped_mm::buildExtent(b, op, symbol);
  groups = getValueOrCreateConstantIndexOp(b, b.getLoc(), extent('G'));
  length = getValueOrCreateConstantIndexOp(b, b.getLoc(), extent(ragged));
  if (const std::optional<ArrayRef<int64_t>> values = op.getStaticOffsets())
    divider = arith::ConstantOp::create(b, b.getI64TensorAttr(*values));
  const bool verified = op.getStaticOffsets() && ShapedType::isStatic(op.getRaggedExtent());
  sound = !divider || verified
              ? b.truth(true)
              : obeysRules(b, divider, b(length), op.getRule(), op.getOffsetsMultiple());
  if (form != Form::RaggedM && form != Form::RaggedN)
    return;
  owners = b.generate(b.empty(extent(ragged), b.getI32Type()), [&](const Position &at) {
    return b.reduce(b(0), groups, b(0), [&](Scalar group, Scalar passed) {
      return passed + (end(group) <= at[0]).select(b(1), b(0));
    });
  });
}

OpFoldResult Groups::extent(char symbol) const { return extents[kSymbols.find(symbol)]; }

Scalar Groups::count() const { return b(sound).select(groups, b(0)); }

Scalar Groups::start(Scalar group) const {
  if (form == Form::Batched)
    return b(0);
  return b.when(b(0) < group, [&] { return end(group - b(1)); }, b(0));
}

Scalar Groups::end(Scalar group) const { return divider ? b.read(divider, group) : b(length); }

Scalar Groups::evaluate(const Position &at, function_ref<Value(Scalar)> body) const {
  const Scalar group = owners ? b.read(owners, at[form == Form::RaggedN ? 1 : 0]) : at[0];
  const Scalar made =
      owners ? group < groups : (form == Form::RaggedK ? start(group) : at[1]) < end(group);
  return b(sound).select(b.when(made, [&] { return body(group); }, b.number(0)), b.number(NAN));
}
