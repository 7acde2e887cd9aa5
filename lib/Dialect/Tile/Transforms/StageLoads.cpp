//===- StageLoads.cpp - Passing operands through shared memory ------------===//

#include "gg/Dialect/Tile/Emitter.h"
#include "gg/Dialect/Tile/Passes.h"
#include "gg/Target/Staging.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <numeric>

namespace gg::tile {
#define GEN_PASS_DEF_STAGELOADSPASS
#include "gg/Dialect/Tile/Passes.h.inc"
} // namespace gg::tile

using namespace mlir;
using namespace gg::tile;
using gg::Config;

namespace {

gg::OperandFormat getFormat(const Window &window, int operand) {
  gg::OperandFormat format;
  format.value = window.buffer.getType().getElementType();
  format.stored = window.stored().getType().getElementType();
  format.contiguousK = window.contiguous() != operand;
  format.gathered = window.buffer.getDefiningOp<IndexedOp>() != nullptr;
  format.aligned = window.alignedLength() * window.bits() == gg::kVectorBytes * 8 &&
                   window.endsAtEdge(window.contiguous());
  if (auto view = window.buffer.getDefiningOp<ScaledOp>(); view && view.getScale()) {
    format.scale = getElementTypeOrSelf(view.getScale());
    format.blockK = int(view.getBlock()[1 - operand]);
    format.alike = int(view.getAlike());
  }
  return format;
}

/// The room of operand 0 or 1 in every slot, and the copies that fill it.
class Stages {
public:
  Stages(Emitter &e, const Window &window, int operand, const Config &config)
      : config(config), operand(operand), format(getFormat(window, operand)),
        staging(planStaging(config, format, operand)), source(findSource(e, window)) {
    // A tile lies as it does in its buffer, unless all pass through registers: there it can be
    // turned, so that k is always contiguous.
    const int contiguous = config.copy == gg::Copy::Registers ? 1 - operand : window.contiguous();
    std::array<int64_t, 2> shape = {config.tileK, config.tileK};
    shape[operand] = config.tile[operand];
    data = allocate(e, shape, contiguous, staging.element);
    if (staging.scales > 0)
      scales = allocate(e, {config.tile[operand] / format.alike, staging.scales}, 1,
                        staging.scaleElement);
  }

  /// Returns the bytes that bulk copies will bring.
  int64_t copy(Emitter &e, Value tile, Value slot, Value ring, bool paired, Value factor) const {
    const bool multicast = config.cluster > 1 && !paired;
    const bool evictFirst = config.evictWeights && paired;
    int64_t bytes = 0, shift = 0;
    for (LoadOp load : getLoads(tile)) {
      const ArrayRef<int64_t> shape = load.getType().getShape();
      Window window = load.getWindow(), scaled = window;
      window.buffer = source;
      window.create<CopyOp>(e, {}, data, slot, ring, shape, shift, AxisAttr(), Value(), multicast,
                            staging.byLanes, evictFirst);
      if (scales) {
        scaled.multiple = countAlignedScales(scaled);
        scaled.create<CopyOp>(e, {}, scales, slot, ring, shape, shift,
                              e.getAttr<AxisAttr>(Axis(operand)), factor, false, true);
      }
      bytes += staging.byLanes ? 0 : load.getType().getNumElements() * staging.bits() / 8;
      shift += shape[1];
    }
    return bytes;
  }

  bool scalesSums() const { return staging.scaled == gg::Moment::Sums; }
  bool hasOneScale() const { return scalesSums() && format.alike == config.tile[operand]; }
  /// The other operand's scales take this one's along.
  void dropScales() { std::exchange(scales, nullptr).getDefiningOp()->erase(); }
  bool hasDroppedScales() const { return scalesSums() && !scales; }

  bool needsLanes() const { return staging.byLanes || scales; }
  int factor() const { return staging.factor; }

  Value data, scales;

private:
  Value allocate(Emitter &e, std::array<int64_t, 2> shape, int contiguous, Type element) const {
    SmallVector<int64_t> strides = {shape[0] * shape[1], shape[contiguous], shape[contiguous]};
    strides[1 + contiguous] = 1;
    return e.make<SharedOp>(MemRefType::get({config.stages, shape[0], shape[1]}, element,
                                            StridedLayoutAttr::get(e.getContext(), 0, strides)),
                            IntegerAttr());
  }

  /// The view, less what is left for after the copy.
  TypedValue<MemRefType> findSource(Emitter &e, const Window &window) const {
    auto view = window.buffer.getDefiningOp<ScaledOp>();
    if (!view || (staging.unpacked == gg::Moment::Copy && staging.scales == 0))
      return window.buffer;
    if (staging.unpacked != gg::Moment::Copy)
      return window.stored();
    auto unscaled = cast<ScaledOp>(e.clone(*view));
    unscaled.getScaleMutable().clear();
    return cast<TypedValue<MemRefType>>(unscaled.getResult());
  }

  /// What the first and the last block of a K step are known to be multiples of.
  int countAlignedScales(const Window &window) const {
    const int64_t start = getKnownMultiple(window.start(1 - operand));
    const std::optional<int64_t> limit = getConstantIntValue(window.limit[1 - operand]);
    if (!limit || start % format.blockK != 0)
      return 1;
    const int64_t ends =
        std::gcd(start / format.blockK, llvm::divideCeilSigned(*limit, format.blockK));
    return int(std::gcd<int64_t>(ends, staging.scales));
  }

  const Config &config;
  const int operand;
  const gg::OperandFormat format;
  const gg::Staging staging;
  const TypedValue<MemRefType> source;
};

void stageDot(DotOp dot, Value ring, const std::array<Stages, 2> &stages, const Config &config) {
  Emitter e(dot);
  const int paired = int(dot->getParentOfType<WorkOp>().getPaired());
  Value factor;
  for (const int operand : {0, 1})
    if (stages[operand].hasDroppedScales())
      factor =
          getLoads(dot->getOperand(operand))[0].getWindow().create<LoadScaleOp>(e, e.getF32Type());
  const Value free = e.make<AcquireOp>(ring);
  int64_t bytes = 0;
  for (const int operand : {0, 1})
    bytes +=
        stages[operand].copy(e, dot->getOperand(operand), free, ring, operand == paired, factor);
  e.make<CommitOp>(ring, bytes);

  const Value full = e.make<WaitOp>(ring);
  const Value sums = e.make<SharedDotOp>(stages[0].data, stages[1].data, full, dot.getSums(),
                                         dot.getDepth(), stages[0].scales, stages[1].scales,
                                         stages[0].factor() * stages[1].factor());
  e.make<ReleaseOp>(ring);
  replace(dot, sums);
}

LogicalResult stageKernel(KernelOp kernel, const Config &config) {
  const SmallVector<DotOp> dots = collect<DotOp>(kernel);
  if (!config.instruction || dots.empty())
    return success();
  for (DotOp dot : dots)
    if (getLoads(dot.getLhs()).empty() || getLoads(dot.getRhs()).empty() ||
        !dot->getParentOfType<WorkOp>() || !isa<scf::ForOp>(dot->getParentOp()))
      return dot.emitOpError("cannot be staged; run --gg-mask and --gg-schedule first");

  // The versions of a K loop differ only in width, and share the ring.
  Emitter e(&kernel.getBody()->front());
  auto windowOf = [&](int operand) {
    return getLoads(dots[0]->getOperand(operand))[0].getWindow();
  };
  std::array<Stages, 2> stages = {Stages(e, windowOf(0), 0, config),
                                  Stages(e, windowOf(1), 1, config)};
  // A loader multiplies the two scales once, where each thread would wait for both amid its
  // products.
  for (const int operand : {0, 1})
    if (config.copy == gg::Copy::Bulk && stages[operand].hasOneScale() &&
        stages[1 - operand].scalesSums() && stages[1 - operand].scales)
      stages[operand].dropScales();
  const bool helped =
      config.copy == gg::Copy::Bulk && (stages[0].needsLanes() || stages[1].needsLanes());
  const int spareWarps = config.instruction->lanes() / config.target->warpLanes - 1;
  const Value ring =
      e.make<RingOp>(config.stages, config.cluster, 0, IntegerAttr(), helped ? spareWarps : 0);
  for (const DotOp dot : dots)
    stageDot(dot, ring, stages, config);
  removeDeadCode(kernel);
  return success();
}

struct StageLoads : gg::tile::impl::StageLoadsPassBase<StageLoads> {
  void runOnOperation() override {
    if (failed(forEachKernel(getOperation(), stageKernel)))
      signalPassFailure();
  }
};

} // namespace
