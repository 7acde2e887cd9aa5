//===- Plans.h - A plan and buffers for the runtime's tests -----*- C++ -*-===//

#ifndef GG_TEST_UNIT_HOST_PLANS_H
#define GG_TEST_UNIT_HOST_PLANS_H

#include "Matchers.h"
#include "gg/Kernel.h"
#include "gg/Runtime/Multiprocessors.h"
#include "gg/Runtime/Offsets.h"
#include "gg/Runtime/Program.h"

#include <cstring>
#include <elf.h>

namespace gg {

/// The start of the argument block of `forwardPlan`.
struct ForwardArguments {
  void *lhs;
  int64_t lhsStride;
  int32_t rows, blocks;
  FaultRecord *fault;
};

/// [M, 64] x [2, 64, 32] in bf16.
inline LaunchPlan forwardPlan(const std::string &target) {
  using Access = BufferPlan::Access;
  using Kind = ArgumentPlan::Kind;
  const Extent g{2, "G"}, m{-1, "M"}, n{32, "N"}, k{64, "K"};
  LaunchPlan plan;
  plan.target = target;
  plan.entry = "forward";
  plan.buffers = {{"lhs", "bf16", Access::Read, {m, k}, 1, 16},
                  {"rhs", "bf16", Access::Read, {g, k, n}, 2, 16},
                  {"offsets", "i32", Access::Read, {g}, 0, 4},
                  {"result", "bf16", Access::Write, {m, n}, 1, 16}};
  plan.offsets = {2, OffsetsPlan::Rule::Cover, "M"};
  plan.arguments = {{Kind::Address, 0},
                    {Kind::Stride, 8},
                    {Kind::Size, 16},
                    {Kind::Blocks, 20},
                    {Kind::Fault, 24}};
  plan.argumentBytes = sizeof(ForwardArguments);
  plan.threads = 128;
  return plan;
}

/// No kernel reads the matrices, so they need no room.
struct ForwardBuffers {
  explicit ForwardBuffers(int32_t rows = 10)
      : ends{rows / 2, rows}, lhs(packed(memory, {rows, 64})),
        rhs(packed(memory + 16, {2, 64, 32})), offsets(packed(ends, {2})),
        result(packed(memory + 32, {rows, 32})) {}
  ForwardBuffers(const ForwardBuffers &) = delete;

  Status launch(GgKernel &kernel, GgDevice device = {}, void *stream = nullptr) const {
    const GgBuffer all[] = {lhs, rhs, offsets, result};
    return kernel.launch(all, std::size(all), device, stream);
  }

  alignas(16) char memory[64] = {};
  int32_t ends[2];
  GgBuffer lhs, rhs, offsets, result;
};

/// Runs `launch` under a limit on the multiprocessors.
template <typename Launch>
auto underLimit(int limit, Launch launch) {
  EXPECT_THAT(setMultiprocessorLimit(limit), succeeds());
  auto result = launch();
  EXPECT_THAT(setMultiprocessorLimit(0), succeeds());
  return result;
}

/// An ELF file that is only a header.
inline std::string emptyElf(uint16_t machine) {
  Elf64_Ehdr header{};
  std::memcpy(header.e_ident, ELFMAG, SELFMAG);
  header.e_machine = machine;
  return {reinterpret_cast<const char *>(&header), sizeof(header)};
}

inline GgKernel loadKernel(const LaunchPlan &plan, std::string code, std::string ptx = {}) {
  Result<std::unique_ptr<Executable>> loaded =
      loadExecutable(plan, std::move(code), std::move(ptx));
  if (loaded.failed())
    throw std::runtime_error(loaded.status().message);
  return {plan, std::move(*loaded)};
}

} // namespace gg

#endif // GG_TEST_UNIT_HOST_PLANS_H
