//===- EmulatorKernel.cpp - Small kernels in LLVM IR, emulated ------------===//

#include "EmulatorKernel.h"

#include "gg/Target/Target.h"

#include "llvm/AsmParser/Parser.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/SourceMgr.h"

#include <numeric>

EmulatorKernel::EmulatorKernel(std::string target, std::string body)
    : target(std::move(target)), body(std::move(body)),
      threads(2 * gg::findTarget(this->target)->warpLanes), in(4096), out(4096) {
  std::iota(in.begin(), in.end(), 0);
}

std::string EmulatorKernel::run(uint64_t seed) {
  bool amd = gg::findTarget(target)->backend == gg::Backend::ROCDL;
  std::string text = llvm::formatv(R"(
    @shared = addrspace(3) global [1024 x i32] undef
    {0}
    define void @kernel(ptr %arguments) {{
    entry:
      %in = load ptr addrspace(1), ptr %arguments
      %second = getelementptr i64, ptr %arguments, i32 1
      %out = load ptr addrspace(1), ptr %second
      %tid = call i32 @llvm.{1}.x()
      %block = call i32 @llvm.{2}.x()
      %in.own = getelementptr i32, ptr addrspace(1) %in, i32 %tid
      %out.own = getelementptr i32, ptr addrspace(1) %out, i32 %tid
      %shared.own = getelementptr i32, ptr addrspace(3) @shared, i32 %tid
      {3}
      ret void
    })",
                                   globals, amd ? "amdgcn.workitem.id" : "nvvm.read.ptx.sreg.tid",
                                   amd ? "amdgcn.workgroup.id" : "nvvm.read.ptx.sreg.ctaid", body);
  return runModule(text, seed);
}

std::string EmulatorKernel::runModule(const std::string &text, uint64_t seed) {
  llvm::LLVMContext context;
  llvm::SMDiagnostic diagnostic;
  std::unique_ptr<llvm::Module> module = llvm::parseAssemblyString(text, diagnostic, context);
  if (!module)
    return "the test's IR does not parse: " + diagnostic.getLineContents().str();

  gg::LaunchPlan plan;
  plan.target = target;
  plan.entry = "kernel";
  plan.buffers = {{"lhs", "i32", gg::BufferPlan::Access::Read, {}},
                  {"result", "i32", gg::BufferPlan::Access::Write, {}}};
  plan.buffers[0].contiguousDim = 1;
  plan.argumentBytes = 16;
  plan.threads = threads;
  plan.clusterBlocks = clusterBlocks;
  plan.sharedBytes = sharedBytes;

  std::string object;
  std::unique_ptr<gg::emulator::Program> program;
  if (llvm::Error error = gg::emulator::compile(*module, plan).moveInto(object))
    return llvm::toString(std::move(error));
  if (llvm::Error error = gg::emulator::Program::load(object, plan).moveInto(program))
    return llvm::toString(std::move(error));
  const void *arguments[] = {in.data(), out.data()};
  const GgBuffer buffers[] = {{in.data(), 2, {rows, rowWords}, {rowStride, 1}},
                              {out.data(), 1, {int64_t(out.size())}, {1}}};
  return llvm::toString(
      program->run(static_cast<const void *>(arguments), buffers, {seed, blocks, nullptr}));
}
