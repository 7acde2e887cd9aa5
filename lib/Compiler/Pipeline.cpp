//===- Pipeline.cpp - From grouped_mm IR to the LLVM dialect --------------===//

#include "gg/Compiler/Pipeline.h"

#include "gg/Conversion/GroupedMMToLinalg.h"
#include "gg/Conversion/Passes.h"
#include "gg/Dialect/GroupedMM/ConfigModel.h"
#include "gg/Dialect/GroupedMM/Elementwise.h"
#include "gg/Dialect/GroupedMM/Folding.h"
#include "gg/Dialect/GroupedMM/Passes.h"
#include "gg/Dialect/GroupedMM/Programs.h"
#include "gg/Dialect/Tile/Passes.h"
#include "gg/Dialect/Tile/Tile.h"

#include "mlir/Dialect/AMDGPU/IR/AMDGPUDialect.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/Extensions/InlinerExtension.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/LLVMIR/ROCDLDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;

namespace {

/// Blocks are expanded as kernels are formed, since their kernels depend on the rows.
void addProgramPasses(OpPassManager &manager, StringRef target) {
  manager.addPass(gg::grouped_mm::createInlineCallsPass());
  manager.addPass(gg::grouped_mm::createFoldElementwisePass());
  manager.addPass(gg::grouped_mm::createVerifyOffsetsPass());
  manager.addPass(gg::grouped_mm::createFormKernelsPass({target.str()}));
}

/// Each pass leaves alone the kernels that do not need it, so one list serves every target.
void addKernelPasses(OpPassManager &manager, StringRef target, const gg::PipelineOptions &options) {
  manager.addPass(gg::grouped_mm::createSelectConfigPass({target.str(), options.vectors}));
  manager.addPass(gg::grouped_mm::createLowerRowsPass());
  manager.addPass(gg::grouped_mm::createLowerElementwisePass({target.str()}));
  manager.addPass(gg::grouped_mm::createTilePass());
  manager.addPass(gg::tile::createMaskPass());
  // Elision precedes the schedule: it needs to see where tiles start, and it decides their widths.
  if (options.elidePadding)
    manager.addPass(gg::tile::createElidePaddingPass());
  manager.addPass(gg::tile::createSchedulePass());
  manager.addPass(gg::tile::createStageLoadsPass());
  manager.addPass(gg::tile::createSpecializeWarpsPass());
  manager.addPass(gg::tile::createDeferStoresPass());
  manager.addPass(gg::tile::createPrefetchPass());
  // Not earlier: it dissolves a K loop of one step, and the passes above look for that loop.
  manager.addPass(createCanonicalizerPass());
  manager.addPass(gg::tile::createAssignLayoutsPass());
  manager.addPass(gg::tile::createAllocateSharedPass());
  manager.addPass(gg::tile::createDistributePass());
  manager.addPass(gg::tile::createVectorizePass());
  manager.addPass(createCSEPass());
  manager.addPass(gg::createConvertTileToCPUPass({llvm::to_vector(options.extensions)}));
  manager.addPass(gg::createConvertTileToNVVMPass());
  manager.addPass(gg::createConvertTileToROCDLPass());
}

struct CommandLineOptions : PassPipelineOptions<CommandLineOptions> {
  Option<std::string> target{*this, "target",
                             llvm::cl::desc("The target; by default the recorded one, else cpu")};
  Option<bool> elidePadding{*this, "elide-padding", llvm::cl::desc("Run --gg-elide-padding"),
                            llvm::cl::init(true)};
};

} // namespace

void gg::buildPipeline(OpPassManager &manager, const Target &target,
                       const PipelineOptions &options) {
  buildProgramPipeline(manager, target);
  buildKernelPipeline(manager, target, options);
}

void gg::buildProgramPipeline(OpPassManager &manager, const Target &target) {
  addProgramPasses(manager, target.name);
}

void gg::buildKernelPipeline(OpPassManager &manager, const Target &target,
                             const PipelineOptions &options) {
  addKernelPasses(manager, target.name, options);
}

void gg::registerDialects(DialectRegistry &registry) {
  registry.insert<grouped_mm::GroupedMMDialect, tile::TileDialect, amdgpu::AMDGPUDialect,
                  arith::ArithDialect, func::FuncDialect, LLVM::LLVMDialect, math::MathDialect,
                  memref::MemRefDialect, NVVM::NVVMDialect, ROCDL::ROCDLDialect, scf::SCFDialect,
                  vector::VectorDialect>();
  grouped_mm::registerFoldedDialects(registry);
  func::registerInlinerExtension(registry);
}

void gg::registerPasses() {
  grouped_mm::registerElementwisePasses();
  grouped_mm::registerFoldingPasses();
  grouped_mm::registerGroupedMMPasses();
  grouped_mm::registerProgramsPasses();
  tile::registerTilePasses();
  registerConversionPasses();
  registerGroupedMMToLinalgPasses();
  registerPass([] { return createCanonicalizerPass(); });
  registerPass([] { return createCSEPass(); });
  static const PassPipelineRegistration<CommandLineOptions> pipeline(
      "gg-pipeline", "Run every pass, from grouped_mm IR to the LLVM dialect",
      [](OpPassManager &manager, const CommandLineOptions &options) {
        addProgramPasses(manager, options.target);
        addKernelPasses(manager, options.target, {options.elidePadding});
      });
}

int64_t gg::representativeRowsFor(int64_t rows, int64_t groups, StringRef target, int bits) {
  return grouped_mm::roundRows(rows, groups, findTarget(target), bits);
}
