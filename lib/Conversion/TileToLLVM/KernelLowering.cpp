//===- KernelLowering.cpp - What the three conversions share --------------===//

#include "KernelLowering.h"

#include "gg/Conversion/PlanAttribute.h"

#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace gg;
using namespace gg::tile;
using Field = ArgumentPlan::Kind;

KernelLowering::KernelLowering(KernelOp kernel, ArgumentBlock arguments)
    : kernel(kernel), target(kernel.getTarget()), launch(kernel.describeLaunch()),
      threads(launch.getWarps() * target.warpLanes), hasRings(!kernel.getOps<RingOp>().empty()),
      arguments(std::move(arguments)), e(kernel->getParentOp()) {}

LogicalResult KernelLowering::run() {
  if (!kernel.getSharedBytes())
    return kernel.emitOpError(
        "still holds whole tiles; run --gg-distribute or --gg-vectorize first");
  auto source = cast<func::FuncOp>(kernel->getParentOp());
  SymbolTable symbols(source->getParentOp());
  symbols.remove(source);
  function = e.make<LLVM::LLVMFuncOp>(
      entryName(source.getName()),
      LLVM::LLVMFunctionType::get(LLVM::LLVMVoidType::get(e.getContext()), parameterTypes()));
  LaunchPlan &plan = arguments.plan;
  plan.entry = symbols.insert(function).str();
  plan.target = target.name;
  if (onGpu()) {
    plan.threads = threads;
    plan.clusterBlocks = launch.getCluster();
    plan.blocksPerMultiprocessor = launch.getBlocks();
    plan.sharedBytes = int(*kernel.getSharedBytes());
  }

  Block *entry = function.addEntryBlock(e);
  arguments.pointer = entry->getArgument(0);
  e.setInsertionPointToEnd(entry);
  shared = begin();
  // A shuffle tells the back end that all lanes agree.
  warp = shuffle(threadId() / target.warpLanes, e(0), true);
  entry->getOperations().splice(entry->end(), kernel.getBody()->getOperations());
  e.make<LLVM::ReturnOp>(ValueRange());
  if (failed(lowerTileOps())) {
    function.erase();
    return failure();
  }
  if (failed(lowerMath(function, target))) {
    function.erase();
    return failure();
  }
  // A kernel whose results are known to be empty reads nothing, but a parameter cannot be empty.
  if (plan.arguments.empty()) {
    const auto guard = atEntry();
    arguments.read(e, e.getI32Type(), Field::Blocks);
  }
  finish();
  function->setAttr(kLaunchPlanAttribute, e.getStringAttr(toJson(plan)));
  source.erase();
  return convertUpstreamOps();
}

LogicalResult KernelLowering::lowerTileOps() {
  // Buffers and rings have no values of their own: they go once their users have.
  SmallVector<Operation *> handles;
  for (Operation *op : collect<Operation *>(function)) {
    if (!isa_and_present<TileDialect, memref::MemRefDialect>(op->getDialect()))
      continue;
    e.setInsertionPoint(op);
    e.setLoc(op->getLoc());
    const std::optional<Values> results = lower(op);
    if (!results)
      return op->emitOpError() << "has no instruction on " << target.name;
    if (results->size() == op->getNumResults())
      replace(op, *results);
    else
      handles.push_back(op);
  }
  for (Operation *op : handles) {
    if (!op->use_empty())
      return op->emitOpError("has a user that cannot be lowered");
    op->erase();
  }
  return success();
}

LogicalResult KernelLowering::convertUpstreamOps() {
  MLIRContext *context = e.getContext();
  // A loop around a K step is large and runs long; unrolled for each width, it only compiles
  // slowly.
  const auto rolled = LLVM::LoopAnnotationAttr::get(
      context, {}, {}, {},
      LLVM::LoopUnrollAttr::get(context, e.getBoolAttr(true), {}, {}, {}, {}, {}, {}), {}, {}, {},
      {}, {}, {}, {}, {}, {}, {}, {});
  function.walk([&](LoopLikeOpInterface loop) {
    if (!loop->removeAttr(kUnrollAttribute))
      loop->setAttr("loop_annotation", rolled);
  });

  // Extents fit 32 bits, and a GPU has no wider arithmetic. Addresses are computed in 64.
  LowerToLLVMOptions options(context);
  options.overrideIndexBitwidth(onGpu() ? 32 : 64);
  LLVMTypeConverter converter(context, options);
  RewritePatternSet patterns(context);
  addPatterns(converter, patterns);
  populateSCFToControlFlowConversionPatterns(patterns);
  cf::populateControlFlowToLLVMConversionPatterns(converter, patterns);
  arith::populateArithToLLVMConversionPatterns(converter, patterns);
  addMathPatterns(converter, patterns);
  populateVectorToLLVMConversionPatterns(converter, patterns);
  ub::populateUBToLLVMConversionPatterns(converter, patterns);
  LLVMConversionTarget legal(*context);
  for (const StringRef dialect : {"nvvm", "rocdl"})
    legal.addLegalDialect(dialect);
  if (failed(applyFullConversion(function, legal, std::move(patterns))))
    return failure();
  reconcileUnrealizedCasts(collect<UnrealizedConversionCastOp>(function));
  return success();
}

std::optional<Values> KernelLowering::lower(Operation *op) {
  using Result = std::optional<Values>;
  return TypeSwitch<Operation *, Result>(op)
      .Case([&](IdOp id) {
        return Values{id.getKind() == IdKind::Thread ? lowerThreadId(id) : lowerId(id.getKind())};
      })
      .Case([&](ShuffleOp read) {
        return Values{shuffle(e(read.getValue()), e(read.getLane()), read.getUniform())};
      })
      .Case([&](FirstLaneOp first) {
        const Value mask = ballot(first.getCondition());
        const Value zeros = e.make<LLVM::CountTrailingZerosOp>(mask.getType(), mask, false);
        return Values{e.make<arith::IndexCastUIOp>(e.getIndexType(), zeros)};
      })
      .Case([&](BallotOp vote) {
        const Value mask = ballot(vote.getCondition());
        return Values{
            mask.getType() == vote.getType() ? mask : e.make<arith::ExtUIOp>(vote.getType(), mask)};
      })
      .Case([&](DecodeOp decode) { return Values{expandDecode(e, decode)}; })
      .Case<StartOp, FollowOp>([](auto) { return Values(); })
      .Case([&](memref::DimOp dim) -> Result {
        if (!dim.getConstantIndex() || !isBuffer(dim.getSource()) || *dim.getConstantIndex() < 0 ||
            *dim.getConstantIndex() >= cast<ShapedType>(dim.getSource().getType()).getRank())
          return std::nullopt;
        return Values{toIndex(arguments.read(e, e.getI32Type(), Field::Size, dim.getSource(),
                                             int(*dim.getConstantIndex())))};
      })
      .Case([&](TableOp table) {
        // One more element keeps an empty table a variable that has an address.
        SmallVector<int32_t> values(table.getValues());
        values.push_back(0);
        tables[table] =
            declareGlobal("offsets", LLVM::LLVMArrayType::get(e.getI32Type(), values.size()),
                          globalSpace(), LLVM::Linkage::Internal, 4, e.getI32TensorAttr(values));
        return Values();
      })
      .Case([&](memref::LoadOp load) -> Result {
        if (!isBuffer(load.getMemRef()) && !tables.contains(load.getMemRef()))
          return std::nullopt;
        return Values{e.make<LLVM::LoadOp>(load.getType(),
                                           globalPointer(load.getMemRef(), load.getIndices()))};
      })
      .Case([&](GlobalLoadOp load) { return Values{lowerLoad(load)}; })
      .Case([&](GlobalStoreOp store) { return lowerStore(store), Values(); })
      .Case([&](SharedLoadOp load) {
        const Value bits =
            e.make<LLVM::LoadOp>(carrierOf(load.getType()), sharedPointer(load.getAddress()),
                                 alignmentOf(load.getType()));
        return Values{bitcast(bits, load.getType())};
      })
      .Case([&](SharedStoreOp store) {
        const Type type = store.getValue().getType();
        const Value bits = bitcast(store.getValue(), carrierOf(type));
        e.make<LLVM::StoreOp>(bits, sharedPointer(store.getAddress()), alignmentOf(type));
        return Values();
      })
      .Case([&](MmaOp mma) { return Values{lowerMultiplyAdds(mma)}; })
      .Case([&](ReportOp report) { return lowerReport(report), Values(); })
      .Default(std::nullopt);
}

Value KernelLowering::lowerId(IdKind kind) {
  if (kind == IdKind::Warp)
    return warp;
  if (kind == IdKind::Lane)
    return laneId();
  return toIndex(kind == IdKind::Block ? readBlockId() : readBlockCount());
}

/// A back end would compute every address that depends on the lane alone once for the whole kernel,
/// and spill those of the epilogue and of the other widths around each K loop. A fresh id keeps
/// them within a tile, just before their loop.
Value KernelLowering::lowerThreadId(IdOp op) {
  auto tiles = op->getParentOfType<scf::WhileOp>();
  if (!tiles || !onGpu() || hasRings)
    return threadId();
  for (Operation *parent = op->getParentOp(); parent != tiles; parent = parent->getParentOp())
    if (isa<scf::ForOp>(parent))
      e.setInsertionPoint(parent);
  return toIndex(readThreadIdAnew()) % threads;
}

Value KernelLowering::readBlockCount() { return arguments.read(e, e.getI32Type(), Field::Blocks); }

Value KernelLowering::lowerLoad(GlobalLoadOp op) {
  const Type carrier = carrierOf(op.getType());
  // What is added to is read once, from rows that may all fall into one set of the first cache. A
  // volatile load passes that by.
  const bool updated =
      hasRings && arguments.planOf(op.getBuffer()).access == BufferPlan::Access::ReadWrite;
  const Values bits = e.choose(
      op.getActive(),
      [&]() -> Values {
        return {e.make<LLVM::LoadOp>(carrier, lanePointer(op), alignmentOf(op.getType()), updated)};
      },
      [&]() -> Values { return {e.make<LLVM::ZeroOp>(carrier)}; });
  return bitcast(bits[0], op.getType());
}

void KernelLowering::lowerStore(GlobalStoreOp op) {
  const Type type = op.getValue().getType();
  const Value bits = bitcast(op.getValue(), carrierOf(type));
  e.when(op.getActive(), [&] { e.make<LLVM::StoreOp>(bits, lanePointer(op), alignmentOf(type)); });
}

/// A block's last thread is one that reports, whichever roles its warps have, but for an issuer.
void KernelLowering::lowerReport(ReportOp op) {
  const Bool first = toIndex(readBlockId()).is(0);
  const int issuers = llvm::any_of(function.getOps<RingOp>(),
                                   [](RingOp ring) { return ring.getType().getIssuer(); })
                          ? target.warpLanes
                          : 0;
  e.when(first & threadId().is(threads - issuers - 1), [&] {
    const Value record = arguments.read(e, pointerTo(globalSpace()), Field::Fault);
    e.make<LLVM::StoreOp>(op.getRecord(), record, kVectorBytes, /*isVolatile=*/true);
  });
}

/// Each sum takes its products in the order of k.
Value KernelLowering::lowerMultiplyAdds(MmaOp op) {
  const MatrixInstruction &instruction = *op.getInstruction();
  auto gather = [&](Value fragment, const LaneMap &map, int Place::*line, int k) {
    SmallVector<std::pair<Value, int>> elements;
    for (int sum = 0; sum < instruction.d.registers(); ++sum)
      for (int index = 0; index < map.registers(); ++index)
        if (const Place held = map.ofRegister(index);
            held.row == instruction.d.ofRegister(sum).*line && held.column == k)
          elements.emplace_back(fragment, index);
    return e.gather(elements);
  };
  Value sums = op.getSums();
  for (int k = 0; k < instruction.k; ++k) {
    const Value a = gather(op.getA(), instruction.a, &Place::row, k);
    sums = e.make<LLVM::FMAOp>(a, gather(op.getB(), instruction.b, &Place::column, k), sums);
  }
  return sums;
}
