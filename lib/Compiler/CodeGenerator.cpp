//===- CodeGenerator.cpp - LLVM's optimiser and back ends -----------------===//

#include "CodeGenerator.h"

#include "gg/Runtime/Processor.h"
#include "gg/Target/Target.h"
#include "gg/Target/Vectors.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Analysis/TargetLibraryInfo.h"
#include "llvm/CodeGen/MachineModuleInfo.h"
#include "llvm/CodeGen/Passes.h"
#include "llvm/CodeGen/TargetPassConfig.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/DiagnosticPrinter.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/TargetParser/AArch64TargetParser.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/X86TargetParser.h"

using namespace gg;

namespace {

/// ROCm before 6.3 cannot load version 6, which is LLVM's default.
constexpr uint32_t kCodeObjectVersion = 500;

const llvm::Target &findBackEnd(const llvm::Triple &triple) {
  std::string error;
  const llvm::Target *backEnd = llvm::TargetRegistry::lookupTarget(triple, error);
  if (!backEnd)
    llvm::report_fatal_error(error.c_str());
  return *backEnd;
}

/// On the CPU nothing but `features` adds to what every processor of its architecture has.
std::unique_ptr<llvm::TargetMachine> createMachine(const Target &target, llvm::StringRef features) {
  const bool host = target.backend == Backend::CPU;
  const llvm::Triple triple(host                              ? llvm::sys::getProcessTriple()
                            : target.backend == Backend::NVVM ? "nvptx64-nvidia-cuda"
                                                              : "amdgcn-amd-amdhsa");
  return std::unique_ptr<llvm::TargetMachine>(findBackEnd(triple).createTargetMachine(
      triple,
      !host            ? target.name
      : triple.isX86() ? "x86-64"
                       : "generic",
      llvm::join_items(",", target.features, features), {}, llvm::Reloc::PIC_, std::nullopt,
      host ? llvm::CodeGenOptLevel::Less : llvm::CodeGenOptLevel::Aggressive));
}

std::string featuresOf(const Processor &processor) {
  return processor.extensions.empty() ? "" : "+" + llvm::join(processor.extensions, ",+");
}

/// Empty if it names none.
llvm::StringRef readChosenVectors() { return std::getenv("GG_CPU_VECTORS"); }

/// What `addPassesToEmitFile` adds, but for the scheduler. The processor reorders instructions by
/// itself, and the passes write them in an order that needs few registers. It fails as that does.
bool addHostPasses(llvm::TargetMachine &machine, llvm::legacy::PassManager &passes,
                   llvm::raw_pwrite_stream &stream, llvm::CodeGenFileType type) {
  auto *info = new llvm::MachineModuleInfoWrapperPass(&machine);
  llvm::TargetPassConfig *config = machine.createPassConfig(passes);
  config->setDisableVerify(true);
  config->disablePass(&llvm::MachineSchedulerID);
  passes.add(config);
  passes.add(info);
  if (config->addISelPasses())
    return true;
  config->addMachinePasses();
  config->setInitialized();
  return machine.addAsmPrinter(passes, stream, nullptr, type, info->getMMI().getContext());
}

void collectError(const llvm::DiagnosticInfo *diagnostic, void *errors) {
  if (diagnostic->getSeverity() != llvm::DS_Error)
    return;
  llvm::raw_string_ostream stream(*static_cast<std::string *>(errors));
  llvm::DiagnosticPrinterRawOStream printer(stream << "\n");
  diagnostic->print(printer);
}

/// The host's back end widens a bf16 that passes through a phi or a select, and narrows it again
/// with this call. libgcc has it only from version 13 on, so the kernel brings its own. Such
/// calls appear only after LLVM's optimiser; TileToCPU.cpp rounds the kernel's own vectors alike.
void defineBF16Rounding(llvm::Module &module) {
  llvm::IRBuilder<> b(module.getContext());
  // A half is returned in the same register, and needs no such call itself.
  auto *function =
      llvm::Function::Create(llvm::FunctionType::get(b.getHalfTy(), b.getFloatTy(), false),
                             llvm::Function::InternalLinkage, "__truncsfbf2", module);
  function->setDoesNotThrow();
  b.SetInsertPoint(llvm::BasicBlock::Create(b.getContext(), "", function));
  llvm::Value *value = function->getArg(0), *bits = b.CreateBitCast(value, b.getInt32Ty());
  llvm::Value *odd = b.CreateAnd(b.CreateLShr(bits, 16), 1);
  llvm::Value *rounded = b.CreateAdd(b.CreateAdd(bits, odd), b.getInt32(0x7fff));
  llvm::Value *result =
      b.CreateSelect(b.CreateFCmpUNO(value, value), b.CreateOr(bits, 0x400000), rounded);
  b.CreateRet(
      b.CreateBitCast(b.CreateTrunc(b.CreateLShr(result, 16), b.getInt16Ty()), b.getHalfTy()));
}

} // namespace

std::string gg::describeHost() {
  std::vector<std::string> features;
  for (const auto &feature : llvm::sys::getHostCPUFeatures())
    features.push_back((feature.second ? "+" : "-") + feature.first().str());
  llvm::sort(features);
  for (const Extension &extension : allExtensions())
    if (extension.usable)
      features.emplace_back(extension.name);
  return llvm::join_items(" ", llvm::sys::getHostCPUName(), llvm::join(features, ","),
                          readChosenVectors());
}

Result<Processor> gg::findProcessor(llvm::StringRef name) {
  const bool native = name == "native";
  llvm::SmallVector<llvm::StringRef> features;
  if (!native) {
    llvm::SmallVector<llvm::StringRef> names;
    const bool x86 = llvm::Triple(llvm::sys::getProcessTriple()).isX86();
    x86 ? llvm::X86::fillValidCPUArchList(names, /*Only64Bit=*/true)
        : llvm::AArch64::fillValidCPUArchList(names);
    if (!llvm::is_contained(names, name))
      return invalidArgument("unknown processor '" + name.str() + "'; the processors are native, " +
                             llvm::join(names, ", "));
    x86 ? llvm::X86::getFeaturesForCPU(name, features) : features.push_back("neon");
  }
  Processor processor = {
      (native ? llvm::sys::getHostCPUName() : name).str(), {}, readChosenVectors().str()};
  for (const Extension &extension : allExtensions())
    if (native ? extension.usable : llvm::is_contained(features, extension.name))
      processor.extensions.emplace_back(extension.name);
  if (processor.vectors.empty())
    processor.vectors = bestVectorUnit(processor.extensions).name;
  if (findVectorUnit(processor.vectors))
    return processor;
  auto names = llvm::map_range(allVectorUnits(), [](const VectorUnit &unit) { return unit.name; });
  return invalidArgument("GG_CPU_VECTORS is '" + processor.vectors + "', but must be one of " +
                         llvm::join(names, ", "));
}

CodeGenerator::CodeGenerator(const Target &target, const Processor &processor)
    : target(target), tunedFor(processor.name), llvmContext(std::make_unique<llvm::LLVMContext>()),
      machine(createMachine(target, featuresOf(processor))) {
  llvmContext->setDiagnosticHandlerCallBack(collectError, &errors);
}

CodeGenerator::~CodeGenerator() = default;

std::string CodeGenerator::triple() const { return machine->getTargetTriple().str(); }

std::string CodeGenerator::dataLayout() const {
  return machine->createDataLayout().getStringRepresentation();
}

Status CodeGenerator::reportedErrors() const {
  if (errors.empty())
    return {};
  return compileFailure("LLVM cannot generate code for " + target.name.str() + ":" + errors);
}

Status CodeGenerator::optimize(llvm::Module &module) {
  if (target.backend == Backend::ROCDL)
    module.setModuleFlag(llvm::Module::Error, "amdhsa_code_object_version", kCodeObjectVersion);

  for (llvm::Function &function : module)
    if (!tunedFor.empty() && !function.isDeclaration())
      function.addFnAttr("tune-cpu", tunedFor);

  // NVPTX has one set of features for a whole module, and ignores those of a function.
  for (const llvm::Function &function : module)
    if (target.backend == Backend::NVVM && function.hasFnAttribute("target-features"))
      machine =
          createMachine(target, function.getFnAttribute("target-features").getValueAsString());

  // The CPU's code is vectorised and unrolled already.
  const bool gpu = target.backend != Backend::CPU;
  llvm::PipelineTuningOptions tuning;
  tuning.LoopVectorization = tuning.LoopInterleaving = false;
  tuning.LoopUnrolling = tuning.SLPVectorization = gpu;

  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager callGraph;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(machine.get(), tuning);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(callGraph);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, callGraph, modules);
  builder
      .buildPerModuleDefaultPipeline(gpu ? llvm::OptimizationLevel::O3
                                         : llvm::OptimizationLevel::O1)
      .run(module, modules);
  return reportedErrors();
}

Result<std::string> CodeGenerator::emit(llvm::Module &module, llvm::CodeGenFileType type) {
  if (target.backend == Backend::CPU)
    defineBF16Rounding(module);
  llvm::SmallString<0> bytes;
  llvm::raw_svector_ostream stream(bytes);
  llvm::legacy::PassManager passes;
  passes.add(new llvm::TargetLibraryInfoWrapperPass(machine->getTargetTriple()));
  machine->Options.MCOptions.AsmVerbose = target.backend == Backend::ROCDL;
  if (target.backend == Backend::CPU ? addHostPasses(*machine, passes, stream, type)
                                     : machine->addPassesToEmitFile(passes, stream, nullptr, type))
    return compileFailure("LLVM cannot write that kind of file for " + target.name.str());
  passes.run(module);
  GG_TRY(reportedErrors());
  return std::string(bytes);
}
