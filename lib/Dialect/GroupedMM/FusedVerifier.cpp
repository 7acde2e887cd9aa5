//===- FusedVerifier.cpp - What makes the ops around a matmul valid -------===//

#include "gg/Dialect/GroupedMM/GroupedMM.h"

using namespace mlir;
using namespace gg::grouped_mm;

LogicalResult DequantizeOp::verify() { return success(); }
LogicalResult GatherOp::verify() { return success(); }
LogicalResult EpilogueOp::verify() { return success(); }
LogicalResult EpilogueOp::verifyRegions() { return success(); }
LogicalResult ScatterOp::verify() { return success(); }
