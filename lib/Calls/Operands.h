//===- Operands.h - A matmul's operand, plain or quantized ------*- C++ -*-===//

#ifndef GG_LIB_CALLS_OPERANDS_H
#define GG_LIB_CALLS_OPERANDS_H

#include "Recipes.h"

namespace gg::calls {

class Operand {
public:
  /// By the places of its data, and of its scale, which its global scale follows. The data has rank
  /// 2 or 3. It fails the call unless the parts fit together.
  Operand(Planner &planner, int data, int scale, const GgFormat &given,
          const Division &division = {});

  bool isQuantized() const { return format.has_value(); }
  /// Whether instructions for FP8 can take it without rounding.
  bool fitsFp8() const {
    return format && (format->dataType == GG_E4M3 || format->scaleType == GG_E8M0);
  }
  /// In elements.
  Shape shape() const;

  /// Adds three inputs, of which the last two may be absent. `dims` has a letter for each
  /// dimension.
  void addTo(Function &function, llvm::StringRef dims, llvm::StringRef dynamic, char ragged);
  /// What a matmul takes, given their values. A quantized operand is taken as `element`.
  mlir::Value build(mlir::ImplicitLocOpBuilder &b, llvm::ArrayRef<mlir::Value> parts,
                    mlir::Type element) const;
  /// For an error about its `shape`.
  std::string remark() const;
  Layout chooseLayout(llvm::StringRef dims, char ragged) const;

  /// As the matmul sees it, so transposed if its format says so.
  Tensor data;

private:
  /// The second is a global scale, or zero points.
  Tensor scale, factor;
  std::optional<Format> format;
  bool transposed = false;
  /// Whether its products have the same bits in both orders.
  const bool anyOrder;
};

} // namespace gg::calls

#endif // GG_LIB_CALLS_OPERANDS_H
