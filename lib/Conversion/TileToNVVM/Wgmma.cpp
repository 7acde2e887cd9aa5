//===- Wgmma.cpp - Warp-group matrix instructions -------------------------===//
//
// These are inline assembly because `nvvm.wgmma.wait_group` has no operands: nothing would keep
// LLVM from reading the sums before it.
//
//===----------------------------------------------------------------------===//

#include "Hopper.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace gg;
using namespace gg::tile;

namespace {

/// A statement that updates sums in place. They are its operands `$0` and up.
class SumsStatement {
public:
  /// Without `sums` it only writes them.
  SumsStatement(KernelLowering &lowering, TypeRange types, ValueRange sums)
      : lowering(lowering), e(lowering.e), types(types) {
    for (const Type piece : types)
      count += cast<VectorType>(piece).getNumElements();
    for (const Value piece : sums)
      for (int64_t index = 0; index < cast<VectorType>(piece.getType()).getNumElements(); ++index)
        scalars.push_back(e.createOrFold<vector::ExtractOp>(piece, index));
    constraints.assign(count, "=f");
  }

  size_t size() const { return count; }

  /// Returns how the text refers to it.
  std::string addInput(Value integer) {
    inputs.push_back(integer);
    constraints.push_back(integer.getType().isInteger(64) ? "l" : "r");
    return "$" + std::to_string(constraints.size() - 1);
  }

  std::string addInputs(ValueRange integers) {
    const auto names = llvm::map_to_vector(integers, [&](Value one) { return addInput(one); });
    return "{" + llvm::join(names, ", ") + "}";
  }

  Values emit(const std::string &text) {
    for (size_t index = 0; index < scalars.size(); ++index)
      constraints.push_back(std::to_string(index));
    constraints.push_back("~{memory}");
    inputs.append(scalars);
    const Type type = size() == 0 ? Type()
                                  : LLVM::LLVMStructType::getLiteral(
                                        e.getContext(), SmallVector<Type>(size(), e.getF32Type()));
    auto statement = e.make<LLVM::InlineAsmOp>(
        type, inputs, text, llvm::join(constraints, ","), /*has_side_effects=*/true, false,
        LLVM::TailCallKind::None, LLVM::AsmDialectAttr(), ArrayAttr());
    if (!type)
      return {};
    const Values results = lowering.unpack(statement.getRes());
    Values pieces;
    const size_t each = size() / types.size();
    for (auto [index, piece] : llvm::enumerate(types))
      pieces.push_back(
          e.make<vector::FromElementsOp>(piece, ValueRange(results).slice(index * each, each)));
    return pieces;
  }

private:
  KernelLowering &lowering;
  Emitter &e;
  const TypeRange types;
  size_t count = 0;
  Values scalars, inputs;
  SmallVector<std::string> constraints;
};

Value describeTile(KernelLowering &lowering, SharedMmaOp op, Value address, bool transposed,
                   int step) {
  const MatrixInstruction &instruction = *op.getInstruction();
  const int64_t stepBytes =
      int64_t(instruction.k) * (transposed ? kSwizzleBytes : instruction.bits / 8);
  return describeMatrix(lowering, address, step * stepBytes, kSwizzleBytes,
                        int64_t(op.getDepth()) * kSwizzleBytes, false);
}

StringRef spellType(Type element) {
  return element.isBF16() ? "bf16" : element.isF16() ? "f16" : "e4m3";
}

/// Only operands of 16 bits in shared memory have such a flag.
std::string spellTransposes(SharedMmaOp op) {
  auto flag = [](bool transposed) { return std::string(transposed ? ", 1" : ", 0"); };
  if (op.getElement().getIntOrFloatBitWidth() != 16)
    return "";
  return (op.getA() ? flag(op.getATransposed()) : "") + flag(op.getBTransposed());
}

} // namespace

/// Fields count units of 16 bytes.
Value gg::describeMatrix(KernelLowering &lowering, Value address, int64_t shift, int lineBytes,
                         int64_t panel, bool forTensorMemory) {
  constexpr int64_t kUnit = 16, kAddressUnits = 1 << 14;
  Emitter &e = lowering.e;
  // A step's descriptors all differ from one by constants, and none carries out of its field.
  while (auto sum = address.getDefiningOp<arith::AddIOp>()) {
    const std::optional<int64_t> constant = getConstantIntValue(sum.getRhs());
    if (!constant)
      break;
    shift += *constant;
    address = sum.getLhs();
  }
  const Int start =
      lowering.toIndex(e.make<LLVM::PtrToIntOp>(e.getI32Type(), lowering.sharedPointer(address)));
  const Int low = start / kUnit % kAddressUnits + (panel / kUnit << 16);
  const Value wide = e.make<arith::IndexCastUIOp>(e.getI64Type(), low);
  const uint64_t eightLines = uint64_t(8) * lineBytes / kUnit;
  const uint64_t swizzle = lineBytes == kUnit ? 0 : 8 - llvm::Log2_32(lineBytes);
  const Value base = e.make<arith::OrIOp>(
      wide,
      e.integer(int64_t(eightLines << 32 | uint64_t(forTensorMemory) << 46 | swizzle << 62), 64));
  // A sum of 64 bits is one instruction. LLVM would join two halves anew, which takes three.
  return e.make<arith::AddIOp>(hideFromLlvm(e, base, "l"), e.integer(shift / kUnit, 64));
}

Values gg::lowerSharedMma(KernelLowering &lowering, SharedMmaOp op) {
  SumsStatement statement(lowering, op.getResultTypes(), op.getSums());
  const MatrixInstruction &instruction = *op.getInstruction();
  const std::string sums =
      llvm::join(llvm::map_range(llvm::seq(statement.size()),
                                 [](size_t index) { return "$" + std::to_string(index); }),
                 ", ");
  SmallVector<std::string> products;
  for (int step = 0; step < int(op.getSteps()); ++step) {
    const std::string a =
        op.getA()
            ? statement.addInput(describeTile(lowering, op, op.getA(), op.getATransposed(), step))
            : statement.addInputs(lowering.toWords(op.getFragments()[step]));
    const std::string b =
        statement.addInput(describeTile(lowering, op, op.getB(), op.getBTransposed(), step));
    products.push_back(llvm::formatv("wgmma.mma_async.sync.aligned.m{0}n{1}k{2}.f32.{3}.{3} "
                                     "{{{4}}, {5}, {6}, {7}, 1, 1{8};\n",
                                     instruction.m, op.getNumResults() * instruction.n,
                                     instruction.k, spellType(op.getElement()), sums, a, b,
                                     step == 0 && op.getSums().empty() ? "0" : "add",
                                     spellTransposes(op)));
  }
  auto batchOf = [&](size_t count) {
    return "wgmma.fence.sync.aligned;\n" + llvm::join(ArrayRef(products).take_front(count), "") +
           (op.getLast() ? "wgmma.commit_group.sync.aligned;\n" : "");
  };

  std::string text = "{\n.reg .pred add, skip;\nsetp.eq.u32 add, 0, 0;\n";
  if (!op.getCount())
    return statement.emit(text + batchOf(products.size()) + "}");
  // ptxas serialises products that a branch or a predicate parts from their fence or their commit.
  const std::string count = statement.addInput(lowering.toI32(op.getCount()));
  for (size_t steps = products.size(); steps > 1; --steps)
    text += llvm::formatv(
        "setp.lt.s32 skip, {0}, {1};\n@skip bra.uni BELOW{1};\n{2}bra.uni DONE;\nBELOW{1}:\n",
        count, steps, batchOf(steps));
  return statement.emit(text + batchOf(1) + "DONE:\n}");
}

Values gg::lowerAwaitDots(KernelLowering &lowering, AwaitDotsOp op) {
  return SumsStatement(lowering, op.getResultTypes(), op.getSums())
      .emit(llvm::formatv("wgmma.wait_group.sync.aligned {0};", op.getPending()));
}
