//===- CodeGenerator.h - LLVM's optimiser and back ends ---------*- C++ -*-===//

#ifndef GG_LIB_COMPILER_CODEGENERATOR_H
#define GG_LIB_COMPILER_CODEGENERATOR_H

#include "gg/Runtime/Status.h"

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/CodeGen.h"

#include <memory>
#include <vector>

namespace llvm {
class LLVMContext;
class Module;
class TargetMachine;
} // namespace llvm

namespace gg {

struct Target;

/// The processor and features that "cpu" stands for here.
std::string describeHost();

/// What code for the CPU is tuned for, and may use. It is empty for a GPU.
struct Processor {
  std::string name;
  std::vector<std::string> extensions;
  /// Its best vector unit, or the one that GG_CPU_VECTORS names.
  std::string vectors;
};

/// By LLVM's name, or this machine's for "native".
Result<Processor> findProcessor(llvm::StringRef name);

/// Serves one compile, inside `isolate`.
class CodeGenerator {
public:
  CodeGenerator(const Target &target, const Processor &processor);
  ~CodeGenerator();

  /// A module made in it reports errors here, where LLVM's default would exit.
  llvm::LLVMContext &context() { return *llvmContext; }
  std::string triple() const;
  std::string dataLayout() const;

  Status optimize(llvm::Module &module);
  /// It leaves `module` fit for nothing else.
  Result<std::string> emit(llvm::Module &module, llvm::CodeGenFileType type);

private:
  Status reportedErrors() const;

  const Target &target;
  std::string tunedFor, errors;
  std::unique_ptr<llvm::LLVMContext> llvmContext;
  std::unique_ptr<llvm::TargetMachine> machine;
};

} // namespace gg

#endif // GG_LIB_COMPILER_CODEGENERATOR_H
