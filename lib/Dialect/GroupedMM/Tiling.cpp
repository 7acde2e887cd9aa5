//===- Tiling.cpp - From a matmul to a kernel of padded tiles -------------===//

#include "gg/Dialect/GroupedMM/ConfigModel.h"
#include "gg/Dialect/GroupedMM/Passes.h"
#include "gg/Dialect/Tile/Emitter.h"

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

constexpr int M = 0, N = 1, K = 2, G = 3;
constexpr StringLiteral kSymbols = "MNKG";

class Tiler {
public:
  Tiler(MatmulOp op, const gg::Config &config)
      : op(op), form(op.getForm()), e(op), size{config.tile[M], config.tile[N], config.tileK},
        constants(getConstantValues(op)), ragged(form == Form::RaggedK   ? K
                                                 : form == Form::RaggedN ? N
                                                                         : M) {}

  Value run() {
    KernelOp kernel = createKernel();
    e.setInsertionPointToStart(kernel.getBody());
    readExtents(kernel);
    if (constants) {
      const SmallVector<int32_t> values(constants->begin(), constants->end());
      divider = e.make<TableOp>(MemRefType::get({int64_t(values.size())}, e.getI32Type()), values);
    } else {
      divider = buffers.lookup(op.getCounts() ? "counts" : "offsets");
    }

    const bool proven = !divider || (constants && getConstantIntValue(extent[ragged]));
    const Value ok = proven ? Value(e.truth(true))
                            : e.make<CheckOp>(divider, Rule(op.getRule()), extent[ragged]);
    e.when(ok, [&] { loopOverTiles(); });
    // The fills stand apart from the tiles, so that other warps can take them.
    if (!op.getAccumulate())
      e.when(ok, [&] { zeroUncoveredRows(); }, [&] { poisonResult(); });
    return kernel.getResult(0);
  }

private:
  KernelOp createKernel() {
    Extents known = op.getExtents();
    SmallVector<Operand> tensors = op.getNamedTensors();
    llvm::erase_if(tensors, [&](const Operand &tensor) {
      return constants && tensor.value == op.getDivider();
    });
    Values inputs;
    SmallVector<Attribute> descriptions;
    SmallVector<Type> types;
    for (const Operand &tensor : tensors) {
      const Type element = tensor.type().getElementType();
      const bool matrix = llvm::is_contained({"lhs", "rhs", "result"}, tensor.name);
      const unsigned align =
          matrix ? getLayout(tensor.value).getAlign() : element.getIntOrFloatBitWidth() / 8;
      const auto shape = llvm::map_to_vector(tensor.symbols, [&](char s) { return known[s]; });
      descriptions.push_back(
          BufferAttr::get(op.getContext(), tensor.name, tensor.symbols, align, {}, false));
      types.push_back(getBufferType(shape, element, isColumnMajor(tensor.value)));
      inputs.push_back(tensor.value);
    }
    inputs.pop_back();

    auto kernel = e.make<KernelOp>(
        TypeRange(op.getType()), inputs, ValueRange(OperandRange(op.getAccumulateMutable())),
        e.getArrayAttr(descriptions), op.getConfigAttr(), RuleAttr(), StringAttr(), IntegerAttr());
    if (op.getDivider() && !constants) {
      kernel.setRule(Rule(op.getRule()));
      kernel.setRagged(kSymbols.substr(ragged, 1));
    }
    e.fill(kernel.getRegion(), types, [&](ValueRange arguments) {
      for (auto [tensor, argument] : llvm::zip(tensors, arguments))
        buffers[tensor.name] = argument;
    });
    result = buffers["result"];
    return kernel;
  }

  void readExtents(KernelOp kernel) {
    for (const Value buffer : kernel.getBody()->getArguments())
      for (auto [dim, symbol] : llvm::enumerate(kernel.describe(buffer).getSymbols()))
        if (Value &known = extent[kSymbols.find(symbol)]; !known)
          known = e.createOrFold<memref::DimOp>(buffer, int64_t(dim));
  }

  void loopOverTiles() {
    const bool varies = form != Form::Batched || getTokenAxis(op);
    auto tiles =
        e.make<ForTilesOp>(extent[G], extent[M], extent[N], divider,
                           varies ? AxisAttr::get(op.getContext(), Axis(ragged)) : AxisAttr(),
                           bool(op.getCounts()), Cut::Fixed, IntegerAttr());
    const SmallVector<Type> types(TileArguments::kCount, e.getIndexType());
    e.fill(tiles.getRegion(), types, [&](ValueRange arguments) {
      const TileArguments tile(arguments);
      group = tile.group;
      start = tile.start;
      llvm::copy(ArrayRef(extent).take_front(3), limit.begin());
      if (form != Form::Batched)
        limit[ragged] = tile.end;
      if (form != Form::RaggedK)
        start[K] = e(0);
      const Value sums = multiply();
      // Masked rows may be read, as they reach no stored row; but they must not be written.
      if (op.getCounts())
        limit[M] = tile.end;
      finish(sums);
    });
  }

  RankedTensorType tileType(int rows, int columns, Type element) {
    return RankedTensorType::get({size[rows], size[columns]}, element);
  }

  Value splat(Value value) { return e.make<SplatOp>(tileType(M, N, value.getType()), value); }
  Value zeros() { return splat(e.number(e.getF32Type(), 0)); }

  /// What lies within the limits, of the tile that starts at `at`.
  Value slice(Value buffer, int rows, int columns, const std::array<Value, 3> &at) {
    const auto type = cast<MemRefType>(buffer.getType());
    const OpFoldResult one = e.getIndexAttr(1);
    SmallVector<OpFoldResult> offsets, sizes, strides(type.getRank(), one);
    if (type.getRank() == 3) {
      offsets.push_back(group);
      sizes.push_back(one);
    }
    for (const int axis : {rows, columns}) {
      offsets.push_back(at[axis]);
      const Value rest = e.make<arith::SubIOp>(limit[axis], at[axis]);
      sizes.push_back(e.make<arith::MinSIOp>(rest, e(size[axis])).getResult());
    }
    const MemRefType matrix = memref::SubViewOp::inferRankReducedResultType(
        {ShapedType::kDynamic, ShapedType::kDynamic}, type, offsets, sizes, strides);
    return e.make<memref::SubViewOp>(matrix, buffer, offsets, sizes, strides);
  }

  Value padded(Value buffer, int rows, int columns, const std::array<Value, 3> &at) {
    return e.make<PadOp>(tileType(rows, columns, getElementTypeOrSelf(buffer)),
                         slice(buffer, rows, columns, at));
  }

  Value multiply() {
    return e.loop(start[K], limit[K], size[K], {zeros()}, [&](Int k, ValueRange sums) -> Values {
      const std::array<Value, 3> at = {start[M], start[N], k};
      const Value lhs = padded(buffers["lhs"], M, K, at), rhs = padded(buffers["rhs"], K, N, at);
      return {e.make<DotOp>(lhs, rhs, sums[0], Value())};
    })[0];
  }

  Value toF32(Value tile) {
    if (getElementTypeOrSelf(tile).isF32())
      return tile;
    return e.make<arith::ExtFOp>(tileType(M, N, e.getF32Type()), tile);
  }

  void finish(Value value) {
    const Value alpha = buffers.lookup("alpha"), bias = buffers.lookup("bias");
    if (alpha)
      value = e.make<arith::MulFOp>(value, splat(e.make<memref::LoadOp>(alpha, group)));
    if (bias) {
      const int axis = form == Form::RaggedN ? M : N;
      const Value spread =
          e.make<SpreadOp>(tileType(M, N, e.getF32Type()), bias, Values{group, start[axis]},
                           extent[axis], Axis(axis), 1);
      value = e.make<arith::AddFOp>(value, toF32(spread));
    }
    if (form == Form::RaggedK && (alpha || bias)) {
      const Bool hasRows = e(start[K]) < limit[K];
      value = e.make<arith::SelectOp>(hasRows, value, zeros());
    }
    if (op.getAccumulate())
      value = e.make<arith::AddFOp>(value, toF32(padded(result, M, N, start)));
    if (const Type element = getElementTypeOrSelf(result); !element.isF32())
      value = e.make<arith::TruncFOp>(tileType(M, N, element), value);
    e.make<CropOp>(value, slice(result, M, N, start));
  }

  void fill(ArrayRef<Value> from, double value) {
    const Value number = e.number(getElementTypeOrSelf(result), value);
    makeWindow(result, from, {extent[M], extent[N]}).create<FillOp>(e, {}, number);
  }

  void zeroUncoveredRows() {
    if (op.getCounts())
      return e.loop(0, extent[G], 1, [&](Int g) { fill({g, e.read(divider, g), e(0)}, 0); });
    if (op.getTail() != Tail::Zero || form == Form::RaggedK)
      return;
    Values from = {e(0), e(0)};
    from[ragged] = e.choose(
        e(extent[G]) > 0, [&]() -> Values { return {e.read(divider, e(extent[G]) - 1)}; },
        [&]() -> Values { return {e(0)}; })[0];
    fill(from, 0);
  }

  void poisonResult() {
    const double nan = std::numeric_limits<double>::quiet_NaN();
    if (op.getType().getRank() == 2)
      return fill({e(0), e(0)}, nan);
    e.loop(0, extent[G], 1, [&](Int g) { fill({g, e(0), e(0)}, nan); });
  }

  MatmulOp op;
  const Form form;
  Emitter e;
  const std::array<int, 3> size;
  const std::optional<SmallVector<int64_t>> constants;
  /// The axis that the offsets split or the counts mask.
  const int ragged;

  llvm::StringMap<Value> buffers;
  Value result, divider;
  std::array<Value, 4> extent;
  /// The current tile.
  Value group;
  std::array<Value, 3> start, limit;
};

struct Tiling : gg::grouped_mm::impl::TilePassBase<Tiling> {
  void runOnOperation() override {
    for (MatmulOp op : collect<MatmulOp>(getOperation())) {
      const std::optional<SmallVector<int64_t>> values = getConstantValues(op);
      const FailureOr<gg::Config> config = selectConfig(op, nullptr);
      if (failed(config) || (values && failed(op.verifyValues(*values))))
        return signalPassFailure();
      replace(op, Tiler(op, *config).run());
    }
  }
};

} // namespace
