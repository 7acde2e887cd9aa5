//===- Stages.cpp - What makes an op on shared memory or a ring valid -----===//

#include "Checks.h"
#include "gg/Target/Staging.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace gg;
using namespace gg::tile;
using Layout = SharedBuffer::Layout;

namespace {

using Plane = SharedBuffer::Plane;

constexpr int kMostPending = 31, kMostPasses = 4;

/// The first of these ops, after `op` in its block, that uses the same ring.
template <typename... Ops>
Operation *findNext(Operation *op) {
  for (Operation *next = op->getNextNode(); next; next = next->getNextNode())
    if (isa<Ops...>(next) && llvm::is_contained(next->getOperands(), op->getOperand(0)))
      return next;
  return nullptr;
}

/// What the bulk copies from `first` up to `end` bring. Of two branches, only what both bring
/// counts.
int64_t countBulkBytes(Operation *first, Operation *end = nullptr) {
  int64_t bits = 0;
  for (Operation *op = first; op != end; op = op->getNextNode()) {
    if (auto copy = dyn_cast<CopyOp>(op); copy && !copy.getByLanes())
      bits +=
          ShapedType::getNumElements(copy.getShape()) * getSharedBuffer(copy.getStages()).bits();
    if (auto load = dyn_cast<BulkLoadOp>(op))
      bits += int64_t(load.getRows()) * load.getColumns() * countElementBits(load.getBuffer()) *
              (load.getMulticast() ? load.getRing().getType().getBlocks() : 1);
    if (auto choice = dyn_cast<scf::IfOp>(op); choice && choice.elseBlock())
      bits += 8 * std::min(countBulkBytes(&choice.thenBlock()->front()),
                           countBulkBytes(&choice.elseBlock()->front()));
  }
  return bits / 8;
}

LogicalResult verifyHoldsTiles(Operation *op) {
  return require(op, {{cast<RingType>(op->getOperand(0).getType()).getWords() == 0,
                       "needs a ring without words"}});
}

LogicalResult verifyHasLoaders(Operation *op) {
  const auto ring = cast<RingType>(op->getOperand(0).getType());
  return require(op, {{ring.getWords() == 0 && ring.getLoaders() > 0,
                       "needs a ring with loaders, and without words"}});
}

LogicalResult verifyWords(Operation *op, RingType ring, size_t count) {
  return require(op, {{count > 0 && int(count) == ring.getWords(),
                       "needs one value for each word of the ring's slots"}});
}

LogicalResult verifyPlace(Operation *op, std::optional<uint32_t> address, int bytes, int align) {
  KernelOp kernel = kernelOf(op);
  const std::optional<uint32_t> total = kernel.getSharedBytes();
  return require(
      op, {{op->getParentOp() == kernel && kernel.getTarget().backend != Backend::CPU,
            "must stand directly in a GPU's kernel"},
           {address.has_value() == total.has_value(),
            "has an address exactly when its kernel has shared_bytes"},
           {!address || !total || (*address % align == 0 && int64_t(*address) + bytes <= *total),
            "must be aligned, and lie within its kernel's shared_bytes"}});
}

/// The bytes that an op has to itself, once it has an address.
std::optional<std::pair<int64_t, int64_t>> getSpan(Operation *op) {
  if (auto ring = dyn_cast<RingOp>(op); ring && ring.getAddress())
    return std::pair<int64_t, int64_t>(*ring.getAddress(), ring.getBytes());
  if (auto shared = dyn_cast<SharedOp>(op); shared && shared.getAddress() && !shared.getOverlay())
    return std::pair<int64_t, int64_t>(*shared.getAddress(), getSharedBuffer(shared).bytes());
  return std::nullopt;
}

LogicalResult verifyApart(Operation *op) {
  const auto own = getSpan(op);
  for (Operation *other = op->getPrevNode(); own && other; other = other->getPrevNode())
    if (const auto span = getSpan(other);
        span && own->first < span->first + span->second && span->first < own->first + own->second)
      return op->emitOpError("overlaps other shared memory");
  return success();
}

template <typename Op>
LogicalResult verifyScaleCopy(Op op) {
  const SharedBuffer &to = getSharedBuffer(op.getStages());
  auto view = op.getBuffer().template getDefiningOp<ScaledOp>();
  const int axis = int(*op.getScales());
  if (!view || !view.getScale() || to.layout != Layout::Scales || axis > 1)
    return op.emitOpError(
        "copies scales along M or N, from a view that has them to stages of them");
  const int64_t block = view.getBlock()[1 - axis], rows = op.getShape()[axis];
  const Type stored = getElementTypeOrSelf(view.getScale());
  const int64_t blocks = block > 0 ? llvm::divideCeilSigned(op.getShape()[1 - axis], block) : 1;
  return require(
      op,
      {{to.shape[1] == blocks && op.getWindow().multiple <= to.shape[1],
        "needs a column for each block of the tile's k"},
       {to.alike == int(view.getAlike()) && rows + op.getShift() <= int64_t(to.shape[0]) * to.alike,
        "needs a row for each of the tile's that are not alike"},
       {to.element == stored || to.bits() >= 16,
        "keeps the type of scales, or makes 16 or 32 bits of them"},
       {to.has(Plane::Zeros) == bool(view.getZero()),
        "needs a plane of zeros exactly if its view has some"},
       {!to.has(Plane::Passes) || (isa<CopyOp>(*op) && block >= kPromotionDepth / kMostPasses),
        "makes passes only for a ring, and of blocks of 32 or more"}});
}

/// What `tile.copy` and `tile.fetch` share.
template <typename Op>
LogicalResult verifyCopy(Op op) {
  const Window window = op.getWindow();
  const ArrayRef<int64_t> shape = op.getShape();
  auto isSide = [](int64_t side) { return within(side, 8, 256) && side % 8 == 0; };
  if (failed(verifyWindow(op, window)) ||
      failed(require(op, {{shape.size() == 2 && llvm::all_of(shape, isSide),
                           "needs a shape of two multiples of 8, up to 256"}})) ||
      failed(require(op, {{op.getShift() == 0 || op.getShift() == shape[1],
                           "is shifted only by its own columns"}})))
    return failure();
  if (op.getScales())
    return verifyScaleCopy(op);
  const SharedBuffer &to = getSharedBuffer(op.getStages());
  const Type from = getElementTypeOrSelf(window.buffer);
  const bool recodes = isa<Float8E4M3FNType>(from) && isa<Float8E4M3FNUZType>(to.element);
  return require(
      op, {{to.isSwizzled() && shape[0] <= to.shape[0] && shape[1] + op.getShift() <= to.shape[1],
            "needs a swizzled slot that holds its shape"},
           {to.element == from || recodes || (isWideFloat(from) && to.element.isF32()),
            "can only keep an element's type, widen it to f32, or make FNUZ of e4m3"},
           {!op.getTf32() || to.element.isF32(), "rounds only f32 for tf32"}});
}

LogicalResult verifyScales(SharedDotOp op, const TeamLayout &layout, int axis) {
  if (!op.getScales(axis))
    return success();
  const SharedBuffer &scales = getSharedBuffer(op.getScales(axis)),
                     &data = getSharedBuffer(op->getOperand(axis));
  const bool packed = data.bits() < getSharedBuffer(op->getOperand(1 - axis)).bits(),
             byK = packed && op.getByK();
  return require(
      op, {{scales.layout == Layout::Scales && scales.slots == data.slots &&
                scales.shape[0] * scales.alike == (byK ? op.getStep() : layout.tile[axis]),
            "needs scales for each slot and row of their operand"},
           {scales.contiguous == 1 ||
                (op.scalesSums(axis) && layout.instruction->isAsynchronous() &&
                 axis != layout.rowAxis() &&
                 layout.tile[1 - axis] %
                         (scales.parts * (scales.parts > 1 ? layout.instruction->m : 1)) ==
                     0),
            "takes scales for columns only on wgmma's N, in parts of whole instructions"},
           {op.scalesSums(axis) ? scales.shape[1] == op.countPromotions()
            : packed && op.getScaleValues()
                ? scales.shape[1] == 1 && scales.element.isF32() &&
                      (data.contiguous != axis || scales.alike % layout.instruction->k == 0)
                : scales.alike == 1 && (!packed || byK == (data.contiguous == axis)),
            "takes one f32 scale for a step, or scales for each stored row"},
           {!scales.has(Plane::Passes) ||
                (packed && !byK && op.getStep() / scales.shape[1] >= kPromotionDepth / kMostPasses),
            "takes passes only for what it unpacks along k, in blocks of 32 or more"}});
}

LogicalResult verifyOperand(SharedDotOp op, const TeamLayout &layout, int axis) {
  const MatrixInstruction &instruction = *layout.instruction;
  const SharedBuffer &data = getSharedBuffer(op->getOperand(axis));
  const SharedBuffer *scales = op.getScales(axis) ? &getSharedBuffer(op.getScales(axis)) : nullptr;
  const bool async = instruction.isAsynchronous(), alongK = data.contiguous != axis;
  const bool packed =
      instruction.takesFragments() && axis == layout.rowAxis() && isCode(data.element) &&
      (instruction.bits == 16 || (isa<Float4E2M1FNType>(data.element) && op.folds()));
  const bool unsignedZero = isa<Float8E4M3FNUZType>(data.element);
  const int lineBytes = data.shape[data.contiguous] * data.bits() / 8;
  const bool turnsBytes = instruction.usesTensorMemory() || kernelOf(op).getTarget().columnLoads;
  bool takesScales = !scales || op.scalesSums(axis) || (packed && op.getScaleValues());
  if (instruction.scaleBlock > 0)
    takesScales = scales && scales->tiled == async &&
                  scales->shape[1] * instruction.scaleBlock == op.getStep() &&
                  (instruction.powerOfTwoScales ? isa<Float8E8M0FNUType>(scales->element)
                                                : isa<Float8E4M3FNType>(scales->element));
  else if (packed && !takesScales)
    takesScales = ((scales->element.isF32() && !data.element.isInteger()) ||
                   (op.folds() && scales->element.isF16()) ||
                   scales->element == getSharedBuffer(op->getOperand(1 - axis)).element) &&
                  scales->shape[1] * instruction.k <= data.shape[data.contiguous];
  return require(
      op, {{data.shape[axis] == layout.staged(axis, kernelOf(op).describeLaunch().getCluster()) &&
                op.getStep() % layout.depth() == 0,
            "needs slots of its layout's tile, and of whole instructions along k"},
           {packed ||
                (data.bits() == instruction.bits && unsignedZero == instruction.unsignedZero &&
                 (isWideFloat(data.element) || isCode(data.element)) && !data.element.isInteger()),
            "has an operand that its instruction does not take"},
           {alongK || packed || data.bits() >= (turnsBytes ? 8 : 16),
            "needs narrow operands to be contiguous along k, unless it unpacks them"},
           {!async || (data.layout == Layout::Swizzled &&
                       (packed || data.bits() == 4 || lineBytes % kSwizzleBytes == 0)),
            "needs whole swizzled panels for an asynchronous instruction"},
           {takesScales, "has scales that its instruction does not take, or lacks some"}});
}

} // namespace

LogicalResult SharedOp::verify() {
  const SharedBuffer &buffer = getSharedBuffer(*this);
  // A pass may have made the type, which only its parser would check.
  if (failed(SharedType::verify([&] { return emitOpError(); }, buffer)) ||
      failed(verifyPlace(*this, getAddress(), buffer.bytes(),
                         buffer.isSwizzled() ? kSwizzlePeriod : kVectorBytes)))
    return failure();
  if (getOverlay() &&
      (buffer.layout != Layout::Padded || !kernelOf(*this).getOps<RingOp>().empty()))
    return emitOpError("can be an overlay only for an exchange, in a kernel without rings");
  return verifyApart(*this);
}

LogicalResult RingOp::verify() {
  const RingType type = getType();
  const LaunchAttr launch = kernelOf(*this).describeLaunch();
  if (failed(verifyPlace(*this, getAddress(), getBytes(), kBarrierBytes)) ||
      failed(verifyApart(*this)))
    return failure();
  // The producer is one warp of a whole team. Without roles, all warps consume.
  const int others = launch.getWarps() - type.getConsumers();
  return require(
      *this, {{(others == 0 && type.getLoaders() == 0) ||
                   (llvm::is_contained({kHelpingWarps, 2 * kHelpingWarps}, others) &&
                    (type.getLoaders() == 0 || type.getLoaders() + type.getIssuer() == others - 1)),
               "needs all warps of the block as consumers, but for a producer's team"},
              {type.getBlocks() == (type.getWords() > 0 ? 1 : launch.getCluster()),
               "serves all blocks of the cluster, or only its own if it has words"},
              {getRamp() <= uint32_t(type.getSlots()), "has a ramp of its slots at most"}});
}

LogicalResult AcquireOp::verify() {
  Operation *next = findNext<AcquireOp, CommitOp, SupplyOp>(*this);
  if (!next || isa<AcquireOp>(next))
    return emitOpError("must be followed in its block by a tile.commit or a tile.supply");
  return verifyHoldsTiles(*this);
}

LogicalResult CommitOp::verify() {
  for (Operation *op = (*this)->getPrevNode(); op; op = op->getPrevNode()) {
    auto acquire = dyn_cast<AcquireOp>(op);
    if (!acquire || findNext<CommitOp, SupplyOp>(op) != *this)
      continue;
    if (const int64_t bytes = countBulkBytes(acquire, *this); bytes != getBytes())
      return emitOpError() << "must count the " << bytes << " bytes that its bulk copies bring";
    return success();
  }
  return emitOpError("must follow a tile.acquire of its own in its block");
}

/// An asynchronous dot's slot is released under a condition, one step later.
LogicalResult WaitOp::verify() {
  for (Operation *user : getRing().getUsers())
    if (Operation *at =
            isa<ReleaseOp>(user) ? (*this)->getBlock()->findAncestorOpInBlock(*user) : nullptr;
        at && (*this)->isBeforeInBlock(at))
      return verifyHoldsTiles(*this);
  return emitOpError("must be followed in its block by a tile.release");
}

LogicalResult TurnOp::verify() {
  if (!findNext<PassOp>(*this))
    return emitOpError("must be followed in its block by a tile.pass");
  return verifyHasLoaders(*this);
}

LogicalResult ReleaseOp::verify() {
  if (getIssued() && !getRing().getType().getIssuer())
    return emitOpError("awaits what was issued only on a ring that has an issuer");
  return verifyHoldsTiles(*this);
}

LogicalResult DrainOp::verify() { return verifyHoldsTiles(*this); }
LogicalResult SupplyOp::verify() { return verifyHasLoaders(*this); }
LogicalResult PassOp::verify() { return verifyHasLoaders(*this); }
LogicalResult SendOp::verify() {
  return verifyWords(*this, getRing().getType(), getValues().size());
}
LogicalResult ReceiveOp::verify() {
  return verifyWords(*this, getRing().getType(), getNumResults());
}

LogicalResult CopyOp::verify() {
  if (failed(verifyCopy(*this)))
    return failure();
  const SharedBuffer &to = getSharedBuffer(getStages());
  const bool movesBytes = !getScales() && to.element == getElementTypeOrSelf(getWindow().stored());
  auto acquire = getSlot().getDefiningOp<AcquireOp>();
  const RingType ring = getRing() ? getRing().getType() : RingType();
  return require(
      *this,
      {{getByLanes() ? bool(ring) : movesBytes,
        "must be by_lanes of a ring, unless it only moves bytes"},
       {!ring || (acquire && acquire.getRing() == getRing() && ring.getSlots() == to.slots &&
                  acquire->getBlock() == (*this)->getBlock()),
        "must fill a slot that its block has acquired, of a ring as long as its stages"},
       {getScales() || to.layout == Layout::Spread || to.contiguous == getWindow().contiguous(),
        "turns a tile only into a slot that is spread"},
       {!getMulticast() || (ring && ring.getBlocks() > 1 && !getByLanes()),
        "multicasts only in bulk, on a ring of several blocks"},
       {getFactors().size() == size_t(to.parts) || (getFactors().empty() && to.parts == 1),
        "needs a factor for each part of its stages"},
       {getFactors().empty() || (getScales() && (to.element.isF32() || to.has(Plane::Passes))),
        "has a factor only for scales of f32, or in passes"}});
}

LogicalResult FetchOp::verify() {
  if (!(*this)->hasOneUse() || !isa<PutOp>(*(*this)->user_begin()))
    return emitOpError("must have one user, a tile.put");
  return verifyCopy(*this);
}

LogicalResult PutOp::verify() {
  return require(*this, {{getFetched().getParentBlock() == (*this)->getBlock(),
                          "must stand in the block of its tile.fetch"}});
}

LogicalResult AwaitCopiesOp::verify() {
  return require(*this, {{getPending() <= kMostPending, "leaves 31 batches pending at most"}});
}

LogicalResult BarrierOp::verify() {
  KernelOp kernel = kernelOf(*this);
  const Target &target = kernel.getTarget();
  if (getThreads() == 0)
    return require(*this, {{!getTeam() && !(*this)->getParentOfType<RoleOp>(),
                            "must count the threads of a team or a role"}});
  return require(
      *this, {{target.warpRoles, "is for some warps only, which the target cannot do"},
              {getThreads() % target.warpLanes == 0 &&
                   within(getThreads() / target.warpLanes, 1, kernel.describeLaunch().getWarps()),
               "must count whole warps of the block"}});
}

LogicalResult ClearOp::verify() {
  const SharedBuffer &lhs = getSharedBuffer(getLhs()), &rhs = getSharedBuffer(getRhs());
  auto isTiled = [](Value scales) { return getSharedBuffer(scales).tiled; };
  return require(
      *this, {{lhs.layout == Layout::Swizzled && rhs.layout == Layout::Swizzled &&
                   lhs.shape[1] == rhs.shape[0],
               "needs swizzled slots of M x K and K x N"},
              {llvm::all_of(getScales(), isTiled), "clears only scales that are tiled"},
              {bool(getSlot().getDefiningOp<WaitOp>()), "needs a slot that it has waited for"}});
}

LogicalResult SharedDotOp::verify() {
  const SharedBuffer &lhs = getSharedBuffer(getLhs()), &rhs = getSharedBuffer(getRhs());
  auto wait = getSlot().getDefiningOp<WaitOp>();
  const TeamLayout *layout = getLayout();
  if (!layout || !layout->instruction)
    return emitOpError("needs a GPU's config, or sums with a #tile.sums layout");
  bool awaited = false;
  for (Operation *op = *this; op && getAsync() && !awaited; op = op->getNextNode())
    awaited = isa<AwaitDotsOp>(op);
  const bool async = layout->instruction->isAsynchronous();
  if (failed(require(
          *this,
          {{lhs.isSwizzled() && rhs.isSwizzled() && lhs.shape[1] == rhs.shape[0] &&
                getType().getDimSize(0) <= layout->tile[0] &&
                getType().getDimSize(1) <= layout->tile[1],
            "needs swizzled slots of M x K and K x N that cover its sums"},
           {lhs.slots == rhs.slots && (!wait || wait.getRing().getType().getSlots() == lhs.slots),
            "needs as many slots of each operand as its ring has"},
           {!unpacks() || lhs.bits() != rhs.bits(),
            "needs operands of one type, unless one is packed"},
           {!getAsync() || (async && awaited && !promotes()),
            "is async only with such an instruction, before a tile.await_dots, and if it does not "
            "promote"},
           {!getScaleValues() || (unpacks() && getScales(layout->rowAxis()) && !getByK()),
            "scales only values that it unpacks, and then not by k"},
           {!folds() || async, "takes passes only with an asynchronous instruction"},
           {!getProducts() || (getProducts().getType() == getType() &&
                               layout->instruction->usesTensorMemory() && promotes()),
            "takes products like its sums, from tensor memory, and only to promote them"},
           {!getAlternates() || (!async && !promotes()),
            "alternates only with an instruction that takes registers, and if it does not promote"},
           {getFactor() == 1 || promotes(), "has a factor only if it promotes"},
           {!async || !getDepth() || unpacks() ||
                (!promotes() && getStep() * lhs.bits() == 8 * kSwizzleBytes),
            "has a depth only if it unpacks, or on one panel of plain operands"}})))
    return failure();
  for (const int axis : {0, 1})
    if (failed(verifyScales(*this, *layout, axis)) || failed(verifyOperand(*this, *layout, axis)))
      return failure();
  return success();
}

LogicalResult AwaitDotsOp::verify() {
  auto isPiece = [](Type type) {
    return type == VectorType::get(4, Float32Type::get(type.getContext()));
  };
  const bool tile = getSums().size() == 1 && isa<RankedTensorType>(getSums()[0].getType()) &&
                    getElementTypeOrSelf(getSums()[0]).isF32();
  return require(*this, {{tile || llvm::all_of(getSums().getTypes(), isPiece),
                          "passes one tile of f32 on, or its pieces"},
                         {getPending() <= (getSums().empty() ? 7 : 0),
                          "leaves 7 batches pending at most, and none if it passes sums on"}});
}

LogicalResult ExchangeOp::verify() {
  const RankedTensorType type = getSums().getType();
  const TeamLayout *layout = getTeamLayout(type);
  auto runs = dyn_cast_or_null<RunsAttr>(getType().getEncoding());
  if (!layout || !runs || getType().getShape() != type.getShape())
    return emitOpError("must give a tile of #tile.sums as one of #tile.runs");
  const SharedBuffer &buffer = getSharedBuffer(getThrough());
  const int axis = runs.getAxis();
  std::array<int, 2> chunk = layout->tile;
  chunk[axis] = runs.getChunk();
  return require(*this,
                 {{type.getShape() == ArrayRef<int64_t>{layout->tile[0], layout->tile[1]},
                   "needs a whole tile"},
                  {layout->tile[axis] % chunk[axis] == 0 && chunk[axis] % layout->span(axis) == 0 &&
                       (!layout->isBlocked(axis) || layout->teams[axis] == 1),
                   "needs chunks that divide the tile, of what the teams' instructions span"},
                  {buffer.layout == Layout::Padded && buffer.shape == chunk && buffer.slots <= 2,
                   "needs one or two padded slots for a chunk"}});
}
