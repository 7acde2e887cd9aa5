//===- CacheKey.cpp - Everything that shapes a kernel's code --------------===//

#include "Assemblers.h"
#include "CodeGenerator.h"
#include "DiskCache.h"
#include "gg/Target/Target.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/BLAKE3.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/HashBuilder.h"
#include "llvm/Support/MathExtras.h"

#include <link.h>

using namespace gg;
using llvm::StringRef;

namespace {

StringRef findBuildId(const char *notes, size_t bytes, size_t alignment) {
  for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= bytes;) {
    const auto *note = reinterpret_cast<const ElfW(Nhdr) *>(notes + at);
    const size_t contents = llvm::alignTo(at + sizeof(*note) + note->n_namesz, alignment);
    if (note->n_type == NT_GNU_BUILD_ID)
      return {notes + contents, note->n_descsz};
    at = llvm::alignTo(contents + note->n_descsz, alignment);
  }
  return {};
}

/// The linker's digest of the library that holds this code, and with it the passes and LLVM.
StringRef buildId() {
  StringRef id;
  dl_iterate_phdr(
      [](dl_phdr_info *info, size_t, void *result) {
        const llvm::ArrayRef segments(info->dlpi_phdr, info->dlpi_phnum);
        const auto here = reinterpret_cast<uintptr_t>(&buildId) - info->dlpi_addr;
        if (llvm::none_of(segments, [&](auto &s) { return here - s.p_vaddr < s.p_memsz; }))
          return 0;
        auto &found = *static_cast<StringRef *>(result);
        for (const auto &segment : segments)
          if (segment.p_type == PT_NOTE && found.empty())
            // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as integers.
            found = findBuildId(reinterpret_cast<const char *>(info->dlpi_addr + segment.p_vaddr),
                                segment.p_memsz, std::max<size_t>(segment.p_align, 4));
        return 1;
      },
      &id);
  return id;
}

} // namespace

std::string gg::cacheKey(const CompileRequest &request) {
  const StringRef build = buildId();
  if (build.empty())
    return {};
  llvm::HashBuilder<llvm::BLAKE3, llvm::endianness::little> hash;
  hash.add(build, request.source.text, request.source.entry, request.target->name,
           request.pipeline.elidePadding, request.output);
  if (request.output == Output::Emulated || request.target->backend == Backend::CPU) {
    hash.add(describeHost());
  } else if (request.target->backend == Backend::NVVM) {
    // Asking each for its version would cost more than the rest of a hit.
    for (const std::string &ptxas : findPtxas()) {
      llvm::sys::fs::file_status file;
      if (!llvm::sys::fs::status(ptxas, file))
        hash.add(ptxas, file.getSize(), file.getLastModificationTime().time_since_epoch().count());
    }
  }
  return llvm::toHex(hash.final(), /*LowerCase=*/true);
}
