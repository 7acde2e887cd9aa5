//===- RuntimeCalls.h - grouped_mm inside another pipeline ------*- C++ -*-===//

#ifndef GG_EMBEDDING_RUNTIMECALLS_H
#define GG_EMBEDDING_RUNTIMECALLS_H

#include <memory>

namespace mlir {
class Pass;
} // namespace mlir

namespace gg {

/// `--gg-lower-to-runtime-calls`, a pass on `builtin.module` that runs before bufferization. It
/// leaves all other ops alone, and turns each
///
///     %y = grouped_mm.matmul %x, %w offsets %offs ...
///
/// into
///
///     %0 = bufferization.to_buffer %x read_only    // And so for each operand.
///     %out = memref.alloc(%rows)
///     call @gg_matmul(%0, %1, %2, %out)
///     %y = bufferization.to_tensor %out restrict writable
///
/// `@gg_matmul` gives libgg's `ggCall` the buffers, and as text the op with those that fuse
/// into it.
std::unique_ptr<mlir::Pass> createLowerToRuntimeCallsPass();
void registerLowerToRuntimeCallsPass();

} // namespace gg

#endif // GG_EMBEDDING_RUNTIMECALLS_H
