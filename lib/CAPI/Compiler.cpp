//===- Compiler.cpp - The part of the C API that needs the compiler -------===//

#include "gg/Compiler/Compiler.h"

#include "Boundary.h"
#include "gg/Compiler/Warnings.h"
#include "gg/Runtime/Gpu.h"
#include "gg/Target/Target.h"

#include <algorithm>
#include <cstring>

using namespace gg;

/// A caller's structure may be shorter or longer than this release's. Absent fields are zero.
static Result<GgCompileOptions> readOptions(const GgCompileOptions *given) {
  constexpr size_t kLongest = 4096;
  GgCompileOptions options{};
  if (!given)
    return options;
  if (given->size < sizeof(given->size) || given->size > kLongest)
    return invalidArgument("the options' size is " + std::to_string(given->size) +
                           "; set it to sizeof(GgCompileOptions)");
  const size_t known = std::min(given->size, sizeof(options));
  const auto *bytes = reinterpret_cast<const char *>(given);
  if (std::any_of(bytes + known, bytes + given->size, [](char byte) { return byte != 0; }))
    return invalidArgument("the options set a field that this release of gg does not know");
  std::memcpy(&options, given, known);
  return options;
}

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
  return kernelBoundary(kernel, [&]() -> Result<std::unique_ptr<GgKernel>> {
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
                         read->emulate ? Output::Emulated : Output::Native});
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
