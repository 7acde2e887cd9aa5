//===- Vectors.cpp - Facts about the CPU's vector units -------------------===//

#include "gg/Target/Vectors.h"

#include "llvm/ADT/STLExtras.h"

using namespace gg;

llvm::ArrayRef<VectorUnit> gg::allVectorUnits() {
  static const VectorUnit units[] = {{"sse2", "", 4, 16},
                                     {"neon", "neon", 4, 32},
                                     {"avx2", "avx2", 8, 16},
                                     {"avx512", "avx512bw", 16, 32},
                                     {"amx", "amx-bf16", 16, 32, true}};
  return units;
}

const VectorUnit *gg::findVectorUnit(llvm::StringRef name) {
  for (const VectorUnit &unit : allVectorUnits())
    if (unit.name == name)
      return &unit;
  return nullptr;
}

const VectorUnit &gg::bestVectorUnit(llvm::ArrayRef<std::string> extensions) {
  for (const VectorUnit &unit : llvm::reverse(allVectorUnits()))
    if (llvm::is_contained(extensions, unit.extension))
      return unit;
  return allVectorUnits().front();
}

const VectorUnit &gg::usualVectorUnit() { return *findVectorUnit("avx2"); }
