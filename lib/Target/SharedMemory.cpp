//===- SharedMemory.cpp - What a kernel keeps in shared memory ------------===//

#include "gg/Target/SharedMemory.h"

#include "gg/Target/TensorMemory.h"

using namespace mlir;
using namespace gg;
using Layout = SharedBuffer::Layout;

int SharedBuffer::planeBytes() const {
  const int padding = layout == Layout::Padded ? kLinePadding * std::max(shape[0], shape[1]) : 0;
  const int rows = int(llvm::alignTo(shape[0], tiled ? kSwizzledRows : 1));
  return int(llvm::alignTo((rows * shape[1] + padding) * bits() / 8, kVectorBytes));
}

bool gg::operator==(const SharedBuffer &one, const SharedBuffer &other) {
  auto fields = [](const SharedBuffer &of) {
    return std::tie(of.slots, of.shape, of.element, of.layout, of.contiguous, of.alike, of.parts,
                    of.planes, of.tiled);
  };
  return fields(one) == fields(other);
}

llvm::hash_code gg::hash_value(const SharedBuffer &buffer) {
  return llvm::hash_combine(buffer.slots, buffer.shape[0], buffer.shape[1], buffer.element);
}

/// A tile lies as it does in its buffer. But AMD's pass through registers to be turned there, so
/// that k is always contiguous, unless they are loaded directly.
SharedBuffer gg::planStages(const Config &config, const OperandFormat &format, int axis) {
  const Staging staging = planStaging(config, format, axis);
  const bool turns =
      config.copy == Copy::Registers || (config.target->directLoads && staging.byLanes);
  std::array<int, 2> shape = {config.tileK, config.tileK};
  shape[axis] = config.staged(axis, config.cluster);
  const bool skewed = config.target->columnLoads && !format.contiguousK && staging.bits() <= 16 &&
                      shape[axis] * staging.bits() / 8 >= kSwizzleBytes;
  return {config.stages, shape, staging.element,
          turns    ? Layout::Spread
          : skewed ? Layout::Skewed
                   : Layout::Swizzled,
          turns || format.contiguousK ? 1 - axis : axis};
}

SharedBuffer gg::planScales(const Config &config, const Formats &formats, int axis) {
  using Plane = SharedBuffer::Plane;
  const int alike = countAlike(config, formats[axis], axis);
  const OperandFormat &format = formats[axis];
  const Staging staging = planStaging(config, format, axis);
  auto bit = [](Plane plane, bool wanted) { return unsigned(wanted) << int(plane); };
  const unsigned planes = bit(Plane::Zeros, format.zeros) | bit(Plane::Rests, staging.rests) |
                          bit(Plane::Passes, staging.folded) |
                          bit(Plane::Bare, sharesUnit(config, formats) && !staging.folded);
  const bool onColumns =
      staging.scaled == Moment::Sums && config.hasRoles() && axis != config.rowAxis() && alike == 1;
  // Those that the other operand's scales take along.
  const int parts = onColumns && takesScalesAlong(config, formats, axis)
                        ? config.tile[1 - axis] / countAlike(config, formats[1 - axis], 1 - axis)
                        : 1;
  return {config.stages,
          {staging.scalesAcross ? config.tileK : config.tile[axis] / alike,
           takesScalesAlong(config, formats, 1 - axis) ? 0 : staging.scales},
          staging.scales > 0 ? staging.scaleElement : format.value,
          Layout::Scales,
          onColumns ? 0 : 1,
          alike,
          parts,
          planes,
          staging.scaled == Moment::Instruction && config.instruction->usesTensorMemory()};
}

SharedBuffer gg::planStoreBuffers(const Config &config, Type element, int contiguous) {
  return {config.countTeams() * config.storeBuffers * 16 / int(element.getIntOrFloatBitWidth()),
          config.storeBox(), element, Layout::Swizzled, contiguous};
}

SharedBuffer gg::planExchange(const Config &config, MLIRContext *context, int axis,
                              int contiguous) {
  std::array<int, 2> shape = config.tile;
  shape[axis] = config.exchange;
  return {config.hasRoles() ? 2 : 1, shape, Float32Type::get(context), Layout::Padded, contiguous};
}

int gg::getStageBytes(const Config &config, const Formats &formats) {
  int bytes = 0;
  for (const int axis : {0, 1})
    bytes += planStages(config, formats[axis], axis).slotBytes() +
             planScales(config, formats, axis).slotBytes();
  return bytes;
}

int gg::countSharedBytes(const Config &config, const Formats &formats, int wide) {
  MLIRContext *context = formats[0].value.getContext();
  SharedAllocator memory;
  memory.allocate(config.stages * getStageBytes(config, formats));
  memory.allocate(planStoreBuffers(config, Float16Type::get(context), 1).bytes());
  const int exchange = config.exchange > 0 ? planExchange(config, context, wide, 1).bytes() : 0;
  if (config.hasRoles())
    memory.allocate(exchange + getRingBytes(config.stages, 0) +
                    getRingBytes(kQueueSlots, kQueueWords));
  else
    memory.overlay(exchange);
  if (config.instruction->usesTensorMemory())
    memory.allocate(getRingBytes(TensorMemoryPlan(config, config.tileK).slots, 0, true));
  return memory.bytes();
}
