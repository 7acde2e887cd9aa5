//===- Emulation.cpp - The emulator as a device ---------------------------===//

#include "Emulation.h"

#include "gg/Compiler/Files.h"
#include "gg/Emulator/Emulator.h"
#include "gg/Runtime/Faults.h"

using namespace gg;

namespace {

/// As on a GPU, only the kernel looks at the offsets.
class EmulatedExecutable : public Executable {
public:
  explicit EmulatedExecutable(std::unique_ptr<emulator::Program> program)
      : program(std::move(program)) {}

  GgDeviceKind deviceKind() const override { return GG_DEVICE_CPU; }

  Status launch(const Launch &launch) override {
    emulator::RunOptions options;
    options.mostBlocks = launch.multiprocessors;
    const llvm::StringRef order = environment("GG_EMULATE_ORDER");
    if (!order.empty() && order.getAsInteger(10, options.seed))
      return invalidArgument("GG_EMULATE_ORDER is '" + order.str() +
                             "', but must be a whole number from 0 to 2^64 - 1");
    ArgumentBlock block;
    fillArguments(launch.plan, launch.buffers, 1, hostFaultRecord(), block);
    if (llvm::Error error =
            program->run(&block, {launch.buffers, launch.plan.buffers.size()}, options))
      return deviceFailure("in the emulated " + launch.plan.target + " kernel, " +
                           toString(std::move(error)));
    return {};
  }

private:
  std::unique_ptr<emulator::Program> program;
};

} // namespace

Status gg::checkEmulated(const Target &target) {
  if (llvm::Error error = emulator::checkTarget(target))
    return invalidArgument(toString(std::move(error)));
  return {};
}

Result<std::string> gg::compileEmulated(llvm::Module &module, const LaunchPlan &plan) {
  llvm::Expected<std::string> object = emulator::compile(module, plan);
  if (!object)
    return compileFailure(toString(object.takeError()));
  return std::move(*object);
}

Result<std::unique_ptr<Executable>> gg::loadEmulated(llvm::StringRef object,
                                                     const LaunchPlan &plan) {
  llvm::Expected<std::unique_ptr<emulator::Program>> program =
      emulator::Program::load(object, plan);
  if (!program)
    return Status{GG_INTERNAL, "cannot load the kernel: " + toString(program.takeError())};
  return std::unique_ptr<Executable>(new EmulatedExecutable(std::move(*program)));
}
