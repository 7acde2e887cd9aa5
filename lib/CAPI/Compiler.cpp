//===- Compiler.cpp - The part of the C API that needs the compiler -------===//

#include "gg/Compiler/Compiler.h"

#include "Boundary.h"
#include "Options.h"
#include "gg/Compiler/Warnings.h"
#include "gg/Runtime/Gpu.h"
#include "gg/Target/Target.h"

using namespace gg;

GgStatus ggDeviceTarget(GgDevice device, const char **target) {
  return boundary([&] {
    if (!target)
      return invalidArgument("the place for the target is null");
    Result<const Target *> found = targetOf(device);
    // Targets are named by string literals, which end in a null character.
    *target = found.failed() ? nullptr : (*found)->name.data(); // NOLINT(*-stringview-data-usage)
    return found.status();
  });
}

GgStatus ggCompile(const char *ir, size_t length, const GgCompileOptions *options,
                   GgKernel **kernel) {
  return compileForC(ir, length, options, kernel, /*keep=*/false);
}

GgStatus gg::compileForC(const char *ir, size_t length, const GgCompileOptions *options,
                         GgKernel **kernel, bool keep) {
  return makingBoundary(kernel, [&]() -> Result<std::unique_ptr<GgKernel>> {
    if (!ir)
      return invalidArgument("the IR is null");
    Result<GgCompileOptions> read = readOptions(options);
    if (read.failed())
      return read.status();
    Result<const Target *> target =
        read->target ? targetNamed(read->target) : targetOf(defaultDevice());
    if (target.failed())
      return target.status();
    return createKernel({{{ir, length}, read->entry},
                         *target,
                         {/*elidePadding=*/read->keepPadding == 0},
                         read->emulate ? Output::Emulated : Output::Native},
                        keep);
  });
}

int64_t ggRepresentativeRows(int64_t rows, int64_t groups) {
  return ggRepresentativeRowsFor(rows, groups, "cpu", 16);
}

int64_t ggRepresentativeRowsFor(int64_t rows, int64_t groups, const char *target, int bits) {
  return representativeRowsFor(rows, groups, target, bits);
}

void ggCacheInfo(int64_t *compiled, int64_t *diskHits) {
  const CacheCounts counts = cacheCounts();
  if (compiled)
    *compiled = counts.compiled;
  if (diskHits)
    *diskHits = counts.diskHits;
}

const char *ggTakeWarning() {
  thread_local std::optional<std::string> warning;
  warning = takeWarning();
  return warning ? warning->c_str() : nullptr;
}
