//===- Tcgen05.cpp - Instructions on tensor memory ------------------------===//

#include "Hopper.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

using namespace mlir;
using namespace gg;
using namespace gg::tile;

namespace {

/// The instruction descriptor, with the fields of the PTX ISA's tables of it.
Value describeProduct(KernelLowering &lowering, TensorMmaOp op) {
  const MatrixInstruction &instruction = *op.getInstruction();
  const uint32_t type = op.getElement().isBF16() || instruction.bits == 4;
  uint32_t bits = type << 7 | type << 10 | uint32_t(op.getATransposed()) << 15 |
                  uint32_t(op.getBTransposed()) << 16 |
                  lowering.launch.getCluster() * instruction.m / 16 << 24;
  if (op.getScales().empty()) {
    bits |= 1 << 4; // Sums of f32.
  } else {
    const uint32_t byte = op.getScales().back();
    bits |= byte << 4 | uint32_t(instruction.powerOfTwoScales) << 23 | byte << 29;
  }
  return lowering.toI32(lowering.e(op.getWidth()) * ((1 << 17) / 8) + int32_t(bits));
}

} // namespace

NVVM::CTAGroupKind gg::groupOf(const KernelLowering &lowering) {
  return lowering.launch.getCluster() > 1 ? NVVM::CTAGroupKind::CTA_2 : NVVM::CTAGroupKind::CTA_1;
}

void gg::lowerTensorMma(KernelLowering &lowering, TensorMmaOp op, Ring &ring) {
  Emitter &e = lowering.e;
  const MatrixInstruction &instruction = *op.getInstruction();
  auto describe = [&](Value address, bool transposed) {
    const int depth = int(op.getDepth());
    return transposed
               ? describeMatrix(lowering, address, 0, kSwizzleBytes, int64_t(depth) * kSwizzleBytes,
                                true)
               : describeMatrix(lowering, address, 0,
                                std::min(kSwizzleBytes, depth * instruction.bits / 8), 0, true);
  };
  const Value a = describe(op.getA(), op.getATransposed()),
              b = describe(op.getB(), op.getBTransposed());
  const Value sums = ring.tensorPointer(e(op.getColumn())), product = describeProduct(lowering, op);
  constexpr auto kKeepsNothing = NVVM::Tcgen05MMACollectorOp::DISCARD;
  if (op.getScales().empty()) {
    using Kind = NVVM::Tcgen05MMAKind;
    e.make<NVVM::Tcgen05MMAOp>(instruction.bits == 16 ? Kind::F16 : Kind::F8F6F4, groupOf(lowering),
                               kKeepsNothing, false, sums, a, b, product, op.getAdds(), Value(),
                               Value());
    return;
  }
  using Kind = NVVM::MMABlockScaleKind;
  using Block = NVVM::Tcgen05MMABlockScale;
  const bool nv = !instruction.powerOfTwoScales;
  const Value ofA = ring.tensorPointer(e(op.getScales()[0])),
              ofB = ring.tensorPointer(e(op.getScales()[1]));
  e.make<NVVM::Tcgen05MMABlockScaleOp>(instruction.bits == 8 ? Kind::MXF8F6F4
                                       : nv                  ? Kind::MXF4NVF4
                                                             : Kind::MXF4,
                                       groupOf(lowering), nv ? Block::BLOCK16 : Block::DEFAULT,
                                       kKeepsNothing, sums, a, b, product, op.getAdds(), ofA, ofB);
}

/// Each quarter of the lanes gets the tile's 32 lines.
void gg::lowerTensorCopy(KernelLowering &lowering, TensorCopyOp op, Ring &ring) {
  const Value source = describeMatrix(lowering, op.getAddress(), 0, kVectorBytes, 0, true);
  lowering.e.make<NVVM::Tcgen05CpOp>(
      NVVM::Tcgen05CpShape::SHAPE_32x128b, groupOf(lowering), NVVM::Tcgen05CpMulticast::WARPX4,
      NVVM::Tcgen05CpSrcFormatAttr(), ring.tensorPointer(lowering.e(int(op.getColumn()))), source);
}

Values gg::lowerTensorLoad(KernelLowering &lowering, TensorLoadOp op, Ring &ring) {
  Emitter &e = lowering.e;
  const int count = int(op.getNumResults());
  const Value address = ring.tensorPointer(e(op.getLane()) * (1 << 16) + op.getColumn());
  const Value words =
      e.make<NVVM::Tcgen05LdOp>(VectorType::get(4 * int64_t(count), e.getI32Type()), false,
                                NVVM::Tcgen05LdStShape::SHAPE_16X256B, address, Value());
  return llvm::map_to_vector(llvm::seq(count), [&](int piece) {
    return e.reinterpret(e.slice(words, 4 * piece, 4), op.getType(piece));
  });
}
