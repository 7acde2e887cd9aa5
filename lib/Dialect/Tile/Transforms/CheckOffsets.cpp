//===- CheckOffsets.cpp - The verifier that runs in the kernel ------------===//
//
// It follows gg::findFault, so that a fault reads the same wherever it is found.
//
//===----------------------------------------------------------------------===//

#include "CheckOffsets.h"

#include "gg/Dialect/Tile/Emitter.h"
#include "gg/Runtime/Offsets.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace gg::tile;
using gg::Fault;

namespace {

class Checker {
public:
  Checker(CheckOp op, int lanes)
      : op(op), lanes(lanes), e(op), groups(e, e.createOrFold<memref::DimOp>(op.getValues(), 0)) {}

  Value run() {
    const Int lane = e.id(IdKind::Lane);
    // No load depends on another, so they all wait for memory at the same time.
    const Int first =
        e(e.loop(0, groups, lanes, {groups}, [&](Int base, ValueRange least) -> Values {
          const Int group = (base + lane).min(groups - 1);
          return {e.select(classify(group).is(int(Fault::None)), least[0], group.min(least[0]))};
        })[0]);
    first.getDefiningOp()->setAttr(kUnrollAttribute, e.getUnitAttr());
    const Bool faulty = e(e.make<FirstLaneOp>(first < groups).getResult()) < lanes;
    e.when(faulty, [&] {
      Int group = first;
      for (int distance = 1; distance < lanes; distance *= 2)
        group = group.min(e.shuffle(group, lane ^ distance, false));
      report(group, classify(group), load(group));
    });

    const Bool noGroups =
        e.truth(op.getRule() == Rule::Cover) & groups.is(0) & (e(op.getExtent()) > 0);
    e.when(noGroups, [&] { report(e(0), e(int(Fault::Uncovered)), e.integer(0)); });
    return ~(faulty | noGroups);
  }

private:
  Value load(Int group) { return e.make<memref::LoadOp>(op.getValues(), Value(group)); }

  /// Values keep their own type: an i64 offset may not fit an index.
  Bool less(Value left, Value right) {
    return {e, e.createOrFold<arith::CmpIOp>(arith::CmpIPredicate::slt, left, right)};
  }

  Int classify(Int group) {
    const Value value = load(group), extent = e.convert(op.getExtent(), value.getType());
    const Bool negative = less(value, e.convert(e(0), value.getType())),
               large = less(extent, value);
    Int kind = e(int(Fault::None));
    if (op.getRule() == Rule::Counts)
      return e.select(negative | large, int(Fault::BadCount), kind);
    if (const int64_t multiple = op.getMultiple(); multiple > 1) {
      const Int offset = e(e.convert(value, e.getIndexType()));
      kind = e.select(~(offset % multiple).is(0) & less(value, extent),
                      int(gg::splitsBlock(multiple)), kind);
    }
    if (op.getRule() == Rule::Cover)
      kind = e.select(group.is(groups - 1) & less(value, extent), int(Fault::Uncovered), kind);
    kind = e.select(less(value, load((group - 1).max(0))), int(Fault::Falling), kind);
    kind = e.select(large, int(Fault::TooLarge), kind);
    return e.select(negative, int(Fault::Negative), kind);
  }

  /// The words of a gg::FaultRecord.
  void report(Int group, Int kind, Value value) {
    const Type word = e.getI32Type();
    const Value wide = e.convert(value, e.getI64Type());
    const Values words = {e.convert(group + kind * gg::kMaxGroups, word),
                          e.convert(op.getExtent(), word), e.convert(wide, word),
                          e.convert(e.make<arith::ShRSIOp>(wide, e.integer(32, 64)), word)};
    e.make<ReportOp>(e.make<vector::FromElementsOp>(VectorType::get(4, word), words));
  }

  CheckOp op;
  const int lanes;
  Emitter e;
  const Int groups;
};

} // namespace

void gg::tile::expandCheck(CheckOp op, int lanes) { replace(op, Checker(op, lanes).run()); }
