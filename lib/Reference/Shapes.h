//===- Shapes.h - The sizes that a function leaves open ---------*- C++ -*-===//

#ifndef GG_LIB_REFERENCE_SHAPES_H
#define GG_LIB_REFERENCE_SHAPES_H

#include "Tensor.h"

#include "mlir/IR/Block.h"

namespace gg::trial {

/// What the command line says.
struct Choices {
  std::optional<int64_t> rows;
  std::optional<std::vector<int64_t>> counts;
  uint64_t seed = 0;
  /// The function that the reference reads, if it is not the one that runs.
  std::string against;
};

/// Of each tensor that a function's body takes or makes.
using Shapes = llvm::DenseMap<mlir::Value, Position>;

/// They are read from the ops and not from the plan, so that a wrong plan is found too.
Result<Shapes> chooseShapes(mlir::Block &body, const Choices &choices);

/// The tensor that this one is a cast or a reshape of, or else this one.
mlir::Value skipReshapes(mlir::Value tensor);

} // namespace gg::trial

#endif // GG_LIB_REFERENCE_SHAPES_H
