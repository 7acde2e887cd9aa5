//===- TypeChecks.h - Checks that the verifiers share -----------*- C++ -*-===//

#ifndef GG_LIB_DIALECT_GROUPEDMM_TYPECHECKS_H
#define GG_LIB_DIALECT_GROUPEDMM_TYPECHECKS_H

#include "gg/Dialect/GroupedMM/Shapes.h"

namespace gg::grouped_mm {

/// Such as "8x?x512".
std::string spell(llvm::ArrayRef<int64_t> shape);

/// A size may be dynamic where the expected one is known, as the launch checks it; never the other
/// way round, so that a matmul's extents hold all that is known.
bool fits(llvm::ArrayRef<int64_t> shape, llvm::ArrayRef<int64_t> expected);

/// The most that a dimension with this symbol may have.
inline int64_t limitOf(char symbol) { return symbol == 'G' ? kMaxGroups : kMaxExtent; }

/// The element types that a tensor may have.
struct Holds {
  llvm::StringLiteral names;
  bool (*accepts)(mlir::Type);
};

inline constexpr Holds kFloats = {
    "bf16, f16 or f32", [](mlir::Type t) { return t.isBF16() || t.isF16() || t.isF32(); }};
inline constexpr Holds kMovable = {
    "bf16, f16, f32, f8E4M3FN, f8E4M3FNUZ or f8E8M0FNU", [](mlir::Type t) {
      return kFloats.accepts(t) ||
             llvm::isa<mlir::Float8E4M3FNType, mlir::Float8E4M3FNUZType, mlir::Float8E8M0FNUType>(
                 t);
    }};
inline constexpr Holds kF32 = {"f32", [](mlir::Type t) { return t.isF32(); }};
inline constexpr Holds kIndices = {
    "i32 or i64", [](mlir::Type t) { return t.isSignlessInteger(32) || t.isSignlessInteger(64); }};

mlir::LogicalResult expectElements(mlir::Operation *op, const llvm::Twine &name,
                                   mlir::RankedTensorType type, Holds holds);
inline mlir::LogicalResult expectFloats(mlir::Operation *op, const llvm::Twine &name,
                                        mlir::RankedTensorType type) {
  return expectElements(op, name, type, kFloats);
}
/// No encoding, or a layout that suits the elements.
mlir::LogicalResult expectLayout(mlir::Operation *op, const llvm::Twine &name,
                                 mlir::RankedTensorType type);
mlir::LogicalResult expectNoEncoding(mlir::Operation *op, const llvm::Twine &name,
                                     mlir::RankedTensorType type);
/// The `rows` of a gather or a scatter.
mlir::LogicalResult expectRows(mlir::Operation *op, mlir::RankedTensorType type);

/// The op that defines a value may not have been verified yet, if it stands later.
inline mlir::LogicalResult verifyProducer(mlir::Operation *op) {
  return op->getName().verifyInvariants(op);
}

/// Of a matmul whose own clauses and shapes are valid: how a dequantize fits it.
mlir::LogicalResult verifySource(MatmulOp op, int operand);

/// Where `value` is FP4, and its packed size is half or twice `expected`, says so.
void hintAtPacking(mlir::InFlightDiagnostic &error, mlir::Value value, size_t dim,
                   int64_t expected);

} // namespace gg::grouped_mm

#endif // GG_LIB_DIALECT_GROUPEDMM_TYPECHECKS_H
