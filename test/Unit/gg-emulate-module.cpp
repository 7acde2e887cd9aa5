//===- gg-emulate-module.cpp - Runs one cluster of another compiler's kernel -===//
//
// gg-emulate-module MODULE TARGET THREADS BLOCKS SHARED_BYTES OUT_WORDS SEED <in >out
//
//===----------------------------------------------------------------------===//

#include "EmulatorKernel.h"

#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/raw_ostream.h"

int main(int count, char **arguments) {
  if (count != 8)
    return 2;
  auto read = [](const char *path) {
    return llvm::ExitOnError()(errorOrToExpected(llvm::MemoryBuffer::getFileOrSTDIN(path)));
  };
  const auto module = read(arguments[1]), input = read("-");
  EmulatorKernel kernel(arguments[2], "");
  kernel.threads = std::stoi(arguments[3]);
  kernel.blocks = kernel.clusterBlocks = std::stoi(arguments[4]);
  kernel.sharedBytes = std::stoi(arguments[5]);
  kernel.out.assign(std::stoi(arguments[6]), ~0U);
  kernel.rowWords = kernel.rowStride = int64_t(input->getBufferSize() / 4);
  kernel.in.resize(kernel.rowWords);
  std::memcpy(kernel.in.data(), input->getBufferStart(), 4 * kernel.in.size());
  const std::string error = kernel.runModule(module->getBuffer().str(), std::stoi(arguments[7]));
  llvm::errs() << error;
  llvm::outs().write(reinterpret_cast<const char *>(kernel.out.data()), 4 * kernel.out.size());
  return !error.empty();
}
