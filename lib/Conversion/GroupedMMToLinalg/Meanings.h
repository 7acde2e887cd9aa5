//===- Meanings.h - Each op in upstream dialects ----------------*- C++ -*-===//

#ifndef GG_LIB_CONVERSION_GROUPEDMMTOLINALG_MEANINGS_H
#define GG_LIB_CONVERSION_GROUPEDMMTOLINALG_MEANINGS_H

#include "LoopBuilder.h"
#include "gg/Dialect/GroupedMM/GroupedMM.h"

namespace gg::portable {

// Each builds the op's results, and leaves the op as it is.
Values express(LoopBuilder &b, grouped_mm::MatmulOp op);
Values express(LoopBuilder &b, grouped_mm::EpilogueOp op);
Values express(LoopBuilder &b, grouped_mm::DequantizeOp op);
Values express(LoopBuilder &b, grouped_mm::QuantizeOp op);
Values express(LoopBuilder &b, grouped_mm::AmaxOp op);
Values express(LoopBuilder &b, grouped_mm::GatherOp op);
Values express(LoopBuilder &b, grouped_mm::ScatterOp op);
Values express(LoopBuilder &b, grouped_mm::HistogramOp op);
Values express(LoopBuilder &b, grouped_mm::RouteOp op);
Values express(LoopBuilder &b, grouped_mm::CombineOp op);
Values express(LoopBuilder &b, grouped_mm::SumRowsOp op);

/// The f32 value of the code at a position. `group` matters only if the op has something for each.
Scalar dequantize(LoopBuilder &b, grouped_mm::DequantizeOp op, Value code, const Position &at,
                  Scalar group);

} // namespace gg::portable

#endif // GG_LIB_CONVERSION_GROUPEDMMTOLINALG_MEANINGS_H
