//===- Dump.h - What GG_DUMP_DIR receives -----------------------*- C++ -*-===//

#ifndef GG_LIB_COMPILER_DUMP_H
#define GG_LIB_COMPILER_DUMP_H

#include "gg/Compiler/Compiler.h"

namespace mlir {
class PassManager;
} // namespace mlir

namespace gg {

/// A folder under GG_DUMP_DIR for one compile. Without that variable it does nothing.
class Dump {
public:
  explicit Dump(const CompileRequest &request);

  static bool enabled();
  void write(llvm::StringRef name, llvm::StringRef contents) const;
  /// Has each pass write the IR that it leaves.
  void watch(mlir::PassManager &manager) const;

private:
  std::string folder;
  mutable int passes = 0;
};

} // namespace gg

#endif // GG_LIB_COMPILER_DUMP_H
