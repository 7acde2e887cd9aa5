//===- TileToROCDL.cpp - AMD's instructions -------------------------------===//

#include "../TileToLLVM/KernelLowering.h"
#include "Overlap.h"
#include "gg/Conversion/Passes.h"

#include "mlir/Conversion/AMDGPUToROCDL/AMDGPUToROCDL.h"
#include "mlir/Dialect/AMDGPU/IR/AMDGPUDialect.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/TypeSwitch.h"

namespace gg {
#define GEN_PASS_DEF_CONVERTTILETOROCDLPASS
#include "gg/Conversion/Passes.h.inc"
} // namespace gg

using namespace mlir;
using namespace gg;
using namespace gg::tile;
using Kind = MatrixInstruction::Kind;

namespace {

constexpr unsigned kLdsSpace = 3, kConstantSpace = 4, kBufferSpace = 8;
/// A buffer is this long from a tile's first element. Loads past it give zeros, and stores vanish.
constexpr int64_t kBufferBytes = int64_t(1) << 31;

/// The first op of its block that uses an op's results, or holds one that does.
Operation *findFirstUse(Operation *op) {
  Operation *first = nullptr;
  for (Operation *user : op->getUsers())
    if (user = op->getBlock()->findAncestorOpInBlock(*user); !first || user->isBeforeInBlock(first))
      first = user;
  return first ? first : op;
}

class RocdlLowering : public KernelLowering {
public:
  using KernelLowering::KernelLowering;

private:
  using Result = std::optional<Values>;

  amdgpu::Chipset chipset() const {
    return amdgpu::Chipset::parse(target.name).value_or(amdgpu::Chipset());
  }

  SmallVector<Type> parameterTypes() override { return {pointerTo(kConstantSpace)}; }

  Value begin() override {
    overlapCopies(kernel);
    return declareGlobal("lds", LLVM::LLVMArrayType::get(e.getI8Type(), *kernel.getSharedBytes()),
                         kLdsSpace, LLVM::Linkage::Internal, kSwizzleBytes);
  }

  void finish() override {
    constexpr int kSimds = 4;
    const Type block = LLVM::LLVMArrayType::get(e.getI8Type(), arguments.plan.argumentBytes);
    function.setArgAttr(0, LLVM::LLVMDialect::getByRefAttrName(), TypeAttr::get(block));
    function.setArgAttr(0, LLVM::LLVMDialect::getAlignAttrName(), e.getI64IntegerAttr(8));
    auto *dialect = e.getContext()->getLoadedDialect<ROCDL::ROCDLDialect>();
    dialect->getKernelAttrHelper().setAttr(function, e.getUnitAttr());
    dialect->getReqdWorkGroupSizeAttrHelper().setAttr(function,
                                                      e.getDenseI32ArrayAttr({threads, 1, 1}));
    dialect->getFlatWorkGroupSizeAttrHelper().setAttr(
        function, e.getStringAttr(Twine(threads) + "," + Twine(threads)));
    const int waves = launch.getBlocks() * threads / target.warpLanes;
    dialect->getWavesPerEuAttrHelper().setAttr(
        function, e.getI32IntegerAttr(int(llvm::divideCeil(waves, kSimds))));
    setDirectLoadsApart();
  }

  /// LLVM would wait for all direct loads before any access to LDS. But those go to the other slot.
  void setDirectLoadsApart() {
    if (!holds<ROCDL::RawPtrBufferLoadLdsOp>(function))
      return;
    const ArrayAttr scope = e.getArrayAttr(LLVM::AliasScopeAttr::get(
        e.getContext(), e.getStringAttr("direct loads"),
        LLVM::AliasScopeDomainAttr::get(e.getContext(), e.getStringAttr("LDS"), StringAttr()),
        StringAttr()));
    function.walk([&](LLVM::AliasAnalysisOpInterface access) {
      if (isa<ROCDL::RawPtrBufferLoadLdsOp>(*access))
        access.setAliasScopes(scope);
      else if (llvm::is_contained(access->getOperandTypes(), pointerTo(kLdsSpace)))
        access.setNoAliasScopes(scope);
    });
  }

  void addPatterns(LLVMTypeConverter &converter, RewritePatternSet &patterns) override {
    populateAMDGPUToROCDLConversionPatterns(converter, patterns, chipset());
  }

  Value readThreadId() override {
    return e.make<ROCDL::ThreadIdXOp>(e.getI32Type(),
                                      LLVM::ConstantRangeAttr::get(e.getContext(), 32, 0, threads));
  }
  Value readBlockId() override { return e.make<ROCDL::BlockIdXOp>(e.getI32Type()); }

  Result lower(Operation *op) override {
    if (op->hasAttr("far")) // Its offset may not fit a buffer's 32 bits.
      return KernelLowering::lower(op);
    if (Result results = target.directLoads ? lowerDirectLoads(op) : std::nullopt)
      return results;
    return TypeSwitch<Operation *, Result>(op)
        .Case([&](LoadColumnsOp load) {
          return target.columnLoads ? Result(Values{lowerLoadColumns(load)}) : std::nullopt;
        })
        .Case([&](BarrierOp) { return e.make<amdgpu::LDSBarrierOp>(), Values(); })
        .Case([&](GlobalLoadOp load) { return Values{lowerBufferLoad(load)}; })
        .Case([&](GlobalStoreOp store) {
          Values operands = {bitcast(store.getValue(), carrierOf(store.getValue().getType()))};
          operands.append(placeOf(store));
          e.make<ROCDL::RawPtrBufferStoreOp>(TypeRange(), operands);
          return Values();
        })
        .Case([&](MmaOp mma) {
          return mma.getInstruction()->kind == Kind::Fma ? KernelLowering::lower(op)
                                                         : Values{lowerMma(mma)};
        })
        .Default([&](Operation *) { return KernelLowering::lower(op); });
  }

  Result lowerDirectLoads(Operation *op) {
    return TypeSwitch<Operation *, Result>(op)
        .Case([&](AsyncCopyOp copy) {
          Values operands = placeOf(copy);
          operands.insert(operands.begin() + 1,
                          {sharedPointer(copy.getAddress()), e.integer(kVectorBytes)});
          operands.push_back(e.integer(0));
          e.make<ROCDL::RawPtrBufferLoadLdsOp>(TypeRange(), operands);
          return Values();
        })
        .Case([&](CommitCopiesOp) { return Values(); })
        .Case([&](AwaitCopiesOp await) {
          return await.getPending() == 0 ? Result((awaitAll("load"), Values())) : std::nullopt;
        })
        .Case([&](PhaseOp phase) { return lowerPhase(phase), Values(); })
        .Default(std::nullopt);
  }

  void awaitAll(StringRef counter) {
    e.make<amdgpu::MemoryCounterWaitOp>(TypeRange(), ValueRange(),
                                        e.getNamedAttr(counter, e.getI32IntegerAttr(0)));
  }

  /// It has no fence, for which LLVM would await the direct loads too.
  void lowerPhase(PhaseOp op) {
    e.make<ROCDL::SchedBarrier>(0);
    if (op.getMultiplies())
      awaitAll("ds");
    else
      e.make<ROCDL::SetPrioOp>(0);
    e.make<ROCDL::SBarrierOp>();
    if (op.getMultiplies())
      e.make<ROCDL::SetPrioOp>(1);
    e.make<ROCDL::SchedBarrier>(0);
  }

  Value lowerLoadColumns(LoadColumnsOp op) {
    const Values from = {sharedPointer(op.getAddress())};
    if (op.getType().getElementTypeBitWidth() == 16)
      return e.make<ROCDL::ds_read_tr16_b64>(TypeRange(op.getType()), from);
    const Type words = carrierOf(op.getType());
    return bitcast(e.make<ROCDL::ds_read_tr8_b64>(TypeRange(words), from), op.getType());
  }

  Value lowerBufferLoad(GlobalLoadOp op) {
    const VectorType type = op.getType();
    Value bits = e.make<ROCDL::RawPtrBufferLoadOp>(carrierOf(type), placeOf(op));
    // LLVM would take a word of bytes apart right after its load, and wait for it there.
    if (type.getElementTypeBitWidth() == 8 && llvm::is_contained({4, 8}, type.getNumElements())) {
      e.setInsertionPoint(findFirstUse(op));
      bits = hideFromLlvm(e, bits, "v");
    }
    return bitcast(bits, type);
  }

  Int shuffle(Int value, Int lane, bool uniform) override {
    const Value source = toI32(value);
    if (uniform)
      return toIndex(e.make<ROCDL::ReadlaneOp>(e.getI32Type(), source, toI32(lane)));
    return toIndex(e.make<ROCDL::DsBpermuteOp>(e.getI32Type(), toI32(lane * 4), source));
  }

  Value ballot(Value condition) override {
    return e.make<ROCDL::BallotOp>(e.getIntegerType(target.warpLanes), condition);
  }

  Value readThreadIdAnew() override { return hideFromLlvm(e, readThreadId(), "v"); }

  /// The operands of a buffer access. Offsets have 32 bits, so the buffer starts at the tile; and
  /// its length is the same for every lane, or the hardware would take them one at a time.
  template <typename Op>
  Values placeOf(Op op) {
    // 32-bit data. RDNA must also be told to check offsets in bytes.
    constexpr int kFormat = 7 << 12 | 4 << 15, kRdnaBounds = 1 << 24 | 3 << 28, kFirstRdna = 10;
    const int flags = kFormat | (chipset().majorVersion >= kFirstRdna ? kRdnaBounds : 0);
    arguments.planOf(op.getBuffer()).maxStrideBytes = kBufferBytes / launch.getReach();

    const Value start = globalPointer(op.getBuffer(), op.getIndices());
    const Value buffer =
        e.make<ROCDL::MakeBufferRsrcOp>(pointerTo(kBufferSpace), start, e.integer(0, 16),
                                        e.integer(kBufferBytes, 64), e.integer(flags));
    const Value own = bytesAlong(op.getBuffer(), {op.getRow(), op.getColumn()}, e.getI32Type());
    const Value offset =
        e.createOrFold<arith::SelectOp>(op.getActive(), own, e.integer(-kBufferBytes));
    return {buffer, offset, e.integer(0), e.integer(0)};
  }

  Value lowerMma(MmaOp op) {
    const MatrixInstruction &instruction = *op.getInstruction();
    if (instruction.bits < 16)
      return lowerNarrowMma(op);
    if (instruction.kind == Kind::Wmma)
      return e.make<amdgpu::WMMAOp>(op.getType(), instruction.m, instruction.n, instruction.k,
                                    op.getA(), op.getB(), op.getSums());
    if (target.flushesSubnormals && getElementTypeOrSelf(op.getA()).isF16())
      return multiplyAsF32(op);
    auto operand = [&](Value fragment) {
      return instruction.a.registers() == 1 ? bitcast(fragment, getElementTypeOrSelf(fragment))
                                            : fragment;
    };
    const Value a = operand(op.getA());
    return e.make<amdgpu::MFMAOp>(op.getType(), instruction.m, instruction.n, instruction.k, 1, a,
                                  operand(op.getB()), op.getSums());
  }

  /// Small gradients are subnormal in f16, and the instruction for f32 keeps them. It takes one k
  /// from each lane, so a fragment's elements go through it in turn.
  Value multiplyAsF32(MmaOp op) {
    const MatrixInstruction &instruction = *op.getInstruction();
    const int turns = instruction.a.registers();
    Value sums = op.getSums();
    for (int turn = 0; turn < turns; ++turn) {
      auto widen = [&](Value fragment) -> Value {
        const Value element = e.make<vector::ExtractOp>(fragment, turn);
        return e.make<arith::ExtFOp>(e.getF32Type(), element);
      };
      const Value a = widen(op.getA());
      sums = e.make<amdgpu::MFMAOp>(op.getType(), instruction.m, instruction.n,
                                    instruction.k / turns, 1, a, widen(op.getB()), sums);
    }
    return sums;
  }

  /// The `amdgpu` ops want vectors of FP8 or FP4, where fragments are bytes.
  Value lowerNarrowMma(MmaOp op) {
    const MatrixInstruction &instruction = *op.getInstruction();
    const Value zero = e.integer(0);
    auto operands = [&](Type type, ValueRange modifiers) {
      Values all = {bitcast(op.getA(), type), bitcast(op.getB(), type), op.getSums()};
      llvm::append_range(all, modifiers);
      return all;
    };
    const Type words = carrierOf(op.getA().getType());
    if (instruction.kind == Kind::Wmma)
      return call("wmma.f32.16x16x16.fp8.fp8", op.getType(), operands(words, {}));
    if (instruction.unsignedZero)
      return call("mfma.f32.16x16x32.fp8.fp8", op.getType(),
                  operands(e.getI64Type(), {zero, zero, zero}));

    // CDNA4's full rate is in the one instruction that takes formats and scales.
    constexpr int kE4M3 = 0, kE2M1 = 4, kScaleOfOne = 127;
    const Value format = e.integer(instruction.bits == 8 ? kE4M3 : kE2M1);
    auto scale = [&](Value bytes) { return bytes ? toLowBytes(bytes) : e.integer(kScaleOfOne); };
    return call("mfma.scale.f32.16x16x128.f8f6f4", op.getType(),
                operands(words, {format, format, zero, scale(op.getAScale()), zero,
                                 scale(op.getBScale())}));
  }

  Value call(StringRef intrinsic, Type result, ValueRange operands) {
    const StringAttr name = e.getStringAttr("llvm.amdgcn." + intrinsic);
    return e.make<LLVM::CallIntrinsicOp>(result, name, operands).getResult(0);
  }
};

struct ConvertTileToROCDL : gg::impl::ConvertTileToROCDLPassBase<ConvertTileToROCDL> {
  void runOnOperation() override {
    if (failed(lowerKernels<RocdlLowering>(getOperation(), Backend::ROCDL)))
      signalPassFailure();
  }
};

} // namespace
