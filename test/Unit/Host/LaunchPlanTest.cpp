//===- LaunchPlanTest.cpp - The plan's stored form ------------------------===//

#include "Plans.h"

using namespace gg;

namespace {

/// As the first release wrote it. Every later one must read it.
constexpr std::string_view kVersion1 =
    R"({"format_version":1,"target":"sm_90a","entry":"k","buffers":[)"
    R"({"name":"result","type":"bf16","access":"read_write","shape":[{"symbol":"M","size":-1},)"
    R"({"symbol":"N","size":64}],"contiguous_dim":1,"alignment":16,"max_stride_bytes":4096},)"
    R"({"name":"unused"},)"
    R"({"name":"offsets","type":"i64","access":"read","shape":[{"symbol":"G","size":8}],)"
    R"("contiguous_dim":0,"alignment":8,"max_stride_bytes":8}],)"
    R"("offsets":{"buffer":2,"rule":"zero_tail","symbol":"M"},"argument_bytes":256,"arguments":[)"
    R"({"kind":"address","offset":0,"buffer":2},{"kind":"stride","offset":8,"buffer":0,"dim":0},)"
    R"({"kind":"size","offset":16,"buffer":0,"dim":1},{"kind":"blocks","offset":20},)"
    R"({"kind":"fault","offset":24},)"
    R"({"kind":"tensor_map","offset":128,"buffer":0,"box_columns":64,"box_rows":8,"ragged":true}],)"
    R"("threads":384,"cluster_blocks":2,"blocks_per_multiprocessor":1,"shared_bytes":1024,)"
    R"("dependent_launch":true})";

/// With each field that version 2 added.
constexpr std::string_view kVersion2 =
    R"({"format_version":2,"target":"cpu","entry":"k","buffers":[)"
    R"({"name":"lhs","type":"f4E2M1FN","access":"read","shape":[{"symbol":"_","size":-1},)"
    R"({"symbol":"K","size":-1}],"contiguous_dim":1,"alignment":16,"max_stride_bytes":4096},)"
    R"({"name":"result","type":"f32","access":"write","shape":[{"symbol":"G","size":8},)"
    R"({"symbol":"K","size":-1,"block":32}],"contiguous_dim":1,"alignment":16,)"
    R"("max_stride_bytes":4096,"separate":true},)"
    R"({"name":"offsets","type":"i32","access":"read","shape":[{"symbol":"G","size":8}],)"
    R"("contiguous_dim":0,"alignment":1,"max_stride_bytes":8}],)"
    R"("offsets":{"buffer":2,"rule":"cover","symbol":"K","multiple":32},"argument_bytes":128,)"
    R"("arguments":[)"
    R"({"kind":"tensor_map","offset":0,"buffer":0,"box_columns":256,"box_rows":8,"ragged":false}],)"
    R"("threads":1,"cluster_blocks":1,"blocks_per_multiprocessor":1,"shared_bytes":0,)"
    R"("dependent_launch":false})";

std::string upgraded(std::string_view stored) {
  std::string text(stored);
  text[text.find(':') + 1] = '3';
  return text;
}

void expectRefusal(std::string_view from, std::string_view to, const std::string &words,
                   std::string_view sound = kVersion1) {
  std::string text(sound);
  text.replace(text.find(from), from.size(), to);
  EXPECT_THAT(planFromJson(text).status(), fails(GG_INVALID_ARGUMENT, words));
}

TEST(LaunchPlan, Version1IsRead) {
  Result<LaunchPlan> plan = planFromJson(kVersion1);
  ASSERT_THAT(plan.status(), succeeds());
  EXPECT_EQ(plan->buffers[0].access, BufferPlan::Access::ReadWrite);
  EXPECT_EQ(plan->offsets->rule, OffsetsPlan::Rule::ZeroTail);
  EXPECT_EQ(plan->arguments.back().boxRows, 8);
  EXPECT_EQ(toJson(*plan), upgraded(kVersion1));
}

TEST(LaunchPlan, Version2IsRead) {
  Result<LaunchPlan> plan = planFromJson(kVersion2);
  ASSERT_THAT(plan.status(), succeeds());
  EXPECT_EQ(toJson(*plan), upgraded(kVersion2));
}

TEST(LaunchPlan, Version3IsReadAndWrittenBack) {
  std::string text = upgraded(kVersion2);
  text.insert(text.find(R"("buffers")"), R"("extensions":["sse4.1","avx"],"sealed":true,)");
  Result<LaunchPlan> plan = planFromJson(text);
  ASSERT_THAT(plan.status(), succeeds());
  EXPECT_EQ(toJson(*plan), text);
  expectRefusal("\"avx\"", "3", "extensions must be a list of names", text);
}

/// Stored binaries hold such names, so no release may compute another.
TEST(LaunchPlan, ASealDependsOnlyOnWhatThePlanSays) {
  EXPECT_EQ(sealOf(R"({"a":1,"b":[true]})"), "gg$plan$9000422212073233173");
  EXPECT_EQ(sealOf("\xEF\xBB\xBF{ \"b\": [true],\r\n \"a\": 1 }"), sealOf(R"({"a":1,"b":[true]})"));
}

TEST(LaunchPlan, AnUnsealedPlanThatLacksAnArgumentIsRefused) {
  const LaunchPlan whole = *planFromJson(kVersion1);
  EXPECT_THAT(checkPair(ProgramPlan::of(whole), kVersion1, ""), succeeds());
  for (const int index : {0, 1, 2, 5}) { // The others leave only what might be padding.
    LaunchPlan plan = whole;
    plan.arguments.erase(plan.arguments.begin() + index);
    EXPECT_THAT(checkPair(ProgramPlan::of(plan), toJson(plan), ""),
                fails(GG_INVALID_ARGUMENT, "lacks the argument"));
  }
}

TEST(LaunchPlan, BlocksTablesAndBoxesMustMakeSense) {
  auto refused = [](auto... arguments) { expectRefusal(arguments..., kVersion2); };
  refused("\"block\":32", "\"block\":0", "shape[1].block must be an integer from 1");
  refused("-1}],", "-1,\"block\":2}],", "hold the symbol K only in blocks");
  refused("\"K\",\"multiple", "\"_\",\"multiple", "is the symbol of no dimension");
  refused("multiple\":32", "multiple\":48", "must be a power of two");
  refused("multiple\":32", "multiple\":256", "from 1 to 128");
  refused("columns\":256", "columns\":32", "rows of 32, 64 or 128 bytes");
  refused("0,\"box_columns\":256", "1,\"box_columns\":32", "cannot describe");
  refused("bytes\":8}", "bytes\":8,\"separate\":true}", "separate needs a first dimension");
}

TEST(LaunchPlan, AByteOrderMarkAndLineEndsAreAllowed) {
  EXPECT_THAT(planFromJson("\xEF\xBB\xBF\r\n" + std::string(kVersion1) + "\r\n").status(),
              succeeds());
}

TEST(LaunchPlan, WhatALaterReleaseWroteIsRefused) {
  expectRefusal("version\":1", "version\":4", "format_version is 4");
  expectRefusal("\"threads\"", "\"scratch\":1,\"threads\"", "scratch is not a known field");
  expectRefusal("\"blocks\"", "\"clock\"", "arguments[3].kind must be one of");
}

TEST(LaunchPlan, WhatWouldLeadOutOfBoundsIsRefused) {
  expectRefusal("\"buffer\":2}", "\"buffer\":3}", "arguments[0].buffer must be an integer from 0");
  expectRefusal("\"buffer\":2}", "\"buffer\":1}", "names an unused buffer");
  expectRefusal("\"dim\":1}", "\"dim\":2}", "arguments[2].dim");
  expectRefusal("\"offset\":128", "\"offset\":192", "past argument_bytes");
  expectRefusal("\"offset\":20", "\"offset\":16", "overlaps another field");
  expectRefusal("\"offset\":24", "\"offset\":28", "is misaligned");
  expectRefusal("\"i64\"", "\"f32\"", "must name a vector of i32 or i64");
  expectRefusal("\"alignment\":16", "\"alignment\":24", "must be a power of two");
  expectRefusal("384", "18446744073709551615", "threads must be an integer");
  expectRefusal("\"k\"", "\"k\\u0000\"", "entry must be a string of letters");
}

TEST(LaunchPlan, EveryTruncationIsRefused) {
  for (size_t length = 0; length < kVersion1.size(); ++length)
    ASSERT_THAT(planFromJson(kVersion1.substr(0, length)).status(),
                fails(GG_INVALID_ARGUMENT, "invalid launch plan"));
}

TEST(LaunchPlan, TextsPastALimitAreRefused) {
  EXPECT_THAT(planFromJson(std::string(kMaxPlanBytes + 1, ' ')).status(),
              fails(GG_INVALID_ARGUMENT, "limit of 1 MiB"));
  EXPECT_THAT(planFromJson(std::string(kMaxPlanBytes, '[')).status(),
              fails(GG_INVALID_ARGUMENT, "nested too deeply"));
}

} // namespace
