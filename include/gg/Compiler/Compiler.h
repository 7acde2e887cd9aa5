//===- Compiler.h - From a function's IR to its code ------------*- C++ -*-===//

#ifndef GG_COMPILER_COMPILER_H
#define GG_COMPILER_COMPILER_H

#include "gg/Compiler/Pipeline.h"
#include "gg/Runtime/Program.h"

namespace gg {

/// A function in a text. `findProgram` and `asText` take bytecode too.
struct Source {
  llvm::StringRef text;
  /// Empty for the only function.
  llvm::StringRef entry;
  /// What diagnostics call the text.
  llvm::StringRef name = "<ir>";
};

enum class Output {
  LLVM,     ///< Optimised LLVM IR, as text.
  Assembly, ///< PTX, or the target's assembly.
  Binary,   ///< A cubin, an hsaco or a shared object.
  Native,   ///< For `createKernel`: PTX and perhaps a cubin, an hsaco, or an object for the JIT.
  Emulated, ///< For `createKernel`: a GPU target's code, made to run on the CPU.
};

struct CompileRequest {
  Source source;
  const Target *target = nullptr;
  PipelineOptions pipeline;
  Output output = Output::Native;
  /// LLVM's name for the processor that the target "cpu" stands for. Only for what is not loaded.
  std::string processor = "native";
};

struct Artifact {
  /// As JSON.
  std::string plan;
  std::string code;
  /// Kept beside a cubin, for the devices and drivers that reject it.
  std::string ptx;
  /// What ptxas said.
  std::string log;
  /// Of a program that is to be loaded here and has several kernels: their functions, each ending
  /// in a null character. They are compiled and cached one by one; `plan` is a draft.
  std::string kernels;
  /// False if another try might give better code.
  bool reusable = true;
};

/// Runs the compiler. Calls from several threads run in parallel.
Result<Artifact> compile(const CompileRequest &request);

/// Compiles a Native or Emulated request, or finds it in memory or in the disk cache, and loads it.
/// Its kernels compile side by side. It stays in memory while it is held, or with `keep` for good.
Result<std::shared_ptr<const Program>> findProgram(const CompileRequest &request,
                                                   bool keep = false);
/// The same, as the C API hands it out.
Result<std::unique_ptr<GgKernel>> createKernel(const CompileRequest &request, bool keep = false);

/// For a caller that has found a program in a memory of its own.
void countMemoryHit();

/// Requests for a program that ran the compiler, and that the disk or the memory answered.
struct CacheCounts {
  int64_t compiled, diskHits, memoryHits;
};
CacheCounts cacheCounts();

/// The target of that name, or a failure that lists the names.
Result<const Target *> targetNamed(llvm::StringRef name);
/// The best target for a device. On a GPU, GG_TARGET overrides it.
Result<const Target *> targetOf(GgDevice device);

} // namespace gg

#endif // GG_COMPILER_COMPILER_H
