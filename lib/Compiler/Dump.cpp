//===- Dump.cpp - What GG_DUMP_DIR receives -------------------------------===//

#include "Dump.h"

#include "gg/Compiler/Files.h"
#include "gg/Compiler/Warnings.h"
#include "gg/Target/Target.h"

#include "mlir/IR/Operation.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassInstrumentation.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/xxhash.h"

using namespace gg;

namespace {

class PassDumper : public mlir::PassInstrumentation {
public:
  PassDumper(const Dump &dump, int &passes) : dump(dump), passes(passes) {}

  void runAfterPass(mlir::Pass *pass, mlir::Operation *op) override { write(pass, op, ""); }
  void runAfterPassFailed(mlir::Pass *pass, mlir::Operation *op) override {
    write(pass, op, "-failed");
  }

private:
  void write(mlir::Pass *pass, mlir::Operation *op, llvm::StringRef suffix) {
    // Only the adaptors that run nested passes have no argument.
    if (pass->getArgument().empty())
      return;
    while (op->getParentOp())
      op = op->getParentOp();
    std::string text;
    llvm::raw_string_ostream(text) << *op << "\n";
    dump.write(llvm::formatv("{0,0+2}-{1}{2}.mlir", ++passes, pass->getArgument(), suffix).str(),
               text);
  }

  const Dump &dump;
  int &passes;
};

} // namespace

bool Dump::enabled() { return !environment("GG_DUMP_DIR").empty(); }

Dump::Dump(const CompileRequest &request) {
  if (!enabled())
    return;
  const std::string identity =
      (request.source.text + request.source.entry + (request.pipeline.elidePadding ? "1" : "0"))
          .str();
  folder = llvm::formatv("{0}/{1}-{2:x-8}", environment("GG_DUMP_DIR"), request.target->name,
                         uint32_t(llvm::xxh3_64bits(identity)));
  // If this fails, so does the first write, which warns.
  std::ignore = llvm::sys::fs::create_directories(folder);
  write("00-input.mlir", request.source.text);
}

void Dump::write(llvm::StringRef name, llvm::StringRef contents) const {
  if (folder.empty())
    return;
  if (const Status status = writeFile(folder + "/" + name, contents); status.failed())
    warnOnce(Warning::Dump, "GG_DUMP_DIR: " + status.message);
}

void Dump::watch(mlir::PassManager &manager) const {
  if (!folder.empty())
    manager.addInstrumentation(std::make_unique<PassDumper>(*this, passes));
}
