//===- Target.cpp - Facts about each chip ---------------------------------===//

#include "gg/Target/Target.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

using namespace gg;

namespace {

using Kind = MatrixInstruction::Kind;
using Steps = llvm::SmallVector<Place, 7>;

/// Steps of `first`, `2 * first`, ... below `end`.
Steps doubling(Place unit, int first, int end) {
  Steps steps;
  for (int step = first; step < end; step *= 2)
    steps.push_back({unit.row * step, unit.column * step});
  return steps;
}
Steps rows(int first, int end) { return doubling({1, 0}, first, end); }
Steps columns(int first, int end) { return doubling({0, 1}, first, end); }
/// Bits that change nothing: lanes that differ only in them hold the same elements.
Steps shared(int bits) { return Steps(bits); }

Steps operator+(Steps low, const Steps &high) {
  low.append(high);
  return low;
}

LaneMap lanesAndRegisters(const Steps &lanes, const Steps &registers) {
  return {lanes, {registers.begin(), registers.end()}};
}

/// An instruction whose A and B have the same lane map.
MatrixInstruction square(llvm::StringRef name, Kind kind, int bits, int size, int k,
                         const LaneMap &operand, const LaneMap &d) {
  return {name, kind, bits, size, size, k, operand, operand, d};
}

struct Instructions {
  const Steps quads = columns(2, 8) + rows(1, 8);

  const MatrixInstruction fma{
      "fma_16x32x4",
      Kind::Fma,
      32,
      16,
      32,
      4,
      lanesAndRegisters(shared(3) + rows(4, 16), columns(1, 4) + rows(1, 4)),
      lanesAndRegisters(rows(4, 32) + shared(2), columns(1, 4) + rows(1, 4)),
      lanesAndRegisters(columns(4, 32) + rows(4, 16), columns(1, 4) + rows(1, 4))};
  const MatrixInstruction mmaSync{
      "mma_16x8x16",
      Kind::MmaSync,
      16,
      16,
      8,
      16,
      lanesAndRegisters(quads, columns(1, 2) + rows(8, 16) + columns(8, 16)),
      lanesAndRegisters(quads, columns(1, 2) + columns(8, 16)),
      lanesAndRegisters(quads, columns(1, 2) + rows(8, 16))};
  const MatrixInstruction wgmma{
      "wgmma_64x8x16",
      Kind::Wgmma,
      16,
      64,
      8,
      16,
      {},
      {},
      lanesAndRegisters(quads + rows(16, 64), columns(1, 2) + rows(8, 16))};

  const MatrixInstruction wgmmaFp8{"wgmma_64x8x32_fp8", Kind::Wgmma, 8, 64, 8, 32, {}, {}, wgmma.d};

  const LaneMap cdnaResult = lanesAndRegisters(columns(1, 16) + rows(4, 16), rows(1, 4));
  const MatrixInstruction mfma16 =
      square("mfma_16x16x16", Kind::Mfma, 16, 16, 16,
             lanesAndRegisters(rows(1, 16) + columns(4, 16), columns(1, 4)), cdnaResult);
  const MatrixInstruction mfma32 =
      square("mfma_16x16x32", Kind::Mfma, 16, 16, 32,
             lanesAndRegisters(rows(1, 16) + columns(8, 32), columns(1, 8)), cdnaResult);
  const MatrixInstruction mfmaF32 =
      square("mfma_16x16x4", Kind::Mfma, 32, 16, 4,
             lanesAndRegisters(rows(1, 16) + columns(1, 4), {}), cdnaResult);

  const MatrixInstruction wmmaRdna3 =
      square("wmma_16x16x16_rdna3", Kind::Wmma, 16, 16, 16,
             lanesAndRegisters(rows(1, 16) + shared(1), columns(1, 16)),
             lanesAndRegisters(columns(1, 16) + rows(1, 2), rows(2, 16)));
  const MatrixInstruction wmmaRdna4 =
      square("wmma_16x16x16_rdna4", Kind::Wmma, 16, 16, 16,
             lanesAndRegisters(rows(1, 16) + columns(4, 8), columns(1, 4) + columns(8, 16)),
             lanesAndRegisters(columns(1, 16) + rows(8, 16), rows(1, 8)));
};

const Instructions &instructions() {
  static const Instructions all;
  return all;
}

Target nvidia(llvm::StringRef name, llvm::StringRef ptx, int sharedKiB, int multiprocessors) {
  Target target;
  target.name = name;
  target.backend = Backend::NVVM;
  target.features = ptx;
  target.warpLanes = 32;
  target.multiprocessorSharedBytes = sharedKiB << 10;
  target.blockSharedBytes = (sharedKiB - 1) << 10; // The driver keeps 1 KiB of each block's.
  target.multiprocessors = multiprocessors;
  target.asyncCopies = target.matrixLoads = true;
  target.instructions = {&instructions().mmaSync, &instructions().fma};
  return target;
}

Target hopper() {
  Target target = nvidia("sm_90a", "+ptx80", 228, 132);
  target.bulkCopies = true;
  target.instructions.insert(target.instructions.begin(),
                             {&instructions().wgmma, &instructions().wgmmaFp8});
  return target;
}

Target amd(llvm::StringRef name, int lanes, int sharedKiB, int multiprocessors) {
  Target target;
  target.name = name;
  target.backend = Backend::ROCDL;
  // With 16-bit registers LLVM turns a tile by two moves a word, where one permute would do.
  target.features = lanes == 64 ? "+wavefrontsize64" : "+wavefrontsize32,-real-true16";
  target.warpLanes = lanes;
  target.blockSharedBytes = target.multiprocessorSharedBytes = sharedKiB << 10;
  target.multiprocessors = multiprocessors;
  return target;
}

Target cdna(llvm::StringRef name, int sharedKiB, int multiprocessors, int caches,
            const MatrixInstruction &mfma) {
  Target target = amd(name, 64, sharedKiB, multiprocessors);
  target.caches = caches;
  target.instructions = {&mfma, &instructions().mfmaF32};
  return target;
}

/// HIP counts a work-group processor, two compute units with 128 KiB of LDS, as a multiprocessor.
Target rdna(llvm::StringRef name, int multiprocessors, const MatrixInstruction &wmma) {
  Target target = amd(name, 32, 64, multiprocessors);
  target.multiprocessorSharedBytes *= 2;
  target.instructions = {&wmma, &instructions().fma};
  return target;
}

Target host() {
  Target target;
  target.name = "cpu";
  return target;
}

Place sumOfSteps(llvm::ArrayRef<Place> steps, int bits) {
  Place place;
  for (auto [bit, step] : llvm::enumerate(steps))
    if (bits >> bit & 1)
      place = {place.row + step.row, place.column + step.column};
  return place;
}

} // namespace

Place LaneMap::ofLane(int lane) const { return sumOfSteps(laneBits, lane); }
Place LaneMap::ofRegister(int index) const { return sumOfSteps(registerBits, index); }

llvm::ArrayRef<Target> gg::allTargets() {
  static const Target targets[] = {
      host(),
      nvidia("sm_80", "+ptx78", 164, 108),
      nvidia("sm_86", "+ptx78", 100, 84),
      nvidia("sm_89", "+ptx78", 100, 128),
      hopper(),
      nvidia("sm_100a", "+ptx86", 228, 148),
      nvidia("sm_120a", "+ptx87", 100, 170),
      cdna("gfx90a", 64, 104, 1, instructions().mfma16),
      cdna("gfx942", 64, 304, 8, instructions().mfma16),
      cdna("gfx950", 160, 256, 8, instructions().mfma32),
      rdna("gfx1100", 48, instructions().wmmaRdna3),
      rdna("gfx1201", 32, instructions().wmmaRdna4),
  };
  return targets;
}

const Target *gg::findTarget(llvm::StringRef name) {
  for (const Target &target : allTargets())
    if (target.name == name)
      return &target;
  return nullptr;
}

std::string gg::describeUnknownTarget(llvm::StringRef name) {
  auto names = llvm::map_range(allTargets(), [](const Target &target) { return target.name; });
  return "unknown target '" + name.str() + "'; the targets are " + llvm::join(names, ", ");
}

const MatrixInstruction *gg::findInstruction(llvm::StringRef name) {
  for (const Target &target : allTargets())
    for (const MatrixInstruction *instruction : target.instructions)
      if (instruction->name == name)
        return instruction;
  return nullptr;
}
