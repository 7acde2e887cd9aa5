//===- Tiling.cpp - From a matmul to a kernel of padded tiles -------------===//

#include "KernelBuilder.h"
#include "gg/Dialect/GroupedMM/ConfigModel.h"
#include "gg/Dialect/GroupedMM/Passes.h"
#include "gg/Dialect/Tile/Encode.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace gg::grouped_mm {
#define GEN_PASS_DEF_TILEPASS
#include "gg/Dialect/GroupedMM/Passes.h.inc"
} // namespace gg::grouped_mm

using namespace mlir;
using namespace gg::grouped_mm;
using namespace gg::tile;

namespace {

class Tiler {
public:
  Tiler(KernelBuilder &builder, const gg::Config &config)
      : builder(builder), config(config), op(builder.op), e(builder.e), extent(builder.extent),
        tile(builder.tile), divider(findDivider()) {}

  void run() {
    const Value length = extent[builder.ragged];
    const bool proven = !divider || (builder.constants && getConstantIntValue(length));
    const Value ok =
        proven ? Value(e.truth(true))
               : e.make<CheckOp>(divider, Rule(op.getRule()), length, op.getOffsetsMultiple());
    e.when(ok, [&] { loopOverTiles(); });
    // The fills stand apart from the tiles, so that other warps can take them.
    e.when(ok, [&] { zeroUncoveredRows(); }, [&] { poisonResults(); });
  }

private:
  Value findDivider() {
    if (!builder.constants)
      return builder.buffer(op.getCounts() ? "counts" : "offsets");
    const SmallVector<int32_t> values(builder.constants->begin(), builder.constants->end());
    return e.make<TableOp>(MemRefType::get({int64_t(values.size())}, e.getI32Type()), values);
  }

  void loopOverTiles() {
    const bool varies = builder.form != Form::Batched || getTokenAxis(op);
    auto tiles = e.make<ForTilesOp>(
        extent[G], extent[M], extent[N], divider,
        varies ? AxisAttr::get(op.getContext(), Axis(builder.ragged)) : AxisAttr(),
        bool(op.getCounts()), Cut::Fixed, IntegerAttr(), getTileAlignment(op, config));
    const SmallVector<Type> types(TileArguments::kCount, e.getIndexType());
    e.fill(tiles.getRegion(), types, [&](ValueRange values) {
      const TileArguments given(values);
      builder.group = given.group;
      for (const int axis : {M, N, K}) {
        tile[axis].start = given.start[axis];
        tile[axis].limit = extent[axis];
      }
      // The CPU multiplies only the rows within a limit.
      if (builder.form != Form::Batched ||
          (op.getCounts() && !builder.kernel.getChoices().instruction))
        tile[builder.ragged].limit = given.end;
      if (builder.form != Form::RaggedK)
        tile[K].start = e(0);
      if (tiles.getAlign() > 1)
        builder.skip = e(given.start[K]) - given.start[builder.ragged];
      const Value sums = multiply();
      // Masked rows may be read, as they reach no stored row; but they must not be written.
      if (op.getCounts())
        tile[M].limit = given.end;
      tileEpilogue(builder, sums);
    });
  }

  /// A bulk copy of contiguous tokens brings those of the next group along.
  Interval readAlong(int axis) {
    const bool runsOn = config.hasRoles() && hasContiguousTokens(op) && axis == getTokenAxis(op);
    return {tile[axis].start, runsOn ? extent[axis] : tile[axis].limit, tile[axis].size};
  }

  /// Columns that the epilogue pairs come into one tile, however far apart they lie.
  Value readRhs(Interval step) {
    const Value matrix = builder.operands[1];
    if (builder.fusion.productPart() != Part::Concatenated)
      return builder.read(matrix, step, readAlong(N));
    const Interval columns = builder.firstHalf();
    const Value first = builder.read(matrix, step, columns),
                second = builder.read(matrix, step, builder.secondHalf(columns));
    return e.make<JoinOp>(builder.tileType(step, tile[N], getElementTypeOrSelf(first)), first,
                          second, false);
  }

  Value multiply() {
    const Value zeros = e.make<SplatOp>(builder.tileType(tile[M], tile[N], e.getF32Type()),
                                        e.number(e.getF32Type(), 0));
    const int align = getStepAlignment(op, config);
    const Value limit = endsOnSteps(op) || align > 1 ? extent[K] : tile[K].limit;
    Int first = e(tile[K].start);
    if (align > 1 && getKnownMultiple(first) % align != 0)
      first = first / align * align;
    return e.loop(
        first, tile[K].limit, tile[K].size, {zeros}, [&](Int k, ValueRange sums) -> Values {
          const Interval step = {k, limit, tile[K].size};
          Values operands = {builder.read(builder.operands[0], readAlong(M), step), readRhs(step)};
          if (align > 1) {
            const Int from = e(tile[K].start) - k, to = e(tile[K].limit) - k;
            for (Value &operand : operands)
              operand = e.make<TrimOp>(operand, from, to);
          }
          return {e.make<DotOp>(operands[0], operands[1], sums[0], Value())};
        })[0];
  }

  /// What an output holds where the values are zero, or NaN.
  Value makeFiller(const Output &output, Type element, double value) {
    if (output.holds == Output::Holds::Values)
      return e.number(element, value);
    if (output.holds == Output::Holds::Codes)
      return e.integer(0, 8);
    const int64_t bits = value == 0 ? getLeastScaleBits(element) : getNaNScaleBits(element);
    return element.isF32() ? e.toNumber(e(bits)) : e.integer(int8_t(bits), 8);
  }

  /// In every group, if the result has groups.
  void fill(double value, std::array<Value, 2> from, Value counts = {}) {
    Values indices(op.getType().getRank() - 2, e(0));
    llvm::append_range(indices, from);
    for (auto [output, matrix] : llvm::zip(builder.fusion.outputs, builder.outputs)) {
      const auto type = cast<MemRefType>(matrix.getType());
      const Value columns = builder.fusion.mixesColumns() ? e(type.getShape().back()) : extent[N];
      const Value number = makeFiller(output, type.getElementType(), value);
      makeWindow(matrix, indices, {extent[M], columns}).create<FillOp>(e, {}, number, counts);
    }
  }

  void zeroUncoveredRows() {
    if (op.getAccumulate())
      return;
    std::array<Value, 2> from = {e(0), e(0)};
    if (op.getCounts())
      return fill(0, from, divider);
    if (op.getTail() != Tail::Zero || builder.form == Form::RaggedK)
      return;
    from[builder.ragged] = e.choose(
        e(extent[G]) > 0, [&]() -> Values { return {e.read(divider, e(extent[G]) - 1)}; },
        [&]() -> Values { return {e(0)}; })[0];
    fill(0, from);
  }

  void poisonResults() { fill(std::numeric_limits<double>::quiet_NaN(), {e(0), e(0)}); }

  KernelBuilder &builder;
  const gg::Config &config;
  MatmulOp op;
  Emitter &e;
  const std::array<Value, 4> &extent;
  std::array<Interval, 3> &tile;
  const Value divider;
};

void tileMatmul(MatmulOp op, const gg::Config &config) {
  KernelBuilder builder(op, config);
  Tiler(builder, config).run();
  for (auto [output, result] : llvm::zip(builder.fusion.outputs, builder.results()))
    output.stored().replaceAllUsesWith(result);
  // An operand may serve other matmuls too.
  const SmallVector<Operation *> members = builder.fusion.ops();
  for (Operation *member : llvm::reverse(members))
    if (member->use_empty())
      member->erase();
}

struct Tiling : gg::grouped_mm::impl::TilePassBase<Tiling> {
  void runOnOperation() override {
    for (MatmulOp op : collect<MatmulOp>(getOperation())) {
      const std::optional<SmallVector<int64_t>> values = getConstantValues(op);
      if (op.getSizes() && !values) {
        op.emitOpError("has sizes, which --gg-verify-offsets must first turn into offsets");
        return signalPassFailure();
      }
      if (Fusion(op).hasFactorsAlongK(0) || Fusion(op).hasFactorsAlongK(1)) {
        op.emitOpError(
            "has factors along K, which --gg-form-kernels must first put into its scales");
        return signalPassFailure();
      }
      const FailureOr<gg::Config> config = selectConfig(op, nullptr);
      if (failed(config) || (values && failed(op.verifyValues(*values))))
        return signalPassFailure();
      tileMatmul(op, *config);
    }
  }
};

} // namespace
