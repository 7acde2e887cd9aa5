//===- gg-bank-conflicts.cpp - Counts LDS conflicts on the emulator -------===//
//
// benchmarks/amd_counts.py runs it. It prints the phases and the extra cycles of reads, and then of
// writes.
//
//===----------------------------------------------------------------------===//

#include "BankConflicts.h"
#include "GeneratedKernel.h"

#include "gg/Target/Target.h"

#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/raw_ostream.h"

int main(int argc, char **argv) {
  const llvm::ExitOnError check("gg-bank-conflicts: ");
  int rows = 0;
  if (argc != 5 || llvm::StringRef(argv[4]).getAsInteger(10, rows) || rows < 1)
    check(llvm::createStringError("the arguments are FILE ENTRY TARGET ROWS"));
  const auto file = check(llvm::errorOrToExpected(llvm::MemoryBuffer::getFile(argv[1])));
  const GeneratedKernel kernel =
      check(GeneratedKernel::compile({file->getBuffer(), argv[2], argv[1]}, argv[3]));

  BankConflicts conflicts(*gg::findTarget(argv[3]));
  auto observe = [&](const gg::emulator::SharedAccess &access) { conflicts.observe(access); };
  const std::string report = kernel.run({{rows}, nullptr, {0, 0, observe}, false});
  if (!report.empty())
    check(llvm::createStringError(report));
  for (const bool writes : {false, true})
    llvm::outs() << conflicts.count(writes).phases << " " << conflicts.count(writes).extra << "\n";
  return 0;
}
