//===- Jit.cpp - Linking an object into this process ----------------------===//

#include "gg/Jit/Jit.h"

#include "llvm/ExecutionEngine/Orc/AbsoluteSymbols.h"
#include "llvm/ExecutionEngine/Orc/ExecutionUtils.h"
#include "llvm/ExecutionEngine/Orc/LLJIT.h"

using namespace llvm;
using namespace gg;

static Error provide(orc::LLJIT &jit, const Imports &imports) {
  for (const char *library : imports.libraries) {
    if (auto generator = orc::DynamicLibrarySearchGenerator::Load(library, '\0'))
      jit.getMainJITDylib().addGenerator(std::move(*generator));
    else
      consumeError(generator.takeError());
  }
  orc::SymbolMap symbols;
  for (auto [name, function] : imports.functions)
    symbols[jit.mangleAndIntern(name)] = {orc::ExecutorAddr::fromPtr(function),
                                          JITSymbolFlags::Callable};
  return jit.getMainJITDylib().define(orc::absoluteSymbols(std::move(symbols)));
}

Expected<LinkedObject> gg::linkInProcess(StringRef object, const Imports &imports,
                                         ArrayRef<StringRef> symbols) {
  auto created = orc::LLJITBuilder().setPlatformSetUp(orc::setUpInactivePlatform).create();
  if (!created)
    return created.takeError();
  const std::shared_ptr<orc::LLJIT> jit = std::move(*created);
  // By default ORC prints what it could not link.
  auto reported = std::make_shared<std::string>();
  jit->getExecutionSession().setErrorReporter(
      [reported](Error error) { *reported += "; " + toString(std::move(error)); });

  if (Error error = provide(*jit, imports))
    return error;
  if (Error error = jit->addObjectFile(MemoryBuffer::getMemBufferCopy(object)))
    return error;
  LinkedObject linked{jit, {}};
  for (const StringRef symbol : symbols) {
    Expected<orc::ExecutorAddr> address = jit->lookup(symbol);
    if (!address)
      return createStringError(toString(address.takeError()) + *reported);
    linked.addresses.push_back(address->toPtr<void *>());
  }
  return linked;
}
