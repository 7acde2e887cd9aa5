//===- Compiler.cpp - From the text of a function to its code -------------===//

#include "gg/Compiler/Compiler.h"

#include "Assemblers.h"
#include "CodeGenerator.h"
#include "Dump.h"
#include "Emulation.h"
#include "gg/Compiler/Isolation.h"
#include "gg/Compiler/Parse.h"
#include "gg/Compiler/Warnings.h"
#include "gg/Dialect/GroupedMM/Programs.h"
#include "gg/Target/Target.h"

#include "mlir/Pass/PassManager.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/ROCDL/ROCDLToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/Module.h"
#include "llvm/Transforms/Utils/Cloning.h"

using namespace gg;
using llvm::CodeGenFileType;

namespace {

Status assign(std::string &to, Result<std::string> from) {
  if (from.failed())
    return from.status();
  to = std::move(*from);
  return {};
}

std::string print(const llvm::Module &module) {
  std::string text;
  llvm::raw_string_ostream(text) << module;
  return text;
}

/// What --gg-form-kernels left of the entry. One kernel has no draft.
struct Draft {
  explicit Draft(mlir::ModuleOp module) {
    const auto programs = llvm::dyn_cast_if_present<mlir::ArrayAttr>(
        module->removeAttr(grouped_mm::kProgramsAttribute));
    if (!programs)
      return;
    const auto program = llvm::cast<mlir::DictionaryAttr>(programs[0]);
    plan = program.getAs<mlir::StringAttr>("plan").str();
    for (const auto name : program.getAs<mlir::ArrayAttr>("kernels").getAsRange<mlir::StringAttr>())
      kernels.push_back(name.str());
  }

  std::string plan;
  std::vector<std::string> kernels;
};

/// An op prints its aliases and resources only where it has no parent.
std::string takeFunctions(mlir::ModuleOp module, const Draft &draft) {
  std::string texts;
  llvm::raw_string_ostream stream(texts);
  for (const std::string &name : draft.kernels) {
    const mlir::OwningOpRef<mlir::Operation *> function = module.lookupSymbol(name);
    function.get()->remove();
    function.get()->print(stream, mlir::OpPrintingFlags().enableDebugInfo(false));
    stream << '\0';
  }
  return texts;
}

/// Removes each kernel's plan, as LLVM has no use for it. They stand in the order of the draft.
mlir::LogicalResult takePlans(mlir::ModuleOp module, std::vector<std::string> &plans) {
  for (mlir::Operation &op : *module.getBody())
    if (auto json = llvm::dyn_cast_if_present<mlir::StringAttr>(
            op.removeDiscardableAttr(kLaunchPlanAttribute)))
      plans.push_back(json.str());
  if (plans.empty())
    return module.emitError("the function holds no grouped_mm op");
  return mlir::success();
}

Result<ProgramPlan> joinPlans(const std::string &draft, const std::vector<std::string> &texts,
                              const Processor &processor) {
  std::vector<LaunchPlan> kernels;
  for (const std::string &text : texts) {
    Result<LaunchPlan> kernel = planFromJson(text);
    GG_TRY(kernel.status());
    kernels.emplace_back(std::move(*kernel)).extensions = processor.extensions;
  }
  if (draft.empty())
    return ProgramPlan::of(kernels.front());
  return completeDraft(draft, std::move(kernels));
}

std::unique_ptr<llvm::Module> translate(mlir::ModuleOp module, CodeGenerator &generator) {
  mlir::MLIRContext *context = module.getContext();
  mlir::DialectRegistry registry;
  mlir::registerBuiltinDialectTranslation(registry);
  mlir::registerLLVMDialectTranslation(registry);
  mlir::registerNVVMDialectTranslation(registry);
  mlir::registerROCDLDialectTranslation(registry);
  context->appendDialectRegistry(registry);
  module->setAttr("llvm.target_triple", mlir::StringAttr::get(context, generator.triple()));
  module->setAttr("llvm.data_layout", mlir::StringAttr::get(context, generator.dataLayout()));
  return mlir::translateModuleToLLVMIR(module, generator.context(), "gg");
}

void addSymbol(llvm::Module &module, const std::string &name) {
  llvm::Constant *zero = llvm::ConstantInt::get(llvm::Type::getInt8Ty(module.getContext()), 0);
  module.insertGlobalVariable(new llvm::GlobalVariable(
      zero->getType(), /*isConstant=*/true, llvm::GlobalValue::ExternalLinkage, zero, name,
      llvm::GlobalValue::NotThreadLocal, module.getDataLayout().getDefaultGlobalsAddressSpace()));
}

class Compilation {
public:
  explicit Compilation(const CompileRequest &request)
      : request(request), target(*request.target), dump(request) {}

  Result<Artifact> run() {
    if (request.output == Output::Emulated)
      GG_TRY(checkEmulated(target));
    GG_TRY(isolate(LlvmAccess::Shared, [&] { return generate(); }));
    if (request.output == Output::Binary ||
        (request.output == Output::Native && artifact.kernels.empty()))
      GG_TRY(finishBinary());
    return std::move(artifact);
  }

private:
  /// Everything that MLIR and LLVM do.
  Status generate() {
    Result<Processor> processor =
        target.backend == Backend::CPU ? findProcessor(request.processor) : Processor();
    GG_TRY(processor.status());
    CodeGenerator generator(target, *processor);
    std::unique_ptr<llvm::Module> module;
    std::vector<std::string> plans;
    const bool loaded = request.output == Output::Native || request.output == Output::Emulated;
    GG_TRY(withEntry(request.source, [&](mlir::ModuleOp ir) {
      mlir::PassManager above(ir->getName()), below(ir->getName());
      buildProgramPipeline(above, target);
      buildKernelPipeline(
          below, target,
          {request.pipeline.elidePadding, processor->vectors, processor->extensions});
      dump.watch(above);
      dump.watch(below);
      if (mlir::failed(above.run(ir)))
        return mlir::failure();
      const Draft draft(ir);
      artifact.plan = draft.plan;
      if (loaded && !draft.kernels.empty())
        artifact.kernels = takeFunctions(ir, draft);
      else if (mlir::succeeded(below.run(ir)) && mlir::succeeded(takePlans(ir, plans)))
        module = translate(ir, generator);
      return mlir::success(module || !artifact.kernels.empty());
    }));
    if (!module)
      return {};
    Result<ProgramPlan> plan = joinPlans(artifact.plan, plans, *processor);
    if (plan.failed())
      return compileFailure("the function cannot be launched: " + plan.status().message);
    // These become two files, which can be parted.
    plan->interface.sealed = !loaded;
    artifact.plan = toJson(*plan);
    if (artifact.plan.size() >= kMaxPlanBytes)
      return compileFailure("the program's launch plan is longer than the limit of 1 MiB");
    dump.write("plan.json", artifact.plan);
    if (!loaded)
      addSymbol(*module, sealOf(artifact.plan));

    GG_TRY(generator.optimize(*module));
    if (Dump::enabled())
      dump.write("kernel.ll", print(*module));
    if (request.output == Output::LLVM)
      return assign(artifact.code, print(*module));
    if (request.output == Output::Emulated)
      return assign(artifact.code, compileEmulated(*module, plan->interface));
    return emit(generator, *module);
  }

  /// Leaves assembly in the artifact, or an object where LLVM can make one and it is wanted.
  Status emit(CodeGenerator &generator, llvm::Module &module) {
    const bool ptx = target.backend == Backend::NVVM;
    if (ptx)
      assemblers = findPtxas();
    if (ptx || request.output == Output::Assembly) {
      GG_TRY(assign(artifact.code, generator.emit(module, CodeGenFileType::AssemblyFile)));
      dump.write(ptx ? "kernel.ptx" : "kernel.s", artifact.code);
      return {};
    }
    if (Dump::enabled()) {
      GG_TRY(assign(artifact.code,
                    generator.emit(*llvm::CloneModule(module), CodeGenFileType::AssemblyFile)));
      dump.write("kernel.s", artifact.code);
    }
    return assign(artifact.code, generator.emit(module, CodeGenFileType::ObjectFile));
  }

  Status finishBinary() {
    if (target.backend == Backend::NVVM)
      return assemblePtx();
    const bool host = target.backend == Backend::CPU;
    if (host && request.output == Output::Native)
      return {};
    return assign(artifact.code, linkSharedObject(artifact.code, /*allowUndefined=*/host));
  }

  Status assemblePtx() {
    artifact.ptx = std::exchange(artifact.code, {});
    // A ptxas that is too old for the target may have a newer one behind it.
    Status status;
    for (const std::string &program : assemblers) {
      status = assign(artifact.code, runPtxas(program, artifact.ptx, target.name, artifact.log));
      dump.write("ptxas.log", artifact.log);
      if (!status.failed())
        return {};
    }
    if (request.output == Output::Binary)
      return status.failed() ? status
                             : compileFailure("a cubin needs ptxas, and none was found; set "
                                              "GG_PTXAS, or emit PTX, which the runtime loads too");
    if (status.failed()) {
      warnOnce(Warning::Ptxas, "leaving PTX for the driver to compile, because " + status.message);
      artifact.reusable = false;
    }
    return {};
  }

  const CompileRequest &request;
  const Target &target;
  const Dump dump;
  std::vector<std::string> assemblers;
  Artifact artifact;
};

} // namespace

Result<Artifact> gg::compile(const CompileRequest &request) { return Compilation(request).run(); }
