//===- EmulatorTest.cpp - What the emulator computes and reports ----------===//

#include "EmulatorKernel.h"

#include <cmath>
#include <gmock/gmock.h>
#include <set>

using testing::ElementsAre;
using testing::HasSubstr;

namespace {

constexpr uint32_t kPoison = 0xffffffff;

std::string errorOf(const char *target, const std::string &body) {
  return EmulatorKernel(target, body).run();
}

/// Runs a body that defines `%v`, and compares each thread's with `expected(thread)`.
template <typename Expected>
void expectValues(const char *target, const std::string &body, Expected expected) {
  EmulatorKernel kernel(target, body + "\nstore i32 %v, ptr addrspace(1) %out.own");
  ASSERT_EQ(kernel.run(), "");
  for (uint32_t thread = 0; thread < uint32_t(kernel.threads); ++thread)
    ASSERT_EQ(kernel.out[thread], uint32_t(expected(thread))) << "thread " << thread << body;
}

std::vector<uint32_t> firstWords(const EmulatorKernel &kernel, int count) {
  return {kernel.out.begin(), kernel.out.begin() + count};
}

std::string loadAt(const std::string &type, int byte, int alignment = 4) {
  return "%p = getelementptr i8, ptr addrspace(1) %in, i32 " + std::to_string(byte) +
         "\n%v = load " + type + ", ptr addrspace(1) %p, align " + std::to_string(alignment);
}

TEST(GlobalMemory, AccessesStayInsideAView) {
  EXPECT_EQ(errorOf("gfx942", loadAt("i32", 16380)), "");
  EXPECT_EQ(errorOf("gfx942", loadAt("i32", -4)),
            "lane 0 of wave 0 of block 0 reads 4 bytes outside every operand, at byte -4 from the "
            "start of lhs");
  EXPECT_THAT(errorOf("sm_80", loadAt("<2 x i32>", 16380)), HasSubstr("reads 8 bytes outside"));
  EXPECT_THAT(errorOf("sm_80", "store i32 0, ptr null"), HasSubstr("writes 4 bytes outside"));
}

TEST(GlobalMemory, ThePaddingOfARowIsOutside) {
  auto read = [](int64_t stride, const char *type, int word) {
    EmulatorKernel kernel("sm_80", loadAt(type, 4 * word));
    kernel.rows = 3;
    kernel.rowWords = 6;
    kernel.rowStride = stride;
    return kernel.run().empty();
  };
  EXPECT_TRUE(read(8, "i32", 13));
  EXPECT_FALSE(read(8, "i32", 14));
  EXPECT_FALSE(read(8, "<4 x i32>", 12));
  EXPECT_FALSE(read(8, "i32", 24));
  EXPECT_TRUE(read(6, "<4 x i32>", 4));
  EXPECT_TRUE(read(0, "i32", 5));
  EXPECT_FALSE(read(0, "i32", 6));
  EXPECT_TRUE(read(2, "i32", 9));
  EXPECT_FALSE(read(2, "i32", 10));
}

TEST(GlobalMemory, AnOperandIsReadOnly) {
  EXPECT_THAT(errorOf("gfx942", "store i32 0, ptr addrspace(1) %in"),
              HasSubstr("in lhs, which is read-only"));
  EXPECT_THAT(errorOf("sm_80", "store i32 0, ptr %arguments"), HasSubstr("read-only"));
}

TEST(GlobalMemory, AStatedAlignmentMustHold) {
  EXPECT_EQ(errorOf("sm_80", loadAt("<4 x i32>", 8, 8)), "");
  EXPECT_THAT(errorOf("sm_80", loadAt("<4 x i32>", 8, 16)), HasSubstr("not aligned to 16"));
}

TEST(GlobalMemory, ConstantTablesAreBounded) {
  EmulatorKernel kernel("gfx942", R"(
    %p = getelementptr i32, ptr addrspace(4) @table, i32 %block
    %v = load i32, ptr addrspace(4) %p
    store i32 %v, ptr addrspace(1) %out)");
  kernel.globals = "@table = private addrspace(4) constant [2 x i32] [i32 7, i32 9]";
  kernel.blocks = 2;
  EXPECT_EQ(kernel.run(), "");
  EXPECT_EQ(kernel.out[0], 9U);
  kernel.blocks = 3;
  EXPECT_THAT(kernel.run(), HasSubstr("block 2 reads outside a constant table"));
}

TEST(SharedMemory, StartsAsNanInEveryBlock) {
  EmulatorKernel kernel("sm_80", R"(
    %v = load i32, ptr addrspace(3) %shared.own
    store i32 %v, ptr addrspace(1) %out.own
    store i32 0, ptr addrspace(3) %shared.own)");
  kernel.blocks = 2;
  EXPECT_EQ(kernel.run(), "");
  EXPECT_THAT(firstWords(kernel, 64), testing::Each(kPoison));
}

TEST(SharedMemory, IsBoundedAndAligned) {
  auto read = [](int byte) {
    return errorOf("sm_80", "%v = load i64, ptr addrspace(3) getelementptr (i8, ptr addrspace(3) "
                            "@shared, i32 " +
                                std::to_string(byte) + "), align 8");
  };
  EXPECT_EQ(read(4088), "");
  EXPECT_THAT(read(4096), HasSubstr("outside shared memory, at byte 4096 of 4096"));
  EXPECT_THAT(read(-8), HasSubstr("outside shared memory, at byte -8"));
  EXPECT_THAT(read(4), HasSubstr("not aligned to 8"));
}

TEST(SharedMemory, AddressesPassThroughIntegersAndGenericPointers) {
  expectValues("sm_80", R"(
    %number = ptrtoint ptr addrspace(3) %shared.own to i32
    %moved = add i32 %number, 512
    %p = inttoptr i32 %moved to ptr addrspace(3)
    store i32 %tid, ptr addrspace(3) %p
    %q = getelementptr [128 x i32], ptr addrspacecast (ptr addrspace(3) @shared to ptr), i32 1, i32 %tid
    %v = load i32, ptr %q)",
               [](int thread) { return thread; });
}

const std::string kWrite = "store i32 %tid, ptr addrspace(3) %shared.own\n";
const std::string kReadOtherWave = R"(
  %other = xor i32 %tid, 32
  %p = getelementptr i32, ptr addrspace(3) @shared, i32 %other
  %v = load i32, ptr addrspace(3) %p
)";
const std::string kSync = "call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)\n";
const std::string kFence = "fence syncscope(\"workgroup\") release\n";
const std::string kBarrier = "call void @llvm.amdgcn.s.barrier()\n";
const std::string kSignal = "call void @llvm.amdgcn.s.barrier.signal(i32 -1)\n";
const std::string kWait = "call void @llvm.amdgcn.s.barrier.wait(i16 -1)\n";

TEST(Barriers, OrderTheWaves) {
  auto other = [](int thread) { return thread ^ 32; };
  expectValues("sm_80", kWrite + kSync + kReadOtherWave, other);
  expectValues("gfx1100", kWrite + kFence + kBarrier + kReadOtherWave, other);
  expectValues("gfx1201", kWrite + kFence + kSignal + kWait + kReadOtherWave, other);
}

TEST(Barriers, AMissingOneIsARaceInEveryOrder) {
  for (uint64_t seed = 0; seed < 4; ++seed) {
    EXPECT_THAT(EmulatorKernel("sm_80", kWrite + kReadOtherWave).run(seed), HasSubstr("races"));
    EXPECT_THAT(EmulatorKernel("sm_80", kReadOtherWave + kWrite).run(seed), HasSubstr("races"));
  }
  EXPECT_THAT(errorOf("sm_80", "store i32 %tid, ptr addrspace(3) @shared"), HasSubstr("races"));
  EXPECT_EQ(errorOf("sm_80", "store i32 1, ptr addrspace(3) @shared"), "");
}

TEST(Barriers, AmdsNeedAFenceAndBothHalves) {
  EXPECT_THAT(errorOf("gfx942", kWrite + kBarrier), HasSubstr("no fence"));
  EXPECT_THAT(errorOf("gfx1201", kWrite + kSignal + kWait), HasSubstr("no fence"));
  EXPECT_THAT(errorOf("gfx1201", kWait), HasSubstr("deadlocks"));
  EXPECT_THAT(errorOf("gfx1201", kSignal + kWrite + kWait), HasSubstr("between"));
}

std::string below(int threads, const std::string &then, const std::string &otherwise = "") {
  return "%low = icmp ult i32 %tid, " + std::to_string(threads) +
         "\nbr i1 %low, label %then, label %else\nthen:\n" + then + "br label %end\nelse:\n" +
         otherwise + "br label %end\nend:";
}

TEST(Barriers, DeadlockAndDivergenceAreErrors) {
  EXPECT_THAT(errorOf("sm_80", below(32, kSync)), HasSubstr("block 0 deadlocks: 1 of its 2"));
  EXPECT_THAT(errorOf("sm_80", below(5, kSync)), HasSubstr("lane 5 of wave 0 of block 0 diverges"));
  EXPECT_THAT(errorOf("sm_80", below(5, "", kSync)), HasSubstr("lane 0 has left the kernel"));
  const std::string ballot = "call i64 @llvm.amdgcn.ballot.i64(i1 true)\n";
  EXPECT_THAT(errorOf("gfx942", below(70, ballot, ballot)), HasSubstr("lane 6 of wave 1"));
}

TEST(Order, TheSeedShufflesWavesAndBlocks) {
  EmulatorKernel kernel("sm_80", R"(
    %number = mul i32 %block, 1000
    %v = add i32 %number, %tid
    store i32 %v, ptr addrspace(1) %out)");
  kernel.blocks = 2;
  std::set<uint32_t> lastWriters;
  for (uint64_t seed = 0; seed < 24; ++seed) {
    EXPECT_EQ(kernel.run(seed), "");
    lastWriters.insert(kernel.out[0]);
  }
  EXPECT_THAT(lastWriters, ElementsAre(31, 63, 1031, 1063));
}

TEST(Order, TheCachesDivideTheBlocksOnlySometimes) {
  EmulatorKernel kernel("gfx942", R"(
    %p = getelementptr i32, ptr addrspace(1) %out, i32 %block
    store i32 1, ptr addrspace(1) %p)");
  kernel.blocks = 0;
  std::set<int64_t> counts;
  for (uint64_t seed = 0; seed < 4; ++seed) {
    std::fill(kernel.out.begin(), kernel.out.end(), 0);
    EXPECT_EQ(kernel.run(seed), "");
    counts.insert(std::count(kernel.out.begin(), kernel.out.end(), 1));
  }
  EXPECT_THAT(counts, ElementsAre(3, 8, 9, 16));
}

TEST(AcrossLanes, Nvidia) {
  expectValues("sm_80",
               "%from = add i32 %tid, 3\n"
               "%v = call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 %tid, i32 %from, i32 31)",
               [](int thread) { return thread / 32 * 32 + (thread + 3) % 32; });
  expectValues("sm_80",
               "%v = call i32 @llvm.nvvm.shfl.sync.idx.i32(i32 -1, i32 %tid, i32 2, i32 u0x181f)",
               [](int thread) { return thread / 8 * 8 + 2; });
  expectValues("sm_80",
               "%low = icmp ult i32 %tid, 35\n"
               "%v = call i32 @llvm.nvvm.vote.ballot.sync(i32 -1, i1 %low)",
               [](int thread) { return thread < 32 ? ~0U : 7; });
  EXPECT_THAT(errorOf("sm_80", "call i32 @llvm.nvvm.vote.ballot.sync(i32 1, i1 true)"),
              HasSubstr("member mask"));
}

TEST(AcrossLanes, Amd) {
  const std::string next = "%bytes = mul i32 %tid, 4\n%from = add i32 %bytes, 4\n"
                           "%v = call i32 @llvm.amdgcn.ds.bpermute(i32 %from, i32 %tid)";
  expectValues("gfx942", next, [](int thread) { return thread / 64 * 64 + (thread + 1) % 64; });
  expectValues("gfx1100", next, [](int thread) { return thread / 32 * 32 + (thread + 1) % 32; });
  expectValues("gfx942", "%v = call i32 @llvm.amdgcn.readlane(i32 %tid, i32 40)",
               [](int thread) { return thread / 64 * 64 + 40; });
  expectValues("gfx942",
               "%low = icmp ult i32 %tid, 35\n%mask = call i64 @llvm.amdgcn.ballot(i1 %low)\n"
               "%high = lshr i64 %mask, 32\n%v = trunc i64 %high to i32",
               [](int thread) { return thread < 64 ? 7 : 0; });
  expectValues("gfx942",
               "%wave = lshr i32 %tid, 6\n%v = call i32 @llvm.amdgcn.readfirstlane(i32 %wave)",
               [](int thread) { return thread / 64; });
  EXPECT_THAT(errorOf("gfx942", "call i32 @llvm.amdgcn.readfirstlane(i32 %tid)"),
              HasSubstr("not uniform"));
  EXPECT_THAT(errorOf("gfx942", "call i32 @llvm.amdgcn.readlane(i32 0, i32 %tid)"),
              HasSubstr("not uniform"));
}

TEST(Arithmetic, PermSelectsBytesSignsAndConstants) {
  const std::string perm = "%v = call i32 @llvm.amdgcn.perm(i32 u0x77665544, i32 u0x33229100, i32 ";
  expectValues("gfx942", perm + "u0x07060302)", [](int) { return 0x77663322; });
  expectValues("gfx942", perm + "u0x0d0c0908)", [](int) { return 0xff0000ff; });
}

TEST(Arithmetic, ConversionsRoundToEven) {
  auto round = [](const std::string &type, uint32_t bits) {
    EmulatorKernel kernel("gfx942", "%x = load float, ptr addrspace(1) %in\n"
                                    "%narrow = fptrunc float %x to " +
                                        type + "\n%wide = fpext " + type +
                                        " %narrow to float\n"
                                        "store float %wide, ptr addrspace(1) %out");
    kernel.in[0] = bits;
    EXPECT_EQ(kernel.run(), "");
    return kernel.out[0];
  };
  EXPECT_EQ(round("bfloat", 0x3f808000), 0x3f800000U);
  EXPECT_EQ(round("bfloat", 0x3f818000), 0x3f820000U);
  EXPECT_EQ(round("bfloat", 0x00018000), 0x00020000U);
  EXPECT_EQ(round("half", 0x3f803000), 0x3f804000U);
  EXPECT_EQ(round("half", 0x47800000), 0x7f800000U);
}

TEST(Arithmetic, ApproximateInstructionsFlushSubnormalValues) {
  for (auto [target, name] :
       {std::pair{"sm_80", "nvvm.rcp.approx.ftz.f"}, {"gfx942", "amdgcn.rcp.f32"}}) {
    EmulatorKernel kernel(
        target, std::string("%x = load float, ptr addrspace(1) %in.own\n%y = call float @llvm.") +
                    name + "(float %x)\nstore float %y, ptr addrspace(1) %out.own");
    const std::pair<float, float> cases[] = {{4, 0.25}, {-0x1p-127, -INFINITY}, {0x1p127, 0}};
    for (auto [lane, pair] : llvm::enumerate(cases))
      kernel.in[lane] = llvm::bit_cast<uint32_t>(pair.first);
    ASSERT_EQ(kernel.run(), "");
    for (auto [lane, pair] : llvm::enumerate(cases))
      EXPECT_EQ(llvm::bit_cast<float>(kernel.out[lane]), pair.second) << target;
  }
}

TEST(Arithmetic, EmptyAssemblyCopiesItsOperand) {
  expectValues("gfx942", R"(%v = call i32 asm sideeffect "", "=v,0"(i32 %tid))",
               [](int thread) { return thread; });
}

TEST(Arithmetic, WhatWouldTrapIsAnError) {
  EXPECT_THAT(errorOf("sm_80", "%v = udiv i32 1, %tid"), HasSubstr("divides by zero"));
  EXPECT_THAT(errorOf("sm_80", "%d = sub i32 %block, 1\n%v = sdiv i32 -2147483648, %d"),
              HasSubstr("overflows"));
  EXPECT_THAT(errorOf("sm_80", "unreachable\nnext:"), HasSubstr("unreachable"));
  EXPECT_THAT(errorOf("sm_80", "%low = icmp ult i32 %tid, 9\ncall void @llvm.assume(i1 %low)"),
              HasSubstr("lane 9 of wave 0 of block 0 breaks an assumption"));
}

TEST(Ldmatrix, DealsOutRowsOrColumns) {
  // Element e of row r of matrix i holds 64 i + 8 r + e, and %v is what came of matrix 1.
  auto body = [](const std::string &variant) {
    return R"(
      %pair = mul i32 %tid, u0x20002
      %word = add i32 %pair, u0x10000
      store i32 %word, ptr addrspace(3) %shared.own
      )" + kSync +
           R"(
      %lane = and i32 %tid, 31
      %row = getelementptr [16 x i8], ptr addrspace(3) @shared, i32 %lane
      %both = call {i32, i32} @llvm.nvvm.ldmatrix.sync.aligned.m8n8.)" +
           variant + "(ptr addrspace(3) %row)\n%v = extractvalue {i32, i32} %both, 1";
  };
  expectValues("sm_80", body("x2.b16"), [](int thread) {
    int first = 64 + thread % 32 * 2;
    return first | (first + 1) << 16;
  });
  expectValues("sm_80", body("x2.trans.b16"), [](int thread) {
    int first = 64 + thread % 4 * 16 + thread % 32 / 4;
    return first | (first + 8) << 16;
  });
  EXPECT_THAT(errorOf("sm_80", "call i32 @llvm.nvvm.ldmatrix.sync.aligned.m8n8.x1.b16("
                               "ptr addrspace(3) %shared.own)"),
              HasSubstr("not aligned to 16"));
}

TEST(CpAsync, LandsAsLateAsTheWaitAllows) {
  auto after = [](const std::string &steps) {
    return kWrite +
           "call void @llvm.nvvm.cp.async.ca.shared.global.4(ptr addrspace(3) %shared.own, "
           "ptr addrspace(1) %in.own)\n" +
           steps + "%v = load i32, ptr addrspace(3) %shared.own";
  };
  const std::string commit = "call void @llvm.nvvm.cp.async.commit.group()\n";
  const std::string waitAll = "call void @llvm.nvvm.cp.async.wait.group(i32 0)\n";
  const std::string waitButOne = "call void @llvm.nvvm.cp.async.wait.group(i32 1)\n";
  auto landed = [](int thread) { return thread; };
  auto pending = [](int) { return kPoison; };
  expectValues("sm_80", after(commit + kSync), pending);
  expectValues("sm_80", after(waitAll), pending);
  expectValues("sm_80", after(commit + waitButOne), pending);
  expectValues("sm_80", after(commit + commit + waitButOne), landed);
  expectValues("sm_80", after(commit + waitAll), landed);
}

TEST(CpAsync, ReadsOnlyItsSourceSize) {
  auto copy = [](const std::string &source, int size) {
    EmulatorKernel kernel("sm_80", "call void @llvm.nvvm.cp.async.cg.shared.global.16.s("
                                   "ptr addrspace(3) @shared, ptr addrspace(1) " +
                                       source + ", i32 " + std::to_string(size) + R"()
      call void @llvm.nvvm.cp.async.commit.group()
      call void @llvm.nvvm.cp.async.wait.group(i32 0)
      %v = load <4 x i32>, ptr addrspace(3) @shared
      store <4 x i32> %v, ptr addrspace(1) %out)");
    kernel.threads = 32;
    kernel.rowWords = 3;
    std::string error = kernel.run();
    return std::pair(error, firstWords(kernel, 4));
  };
  EXPECT_THAT(copy("%in", 12), testing::Pair("", ElementsAre(0, 1, 2, 0)));
  EXPECT_THAT(copy("null", 0), testing::Pair("", ElementsAre(0, 0, 0, 0)));
  EXPECT_THAT(copy("%in", 16).first, HasSubstr("outside every operand"));
  EXPECT_THAT(copy("%in", 17).first, HasSubstr("source size of 17"));
  EXPECT_THAT(copy("%in.own", 4).first, HasSubstr("not aligned to 16"));
}

std::string resource(const std::string &base, int64_t bytes, uint32_t flags = 0x27000) {
  return "%r = call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc(ptr addrspace(1) " + base +
         ", i16 0, i64 " + std::to_string(bytes) + ", i32 " + std::to_string(flags) + ")\n";
}

std::string bufferLoad(int offset, int soffset = 0) {
  return "%v = call <4 x i32> @llvm.amdgcn.raw.ptr.buffer.load(ptr addrspace(8) %r, i32 " +
         std::to_string(offset) + ", i32 " + std::to_string(soffset) +
         ", i32 0)\nstore <4 x i32> %v, ptr addrspace(1) %out";
}

TEST(Buffers, ReadZeroAndDropStoresOutOfRange) {
  EmulatorKernel load("gfx942", resource("%in", 24) + bufferLoad(16));
  EXPECT_EQ(load.run(), "");
  EXPECT_THAT(firstWords(load, 4), ElementsAre(4, 5, 0, 0));
  load.body = resource("%in", 24) + bufferLoad(-16);
  EXPECT_EQ(load.run(), "");
  EXPECT_THAT(firstWords(load, 4), ElementsAre(0, 0, 0, 0));

  EmulatorKernel store("gfx942", resource("%out", 6) + R"(
    %offset = mul i32 %tid, 2
    call void @llvm.amdgcn.raw.ptr.buffer.store(i16 7, ptr addrspace(8) %r, i32 %offset, i32 0, i32 0))");
  EXPECT_EQ(store.run(), "");
  EXPECT_THAT(firstWords(store, 3), ElementsAre(0x70007, 7, 0));
}

TEST(Buffers, WhatIsInRangeMustBeInsideTheOperand) {
  EXPECT_THAT(errorOf("gfx942", resource("%in", 1 << 20) + bufferLoad(16376)),
              HasSubstr("outside every operand"));
}

TEST(Buffers, WhatChipsDoDifferentlyIsAnError) {
  EXPECT_THAT(errorOf("gfx942", resource("%in", 22) + bufferLoad(16)), HasSubstr("straddles"));
  EXPECT_THAT(errorOf("gfx942", resource("%in", 64) + bufferLoad(0, 16)), HasSubstr("soffset"));
  EXPECT_THAT(errorOf("gfx942", resource("%in", 64, 0)), HasSubstr("flags 0x0"));
  EXPECT_THAT(errorOf("gfx1100", resource("%in", 64)), HasSubstr("flags 0x27000"));
  EXPECT_EQ(errorOf("gfx1201", resource("%in", 64, 0x31027000) + bufferLoad(0)), "");
}

TEST(MatrixInstructions, Rdna3NeedsEqualHalves) {
  EXPECT_THAT(errorOf("gfx1100", R"(
    %a = load <16 x i16>, ptr addrspace(1) %in.own, align 4
    call <8 x float> @llvm.amdgcn.wmma.f32.16x16x16.bf16(<16 x i16> %a, <16 x i16> %a, <8 x float> zeroinitializer))"),
              HasSubstr("lane 16 of wave 0 of block 0 gives a WMMA another A or B than lane 0"));
}

TEST(Refusals, NameWhatIsNotEmulated) {
  EXPECT_THAT(errorOf("sm_90a", "call void asm \"exit;\", \"\"()"),
              HasSubstr("runs 'exit;', which is not emulated"));
  EXPECT_THAT(errorOf("gfx942", "call i64 @llvm.amdgcn.s.memtime()"),
              HasSubstr("does not support the intrinsic llvm.amdgcn.s.memtime on gfx942"));
  EXPECT_THAT(errorOf("gfx942", kSignal), HasSubstr("llvm.amdgcn.s.barrier.signal on gfx942"));
  EXPECT_THAT(errorOf("sm_80", "call void asm \"exit;\", \"\"()"), HasSubstr("inline assembly"));
  EXPECT_THAT(errorOf("sm_80", "%p = alloca i32"), HasSubstr("'alloca'"));
  EXPECT_THAT(errorOf("sm_80", "atomicrmw add ptr addrspace(1) %out, i32 1 monotonic"),
              HasSubstr("'atomicrmw'"));
}

} // namespace
