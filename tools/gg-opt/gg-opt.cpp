//===- gg-opt.cpp - mlir-opt with gg's dialects and passes ----------------===//

#include "../Tool.h"
#include "Upstream.h"
#include "gg/Compiler/Files.h"
#include "gg/Compiler/Parse.h"
#include "gg/Embedding/RuntimeCalls.h"

#include "mlir/IR/DialectRegistry.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/raw_ostream.h"

using namespace gg;

int ggToolOpt(int argc, char **argv) {
  const llvm::InitLLVM backtraces(argc, argv);
  mlir::DialectRegistry registry;
  registerDialects(registry);
  createLowerToRuntimeCallsPass()->getDependentDialects(registry);
  registerBufferizationModels(registry);
  registerUpstream(registry);
  registerPasses();
  registerLowerToRuntimeCallsPass();
  llvm::cl::AddExtraVersionPrinter(printVersion);
  llvm::cl::opt<bool> unlimited(
      "no-limits",
      llvm::cl::desc("Take trusted IR that is past the limits, such as a lowered kernel"));
  const auto files = mlir::registerAndParseCLIOptions(argc, argv, "gg's optimiser", registry);
  const mlir::MlirOptMainConfig config = mlir::MlirOptMainConfig::createFromCLOptions();

  // Upstream's own main would refuse a byte order mark, and delete the output after a failure.
  return runTool("gg-opt", [&]() -> Status {
    std::string text, output;
    const std::string name = files.first == "-" ? "<stdin>" : files.first;
    if (!config.shouldShowDialects() && !config.shouldListPasses()) {
      Result<std::string> input = readInput(files.first, unlimited ? SIZE_MAX : kMaxSourceBytes);
      GG_TRY(input.status());
      if (!unlimited) {
        input = asText({*input, {}, name}, [&](mlir::MLIRContext &context) {
          context.appendDialectRegistry(registry);
          context.allowUnregisteredDialects(config.shouldAllowUnregisteredDialects());
        });
        GG_TRY(input.status());
        GG_TRY(checkLimits({*input, {}, name}));
      }
      text = decodeText(*input);
    }
    llvm::raw_string_ostream stream(output);
    const bool toFile = files.second != "-";
    if (failed(mlir::MlirOptMain(toFile ? static_cast<llvm::raw_ostream &>(stream) : llvm::outs(),
                                 llvm::MemoryBuffer::getMemBuffer(text, name), registry, config)))
      return compileFailure({});
    return toFile ? writeFile(files.second, output) : Status();
  });
}
