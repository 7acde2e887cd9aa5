//===- SequenceTest.cpp - Workspaces, and the plans of programs -----------===//

#include "Matchers.h"
#include "gg/Runtime/Program.h"

#include <cstring>
#include <map>
#include <random>

using namespace gg;

namespace {

/// Adds one to each byte of a vector, into another. Past the end of the input it reads zeros.
void increment(const void *block, int32_t, int32_t, void *) {
  struct {
    const unsigned char *from;
    unsigned char *to;
    int32_t read, written;
  } given{};
  std::memcpy(&given, block, sizeof(given));
  for (int index = 0; index < given.written; ++index)
    given.to[index] = 1 + (index < given.read ? given.from[index] : 0);
}

LaunchPlan incrementPlan() {
  using Kind = ArgumentPlan::Kind;
  LaunchPlan plan;
  plan.target = "cpu";
  plan.entry = "increment";
  plan.buffers = {{"from", "i8", BufferPlan::Access::Read, {{-1, "_"}}},
                  {"to", "i8", BufferPlan::Access::Write, {{-1, "_"}}}};
  plan.arguments = {
      {Kind::Address, 0, 0}, {Kind::Address, 8, 1}, {Kind::Size, 16, 0}, {Kind::Size, 20, 1}};
  plan.argumentBytes = 24;
  return plan;
}

std::shared_ptr<const CompiledKernel> incrementKernel() {
  return std::make_shared<CompiledKernel>(incrementPlan(), makeCpuExecutable(increment, nullptr));
}

GgBuffer vectorOf(int64_t length, void *data = nullptr) { return {data, 1, {length}, {1}}; }

/// Few rows take two steps, and many take three, through temporaries of twice the length.
ProgramPlan chainPlan() {
  ProgramPlan plan;
  plan.interface.target = "cpu";
  plan.interface.buffers = incrementPlan().buffers;
  plan.kernels = {incrementPlan()};
  plan.rows = {0, 0};
  const TemporaryPlan twice = {"i8", {{0, 0, 2, 1}}, 0};
  auto step = [](int from, int to) { return StepPlan{0, {{from, {0}}, {to, {0}}}}; };
  plan.variants = {{4, {twice}, {step(0, 2), step(2, 1)}},
                   {kMaxExtent, {twice, twice}, {step(0, 2), step(2, 3), step(3, 1)}}};
  return plan;
}

TEST(Sequence, TemporariesThatShareMemoryNeverMeet) {
  std::mt19937 random(7); // NOLINT(*-msc51-cpp, *-random-generator-seed): it is to repeat.
  const auto kernel = incrementKernel();
  constexpr int kResults = 4, kTemporaries = 12, kLength = 16;
  for (int round = 0; round < 200; ++round) {
    Sequence sequence({});
    std::vector<Sequence::View> made = {{sequence.addGiven("x"), vectorOf(kLength)}};
    for (int result = 0; result < kResults; ++result)
      sequence.addGiven("y");
    std::vector<int> depths = {0}, wanted;
    size_t total = 0;
    while (made.size() <= kTemporaries) {
      const size_t source = random() % made.size();
      made.push_back(*sequence.addTemporary(vectorOf(kLength + int(random() % 2000)), 8, 0));
      total += size_t(made.back().buffer.sizes[0]) + 255;
      depths.push_back(depths[source] + 1);
      ASSERT_THAT(sequence.add(kernel, {made[source], made.back()}), succeeds());
    }
    for (int result = 1; result <= kResults; ++result) {
      const size_t source = random() % made.size();
      wanted.push_back(depths[source] + 1);
      ASSERT_THAT(sequence.add(kernel, {made[source], {result, vectorOf(kLength)}}), succeeds());
    }
    sequence.placeTemporaries();
    EXPECT_LT(sequence.workspaceBytes(), total);

    unsigned char given[1 + kResults][kLength] = {};
    void *addresses[] = {given[0], given[1], given[2], given[3], given[4]};
    ASSERT_THAT(sequence.run(addresses, std::size(addresses), nullptr, 0, nullptr), succeeds());
    for (int result = 0; result < kResults; ++result)
      EXPECT_THAT(given[1 + result], testing::Each(wanted[result]));
  }
}

TEST(Sequence, AChainNeedsTwoTemporariesAtOnce) {
  Sequence sequence({});
  Sequence::View last = {sequence.addGiven("x"), vectorOf(1024)};
  for (int step = 0; step < 9; ++step) {
    const Sequence::View next = *sequence.addTemporary(vectorOf(1024), 8, 0);
    ASSERT_THAT(sequence.add(incrementKernel(), {std::exchange(last, next), next}), succeeds());
  }
  sequence.placeTemporaries();
  EXPECT_EQ(sequence.workspaceBytes(), 2048U);
}

TEST(Program, TheRowsChooseAVariant) {
  const Program program(*programFromJson(toJson(chainPlan())), {incrementKernel()});
  for (const auto &[rows, steps] : {std::pair(1, 2), {4, 2}, {5, 3}}) {
    unsigned char x[8] = {}, y[8] = {};
    const GgBuffer buffers[] = {vectorOf(rows, x), vectorOf(rows, y)};
    ASSERT_THAT(program.launch(buffers, 2, {}, nullptr), succeeds());
    EXPECT_EQ(y[rows - 1], steps);
    EXPECT_EQ(y[rows], 0);
  }
}

TEST(Program, ARunChecksWhatItIsGiven) {
  const Program program(chainPlan(), {incrementKernel()});
  const GgBuffer buffers[] = {vectorOf(8), vectorOf(8)};
  Result<Sequence> sequence = program.bind(buffers, 2, {});
  alignas(16) unsigned char x[8] = {}, y[8] = {}, room[1024];
  auto run = [&](std::vector<void *> addresses, void *workspace, size_t bytes) {
    return sequence->run(addresses.data(), addresses.size(), workspace, bytes, nullptr);
  };
  EXPECT_THAT(run({x}, room, 1024), fails(GG_INVALID_ARGUMENT, "takes 2 addresses, not 1"));
  EXPECT_THAT(run({x, nullptr}, room, 1024), fails(GG_INVALID_ARGUMENT, "to: the address is null"));
  EXPECT_THAT(run({x, y}, room, 511), fails(GG_INVALID_ARGUMENT, "needs 512"));
  EXPECT_THAT(run({x, y}, room + 1, 512), fails(GG_INVALID_ARGUMENT, "not aligned"));
  EXPECT_EQ(y[0], 0);
  EXPECT_THAT(run({x, y}, room, 512), succeeds());
  EXPECT_EQ(y[0], 3);
}

TEST(Sequence, AResultMayTakeAnArgumentsPlaceOnlyAfterItsLastUse) {
  for (const bool direct : {false, true}) {
    Sequence sequence({});
    const Sequence::View from = {sequence.addGiven("from"), vectorOf(8)};
    const Sequence::View to = {sequence.addGiven("to"), vectorOf(8)};
    const Sequence::View between = direct ? from : *sequence.addTemporary(vectorOf(8), 8, 0);
    if (!direct)
      ASSERT_THAT(sequence.add(incrementKernel(), {from, between}), succeeds());
    ASSERT_THAT(sequence.add(incrementKernel(), {between, to}), succeeds());
    sequence.placeTemporaries();
    unsigned char x[8] = {};
    void *addresses[] = {x, x};
    const Status status = sequence.run(addresses, 2, nullptr, 0, nullptr);
    if (direct)
      EXPECT_THAT(status, fails(GG_INVALID_ARGUMENT, "may not overlap from"));
    EXPECT_EQ(x[0], direct ? 0 : 2);
  }
}

TEST(Program, AnAllocatorGetsEachTemporaryBack) {
  struct Ledger {
    std::string log;
    size_t refused = 0;
    alignas(16) unsigned char room[4][256] = {};
  } ledger;
  const GgAllocator allocator = {&ledger,
                                 [](void *context, size_t index, size_t) -> void * {
                                   auto &own = *static_cast<Ledger *>(context);
                                   own.log += "+" + std::to_string(index);
                                   return index == own.refused ? nullptr : own.room[index];
                                 },
                                 [](void *context, size_t index, void *) {
                                   static_cast<Ledger *>(context)->log +=
                                       "-" + std::to_string(index);
                                 }};
  const GgBuffer buffers[] = {vectorOf(8), vectorOf(8)};
  Result<Sequence> sequence = Program(chainPlan(), {incrementKernel()}).bind(buffers, 2, {});
  void *addresses[] = {ledger.room[0], nullptr};
  EXPECT_THAT(sequence->run(addresses, 2, allocator, nullptr), succeeds());
  EXPECT_EQ(std::exchange(ledger.log, ""), "+2+3-2+1-3");
  EXPECT_EQ(ledger.room[1][7], 3);
  ledger.refused = 3;
  EXPECT_THAT(sequence->run(addresses, 2, allocator, nullptr),
              fails(GG_DEVICE_FAILED, "no memory"));
  EXPECT_EQ(ledger.log, "+2+3-2");
}

TEST(Program, APlanIsReadBackAndItsIndicesAreChecked) {
  const std::string text = toJson(chainPlan());
  EXPECT_EQ(toJson(*programFromJson(text)), text);
  const std::map<std::string, std::string> damage = {
      {R"("kernel":0)", R"("kernel":1)"},
      {R"("tensor":2)", R"("tensor":3)"},
      {R"("dims":[0])", R"("dims":[1])"},
      {R"("over":1)", R"("over":0)"},
      {R"("times":2,"buffer":0)", R"("times":2,"buffer":2)"},
      {R"([{"type":"i8")", R"([{"type":"f32")"}};
  for (const auto &[right, wrong] : damage) {
    std::string damaged = text;
    damaged.replace(damaged.find(right), right.size(), wrong);
    EXPECT_THAT(programFromJson(damaged).status(),
                fails(GG_INVALID_ARGUMENT, "invalid launch plan"))
        << wrong;
  }
}

} // namespace
