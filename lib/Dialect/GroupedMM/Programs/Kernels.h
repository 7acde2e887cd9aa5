//===- Kernels.h - The kernels of one program -------------------*- C++ -*-===//

#ifndef GG_LIB_DIALECT_GROUPEDMM_PROGRAMS_KERNELS_H
#define GG_LIB_DIALECT_GROUPEDMM_PROGRAMS_KERNELS_H

#include "gg/Target/Target.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace gg::grouped_mm {

/// Functions that would get the same code are one kernel.
class Kernels {
public:
  Kernels(llvm::StringRef program, const Target &target);

  /// Its number. `role` ends its name.
  mlir::FailureOr<int> add(mlir::OwningOpRef<mlir::func::FuncOp> function, llvm::StringRef role);
  size_t size() const { return functions.size(); }
  /// Moves them into a module, and returns their symbols.
  mlir::ArrayAttr insert(mlir::SymbolTable &symbols, mlir::Block::iterator before);

private:
  std::string stem;
  const Target &target;
  llvm::StringMap<int> numbers;
  std::vector<mlir::OwningOpRef<mlir::func::FuncOp>> functions;
};

} // namespace gg::grouped_mm

#endif // GG_LIB_DIALECT_GROUPEDMM_PROGRAMS_KERNELS_H
