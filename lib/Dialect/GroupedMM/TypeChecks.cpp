//===- TypeChecks.cpp - Checks that the verifiers share -------------------===//

#include "TypeChecks.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace gg;

std::string grouped_mm::spell(ArrayRef<int64_t> shape) {
  return llvm::join(llvm::map_range(shape,
                                    [](int64_t size) {
                                      return ShapedType::isDynamic(size) ? "?"
                                                                         : std::to_string(size);
                                    }),
                    "x");
}

bool grouped_mm::fits(ArrayRef<int64_t> shape, ArrayRef<int64_t> expected) {
  return llvm::equal(shape, expected, [](int64_t size, int64_t wanted) {
    return size == wanted || ShapedType::isDynamic(size);
  });
}

LogicalResult grouped_mm::expectElements(Operation *op, const Twine &name, RankedTensorType type,
                                         Holds holds) {
  if (holds.accepts(type.getElementType()))
    return success();
  return op->emitOpError() << name << " must hold " << holds.names << ", not "
                           << type.getElementType();
}

LogicalResult grouped_mm::expectLayout(Operation *op, const Twine &name, RankedTensorType type) {
  if (!type.getEncoding())
    return success();
  auto layout = dyn_cast<LayoutAttr>(type.getEncoding());
  if (!layout)
    return op->emitOpError() << name << " has the encoding " << type.getEncoding()
                             << ", which is no #grouped_mm.layout";
  if (layout.getAlign() * 8 < type.getElementTypeBitWidth())
    return op->emitOpError() << name << " is aligned to " << layout.getAlign()
                             << " bytes, less than one " << type.getElementType();
  return success();
}

LogicalResult grouped_mm::expectNoEncoding(Operation *op, const Twine &name,
                                           RankedTensorType type) {
  if (!type.getEncoding())
    return success();
  return op->emitOpError() << name << " takes no encoding, but has " << type.getEncoding();
}

LogicalResult grouped_mm::expectRows(Operation *op, RankedTensorType type) {
  if (type.getRank() != 1 || !type.getElementType().isSignlessInteger(32))
    return op->emitOpError() << "rows must be a vector of i32, but is " << type;
  return expectNoEncoding(op, "rows", type);
}
