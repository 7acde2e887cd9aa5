//===- TileToNVVM.cpp - NVIDIA's instructions -----------------------------===//

#include "Hopper.h"
#include "Mma.h"
#include "gg/Conversion/Passes.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/TypeSwitch.h"

#include <map>

namespace gg {
#define GEN_PASS_DEF_CONVERTTILETONVVMPASS
#include "gg/Conversion/Passes.h.inc"
} // namespace gg

using namespace mlir;
using namespace gg;
using namespace gg::tile;

namespace {

class NvvmLowering : public KernelLowering {
public:
  using KernelLowering::KernelLowering;

private:
  using Result = std::optional<Values>;

  SmallVector<Type> parameterTypes() override { return {pointerTo(0)}; }

  Value begin() override {
    declareTensorMaps(*this);
    if (hasRings)
      convergeAfterTiles();
    return declareGlobal("shared", LLVM::LLVMArrayType::get(e.getI8Type(), 0), kSharedSpace,
                         LLVM::Linkage::External, kSwizzlePeriod);
  }

  /// If one lane's branch were the last thing in a tile, ptxas would take the whole loop for
  /// divergent, and keep every slot and descriptor in each lane's registers.
  void convergeAfterTiles() {
    const OpBuilder::InsertionGuard guard(e);
    for (scf::WhileOp tiles : collect<scf::WhileOp>(kernel)) {
      e.setInsertionPoint(tiles.getYieldOp());
      e.make<NVVM::SyncWarpOp>(e.integer(-1));
    }
  }

  void finish() override {
    const bool hasMaps = llvm::any_of(arguments.plan.arguments, [](const ArgumentPlan &field) {
      return field.kind == ArgumentPlan::Kind::TensorMap;
    });
    const Type block = LLVM::LLVMArrayType::get(e.getI8Type(), arguments.plan.argumentBytes);
    function.setArgAttr(0, LLVM::LLVMDialect::getByValAttrName(), TypeAttr::get(block));
    function.setArgAttr(0, LLVM::LLVMDialect::getAlignAttrName(),
                        e.getI64IntegerAttr(hasRings || hasMaps ? kTensorMapBytes : 8));
    // Without this a tensor map would be copied to the stack, where a bulk copy cannot read it.
    function.setArgAttr(0, NVVM::NVVMDialect::getGridConstantAttrName(), e.getUnitAttr());
    // Only the kernels that need this PTX ask for it, so that the others load on older drivers.
    if (!laterPtx.empty())
      function.setTargetFeaturesAttr(LLVM::TargetFeaturesAttr::get(e.getContext(), laterPtx));
    function->setAttr(NVVM::NVVMDialect::getKernelFuncAttrName(), e.getUnitAttr());
    function->setAttr(NVVM::NVVMDialect::getReqntidAttrName(), e.getDenseI32ArrayAttr({threads}));
    function->setAttr(NVVM::NVVMDialect::getMinctasmAttrName(),
                      e.getI32IntegerAttr(launch.getBlocks()));
  }

  Value readThreadId() override {
    return e.make<NVVM::ThreadIdXOp>(e.getI32Type(),
                                     LLVM::ConstantRangeAttr::get(e.getContext(), 32, 0, threads));
  }
  Value readThreadIdAnew() override { return toI32(shuffle(threadId(), laneId(), false)); }
  Value readBlockId() override { return e.make<NVVM::BlockIdXOp>(e.getI32Type()); }

  Int shuffle(Int value, Int lane, bool) override {
    const Value all = e.integer(-1), last = e.integer(target.warpLanes - 1), source = toI32(value);
    return toIndex(e.make<NVVM::ShflOp>(e.getI32Type(), all, source, toI32(lane), last,
                                        NVVM::ShflKind::idx, UnitAttr()));
  }

  Value ballot(Value condition) override {
    return e.make<NVVM::VoteSyncOp>(e.getI32Type(), e.integer(-1), condition,
                                    NVVM::VoteSyncKind::ballot);
  }

  Result lower(Operation *op) override {
    using Part = Result (NvvmLowering::*)(Operation *);
    const std::pair<bool, Part> parts[] = {
        {target.bulkCopies, &NvvmLowering::lowerBulkCopies},
        {target.hasAsyncProducts(), &NvvmLowering::lowerAsyncProducts},
        {target.warpRoles, &NvvmLowering::lowerRoles}};
    for (const auto &[offered, part] : parts)
      if (Result results = offered ? (this->*part)(op) : std::nullopt)
        return results;
    return TypeSwitch<Operation *, Result>(op)
        .Case([&](StartOp start) { return lowerStart(*this, start, findConsumers()), Values(); })
        .Case([&](FollowOp) { return lowerFollow(*this), Values(); })
        .Case([&](PickBytesOp pick) {
          return Values{e.make<NVVM::PermuteOp>(e.getI32Type(), pick.getLow(), pick.getHigh(),
                                                pick.getSelector(), NVVM::PermuteMode::DEFAULT)};
        })
        // LLVM has no intrinsic for it.
        .Case([&](TurnMatrixOp turn) {
          return Values(
              e.make<LLVM::InlineAsmOp>(e.getI32Type(), turn.getWord(),
                                        "movmatrix.sync.aligned.m8n8.trans.b16 $0, $1;", "=r,r",
                                        /*has_side_effects=*/true, false, LLVM::TailCallKind::None,
                                        LLVM::AsmDialectAttr(), ArrayAttr())
                  ->getResults());
        })
        .Case([&](OpaqueOp same) {
          return Values{toIndex(hideFromLlvm(e, toI32(same.getValue()), "r"))};
        })
        .Case([&](BarrierOp barrier) { return lowerBarrier(barrier), Values(); })
        .Case([&](AsyncCopyOp copy) { return lowerAsyncCopy(copy), Values(); })
        .Case([&](CommitCopiesOp) { return e.make<NVVM::CpAsyncCommitGroupOp>(), Values(); })
        .Case([&](AwaitCopiesOp await) {
          return e.make<NVVM::CpAsyncWaitGroupOp>(await.getPending()), Values();
        })
        .Case([&](LoadMatricesOp load) { return Values{lowerLoadMatrices(load)}; })
        .Case([&](MmaOp mma) {
          const MatrixInstruction &instruction = *mma.getInstruction();
          if (instruction.bits == 8 && !target.hasTensorMemory()) // Those start later.
            laterPtx = "+ptx84";
          return instruction.kind == MatrixInstruction::Kind::MmaSync
                     ? Values{lowerMmaSync(*this, mma)}
                     : KernelLowering::lower(op);
        })
        .Default([&](Operation *) { return KernelLowering::lower(op); });
  }

  template <typename Op>
  Ring &ring(Op user) {
    return rings.at(user.getRing().getDefiningOp());
  }

  /// The warps before the producer; 0 if there is none.
  int findConsumers() const {
    return rings.empty() ? 0 : cast<RingOp>(rings.begin()->first).getType().getConsumers();
  }

  Result lowerRoles(Operation *op) {
    return TypeSwitch<Operation *, Result>(op)
        .Case([&](RingOp made) { return rings.try_emplace(made, *this, made), Values(); })
        .Case([&](AcquireOp user) { return Values{ring(user).acquire()}; })
        .Case([&](CommitOp user) { return ring(user).commit(int(user.getBytes())), Values(); })
        .Case([&](TurnOp user) { return Values{ring(user).turn()}; })
        .Case([&](SupplyOp user) { return ring(user).supply(user.getAsync()), Values(); })
        .Case([&](PassOp user) { return ring(user).pass(), Values(); })
        .Case([&](WaitOp user) { return Values{ring(user).wait()}; })
        .Case([&](ReleaseOp user) { return ring(user).release(user.getIssued()), Values(); })
        .Case([&](DrainOp user) { return ring(user).drain(), Values(); })
        .Case([&](SendOp user) { return ring(user).send(user.getValues()), Values(); })
        .Case([&](ReceiveOp user) { return ring(user).receive(); })
        .Case([&](SetRegistersOp set) {
          using Action = NVVM::SetMaxRegisterAction;
          e.make<NVVM::SetMaxRegisterOp>(set.getCount(),
                                         set.getGrow() ? Action::increase : Action::decrease);
          return Values();
        })
        .Default(std::nullopt);
  }

  Result lowerBulkCopies(Operation *op) {
    return TypeSwitch<Operation *, Result>(op)
        .Case([&](BulkLoadOp load) { return lowerBulkLoad(*this, load, ring(load)), Values(); })
        .Case([&](BulkStoreOp store) { return lowerBulkStore(*this, store), Values(); })
        .Case([&](AwaitStoresOp await) {
          e.make<NVVM::CpAsyncBulkWaitGroupOp>(await.getPending(), /*read=*/e.getUnitAttr());
          return Values();
        })
        .Case([&](PublishOp) {
          e.make<NVVM::FenceProxyOp>(
              NVVM::ProxyKind::async_shared,
              e.getAttr<NVVM::SharedSpaceAttr>(NVVM::SharedSpace::shared_cta));
          return Values();
        })
        .Case([&](StoreMatricesOp store) {
          const Values words = toWords(store.getValue());
          e.make<NVVM::StMatrixOp>(sharedPointer(store.getAddress()), words,
                                   orientation(store.getTranspose()), eightByEight(),
                                   NVVM::LdStMatrixEltType::B16);
          return Values();
        })
        .Default(std::nullopt);
  }

  Result lowerAsyncProducts(Operation *op) {
    return TypeSwitch<Operation *, Result>(op)
        .Case([&](SharedMmaOp mma) { return lowerSharedMma(*this, mma); })
        .Case([&](ElectOp) { return Values{elect(e)}; })
        .Case([&](TensorMmaOp mma) {
          if (!mma.getScales().empty())
            laterPtx = "+ptx88";
          return lowerTensorMma(*this, mma, ring(mma)), Values();
        })
        .Case([&](TensorCopyOp copy) { return lowerTensorCopy(*this, copy, ring(copy)), Values(); })
        .Case([&](TensorLoadOp load) { return lowerTensorLoad(*this, load, ring(load)); })
        .Case([&](AwaitDotsOp await) -> Result {
          if (llvm::any_of(await.getResultTypes(), llvm::IsaPred<TensorType>))
            return std::nullopt;
          return lowerAwaitDots(*this, await);
        })
        .Case([&](DecodeOp decode) -> Result {
          if (!isa<Float8E4M3FNType>(decode.getElement()) ||
              decode.getType().getNumElements() % 2 != 0)
            return std::nullopt;
          return Values{lowerDecode(decode)};
        })
        .Default(std::nullopt);
  }

  /// The chip converts two values at a time.
  Value lowerDecode(DecodeOp op) {
    Values pairs;
    for (int first = 0; first < op.getType().getNumElements(); first += 2)
      pairs.push_back(e.make<NVVM::ConvertF8x2ToF16x2Op>(VectorType::get(2, e.getF16Type()),
                                                         e.slice(op.getBytes(), first, 2), false,
                                                         op.getElement()));
    return e.round(e.join(pairs), e.getF32Type());
  }

  /// Barrier 0 is the whole block's.
  void lowerBarrier(BarrierOp op) {
    if (op.getThreads() == 0) {
      e.make<NVVM::Barrier0Op>();
      return;
    }
    const Value id = toI32(op.getTeam() ? e(op.getTeam()) + 2 : e(1));
    e.make<NVVM::BarrierOp>(Type(), id, e.integer(op.getThreads()), NVVM::BarrierReductionAttr(),
                            Value());
  }

  /// A copy of no bytes reads nothing, and fills its 16 with zeros.
  void lowerAsyncCopy(AsyncCopyOp op) {
    const bool always = getConstantIntValue(op.getActive()).value_or(0) != 0;
    const Value bytes = always ? Value() : toI32(e.select(op.getActive(), kVectorBytes, 0));
    const Value target = sharedPointer(op.getAddress());
    e.make<NVVM::CpAsyncOp>(target, lanePointer(op, /*repeated=*/true), kVectorBytes,
                            NVVM::LoadCacheModifierKind::CG, bytes);
  }

  static NVVM::MMALayout orientation(bool transpose) {
    return transpose ? NVVM::MMALayout::col : NVVM::MMALayout::row;
  }
  NVVM::LdStMatrixShapeAttr eightByEight() { return e.getAttr<NVVM::LdStMatrixShapeAttr>(8, 8); }

  Value lowerLoadMatrices(LoadMatricesOp op) {
    const auto count =
        unsigned(op.getType().getNumElements() * op.getType().getElementTypeBitWidth() / 32);
    const Value words = e.make<NVVM::LdMatrixOp>(
        structOf(count, e.getI32Type()), sharedPointer(op.getAddress()), count,
        orientation(op.getTranspose()), eightByEight(), NVVM::LdStMatrixEltType::B16);
    return fromWords(unpack(words), op.getType());
  }

  std::map<Operation *, Ring> rings;
  StringRef laterPtx;
};

struct ConvertTileToNVVM : gg::impl::ConvertTileToNVVMPassBase<ConvertTileToNVVM> {
  void runOnOperation() override {
    if (failed(lowerKernels<NvvmLowering>(getOperation(), Backend::NVVM)))
      signalPassFailure();
  }
};

} // namespace
