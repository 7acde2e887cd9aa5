//===- GeneratedKernel.cpp - What the passes generate, emulated -----------===//

#include "GeneratedKernel.h"

#include "gg/Runtime/Offsets.h"

#include "llvm/AsmParser/Parser.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/SourceMgr.h"

#include <numeric>
#include <random>

namespace {

uint16_t narrow(float value) {
  const auto bits = llvm::bit_cast<uint32_t>(value);
  return uint16_t((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}
float widen(uint16_t bits) { return llvm::bit_cast<float>(uint32_t(bits) << 16); }

/// A matrix, or one for each group. It starts as NaN.
struct Matrices {
  Matrices(const gg::BufferPlan &plan, int rows) {
    buffer.rank = int64_t(plan.shape.size());
    for (auto [dim, extent] : llvm::enumerate(plan.shape))
      buffer.sizes[dim] = extent.size < 0 ? rows : extent.size;
    const int64_t inner = plan.contiguousDim, outer = 2 * buffer.rank - 3 - inner;
    buffer.strides[inner] = 1;
    buffer.strides[outer] = buffer.sizes[inner];
    int64_t count = buffer.sizes[inner] * buffer.sizes[outer];
    if (buffer.rank == 3) {
      buffer.strides[0] = count;
      count *= buffer.sizes[0];
    }
    values.assign(count, 0xffff);
    buffer.data = values.data();
  }

  int64_t size(int dim) const { return buffer.sizes[buffer.rank - 2 + dim]; }
  float at(int64_t group, int64_t row, int64_t column) const {
    const int64_t *last = buffer.strides + buffer.rank - 2;
    const int64_t start = buffer.rank == 3 ? group * buffer.strides[0] : 0;
    return widen(values[start + row * last[0] + column * last[1]]);
  }

  GgBuffer buffer = {};
  std::vector<uint16_t> values;
};

std::string compare(const Matrices &lhs, const Matrices &rhs, const Matrices &result,
                    llvm::ArrayRef<int32_t> ends) {
  const bool raggedK = result.buffer.rank == 3;
  for (size_t group = 0; group < ends.size(); ++group) {
    const std::pair<int64_t, int64_t> span(group ? ends[group - 1] : 0, ends[group]);
    const auto [firstRow, endRow] = raggedK ? std::pair(int64_t(0), lhs.size(0)) : span;
    const auto [firstK, endK] = raggedK ? span : std::pair(int64_t(0), lhs.size(1));
    for (int64_t m = firstRow; m < endRow; ++m)
      for (int64_t n = 0; n < rhs.size(1); ++n) {
        float sum = 0;
        for (int64_t k = firstK; k < endK; ++k)
          sum += lhs.at(group, m, k) * rhs.at(group, k, n);
        if (result.at(group, m, n) != widen(narrow(sum)))
          return llvm::formatv("wrong result: [{0}, {1}] of group {2} is {3}, not {4}", m, n, group,
                               result.at(group, m, n), sum);
      }
  }
  return {};
}

} // namespace

llvm::SmallVector<llvm::CallInst *> callsOf(llvm::Module &module,
                                            llvm::ArrayRef<llvm::StringRef> parts) {
  llvm::SmallVector<llvm::CallInst *> calls;
  for (llvm::Function &function : module)
    for (llvm::Instruction &instruction : instructions(function))
      if (auto *call = llvm::dyn_cast<llvm::CallInst>(&instruction);
          call && call->getCalledFunction())
        if (any_of(parts, [&](llvm::StringRef part) {
              return call->getCalledFunction()->getName().contains(part);
            }))
          calls.push_back(call);
  return calls;
}

std::unique_ptr<llvm::Module> generateModule(const gg::Source &source, llvm::StringRef target,
                                             llvm::LLVMContext &context) {
  gg::Result<gg::Artifact> artifact =
      gg::compile({source, *gg::targetNamed(target), {}, gg::Output::LLVM});
  if (artifact.failed())
    llvm::reportFatalUsageError(artifact.status().message.c_str());
  llvm::SMDiagnostic diagnostic;
  return llvm::parseAssemblyString(artifact->code, diagnostic, context);
}

llvm::Expected<GeneratedKernel> GeneratedKernel::compile(const gg::Source &source,
                                                         llvm::StringRef target) {
  gg::Result<const gg::Target *> found = gg::targetNamed(target);
  if (found.failed())
    return llvm::createStringError(found.status().message);
  gg::Result<gg::Artifact> artifact = gg::compile({source, *found, {}, gg::Output::LLVM});
  if (artifact.failed())
    return llvm::createStringError(artifact.status().message);
  GeneratedKernel kernel;
  kernel.code = artifact->code;
  kernel.plan = *gg::planFromJson(artifact->plan);
  const auto types = llvm::map_range(kernel.plan.buffers, [](auto &buffer) { return buffer.type; });
  if (!llvm::equal(types, llvm::ArrayRef<std::string>({"bf16", "bf16", "i32", "bf16"})))
    return llvm::createStringError("the function must take two bf16 operands and i32 offsets");
  return kernel;
}

std::string GeneratedKernel::run(const Run &run) const {
  llvm::LLVMContext context;
  llvm::SMDiagnostic diagnostic;
  const std::unique_ptr<llvm::Module> module = llvm::parseAssemblyString(code, diagnostic, context);
  if (!module)
    return diagnostic.getMessage().str();
  if (run.edit)
    run.edit(*module);
  std::string object;
  std::unique_ptr<gg::emulator::Program> program;
  if (llvm::Error error = gg::emulator::compile(*module, plan).moveInto(object))
    return toString(std::move(error));
  if (llvm::Error error = gg::emulator::Program::load(object, plan).moveInto(program))
    return toString(std::move(error));

  std::vector<int32_t> ends = run.counts;
  ends.resize(plan.buffers[2].shape[0].size);
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  Matrices lhs(plan.buffers[0], ends.back()), rhs(plan.buffers[1], ends.back());
  const Matrices result(plan.buffers[3], ends.back());
  std::minstd_rand random(1);
  if (run.check)
    for (Matrices *operand : {&lhs, &rhs})
      for (uint16_t &value : operand->values)
        value = narrow(float(int(random() % 7) - 3));

  const GgBuffer buffers[] = {
      lhs.buffer, rhs.buffer, {ends.data(), 1, {int64_t(ends.size())}, {1}}, result.buffer};
  gg::FaultRecord fault{};
  gg::ArgumentBlock block;
  gg::fillArguments(plan, buffers, 1, &fault, block);
  if (llvm::Error error = program->run(&block, buffers, run.options))
    return toString(std::move(error));
  return run.check ? compare(lhs, rhs, result, ends) : "";
}
