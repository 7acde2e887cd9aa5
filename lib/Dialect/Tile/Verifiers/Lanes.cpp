//===- Lanes.cpp - What makes the op of one lane valid --------------------===//

#include "Checks.h"
#include "gg/Target/Registers.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace gg;
using namespace gg::tile;

namespace {

int64_t countBits(Value vector) {
  return cast<VectorType>(vector.getType()).getNumElements() * countElementBits(vector);
}

LogicalResult verifyVector(Operation *op, Value vector) {
  const int64_t bits = countBits(vector);
  const bool wide = bits > int64_t(8) * kVectorBytes;
  return require(op, {{countElementBits(vector) >= 8 && llvm::isPowerOf2_64(bits) && bits <= 512 &&
                           (!wide || kernelOf(op).getTarget().backend == Backend::CPU),
                       "moves a power of two of bytes: up to 16, or 64 on the CPU"}});
}

/// An access of `bits` from the lane's place.
template <typename Op>
LogicalResult verifyPlace(Op op, int64_t bits) {
  if (!isKernelBuffer(op.getBuffer()) ||
      int64_t(op.getIndices().size()) != op.getBuffer().getType().getRank())
    return op.emitOpError("needs a buffer of its kernel, and one index for each dimension");
  if (bits > 8 * getAlignment(op.getBuffer()) && !matchPattern(op.getActive(), m_Zero()) &&
      kernelOf(op).getTarget().backend != Backend::CPU)
    return op.emitOpError("moves more bytes than its buffer is aligned to");
  return success();
}

template <typename Op>
LogicalResult verifyAccess(Op op, Value vector) {
  if (failed(verifyVector(op, vector)) || failed(verifyPlace(op, countBits(vector))))
    return failure();
  return require(op, {{countElementBits(vector) == std::max(8, countElementBits(op.getBuffer())),
                       "needs elements as wide as the buffer's, or bytes for narrower ones"}});
}

LogicalResult verifyMatrices(Operation *op, Value vector, bool transposes) {
  return require(op,
                 {{llvm::is_contained({32, 64, 128}, countBits(vector)) &&
                       within(countElementBits(vector), transposes ? 16 : 8, transposes ? 16 : 32),
                   "moves 1, 2 or 4 words, and transposes only 16 bits"}});
}

/// Whether a vector is what a lane holds of a matrix, in elements of so many bits.
bool isFragment(Value vector, const LaneMap &map, int bits) {
  const Type element = getElementTypeOrSelf(vector);
  return countBits(vector) == int64_t(map.registers()) * bits &&
         (bits > 8 ? isWideFloat(element) && countElementBits(vector) == bits
                   : element.isInteger(8));
}

template <typename Op>
LogicalResult verifyBox(Op op) {
  const MemRefType type = op.getBuffer().getType();
  if (!isKernelBuffer(op.getBuffer()) || !within(type.getRank(), 2, 3) ||
      int64_t(op.getIndices().size()) != type.getRank())
    return op.emitOpError("needs a matrix of its kernel, and one index for each dimension");
  const int64_t bits = int64_t(op.getColumns()) * countElementBits(op.getBuffer());
  return require(
      op, {{getAlignment(op.getBuffer()) == kVectorBytes && !hasSeparateGroups(op.getBuffer()),
            "needs one buffer that is aligned to 16 bytes"},
           {within(op.getRows(), 1, 256) && llvm::is_contained({256, 512, 1024}, bits),
            "needs a box of 1 to 256 rows, of 32, 64 or 128 bytes each"}});
}

} // namespace

LogicalResult GlobalLoadOp::verify() { return verifyAccess(*this, getResult()); }
LogicalResult GlobalStoreOp::verify() { return verifyAccess(*this, getValue()); }
LogicalResult AsyncCopyOp::verify() { return verifyPlace(*this, int64_t(8) * kVectorBytes); }
LogicalResult SharedLoadOp::verify() { return verifyVector(*this, getResult()); }
LogicalResult SharedStoreOp::verify() { return verifyVector(*this, getValue()); }
LogicalResult LoadMatricesOp::verify() {
  return verifyMatrices(*this, getResult(), getTranspose());
}
LogicalResult LoadColumnsOp::verify() {
  return require(*this,
                 {{countBits(getResult()) == 64 && within(countElementBits(getResult()), 8, 16),
                   "gives 8 bytes, in elements of 8 or 16 bits"}});
}
LogicalResult StoreMatricesOp::verify() {
  return verifyMatrices(*this, getValue(), getTranspose());
}
LogicalResult BulkStoreOp::verify() { return verifyBox(*this); }

LogicalResult BulkLoadOp::verify() {
  const RingType ring = getRing().getType();
  if (ring.getWords() > 0 || (getMulticast() && ring.getBlocks() == 1))
    return emitOpError("needs a ring without words, and one of several blocks to multicast");
  return verifyBox(*this);
}

LogicalResult TouchOp::verify() { return verifyPlace(*this, 8); }

LogicalResult BlockMmaOp::verify() {
  auto isSide = [](int64_t side) { return llvm::is_contained({kBlockSide, 2 * kBlockSide}, side); };
  return require(*this, {{isSide(getRows()) && isSide(getColumns()) && getPitches().size() == 3,
                          "needs 16 or 32 rows and columns, and three pitches"}});
}

LogicalResult DecodeOp::verify() {
  if (!isCode(getElement()) && !isa<Float8E8M0FNUType>(getElement()))
    return emitOpError("decodes only FP8, FP4 and i4");
  return require(*this, {{getElementTypeOrSelf(getBytes()).isInteger(8) &&
                              countBits(getBytes()) ==
                                  getType().getNumElements() * getElement().getIntOrFloatBitWidth(),
                          "must give one f32 for each code in its bytes"}});
}

LogicalResult MmaOp::verify() {
  const MatrixInstruction &instruction = *getInstruction();
  if (failed(verifyInstruction(*this, instruction)))
    return failure();
  auto takes = [&](Value scales, const LaneMap &map) {
    return instruction.scaleBlock == 0 ? !scales : scales && isFragment(scales, map, 8);
  };
  return require(*this,
                 {{!instruction.isAsynchronous(), "needs an instruction that takes registers"},
                  {isFragment(getA(), instruction.a, instruction.bits) &&
                       isFragment(getB(), instruction.b, instruction.bits) &&
                       getElementTypeOrSelf(getA()) == getElementTypeOrSelf(getB()) &&
                       isFragment(getSums(), instruction.d, 32),
                   "needs the fragments of its instruction"},
                  {takes(getAScale(), instruction.aScale) && takes(getBScale(), instruction.bScale),
                   "needs the scales of its instruction"}});
}

LogicalResult SharedMmaOp::verify() {
  const MatrixInstruction &instruction = *getInstruction();
  if (failed(verifyInstruction(*this, instruction)))
    return failure();
  const Type element = getElement();
  const bool wide = instruction.bits == 16;
  auto isSums = [&](Value piece) { return isFragment(piece, instruction.d, 32); };
  auto isA = [&](Value fragment) {
    return (wide ? getElementTypeOrSelf(fragment) == element
                 : getElementTypeOrSelf(fragment).isInteger(8)) &&
           countBits(fragment) == 128;
  };
  return require(
      *this,
      {{instruction.isAsynchronous(), "needs an instruction that reads shared memory"},
       {wide ? element.isBF16() || element.isF16()
             : isa<Float8E4M3FNType>(element) && !getATransposed() && !getBTransposed(),
        "needs an element that its instruction takes, and transposes only 16 bits"},
       {within(getSteps(), 1, 4) && within(getDepth(), int64_t(getSteps()) * instruction.k, 256),
        "takes 1 to 4 steps, within a depth of 256 at most"},
       {getFragments().size() == (getA() ? 0 : getSteps()) && llvm::all_of(getFragments(), isA),
        "needs the address of A, or a fragment of it for each step"},
       {within(getNumResults(), 1, 32) && llvm::all_of(getResults(), isSums) &&
            (getSums().empty() || llvm::equal(getSums().getTypes(), getResultTypes())),
        "gives 1 to 32 pieces of sums, and takes as many or none"}});
}

LogicalResult AwaitStoresOp::verify() {
  return require(*this, {{getPending() <= 31, "leaves 31 stores pending at most"}});
}

LogicalResult SetRegistersOp::verify() {
  return require(*this, {{isRegisterShare(getCount()), "needs a multiple of 8, from 24 to 256"}});
}
