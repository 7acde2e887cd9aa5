//===- Kernels.cpp - The kernels of one program ---------------------------===//

#include "Kernels.h"

#include "gg/Conversion/PlanAttribute.h"
#include "gg/Dialect/GroupedMM/ConfigModel.h"
#include "gg/Dialect/GroupedMM/Programs.h"
#include "gg/Runtime/ProgramPlan.h"

#include "mlir/IR/Verifier.h"

using namespace mlir;
using namespace gg;
using namespace gg::grouped_mm;

Kernels::Kernels(StringRef program, const Target &target)
    : stem(entryName(program.take_front(kLongestEntry / 2))), target(target) {}

FailureOr<int> Kernels::add(OwningOpRef<func::FuncOp> function, StringRef role) {
  function->setName(
      role.empty() ? stem : entryName(stem + "_" + role.take_front(kLongestEntry / 4).str()));
  function.get()->setAttr(kKernelAttribute, UnitAttr::get(function->getContext()));
  if (failed(verify(*function)))
    return failure();

  OwningOpRef<func::FuncOp> chosen = function->clone();
  chosen->setName(stem);
  for (MatmulOp op : chosen->getOps<MatmulOp>()) {
    if (failed(selectConfig(op, &target)))
      return failure();
    op.removeExpectedRowsAttr();
  }
  std::string key;
  llvm::raw_string_ostream stream(key);
  chosen->print(stream,
                OpPrintingFlags().printGenericOpForm().useLocalScope().enableDebugInfo(false));
  const auto [found, added] = numbers.try_emplace(key, int(functions.size()));
  if (added && functions.size() == kMaxSteps)
    return function->emitError() << "the program has more kernels than the limit of " << kMaxSteps;
  if (added)
    functions.push_back(std::move(function));
  return found->second;
}

ArrayAttr Kernels::insert(SymbolTable &symbols, Block::iterator before) {
  SmallVector<Attribute> names;
  for (OwningOpRef<func::FuncOp> &function : functions)
    names.push_back(symbols.insert(function.release(), before));
  return ArrayAttr::get(symbols.getOp()->getContext(), names);
}
