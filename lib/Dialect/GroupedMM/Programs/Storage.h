//===- Storage.h - A program's tensors, and views of them -------*- C++ -*-===//

#ifndef GG_LIB_DIALECT_GROUPEDMM_PROGRAMS_STORAGE_H
#define GG_LIB_DIALECT_GROUPEDMM_PROGRAMS_STORAGE_H

#include "gg/Dialect/GroupedMM/Fusion.h"
#include "gg/Runtime/ProgramPlan.h"

namespace gg::grouped_mm {

class Storage {
public:
  /// One of the function's buffers. These come before all temporaries.
  mlir::FailureOr<ViewPlan> addBuffer(const llvm::Twine &name, mlir::Value value);
  /// For a value of this type, in the order that the type names.
  mlir::FailureOr<ViewPlan> addTemporary(mlir::Value value);
  bool isTemporary(const ViewPlan &view) const { return size_t(view.tensor) >= buffers.size(); }

  /// The whole tensor under a view, and a type that says how it lies.
  std::pair<ViewPlan, mlir::RankedTensorType> getWhole(const ViewPlan &view) const;
  /// Whether a kernel that takes `buffer` can be given the view.
  bool suits(const ViewPlan &view, const Buffer &buffer) const;
  /// `type` in the view's layout; null if no layout describes that. Where the function states no
  /// alignment it has `usualAlign`, or with 0 that of one element.
  mlir::RankedTensorType describe(const ViewPlan &view, mlir::RankedTensorType type,
                                  unsigned usualAlign) const;

  std::vector<BufferPlan> buffers;
  std::vector<TemporaryPlan> temporaries;

private:
  /// Its place among the view's dimensions, counted from the last; -1 if it is not among them.
  int findContiguous(const ViewPlan &view) const;

  /// A temporary's has the layout in which it lies.
  llvm::SmallVector<mlir::RankedTensorType> types;
};

} // namespace gg::grouped_mm

#endif // GG_LIB_DIALECT_GROUPEDMM_PROGRAMS_STORAGE_H
