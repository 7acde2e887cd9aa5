//===- Parse.h - Reading the function to compile ----------------*- C++ -*-===//

#ifndef GG_COMPILER_PARSE_H
#define GG_COMPILER_PARSE_H

#include "gg/Compiler/Compiler.h"

#include "mlir/IR/BuiltinOps.h"

namespace gg {

constexpr size_t kMaxSourceBytes = size_t(1) << 20;

/// As UTF-8, without a byte order mark.
std::string decodeText(llvm::StringRef text);

/// Bytecode as text, and any other source as it is. It forks, so it must not run under `isolate`.
/// `prepare` may add to gg's dialects.
Result<std::string> asText(const Source &source,
                           llvm::function_ref<void(mlir::MLIRContext &)> prepare = {});

/// Refuses a text that is past a limit, and bytecode, without parsing them.
Status checkLimits(const Source &source);

/// Parses and verifies `source` in a context of its own, and gives `use` a module that holds only
/// the entry and what it calls. If either fails, the message holds the diagnostics.
Status withEntry(const Source &source, llvm::function_ref<llvm::LogicalResult(mlir::ModuleOp)> use);

} // namespace gg

#endif // GG_COMPILER_PARSE_H
