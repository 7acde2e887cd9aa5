//===- Lengths.h - Sizes in terms of a function's arguments -----*- C++ -*-===//

#ifndef GG_LIB_DIALECT_GROUPEDMM_PROGRAMS_LENGTHS_H
#define GG_LIB_DIALECT_GROUPEDMM_PROGRAMS_LENGTHS_H

#include "gg/Dialect/GroupedMM/GroupedMM.h"
#include "gg/Runtime/ProgramPlan.h"

namespace gg::grouped_mm {

// Each is empty where a launch could not tell it from the shapes of the arguments.

std::optional<Size> getLength(mlir::Value tensor, int64_t dim);
/// By its symbol: 'G', 'M', 'N' or 'K'.
std::optional<Size> getExtent(MatmulOp op, char symbol);
/// The number of elements of a T x top tensor.
std::optional<Size> countChoices(mlir::Value choices);

} // namespace gg::grouped_mm

#endif // GG_LIB_DIALECT_GROUPEDMM_PROGRAMS_LENGTHS_H
