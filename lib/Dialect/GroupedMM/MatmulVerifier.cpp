//===- MatmulVerifier.cpp - What makes a grouped_mm.matmul valid ----------===//

#include "TypeChecks.h"
#include "gg/Runtime/Offsets.h"

using namespace mlir;
using namespace gg::grouped_mm;

namespace {

LogicalResult verifyClauses(MatmulOp op) {
  for (auto [name, type] :
       {std::pair("lhs", op.getLhs().getType()), {"rhs", op.getRhs().getType()}})
    if (type.getRank() != 2 && type.getRank() != 3)
      return op.emitOpError() << name << " must have rank 2 or 3, but is " << type;

  const bool hasOffsets = op.getOffsets() || op.getStaticOffsets();
  if (op.getOffsets() && op.getStaticOffsets())
    return op.emitOpError("has both static and run-time offsets");
  if (op.getSizes() && !op.getOffsets())
    return op.emitOpError("is marked as having sizes, but has no tensor of them");
  if (op.getForm() == Form::Batched) {
    if (hasOffsets || op.getTail() != Tail::Reject)
      return op.emitOpError("takes no offsets and no tail policy when both operands have rank 3; "
                            "use `counts` to mask rows");
  } else if (op.getCounts()) {
    return op.emitOpError("takes counts only when both operands have rank 3; use `offsets`");
  } else if (!hasOffsets) {
    return op.emitOpError("needs offsets when an operand has rank 2");
  }

  if (op.getAccumulate() && op.getAccumulate().getType() != op.getType())
    return op.emitOpError() << "accumulates onto " << op.getAccumulate().getType()
                            << ", which must be the result's type " << op.getType();
  return success();
}

LogicalResult verifyType(MatmulOp op, const Operand &tensor) {
  const RankedTensorType type = tensor.type();
  const Holds holds = tensor.name == "offsets" || tensor.name == "counts" ? kIndices
                      : tensor.name == "alpha"                            ? kF32
                                                                          : kFloats;
  if (failed(expectElements(op, tensor.name, type, holds)))
    return failure();
  if (type.getRank() != int64_t(tensor.symbols.size()))
    return op.emitOpError() << tensor.name << " must have rank " << tensor.symbols.size() << " ("
                            << tensor.symbols << ") in this form, but is " << type;

  if (!llvm::is_contained({"lhs", "rhs", "result"}, tensor.name))
    return expectNoEncoding(op, tensor.name, type);
  if (isa_and_present<DequantizeOp, GatherOp>(tensor.value.getDefiningOp()))
    return verifyProducer(tensor.value.getDefiningOp());
  if (!isSeparate(tensor.value))
    return expectLayout(op, tensor.name, type);
  if (tensor.name != "result" || type.getRank() != 3)
    return op.emitOpError() << tensor.name
                            << " is #grouped_mm.separate, which only a result of rank 3 can be";
  return expectLayout(op, tensor.name, tensor.type().cloneWithEncoding(getLayout(tensor.value)));
}

LogicalResult verifyShapes(MatmulOp op) {
  Extents extents = op.getExtents();
  const SmallVector<Operand> tensors = op.getNamedTensors();
  auto wrongNumber = [&](size_t found, StringRef what) {
    return op.emitOpError() << "has " << found << " " << what << " for " << extents.groups
                            << " groups; each group needs one";
  };
  auto firstWith = [&](char symbol) {
    return llvm::find_if(tensors, [&](const Operand &tensor) {
      const size_t dim = tensor.symbols.find(symbol);
      return dim != StringRef::npos && !tensor.type().isDynamicDim(dim);
    });
  };

  // The matrices say how many groups there are; offsets are measured against them.
  if (op.getForm() == Form::RaggedK && !op.getType().isDynamicDim(0))
    extents.groups = op.getType().getDimSize(0);
  if (op.getStaticOffsets() && int64_t(op.getStaticOffsets()->size()) != extents.groups)
    return wrongNumber(op.getStaticOffsets()->size(), "offsets");

  for (const Operand &tensor : tensors) {
    for (auto [symbol, size] : llvm::zip(tensor.symbols, tensor.type().getShape())) {
      if (ShapedType::isDynamic(size))
        continue;
      const StringRef letter(&symbol, 1);
      if (size != extents[symbol] && tensor.value == op.getDivider())
        return wrongNumber(size, tensor.name);
      if (size != extents[symbol] && symbol == 'G')
        return op.emitOpError() << tensor.name << " has " << size << " groups, but there are "
                                << extents.groups;
      if (size != extents[symbol]) {
        const Operand &first = *firstWith(symbol);
        InFlightDiagnostic error = op.emitOpError();
        error << "shapes do not match: " << letter << " is " << extents[symbol] << " in "
              << first.name << " but " << size << " in " << tensor.name;
        hintAtPacking(error, first.value, first.symbols.find(symbol), size);
        hintAtPacking(error, tensor.value, tensor.symbols.find(symbol), extents[symbol]);
        return error;
      }
      if (const int64_t limit = limitOf(symbol); size > limit)
        return op.emitOpError() << letter << " is " << size << " in " << tensor.name
                                << ", past the limit of " << limit;
    }
  }
  return success();
}

} // namespace

LogicalResult MatmulOp::verifyValues(ArrayRef<int64_t> values) {
  const int64_t extent = getRaggedExtent();
  if (std::optional<FaultRecord> fault =
          findFault(values.data(), values.size(), ShapedType::isDynamic(extent) ? -1 : extent,
                    getRule(), getOffsetsMultiple()))
    return emitOpError(describe(*fault));
  return success();
}

LogicalResult MatmulOp::verify() {
  if (failed(verifyClauses(*this)))
    return failure();
  for (const Operand &tensor : getNamedTensors())
    if (failed(verifyType(*this, tensor)))
      return failure();
  const Type lhs = getLhs().getType().getElementType(), rhs = getRhs().getType().getElementType();
  if (lhs != rhs)
    return emitOpError() << "element types do not match: lhs holds " << lhs << " but rhs " << rhs;
  if (failed(verifyShapes(*this)) || failed(verifySource(*this, 0)) ||
      failed(verifySource(*this, 1)))
    return failure();
  return getStaticOffsets() ? verifyValues(*getStaticOffsets()) : success();
}
