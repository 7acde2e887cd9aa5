//===- ConfigModel.h - Choosing a configuration for a matmul ----*- C++ -*-===//

#ifndef GG_DIALECT_GROUPEDMM_CONFIGMODEL_H
#define GG_DIALECT_GROUPEDMM_CONFIGMODEL_H

#include "gg/Dialect/GroupedMM/Fusion.h"

namespace gg::grouped_mm {

/// The result's axis along which a tile's width varies at run time, if there is one.
std::optional<int> getTokenAxis(MatmulOp op);

/// Whether a warp-group instruction can be fed: each operand by bulk copies, or by the loaders.
bool allowsBulkLoads(MatmulOp op, const MatrixInstruction &instruction);
bool allowsBulkStores(MatmulOp op);
/// Whether the sums must pass through shared memory on a GPU.
bool needsExchange(MatmulOp op);
/// Whether it can yet do without one, if each thread holds both columns of its pairs.
bool canPairInPlace(MatmulOp op);

/// Whether its epilogue takes a matrix beside the product.
bool readsTiles(MatmulOp op);
/// Whether this configuration puts both into one thread.
bool pairsInPlace(MatmulOp op, const Config &config);
/// Whether the last result holds both halves of the columns, as a block's pre-activation does.
bool keepsPairs(MatmulOp op);

/// Whether no result has more digits than bf16 operands, so that scaled values may be rounded.
bool hasNarrowResults(MatmulOp op);
/// Whether an operand may hold values that its type, f16, does not.
bool needsRangeOfF32(MatmulOp op);
/// Whether the instruction can multiply the operands, as they are stored or unpacked.
bool takesOperands(MatmulOp op, const MatrixInstruction &instruction);
/// Whether it is also right for all their values, and they can be brought to it.
bool suitsOperands(MatmulOp op, const MatrixInstruction &instruction);
/// Whether offsets that split K fall between two K steps, so that no step needs their bound.
bool endsOnSteps(MatmulOp op);

/// A bulk copy starts on 16 bytes of the contiguous dimension, and stops only at its end. Where
/// offsets split that dimension, tiles start before their group, on a multiple of these; else 1.
/// The first is for a ragged K, whose steps are then trimmed.
int getStepAlignment(MatmulOp op, const Config &config);
int getTileAlignment(MatmulOp op, const Config &config);
/// Whether the memory adds the result to the old sums, which then never reach a register.
bool addsInStore(MatmulOp op, const Config &config);
/// Whether the operand along the token axis is contiguous along it.
bool hasContiguousTokens(MatmulOp op);

/// Completes the op's `config` and checks it. A null `target` means the recorded one, else the CPU.
mlir::FailureOr<Config> selectConfig(MatmulOp op, const Target *target);

/// The first rule that a configuration breaks, if no kernel can be built from it for this op.
std::optional<llvm::StringRef> findBrokenRule(MatmulOp op, const Config &config);

/// The `expected_rows` that stands for all row counts that get the same kernel. It takes at most
/// four values, and never falls as `rows` grow. `bits` are those of the narrower operand's
/// elements, and a null `target` means the CPU.
int64_t roundRows(int64_t rows, int64_t groups, const Target *target, int bits);

} // namespace gg::grouped_mm

#endif // GG_DIALECT_GROUPEDMM_CONFIGMODEL_H
