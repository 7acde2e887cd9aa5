//===- GroupedMM.h - The grouped_mm dialect ---------------------*- C++ -*-===//

#ifndef GG_DIALECT_GROUPEDMM_GROUPEDMM_H
#define GG_DIALECT_GROUPEDMM_GROUPEDMM_H

#include "gg/Runtime/LaunchPlan.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace gg::grouped_mm {

enum class Form { RaggedM, RaggedK, RaggedN, Batched };

/// `ShapedType::kDynamic` where only the launch tells.
struct Extents {
  int64_t groups = mlir::ShapedType::kDynamic;
  int64_t m = groups, n = groups, k = groups;

  /// By symbol: 'G', 'M', 'N' or 'K'.
  int64_t &operator[](char symbol);
};

/// A tensor that a matmul reads or makes.
struct Operand {
  llvm::StringRef name;
  mlir::Value value;
  /// One letter for each dimension, such as "GKN".
  llvm::StringRef symbols;

  mlir::RankedTensorType type() const {
    return llvm::cast<mlir::RankedTensorType>(value.getType());
  }
};

} // namespace gg::grouped_mm

#include "gg/Dialect/GroupedMM/Dialect.h.inc"
#include "gg/Dialect/GroupedMM/Enums.h.inc"
#define GET_ATTRDEF_CLASSES
#include "gg/Dialect/GroupedMM/Attributes.h.inc"
#define GET_OP_CLASSES
#include "gg/Dialect/GroupedMM/Ops.h.inc"

namespace gg::grouped_mm {

/// The encoding of a matrix, or the default one. Of a matmul's operand, ask for its `Source`'s.
LayoutAttr getLayout(mlir::Value matrix);
bool isColumnMajor(mlir::Value matrix);
bool isSeparate(mlir::Value matrix);

/// The entries of a vector of integers that is a constant, be it a resource or behind casts.
std::optional<llvm::SmallVector<int64_t>> getConstantValues(mlir::Value vector);
/// The offsets or counts, where they are static or come from a constant. Sizes come as offsets.
std::optional<llvm::SmallVector<int64_t>> getConstantValues(MatmulOp op);

/// Where sizes are summed each counts for at most this, which is past every extent.
constexpr int64_t kMaxSummedSize = int64_t(1) << 32;
/// Turns each group's size into its end.
void sumSizes(llvm::MutableArrayRef<int64_t> values);

} // namespace gg::grouped_mm

#endif // GG_DIALECT_GROUPEDMM_GROUPEDMM_H
