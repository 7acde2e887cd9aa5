//===- Interfaces.h - Upstream's interfaces on the dialect's ops -*- C++ -*-===//

#ifndef GG_LIB_DIALECT_GROUPEDMM_INTERFACES_H
#define GG_LIB_DIALECT_GROUPEDMM_INTERFACES_H

namespace mlir {
class MLIRContext;
} // namespace mlir

namespace gg::grouped_mm {

void attachShapeInterfaces(mlir::MLIRContext &context);

} // namespace gg::grouped_mm

#endif // GG_LIB_DIALECT_GROUPEDMM_INTERFACES_H
