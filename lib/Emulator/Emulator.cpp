//===- Emulator.cpp - Compiling, loading and launching --------------------===//

#include "Retarget.h"

#include "gg/Jit/Jit.h"
#include "gg/Runtime/Arguments.h"
#include "gg/Runtime/Offsets.h"
#include "gg/Runtime/TensorMap.h"
#include "gg/Target/Target.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ExecutionEngine/Orc/CompileUtils.h"
#include "llvm/ExecutionEngine/Orc/JITTargetMachineBuilder.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"

using namespace llvm;
using namespace gg;
using namespace gg::emulator;

namespace {

/// Room for the emulator's own calls, below the kernel's frame.
constexpr size_t kHelperStackBytes = 64 << 10;

std::optional<Chips> chipsOf(const gg::Target &target) {
  constexpr std::pair<StringRef, Chips> kFamilies[] = {
      {"sm_89", Ada},   {"sm_8", Ampere}, {"sm_90", Hopper}, {"sm_10", Sm100}, {"sm_12", Sm120},
      {"gfx95", Cdna4}, {"gfx94", Cdna3}, {"gfx9", Cdna2},   {"gfx11", Rdna3}, {"gfx120", Rdna4}};
  for (auto [prefix, chips] : kFamilies)
    if (target.name.starts_with(prefix))
      return chips;
  return std::nullopt;
}

Expected<const gg::Target &> targetOf(const LaunchPlan &plan) {
  const gg::Target *target = findTarget(plan.target);
  if (!target)
    return createStringError(describeUnknownTarget(plan.target));
  if (Error error = checkTarget(*target))
    return error;
  if (plan.threads < 1 || plan.threads > 1024 || plan.threads % target->warpLanes != 0)
    return createStringError("a block of %d threads is not a whole number of waves up to 1024",
                             plan.threads);
  if (plan.sharedBytes > target->blockSharedBytes)
    return createStringError("a block needs %d bytes of shared memory, but %s has %d",
                             plan.sharedBytes, plan.target.c_str(), target->blockSharedBytes);
  return *target;
}

SmallVector<Operation, 0> operationsOf(const gg::Target &target) {
  Chips chips = *chipsOf(target);
  SmallVector<Operation, 0> own;
  for (const ArrayRef<Operation> list : {nvidiaOperations(), tensorOperations(), amdOperations()})
    copy_if(list, std::back_inserter(own), [&](const Operation &one) { return one.chips & chips; });
  return own;
}

Error initializeHost() {
  static const bool missing = InitializeNativeTarget() || InitializeNativeTargetAsmPrinter();
  return missing ? createStringError("LLVM has no back end for this processor") : Error::success();
}

Expected<std::unique_ptr<TargetMachine>> createHostMachine() {
  if (Error error = initializeHost())
    return error;
  Expected<orc::JITTargetMachineBuilder> host = orc::JITTargetMachineBuilder::detectHost();
  if (!host)
    return host.takeError();
  // These round to bf16 with subnormal values flushed, which the GPUs do not do.
  if (host->getTargetTriple().isX86())
    host->addFeatures({"-avx512bf16", "-avxneconvert"});
  // The time goes into the operations, and the IR is optimised already.
  host->setCodeGenOptLevel(CodeGenOptLevel::None).setRelocationModel(Reloc::PIC_);
  return host->createTargetMachine();
}

// The host's back end calls these where it has no instruction. A 16-bit value travels in the low
// half of a floating-point register.

float narrow(double value, const fltSemantics &type) {
  APFloat number(value);
  bool inexact = false;
  number.convert(type, APFloat::rmNearestTiesToEven, &inexact);
  return bit_cast<float>(uint32_t(number.bitcastToAPInt().getZExtValue()));
}
float narrowToBF16(float value) { return narrow(value, APFloat::BFloat()); }
float narrowToF16(float value) { return narrow(value, APFloat::IEEEhalf()); }
float narrowDoubleToF16(double value) { return narrow(value, APFloat::IEEEhalf()); }
float widenF16(float value) {
  return APFloat(APFloat::IEEEhalf(), APInt(16, uint16_t(bit_cast<uint32_t>(value))))
      .convertToFloat();
}

Imports importsOf(const gg::Target &target) {
  Imports imports;
  auto define = [&](StringRef name, auto *function) {
    imports.functions.emplace_back(name, reinterpret_cast<void *>(function));
  };
  for (const Operation &operation : operationsOf(target))
    if (operation.run)
      define(operation.name, operation.run);
  define(kLoadSymbol, emulator::load);
  define(kStoreSymbol, emulator::store);
  define(kRequireSymbol, emulator::require);
  define("__truncsfbf2", narrowToBF16);
  define("__truncsfhf2", narrowToF16);
  define("__truncdfhf2", narrowDoubleToF16);
  define("__extendhfsf2", widenF16);
  return imports;
}

/// Few clusters, so that each takes several tiles. Orders of tiles that suit several caches have
/// one case where the caches divide the blocks and one where they do not.
int chooseClusters(const gg::Target &target, ArrayRef<GgBuffer> buffers, uint64_t seed) {
  uint64_t sum = 0;
  for (const GgBuffer &buffer : buffers)
    for (int64_t size : ArrayRef(buffer.sizes, buffer.rank))
      sum = sum * 31 + size;
  const int choices[] = {3, 2 * target.caches, target.caches + 1, target.caches};
  return choices[(std::mt19937_64(sum)() + seed) % std::size(choices)];
}

void addViews(const BufferPlan &plan, const GgBuffer &buffer, std::vector<View> &views) {
  const int bits = elementBits(plan.type);
  const bool writable = plan.access != BufferPlan::Access::Read;
  int64_t run = toBytes(1, bits);
  std::vector<View::Dimension> shape;
  for (int64_t dim = plan.separate ? 1 : 0; dim < buffer.rank; ++dim) {
    if (dim == plan.contiguousDim && buffer.sizes[dim] > 0)
      run = toBytes(buffer.sizes[dim], bits);
    else
      shape.push_back({buffer.sizes[dim], toBytes(buffer.strides[dim], bits)});
  }
  if (!plan.separate) {
    views.emplace_back(plan.name, buffer.data, run, shape, writable);
  } else if (!is_contained(ArrayRef(buffer.sizes, buffer.rank), 0)) {
    const ArrayRef table(static_cast<const void *const *>(buffer.data), buffer.sizes[0]);
    views.push_back({"the table of " + plan.name,
                     buffer.data,
                     sizeof(void *),
                     {{buffer.sizes[0], sizeof(void *)}},
                     false});
    for (auto [group, address] : enumerate(table))
      views.emplace_back(plan.name + "[" + std::to_string(group) + "]", address, run, shape,
                         writable);
  }
}

/// In a driver's place. The map of a buffer without elements stays zero, so any use of it fails.
Error writeTensorMap(const LaunchPlan &plan, const ArgumentPlan &argument, const GgBuffer &buffer,
                     char *block) {
  if (isEmpty(buffer))
    return Error::success();
  const BufferPlan &described = plan.buffers[argument.buffer];
  const int bits = elementBits(described.type);
  TensorMap map{};
  if (const Status status = map.setBuffer(described, buffer, bits, argument.ragged);
      status.failed())
    return createStringError(status.message);
  map.setBox(argument, bits);
  std::memcpy(block + argument.offset, &map, sizeof(map));
  return Error::success();
}

} // namespace

Error emulator::checkTarget(const gg::Target &target) {
  if (chipsOf(target))
    return Error::success();
  return createStringError("target " + target.name + " cannot be emulated: it is not a GPU");
}

Expected<std::string> emulator::compile(Module &module, const LaunchPlan &plan) {
  Expected<const gg::Target &> target = targetOf(plan);
  if (!target)
    return target.takeError();
  Expected<std::unique_ptr<TargetMachine>> machine = createHostMachine();
  if (!machine)
    return machine.takeError();
  if (Error error = retarget(module, plan, operationsOf(*target), **machine))
    return error;
  Expected<std::unique_ptr<MemoryBuffer>> object = orc::SimpleCompiler(**machine)(module);
  if (!object)
    return object.takeError();
  return (*object)->getBuffer().str();
}

Expected<std::unique_ptr<Program>> Program::load(StringRef object, LaunchPlan plan) {
  Expected<const gg::Target &> target = targetOf(plan);
  if (!target)
    return target.takeError();
  if (Error error = initializeHost())
    return error;
  Expected<LinkedObject> linked =
      linkInProcess(object, importsOf(*target), {kEntrySymbol, kFrameBytesSymbol});
  if (!linked)
    return linked.takeError();
  std::unique_ptr<Program> program(new Program);
  program->code = linked->owner;
  program->plan = std::move(plan);
  program->target = &*target;
  program->entry = reinterpret_cast<Cluster::Entry>(linked->addresses[0]);
  program->frameBytes = *static_cast<const uint64_t *>(linked->addresses[1]);
  return program;
}

Error Program::run(const void *arguments, ArrayRef<GgBuffer> buffers,
                   const RunOptions &options) const {
  if (buffers.size() != plan.buffers.size())
    return createStringError("the kernel takes %zu buffers, not %zu", plan.buffers.size(),
                             buffers.size());
  const int together = plan.clusterBlocks;
  int32_t blocks =
      options.blocks ? options.blocks : chooseClusters(*target, buffers, options.seed) * together;
  blocks = std::max(1, std::min(blocks, options.mostBlocks) / together) * together;

  std::vector<View> views;
  for (auto [bufferPlan, buffer] : zip_equal(plan.buffers, buffers))
    if (!bufferPlan.unused())
      addViews(bufferPlan, buffer, views);
  alignas(kTensorMapBytes) char block[kMaxArgumentBytes];
  std::memcpy(block, arguments, plan.argumentBytes);
  views.push_back({"the argument block", block, plan.argumentBytes, {}, false});
  for (const ArgumentPlan &argument : plan.arguments) {
    if (argument.kind == ArgumentPlan::Kind::Blocks)
      std::memcpy(block + argument.offset, &blocks, sizeof(blocks));
    if (argument.kind == ArgumentPlan::Kind::Fault) {
      const void *record = nullptr;
      std::memcpy(static_cast<void *>(&record), block + argument.offset, sizeof(record));
      views.push_back({"the fault record", record, sizeof(FaultRecord), {}, true});
    }
    if (argument.kind == ArgumentPlan::Kind::TensorMap)
      if (Error error = writeTensorMap(plan, argument, buffers[argument.buffer], block))
        return error;
  }

  // The odd number of cache lines keeps the lanes' frames in different sets of the cache.
  size_t stackBytes = alignTo(frameBytes + kHelperStackBytes, 4096) + size_t(5) * 64;
  // Mapping fresh stacks would cost more than most launches.
  static thread_local Stacks stacks;
  char *memory = stacks.reserve(stackBytes * plan.threads * together);
  if (!memory)
    return createStringError("there is no memory for the lanes' stacks");
  return Cluster(plan, target->warpLanes, entry, block, GlobalMemory(std::move(views)), options)
      .run(blocks, memory, stackBytes);
}
