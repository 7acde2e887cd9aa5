//===- Upstream.h - What gg-opt takes from upstream -------------*- C++ -*-===//

#ifndef GG_TOOLS_GG_OPT_UPSTREAM_H
#define GG_TOOLS_GG_OPT_UPSTREAM_H

namespace mlir {
class DialectRegistry;
} // namespace mlir

namespace gg {

/// Registers the dialects and passes that users need around gg's: clean-ups, elementwise fusion and
/// bufferization. Stock `mlir-opt` has the rest, and can load gg's plugin.
void registerUpstream(mlir::DialectRegistry &registry);

} // namespace gg

#endif // GG_TOOLS_GG_OPT_UPSTREAM_H
