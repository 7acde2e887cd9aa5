//===- StageLoads.cpp - Passing operands through shared memory ------------===//

#include "gg/Dialect/Tile/Emitter.h"
#include "gg/Dialect/Tile/Passes.h"
#include "gg/Target/Rules.h"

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

Window windowOf(DotOp dot, int operand) {
  return getLoads(dot->getOperand(operand))[0].getWindow();
}

gg::OperandFormat getFormat(DotOp dot, int operand) {
  const Window window = windowOf(dot, operand);
  gg::OperandFormat format;
  format.halved = getLoads(dot->getOperand(operand)).size() > 1;
  format.value = window.buffer.getType().getElementType();
  format.stored = window.stored().getType().getElementType();
  format.contiguousK = window.contiguous() != operand;
  format.gathered = window.rows() != nullptr;
  format.aligned = window.alignedLength() * window.bits() == gg::kVectorBytes * 8 &&
                   window.endsAtEdge(window.contiguous());
  if (auto view = window.buffer.getDefiningOp<ScaledOp>(); view && view.getScale()) {
    format.scale = getElementTypeOrSelf(view.getScale());
    format.blockK = int(view.getBlock()[1 - operand]);
    format.blockAcross = int(view.getBlock()[operand]);
    format.zeros = view.getZero() != nullptr;
    format.alike = int(view.getAlike());
    format.dealt = view.getDealt();
  }
  return format;
}

/// The room of operand 0 or 1 in every slot, and the copies that fill it.
class Stages {
public:
  Stages(Emitter &e, DotOp dot, int operand, const Config &config)
      : config(config), operand(operand), format(getFormat(dot, operand)),
        staging(planStaging(config, format, operand)),
        source(findSource(e, windowOf(dot, operand))) {
    // The producer would have to wait for the kernel that makes them.
    staging.byLanes |= operand == 0 && dot->getParentOfType<KernelOp>().getEarly();
    data = allocate(e, planStages(config, format, operand));
    const gg::SharedBuffer ofScales =
        planScales(config, {getFormat(dot, 0), getFormat(dot, 1)}, operand);
    if (ofScales.shape[1] > 0)
      scales = allocate(e, ofScales);
  }

  /// Returns the bytes that bulk copies will bring.
  int64_t copy(Emitter &e, Value tile, Value slot, Value ring, bool paired,
               ValueRange factors) const {
    const bool halved = config.staged(operand, config.cluster) < config.tile[operand];
    const bool multicast = config.cluster > 1 && !paired && !halved;
    const bool evictFirst = config.evictWeights && paired;
    int64_t bytes = 0, shift = 0;
    for (LoadOp load : getLoads(tile)) {
      const ArrayRef<int64_t> shape = load.getType().getShape();
      Window window = load.getWindow(), scaled = window;
      window.buffer = source;
      SmallVector<int64_t, 2> own(shape);
      if (halved)
        own[operand] /= 2, window.start(operand) = findOwnHalf(load);
      window.create<CopyOp>(e, {}, data, slot, ring, ArrayRef(own), shift, AxisAttr(), ValueRange(),
                            multicast, staging.byLanes, evictFirst, config.instruction->isTf32());
      if (scales) {
        scaled.multiple = countAlignedScales(scaled);
        scaled.create<CopyOp>(e, {}, scales, slot, ring, shape, shift,
                              e.getAttr<AxisAttr>(Axis(scaleRows())), factors, false, true);
      }
      bytes += staging.byLanes ? 0 : own[0] * own[1] * staging.bits() / 8;
      shift += shape[1];
    }
    return bytes;
  }

  /// Those that the other operand's scales take along, or the first as a guess at a common unit.
  Values loadScales(Emitter &e, Value tile) const {
    Values loaded;
    for (LoadOp load : getLoads(tile)) {
      for (int first = 0; first < load.getType().getDimSize(operand); first += format.alike) {
        loaded.push_back(load.getWindow().create<LoadScaleOp>(
            e, e.getF32Type(), operand == 0 ? first : 0, operand == 1 ? first : 0));
        if (staging.folded)
          return loaded;
      }
    }
    return loaded;
  }

  bool hasDroppedScales() const { return staging.scaled == gg::Moment::Sums && !scales; }
  bool hasBareScales() const {
    return scales && getSharedBuffer(scales).has(gg::SharedBuffer::Plane::Bare);
  }
  bool needsLanes() const { return staging.byLanes || scales; }
  bool hasScalesByK() const { return staging.scalesAcross; }
  bool isDealt() const { return format.dealt; }
  int factor() const { return staging.factor; }

  Value data, scales;

private:
  static Value allocate(Emitter &e, const gg::SharedBuffer &buffer) {
    return e.make<SharedOp>(SharedType::get(e.getContext(), buffer), IntegerAttr());
  }

  /// Where this block's half of a tile starts. Loaders run the widest K loop for every width.
  Value findOwnHalf(LoadOp load) const {
    Emitter e(load->getParentOp());
    auto versions = load->getParentOfType<scf::IndexSwitchOp>();
    const Int half =
        versions ? e(versions.getArg()) * (config.widthStep / 2) : e(config.tile[operand] / 2);
    return e.id(IdKind::Block) % 2 * half + load.getWindow().start(operand);
  }

  /// The view, less what is left for after the copy.
  TypedValue<MemRefType> findSource(Emitter &e, const Window &window) const {
    auto view = window.buffer.getDefiningOp<ScaledOp>();
    if (!view || (staging.unpacked == gg::Moment::Copy && staging.scales == 0))
      return window.buffer;
    if (staging.unpacked != gg::Moment::Copy)
      return view.getData();
    const OpBuilder::InsertionGuard guard(e);
    e.setInsertionPointAfter(view);
    auto unscaled = cast<ScaledOp>(e.clone(*view));
    unscaled.getScaleMutable().clear();
    return cast<TypedValue<MemRefType>>(unscaled.getResult());
  }

  /// The tile's dimension along which each index has scales of its own.
  int scaleRows() const { return staging.scalesAcross ? 1 - operand : operand; }

  /// What the first and the last block of a tile are known to be multiples of.
  int countAlignedScales(const Window &window) const {
    const int64_t block = staging.scalesAcross ? format.blockAcross : format.blockK;
    const int64_t start =
        staging.scalesAcross ? config.tile[operand] : getKnownMultiple(window.start(1 - operand));
    const std::optional<int64_t> limit = getConstantIntValue(window.limit[1 - scaleRows()]);
    if (!limit || block == 0 || start % block != 0)
      return 1;
    const int64_t ends = std::gcd(start / block, llvm::divideCeilSigned(*limit, block));
    return int(std::gcd<int64_t>(ends, staging.scales));
  }

  const Config &config;
  const int operand;
  const gg::OperandFormat format;
  gg::Staging staging;
  const TypedValue<MemRefType> source;
};

void stageDot(DotOp dot, Value ring, const std::array<Stages, 2> &stages, const Config &config) {
  Emitter e(dot);
  const int paired = int(dot->getParentOfType<WorkOp>().getPaired());
  Values factors;
  for (const int operand : {0, 1})
    if (stages[operand].hasDroppedScales() || stages[1 - operand].hasBareScales())
      factors = stages[operand].loadScales(e, dot->getOperand(operand));
  const Value free = e.make<AcquireOp>(ring);
  int64_t bytes = 0;
  for (const int operand : {0, 1})
    bytes +=
        stages[operand].copy(e, dot->getOperand(operand), free, ring, operand == paired, factors);
  e.make<CommitOp>(ring, bytes);

  const Value full = e.make<WaitOp>(ring);
  if (auto trim = dot.getLhs().getDefiningOp<TrimOp>()) {
    // A step that is shortened does not look past its last instruction.
    const Int end = e(trim.getEnd());
    const Bool skipped = dot.getDepth() ? (end % config.instruction->k).is(0) : e.truth(false);
    e.make<ClearOp>(stages[0].data, stages[1].data, full, trim.getFirst(),
                    e.select(skipped, config.tileK, end),
                    stages[0].scales ? Values{stages[0].scales, stages[1].scales} : Values());
  }
  const Value sums = e.make<SharedDotOp>(
      stages[0].data, stages[1].data, full, dot.getSums(), dot.getDepth(), stages[0].scales,
      stages[1].scales, Value(), stages[0].factor() * stages[1].factor(), false,
      stages[0].hasScalesByK() || stages[1].hasScalesByK(), config.scaleValues,
      stages[0].isDealt() || stages[1].isDealt());
  e.make<ReleaseOp>(ring);
  replace(dot, sums);
}

/// The versions of a K loop differ only in width, and share the ring.
LogicalResult checkDots(ArrayRef<DotOp> dots, const Config &config) {
  for (DotOp dot : dots) {
    if (getLoads(dot.getLhs()).size() != 1 || getLoads(dot.getRhs()).empty() ||
        !dot->getParentOfType<WorkOp>() || !isa<scf::ForOp>(dot->getParentOp()))
      return dot.emitOpError("cannot be staged; run --gg-mask and --gg-schedule first");
    for (const int operand : {0, 1})
      for (LoadOp load : getLoads(dot->getOperand(operand))) {
        if (load.getBuffer() != windowOf(dots[0], operand).buffer)
          return load.emitOpError("must read the same buffer as the kernel's first dot");
        if (config.staged(operand, config.cluster) < config.tile[operand] &&
            !cast<scf::ForOp>(dot->getParentOp())
                 .isDefinedOutsideOfLoop(load.getWindow().start(operand)))
          return load.emitOpError("must move only along K, for a pair to share it");
      }
  }
  DotOp first = dots[0];
  const gg::Formats formats = {getFormat(first, 0), getFormat(first, 1)};
  for (const int axis : {0, 1}) {
    const gg::OperandFormat &format = formats[axis];
    if (format.blockK == 0 || config.tile[axis] % format.alike != 0)
      return first.emitOpError("needs scales that change along K, and tiles of whole alike rows");
  }
  if (first.getLhs().getDefiningOp<TrimOp>() &&
      (formats[0].stored != formats[1].stored ||
       ((formats[0].scale || formats[1].scale) && config.instruction->scaleBlock == 0)))
    return first.emitOpError("takes trimmed operands only as they are stored");
  if (!takesFormats(*config.instruction, formats))
    return first.emitOpError("has operands that its config's instruction does not take");
  const int wide = 1 - int(first->getParentOfType<WorkOp>().getPaired());
  if (const gg::Broken broken = findBrokenRule(config, wide, formats))
    return first.emitOpError() << "does not fit its kernel's config: " << *broken;
  return success();
}

LogicalResult stageKernel(KernelOp kernel, const Config &config) {
  const SmallVector<DotOp> dots = collect<DotOp>(kernel);
  if (!config.instruction || dots.empty())
    return success();
  if (failed(checkDots(dots, config)))
    return failure();

  Emitter e(&kernel.getBody()->front());
  std::array<Stages, 2> stages = {Stages(e, dots[0], 0, config), Stages(e, dots[0], 1, config)};
  const bool helped = config.hasRoles() && (stages[0].needsLanes() || stages[1].needsLanes());
  const bool issuer = config.instruction->usesTensorMemory();
  // Otherwise the consumers read its scales.
  const bool alone =
      issuer && !promotesSums(config, {getFormat(dots[0], 0), getFormat(dots[0], 1)});
  const auto type = RingType::get(
      e.getContext(), config.stages, config.countTeams() * config.instruction->warps(),
      helped ? config.helpers - 1 - issuer : 0, config.cluster, 0, issuer, alone, 0);
  // An early kernel's first slot is not full before the kernel before it has ended.
  const Value ring = e.make<RingOp>(type, IntegerAttr(), kernel.getEarly() ? 0 : config.ramp);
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
