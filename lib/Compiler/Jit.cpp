//===- Jit.cpp - Loading the CPU's code with ORC --------------------------===//

#include "Jit.h"

#include "llvm/ExecutionEngine/Orc/ExecutionUtils.h"
#include "llvm/ExecutionEngine/Orc/LLJIT.h"

using namespace gg;
namespace orc = llvm::orc;

Result<std::unique_ptr<Executable>> gg::loadObject(llvm::StringRef object, llvm::StringRef entry) {
  auto details = std::make_shared<std::string>();
  auto failure = [&](llvm::Error error) {
    return Status{GG_INTERNAL, "cannot load the kernel: " + toString(std::move(error)) + *details};
  };
  auto created = orc::LLJITBuilder().setPlatformSetUp(orc::setUpInactivePlatform).create();
  if (!created)
    return failure(created.takeError());
  const std::shared_ptr<orc::LLJIT> jit = std::move(*created);
  jit->getExecutionSession().setErrorReporter(
      [details](llvm::Error error) { *details += "\n" + toString(std::move(error)); });

  // These stand in for instructions that an old processor lacks, and a host need not export them.
  for (const char *library : {"libm.so.6", "libgcc_s.so.1"}) {
    if (auto generator = orc::DynamicLibrarySearchGenerator::Load(library, '\0'))
      jit->getMainJITDylib().addGenerator(std::move(*generator));
    else
      llvm::consumeError(generator.takeError());
  }

  if (llvm::Error error = jit->addObjectFile(llvm::MemoryBuffer::getMemBufferCopy(object)))
    return failure(std::move(error));
  llvm::Expected<orc::ExecutorAddr> address = jit->lookup(entry);
  if (!address)
    return failure(address.takeError());
  return makeCpuExecutable(address->toPtr<CpuEntry>(), jit);
}
