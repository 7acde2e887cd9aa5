//===- Variants.h - Ranges of rows that need other kernels ------*- C++ -*-===//

#ifndef GG_LIB_DIALECT_GROUPEDMM_PROGRAMS_VARIANTS_H
#define GG_LIB_DIALECT_GROUPEDMM_PROGRAMS_VARIANTS_H

#include "gg/Runtime/ProgramPlan.h"
#include "gg/Target/Target.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace gg::grouped_mm {

/// A launch chooses by one dimension of one argument: the first that sets the rows of an op which
/// has no hint. Ops whose rows follow another are compiled for many.
class Variants {
public:
  Variants(mlir::func::FuncOp function, const Target &target);

  /// Static if there is only one variant.
  Size chooser() const { return dimension; }
  /// The last length of each range, rising.
  llvm::SmallVector<int64_t> findBounds() const;
  /// Makes every choice in a copy of the function that depends on that length. Blocks are expanded.
  mlir::LogicalResult specialize(mlir::func::FuncOp copy, int64_t length) const;

private:
  int64_t evaluate(std::optional<Size> size, int64_t length) const;
  std::optional<int64_t> chooseHint(mlir::Operation *op, int64_t length) const;
  bool choosesHistogram(mlir::Operation *op, int64_t length) const;

  mlir::func::FuncOp function;
  const Target &target;
  Size dimension;
};

} // namespace gg::grouped_mm

#endif // GG_LIB_DIALECT_GROUPEDMM_PROGRAMS_VARIANTS_H
