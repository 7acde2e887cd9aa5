//===- Executable.cpp - Loading and launching on any device ---------------===//

#include "gg/Runtime/Executable.h"

#include "Backends.h"
#include "gg/Runtime/Multiprocessors.h"
#include "gg/Runtime/Processor.h"

#include <cstring>
#include <elf.h>

using namespace gg;

namespace {

std::string describeKind(int32_t kind) {
  switch (kind) {
  case GG_DEVICE_CPU:
    return "the CPU";
  case GG_DEVICE_CUDA:
    return "a CUDA device";
  case GG_DEVICE_HIP:
    return "a HIP device";
  default:
    return "a device of unknown kind " + std::to_string(kind);
  }
}

bool isElf(const std::string &code) { return code.compare(0, SELFMAG, ELFMAG) == 0; }

/// Whether `count` records at `offset` lie within `code`, and `holds` for each.
template <typename Record, typename Predicate>
bool allRecords(const std::string &code, uint64_t offset, uint64_t count, Predicate holds) {
  if (offset > code.size() || count * sizeof(Record) > code.size() - offset)
    return false;
  for (uint64_t index = 0; index < count; ++index) {
    Record record;
    std::memcpy(&record, code.data() + offset + index * sizeof(Record), sizeof(Record));
    if (!holds(record))
      return false;
  }
  return true;
}

/// Loaders take an address and no length, and would read past the end of a truncated file.
Status checkElf(const std::string &code, GgDeviceKind kind) {
  Elf64_Ehdr header{};
  if (!isElf(code) || code.size() < sizeof(header))
    return invalidArgument("the kernel's binary is not an ELF file");
  std::memcpy(&header, code.data(), sizeof(header));
  const GgDeviceKind found = header.e_machine == EM_CUDA     ? GG_DEVICE_CUDA
                             : header.e_machine == EM_AMDGPU ? GG_DEVICE_HIP
                                                             : GG_DEVICE_CPU;
  if (found != kind)
    return invalidArgument("the binary is for " + describeKind(found) + ", but the plan is for " +
                           describeKind(kind));
  auto within = [&](uint64_t offset, uint64_t size) {
    return offset <= code.size() && size <= code.size() - offset;
  };
  auto segment = [&](const Elf64_Phdr &p) { return within(p.p_offset, p.p_filesz); };
  auto section = [&](const Elf64_Shdr &s) {
    return s.sh_type != SHT_PROGBITS || within(s.sh_offset, s.sh_size);
  };
  if (!allRecords<Elf64_Phdr>(code, header.e_phoff, header.e_phnum, segment) ||
      !allRecords<Elf64_Shdr>(code, header.e_shoff, header.e_shnum, section))
    return invalidArgument("the kernel's binary is truncated or damaged");
  return {};
}

} // namespace

GgDeviceKind gg::deviceKindOf(std::string_view target) {
  if (target.substr(0, 3) == "sm_")
    return GG_DEVICE_CUDA;
  return target.substr(0, 3) == "gfx" ? GG_DEVICE_HIP : GG_DEVICE_CPU;
}

Result<std::unique_ptr<Executable>> gg::loadExecutable(const LaunchPlan &plan, std::string code,
                                                       std::string ptx) {
  const GgDeviceKind kind = deviceKindOf(plan.target);
  if (kind == GG_DEVICE_CPU && plan.target != "cpu")
    return invalidArgument("this release of gg cannot launch target '" + plan.target + "'");
  if (kind == GG_DEVICE_CUDA && !isElf(code)) {
    if (!code.empty())
      ptx = std::move(code);
    if (ptx.find(".entry") == std::string::npos)
      return invalidArgument("the kernel's binary is neither a cubin nor PTX");
    return makeCudaExecutable({}, std::move(ptx));
  }
  GG_TRY(checkElf(code, kind));
  if (kind == GG_DEVICE_CUDA)
    return makeCudaExecutable(std::move(code), std::move(ptx));
  if (kind == GG_DEVICE_HIP)
    return makeHipExecutable(std::move(code));
  GG_TRY(checkExtensions(plan.extensions));
  return loadSharedObject(code, plan.entry);
}

CompiledKernel::CompiledKernel(LaunchPlan plan, std::unique_ptr<Executable> executable)
    : plan(std::move(plan)), signature(this->plan), executable(std::move(executable)) {}

Status CompiledKernel::checkDevice(GgDevice device) const {
  if (device.kind == executable->deviceKind())
    return {};
  return invalidArgument("this kernel (target " + plan.target + ") runs on " +
                         describeKind(executable->deviceKind()) + ", not on " +
                         describeKind(device.kind));
}

Status CompiledKernel::queue(const GgBuffer *checked, GgDevice device, void *stream) const {
  if (device.kind == GG_DEVICE_CPU)
    GG_TRY(checkTables(plan, checked));

  // A kernel that has nothing to write still runs if it has offsets to check.
  bool needed = plan.offsets && !isEmpty(checked[plan.offsets->buffer]);
  if (plan.offsets && !needed && plan.offsets->rule == OffsetsPlan::Rule::Cover)
    if (const int64_t extent = signature.raggedExtent(checked))
      return {GG_INVALID_OFFSETS, "there are no groups, so offsets end at 0, but the extent is " +
                                      std::to_string(extent) + "; allow that with `tail zero`"};
  for (size_t index = 0; index < plan.buffers.size(); ++index)
    needed |= plan.buffers[index].access != BufferPlan::Access::Read && !isEmpty(checked[index]);
  if (!needed)
    return {};
  Result<int> limit = multiprocessorLimit();
  if (limit.failed())
    return limit.status();
  return executable->launch(
      {plan, signature, checked, device.index, stream, *limit ? *limit : INT_MAX});
}
