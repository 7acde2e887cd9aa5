//===- Combine.cpp - Sums over the rows that tokens chose -----------------===//

#include "RowKernel.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <numeric>

using namespace mlir;
using namespace gg::grouped_mm;

namespace {

/// Loads that a lane starts before it waits for one. With 1024 threads on a multiprocessor, four
/// are enough to keep the memory busy.
constexpr int kFewestInFlight = 4, kMostInFlight = 8, kBlocks = 4;

/// As many elements as a lane can load at once, if rows end with a whole run of them.
int runLength(TypedValue<RankedTensorType> rows) {
  const RankedTensorType type = rows.getType();
  const int64_t most = gg::kVectorBytes * 8 / type.getElementTypeBitWidth();
  return int(type.isDynamicDim(1) ? most : std::gcd(most, type.getDimSize(1)));
}

/// The start of the row that a position names; it is active if there is such a row.
Spot findRow(RowKernel &e, Value rows, Value positions, const Spot &choice) {
  const Int row = e.loadInt(positions, choice);
  return {{}, row, 0, (row >= 0) & (row < e.size(rows, 0)) & choice.active};
}

} // namespace

/// A warp takes a span of one token's columns.
void gg::grouped_mm::buildKernel(RowKernel &e, CombineOp op) {
  const Value rows = op.getRows(), weights = op.getWeights();
  const int64_t top = op.getPositions().getType().getDimSize(1);
  const int batch = int(llvm::divideCeil(top, llvm::divideCeil(top, kMostInFlight)));
  const int length = runLength(op.getRows()), runs = std::max(1, kFewestInFlight / batch);
  const int span = runs * e.lanes * length;
  const Value zero = e.number(e.getF32Type(), 0);

  // A sorted copy reads each row several times, far apart. One span of all rows fits the cache.
  const int ofTokens = top == 1 && e.lanes > 1 ? 1 : 0;
  Term extents[] = {e.size(op.getResult(), 0), e.size(rows, 1).ceilDiv(span)};
  std::swap(extents[0], extents[ofTokens]);
  e.share(extents, e.byWarps(), [&](ArrayRef<Int> at) {
    const Int token = at[ofTokens], first = at[1 - ofTokens] * span + e.lane() * length;
    auto column = [&](int run) { return first + run * e.lanes * length; };
    const Values zeros(runs, e.splat(zero, length));
    const Values sums = e.loop(0, top, batch, zeros, [&](Int j, ValueRange sofar) {
      SmallVector<Spot> spots;
      Values factors;
      for (int step = 0; step < batch; ++step) {
        const Spot choice = {{}, token, j + step, j + step < top};
        const Spot row = findRow(e, rows, op.getPositions(), choice);
        for (int run = 0; run < runs; ++run)
          spots.push_back(row.at(column(run)));
        if (weights) {
          const Value weight = e.round(e.load(weights, choice), e.getF32Type());
          factors.push_back(e.make<arith::SelectOp>(row.active, weight, zero));
        }
      }
      Values next = sofar;
      for (auto [index, bits] : llvm::enumerate(e.loadRuns(rows, spots, length))) {
        Value term = e.valuesOf(rows, bits);
        if (weights)
          term = e.make<arith::MulFOp>(term, e.splat(factors[index / runs], length));
        next[index % runs] = e.make<arith::AddFOp>(next[index % runs], term);
      }
      return next;
    });
    for (int run = 0; run < runs; ++run)
      e.storeRun(op.getResult(), {{}, token, column(run), e.truth(true)},
                 e.round(sums[run], op.getType().getElementType()));
  });
  e.finish(kBlocks);
}

/// A team of lanes takes one row, and a warp as many of a token's choices as it has teams.
void gg::grouped_mm::buildKernel(RowKernel &e, SumRowsOp op) {
  constexpr int kMostTeams = 8;
  const Value rows = op.getRows();
  const int64_t top = op.getPositions().getType().getDimSize(1);
  const int teams = int(std::min<int64_t>({int64_t(llvm::PowerOf2Ceil(top)), kMostTeams, e.lanes}));
  const int width = e.lanes / teams, length = runLength(op.getRows());

  const Term extents[] = {e.size(op.getResult(), 0), llvm::divideCeilSigned(top, teams)};
  e.share(extents, e.byWarps(), [&](ArrayRef<Int> at) {
    const Int j = at[1] * teams + e.lane() / width, member = e.lane() % width;
    const Spot row = findRow(e, rows, op.getPositions(), {{}, at[0], j, j < top});
    const Value zero = e.number(e.getF32Type(), 0);
    const Values sums =
        e.loop(0, e.size(rows, 1), kFewestInFlight * width * length, {e.splat(zero, length)},
               [&](Int first, ValueRange sofar) -> Values {
                 SmallVector<Spot> spots;
                 for (int run = 0; run < kFewestInFlight; ++run)
                   spots.push_back(row.at(first + member * length + run * width * length));
                 Value sum = sofar[0];
                 for (const Value bits : e.loadRuns(rows, spots, length))
                   sum = e.make<arith::AddFOp>(sum, e.valuesOf(rows, bits));
                 return {sum};
               });
    const Value own = e.make<vector::ReductionOp>(vector::CombiningKind::ADD, sums[0]);
    const Int sum = e.reduce(e.toWord(own), width, [&](Int a, Int b) {
      return e.toWord(e.make<arith::AddFOp>(e.toNumber(a), e.toNumber(b)));
    });
    e.store(op.getResult(), {{}, at[0], j, (j < top) & member.is(0)}, e.toNumber(sum));
  });
  e.finish(kBlocks);
}
