//===- Target.cpp - Facts about each chip ---------------------------------===//

#include "gg/Target/Target.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringExtras.h"

using namespace gg;

namespace {

using Kind = MatrixInstruction::Kind;
/// NVIDIA's driver keeps this much of each block's shared memory.
constexpr int kDriversSharedBytes = 1024;

using Steps = llvm::SmallVector<Place, 8>;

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

/// NVIDIA's result: the four lanes of a quad share a row.
Steps quads() { return columns(2, 8) + rows(1, 8); }

/// A register of A or B holds a word's worth of neighbouring k, whatever their type.
MatrixInstruction mmaSyncOf(llvm::StringRef name, int bits) {
  const int word = 32 / bits, k = 8 * word;
  const Steps lanes = columns(word, 4 * word) + rows(1, 8);
  return {name,
          Kind::MmaSync,
          bits,
          16,
          8,
          k,
          lanesAndRegisters(lanes, columns(1, word) + rows(8, 16) + columns(k / 2, k)),
          lanesAndRegisters(lanes, columns(1, word) + columns(k / 2, k)),
          lanesAndRegisters(quads(), columns(1, 2) + rows(8, 16))};
}

/// A lane holds all the scales of one row, and the instruction reads the first lanes of each quad.
MatrixInstruction scaledMmaSync(llvm::StringRef name, int bits, int block) {
  MatrixInstruction instruction = mmaSyncOf(name, bits);
  const Steps blocks = columns(1, instruction.k / block);
  instruction.scaleBlock = block;
  instruction.powerOfTwoScales = block == 32;
  instruction.aScale = lanesAndRegisters(rows(8, 16) + shared(1) + rows(1, 8), blocks);
  instruction.bScale = lanesAndRegisters(shared(2) + rows(1, 8), blocks);
  return instruction;
}

/// Each quarter of the wave holds the scales of one block.
MatrixInstruction scaledMfma(llvm::StringRef name, MatrixInstruction instruction) {
  instruction.name = name;
  instruction.scaleBlock = 32;
  instruction.aScale = instruction.bScale = lanesAndRegisters(rows(1, 16) + columns(1, 4), {});
  return instruction;
}

/// A warp reaches only its quarter of tensor memory, which two of them share by halves.
MatrixInstruction tcgen05Of(llvm::StringRef name, int bits, int block = 0) {
  const LaneMap d =
      lanesAndRegisters(quads() + rows(32, 128) + rows(16, 32), columns(1, 2) + rows(8, 16));
  return {name, Kind::Tcgen05, bits, 128, 8, 256 / bits, {}, {}, d, false, block, block != 16};
}

MatrixInstruction withUnsignedZero(MatrixInstruction instruction) {
  instruction.unsignedZero = true;
  return instruction;
}

struct Instructions {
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
  /// Neighbouring lanes take neighbouring rows of B. Where its k is contiguous, those lie in
  /// different banks.
  const MatrixInstruction fmaAlongK{
      "fma_16x32x4_k",
      Kind::Fma,
      32,
      16,
      32,
      4,
      fma.a,
      lanesAndRegisters(rows(1, 8) + shared(2), columns(1, 4) + rows(8, 32)),
      lanesAndRegisters(columns(1, 8) + rows(4, 16), columns(8, 32) + rows(1, 4))};
  const MatrixInstruction mmaSync = mmaSyncOf("mma_16x8x16", 16);
  const MatrixInstruction mmaSyncTf32 = mmaSyncOf("mma_16x8x8_tf32", 32);
  const MatrixInstruction mmaSyncFp8 = mmaSyncOf("mma_16x8x32_fp8", 8);
  const MatrixInstruction mmaSyncMxfp8 = scaledMmaSync("mma_16x8x32_mxfp8", 8, 32);
  const MatrixInstruction mmaSyncMxfp4 = scaledMmaSync("mma_16x8x64_mxfp4", 4, 32);
  const MatrixInstruction mmaSyncNvfp4 = scaledMmaSync("mma_16x8x64_nvfp4", 4, 16);

  const MatrixInstruction wgmma{
      "wgmma_64x8x16",
      Kind::Wgmma,
      16,
      64,
      8,
      16,
      {},
      {},
      lanesAndRegisters(quads() + rows(16, 64), columns(1, 2) + rows(8, 16))};

  const MatrixInstruction wgmmaFp8{"wgmma_64x8x32_fp8", Kind::Wgmma, 8, 64, 8, 32, {}, {}, wgmma.d};

  const MatrixInstruction tcgen05 = tcgen05Of("tcgen05_128x8x16", 16);
  const MatrixInstruction tcgen05Fp8 = tcgen05Of("tcgen05_128x8x32_fp8", 8);
  const MatrixInstruction tcgen05Mxfp8 = tcgen05Of("tcgen05_128x8x32_mxfp8", 8, 32);
  const MatrixInstruction tcgen05Mxfp4 = tcgen05Of("tcgen05_128x8x64_mxfp4", 4, 32);
  const MatrixInstruction tcgen05Nvfp4 = tcgen05Of("tcgen05_128x8x64_nvfp4", 4, 16);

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
  const MatrixInstruction mfmaFnuz =
      withUnsignedZero(square("mfma_16x16x32_fp8", Kind::Mfma, 8, 16, 32, mfma32.a, cdnaResult));
  const MatrixInstruction mfmaFp8 =
      square("mfma_16x16x128_fp8", Kind::Mfma, 8, 16, 128,
             lanesAndRegisters(rows(1, 16) + columns(16, 64), columns(1, 16) + columns(64, 128)),
             cdnaResult);
  const MatrixInstruction mfmaMxfp8 = scaledMfma("mfma_16x16x128_mxfp8", mfmaFp8);
  const MatrixInstruction mfmaMxfp4 = scaledMfma(
      "mfma_16x16x128_mxfp4",
      square("", Kind::Mfma, 4, 16, 128,
             lanesAndRegisters(rows(1, 16) + columns(32, 128), columns(1, 32)), cdnaResult));

  const MatrixInstruction wmmaRdna3 =
      square("wmma_16x16x16_rdna3", Kind::Wmma, 16, 16, 16,
             lanesAndRegisters(rows(1, 16) + shared(1), columns(1, 16)),
             lanesAndRegisters(columns(1, 16) + rows(1, 2), rows(2, 16)));
  const MatrixInstruction wmmaRdna4 =
      square("wmma_16x16x16_rdna4", Kind::Wmma, 16, 16, 16,
             lanesAndRegisters(rows(1, 16) + columns(4, 8), columns(1, 4) + columns(8, 16)),
             lanesAndRegisters(columns(1, 16) + rows(8, 16), rows(1, 8)));
  const MatrixInstruction wmmaFp8 =
      square("wmma_16x16x16_fp8", Kind::Wmma, 8, 16, 16,
             lanesAndRegisters(rows(1, 16) + columns(8, 16), columns(1, 8)), wmmaRdna4.d);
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
  target.blockSharedBytes = target.multiprocessorSharedBytes - kDriversSharedBytes;
  target.multiprocessors = multiprocessors;
  target.registers = 1 << 16;
  target.asyncCopies = target.matrixLoads = true;
  target.instructions = {&instructions().mmaSync, &instructions().mmaSyncTf32, &instructions().fma,
                         &instructions().fmaAlongK};
  return target;
}

/// With what came with Hopper, and these instructions first.
Target withRoles(Target target, llvm::ArrayRef<const MatrixInstruction *> asynchronous) {
  target.bulkCopies = target.warpRoles = target.clusters = target.dependentLaunches = true;
  target.prefillRows = 160;
  target.instructions.insert(target.instructions.begin(), asynchronous.begin(), asynchronous.end());
  return target;
}

Target amd(llvm::StringRef name, int lanes, int sharedKiB, int multiprocessors) {
  Target target;
  target.name = name;
  target.backend = Backend::ROCDL;
  // With 16-bit registers LLVM turns a tile by two moves a word, where one permute would do.
  target.features = lanes == 64 ? "+wavefrontsize64" : "+wavefrontsize32,-real-true16";
  target.warpLanes = lanes;
  target.registers = 1 << 17;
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
Target rdna(llvm::StringRef name, int multiprocessors, int registersKiB,
            const MatrixInstruction &wmma) {
  Target target = amd(name, 32, 64, multiprocessors);
  target.registers = (registersKiB << 10) / 4;
  target.multiprocessorSharedBytes *= 2;
  target.instructions = {&wmma, &instructions().fma};
  return target;
}

/// Adds instructions for FP8 and FP4.
Target with(Target target, llvm::ArrayRef<const MatrixInstruction *> narrow) {
  llvm::append_range(target.instructions, narrow);
  return target;
}

Target sm10x(llvm::StringRef name, llvm::StringRef ptx) {
  const Instructions &all = instructions();
  return withRoles(
      with(nvidia(name, ptx, 228, 148), {&all.mmaSyncFp8}),
      {&all.tcgen05, &all.tcgen05Fp8, &all.tcgen05Mxfp8, &all.tcgen05Mxfp4, &all.tcgen05Nvfp4});
}

Target sm12x(llvm::StringRef name, llvm::StringRef ptx, int multiprocessors) {
  const Instructions &all = instructions();
  return with(nvidia(name, ptx, 100, multiprocessors),
              {&all.mmaSyncFp8, &all.mmaSyncMxfp8, &all.mmaSyncMxfp4, &all.mmaSyncNvfp4});
}

Target cdna2() {
  Target target = cdna("gfx90a", 64, 104, 1, instructions().mfma16);
  target.flushesSubnormals = true;
  return target;
}

Target cdna4() {
  const Instructions &all = instructions();
  Target target = cdna("gfx950", 160, 256, 8, all.mfma32);
  target.asyncCopies = target.directLoads = target.columnLoads = true;
  return with(target, {&all.mfmaFp8, &all.mfmaMxfp8, &all.mfmaMxfp4});
}

/// A chip's name without what its spellings differ in: "90" for "sm_90a", "sm90" and "9.0".
std::string chipOf(llvm::StringRef name) {
  const std::string lower = name.lower();
  llvm::StringRef chip = lower;
  if (chip.starts_with("gfx"))
    return chip.split(':').first.str();
  if (!chip.consume_front("sm_") && !chip.consume_front("sm"))
    chip.consume_front("compute_");
  chip.consume_back("a");
  const auto [major, minor] = chip.split('.');
  return (major + minor).str();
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

bool Target::hasAsyncProducts() const {
  return llvm::any_of(instructions, [](const auto *one) { return one->isAsynchronous(); });
}

bool Target::hasTensorMemory() const {
  return llvm::any_of(instructions, [](const auto *one) { return one->usesTensorMemory(); });
}

int Target::sharedBytesFor(int blocks) const {
  const int reserved = backend == Backend::NVVM ? kDriversSharedBytes : 0;
  return std::min(blockSharedBytes, multiprocessorSharedBytes / blocks - reserved);
}

llvm::ArrayRef<Target> gg::allTargets() {
  const Instructions &all = instructions();
  static const Target targets[] = {
      host(),
      nvidia("sm_80", "+ptx78", 164, 108),
      nvidia("sm_86", "+ptx78", 100, 84),
      with(nvidia("sm_89", "+ptx78", 100, 128), {&all.mmaSyncFp8}),
      withRoles(nvidia("sm_90a", "+ptx80", 228, 132), {&all.wgmma, &all.wgmmaFp8}),
      sm10x("sm_100a", "+ptx86"),
      sm10x("sm_103a", "+ptx88"),
      sm12x("sm_120a", "+ptx87", 170),
      sm12x("sm_121a", "+ptx88", 48),
      cdna2(),
      with(cdna("gfx942", 64, 304, 8, all.mfma16), {&all.mfmaFnuz}),
      cdna4(),
      rdna("gfx1100", 48, 768, all.wmmaRdna3),
      rdna("gfx1101", 30, 768, all.wmmaRdna3),
      rdna("gfx1102", 16, 512, all.wmmaRdna3),
      rdna("gfx1103", 6, 512, all.wmmaRdna3),
      rdna("gfx1150", 8, 512, all.wmmaRdna3),
      rdna("gfx1151", 20, 768, all.wmmaRdna3),
      rdna("gfx1152", 4, 512, all.wmmaRdna3),
      with(rdna("gfx1200", 16, 768, all.wmmaRdna4), {&all.wmmaFp8}),
      with(rdna("gfx1201", 32, 768, all.wmmaRdna4), {&all.wmmaFp8}),
  };
  return targets;
}

const Target *gg::findTarget(llvm::StringRef name) {
  for (const Target &target : allTargets())
    if (target.name == name)
      return &target;
  for (const Target &target : allTargets().drop_front())
    if (chipOf(target.name) == chipOf(name))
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
