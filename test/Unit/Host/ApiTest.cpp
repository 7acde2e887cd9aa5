//===- ApiTest.cpp - libgg as an embedder sees it -------------------------===//

#include "Scaling.h"

#include <atomic>
#include <csignal>
#include <fstream>
#include <thread>

using namespace gg;
using testing::HasSubstr;

namespace {

using Api = WithFolder;

Status compileText(const std::string &ir, const std::string &entry = "") {
  return Kernel::compile(ir, {"cpu", entry}).status();
}

TEST_F(Api, CompilesAndLaunches) {
  Result<Kernel> kernel = Kernel::compile(scalingIr(), {"cpu", ""});
  ASSERT_THAT(runScaling(kernel), succeeds());
  EXPECT_THAT(std::string(kernel->plan()), HasSubstr(R"("format_version":3,"target":"cpu")"));
}

TEST_F(Api, ALimitOnMultiprocessorsIsReadBack) {
  int32_t limit = 0;
  EXPECT_THAT(limitMultiprocessors(3), succeeds());
  EXPECT_THAT(limitMultiprocessors(-1), fails(GG_INVALID_ARGUMENT, "the limit is -1"));
  EXPECT_THAT(toStatus(ggGetMultiprocessorLimit(&limit)), succeeds());
  EXPECT_EQ(limit, 3);
  EXPECT_THAT(limitMultiprocessors(0), succeeds());
}

TEST_F(Api, NullPointersAreRefused) {
  GgKernel *kernel = nullptr;
  const auto refused = fails(GG_INVALID_ARGUMENT, "is null");
  EXPECT_THAT(toStatus(ggCompile(nullptr, 5, nullptr, &kernel)), refused);
  EXPECT_THAT(toStatus(ggCompile("", 0, nullptr, nullptr)), refused);
  EXPECT_THAT(toStatus(ggKernelLoad(nullptr, 0, nullptr, 0, &kernel)), refused);
  EXPECT_THAT(toStatus(ggLaunch(nullptr, nullptr, 0, {}, nullptr)), refused);
  EXPECT_THAT(toStatus(ggDeviceTarget({}, nullptr)), refused);
  EXPECT_EQ(ggKernelPlan(nullptr), nullptr);
  ggKernelDestroy(nullptr);
}

TEST_F(Api, OptionsOfAnotherReleaseAreTakenIfTheyAskForNothingNew) {
  struct {
    GgCompileOptions known;
    int64_t future;
  } options = {{sizeof(options), "cpu", nullptr, 0, 0}, 0};
  auto compile = [&] {
    const std::string ir = scalingIr();
    GgKernel *kernel = nullptr;
    Status status = toStatus(ggCompile(ir.data(), ir.size(), &options.known, &kernel));
    ggKernelDestroy(kernel);
    return status;
  };
  EXPECT_THAT(compile(), succeeds());
  options.future = 1;
  EXPECT_THAT(compile(), fails(GG_INVALID_ARGUMENT, "does not know"));
  options.known = {offsetof(GgCompileOptions, entry), "cpu", "not read", 1, 1};
  EXPECT_THAT(compile(), succeeds());
  options.known.size = 0;
  EXPECT_THAT(compile(), fails(GG_INVALID_ARGUMENT, "set it to the sizeof"));
}

TEST_F(Api, TheEntryPicksOneOfSeveralFunctions) {
  const std::string both = scalingIr("one") + scalingIr("two");
  EXPECT_THAT(runScaling(Kernel::compile(both, {"cpu", "two"})), succeeds());
  EXPECT_THAT(compileText(both), fails(GG_COMPILE_FAILED, "name one as the entry: one, two"));
  EXPECT_THAT(compileText(both, "six"), fails(GG_COMPILE_FAILED, "no function 'six'"));
  EXPECT_THAT(compileText(""), fails(GG_COMPILE_FAILED, "there is no func.func"));
}

TEST_F(Api, TextFromOtherEditorsCompiles) {
  std::string windows = "\xEF\xBB\xBF", wide = "\xFF\xFE";
  for (const char c : "// A comment.\n" + scalingIr()) {
    windows += c == '\n' ? "\r\n" : std::string(1, c);
    wide += {c, '\0'};
  }
  EXPECT_THAT(compileText(windows), succeeds());
  EXPECT_THAT(compileText(wide), succeeds());
}

TEST_F(Api, TextsPastALimitAreRefused) {
  EXPECT_THAT(compileText(scalingIr() + std::string(1 << 20, ' ')),
              fails(GG_COMPILE_FAILED, "limit of 1 MiB"));
  EXPECT_THAT(compileText("#a = " + std::string(100000, '[')),
              fails(GG_COMPILE_FAILED, "limit of 64 brackets"));
  EXPECT_THAT(compileText("// " + std::string(100, '[') + "\n" + scalingIr()), succeeds());
}

TEST_F(Api, TextsThatWouldHangOrExhaustTheParserAreRefused) {
  auto repeated = [](const std::string &part, int times) {
    std::string text;
    while (times-- > 0)
      text += part;
    return text;
  };
  for (const std::string &text : {
           "#a = " + std::string(1000000, '9'),
           "#a = 1." + std::string(1000000, '9'),
           "!a = tensor<" + repeated("1x", 500000) + "f32>",
           "#a = affine_map<(d) -> (" + repeated("- ", 500000) + "d)>",
           "#a = affine_set<(d) : (d >= 0, " + repeated("d floordiv 2 + ", 50000) + "d >= 0)>",
       })
    EXPECT_THAT(compileText(text), fails(GG_COMPILE_FAILED, "limit of 1024 characters"));
  for (const std::string &text : {
           "#a = dense<[" + repeated("1,", 99999) + "1]> : tensor<100000xi16777215>",
           "#a = array<ui16777208: " + repeated("1,", 99999) + "1>",
           std::string("func.return %a#2000000000 : i32"),
       })
    EXPECT_THAT(compileText(text), fails(GG_COMPILE_FAILED, "limit of 999"));

  std::string doubling = "!t0 = i1\n";
  for (int level = 0; level < 60; ++level)
    doubling += "!t" + std::to_string(level + 1) + " = tuple<" +
                repeated("!t" + std::to_string(level) + ", ", 2) + "i1>\n";
  EXPECT_THAT(compileText(doubling + "func.func @f(%a: !t60) -> i32 { return %a : !t60 }"),
              fails(GG_COMPILE_FAILED, "once its aliases are written out"));

  EXPECT_THAT(compileText("#map = affine_map<(d) -> (d)>\n!t = i1\nmodule { func.func private @f(" +
                          repeated("!t, ", 400) + "!t)\n" + scalingIr("maxi4096") + "}"),
              succeeds());
}

TEST_F(Api, ALocationIsNotAFileToQuote) {
  const std::string path = folder / "notes";
  std::ofstream(path) << "private words\n";
  const Status status = compileText("func.func @f() -> i32 { return loc(\"" + path + "\":1:1) }");
  EXPECT_THAT(status, fails(GG_COMPILE_FAILED, path + ":1:1"));
  EXPECT_THAT(status.message, testing::Not(HasSubstr("private words")));
}

TEST_F(Api, EachThreadHasItsOwnError) {
  ASSERT_THAT(Kernel::compile(scalingIr(), {"sm_1", ""}).status(),
              fails(GG_INVALID_ARGUMENT, "the targets are cpu, sm_80"));
  std::thread([] { EXPECT_THAT(compileText("?"), fails(GG_COMPILE_FAILED, "<ir>:1:1")); }).join();
  EXPECT_THAT(ggLastError(), HasSubstr("sm_1"));
}

TEST_F(Api, ThreadsCompileLinkAndLaunchAtOnce) {
  const Result<Kernel> shared = Kernel::compile(scalingIr(), {"cpu", ""});
  std::vector<std::thread> threads;
  for (const char *target : {"cpu", "gfx942", "sm_80", "gfx1201", "cpu", "gfx942"})
    threads.emplace_back([&shared, target, name = "f" + std::to_string(threads.size())] {
      EXPECT_THAT(Kernel::compile(scalingIr(name), {target, ""}).status(), succeeds());
      EXPECT_THAT(compileAndRun("same"), succeeds());
      for (int launches = 0; launches < 100; ++launches)
        EXPECT_THAT(runScaling(shared), succeeds());
    });
  for (std::thread &thread : threads)
    thread.join();
}

TEST_F(Api, AChildForkedAmidCompilesCanCompileAndLaunch) {
  const Result<Kernel> inherited = Kernel::compile(scalingIr(), {"cpu", ""});
  std::atomic<bool> done{false};
  std::thread busy([&] {
    for (int round = 0; !done; ++round)
      EXPECT_THAT(compileAndRun("busy" + std::to_string(round)), succeeds());
  });
  for (int round = 0; round < 4; ++round)
    expectSuccessOf(startChild([&] {
      EXPECT_THAT(runScaling(inherited), succeeds());
      EXPECT_THAT(compileAndRun("child" + std::to_string(round)), succeeds());
    }));
  done = true;
  busy.join();
}

TEST_F(Api, TheHostKeepsItsSignalHandlers) {
  expectSuccessOf(startChild([] {
    EXPECT_THAT(Kernel::compile(scalingIr(), {"gfx942", ""}).status(), succeeds());
    EXPECT_THAT(Kernel::compile(scalingIr(), {"sm_80", ""}).status(), succeeds());
    for (const int number : {SIGINT, SIGTERM, SIGSEGV, SIGABRT, SIGUSR1}) {
      const auto handler = std::signal(number, SIG_DFL);
      EXPECT_TRUE(handler == SIG_DFL || handler == SIG_IGN) << strsignal(number);
    }
  }));
}

TEST_F(Api, ACallCompilesOnceAndDefersItsFailure) {
  const std::string ir = scalingIr("called");
  Scaling good, bad;
  ggCall(ir.c_str(), good.buffers, 4, sizeof(good.y));
  EXPECT_THAT(synchronize(), succeeds());
  EXPECT_TRUE(good.isRight());

  std::filesystem::remove_all(cache);
  bad.ends[1] = 3;
  std::fill(std::begin(bad.y), std::end(bad.y), 1);
  ggCall(ir.c_str(), bad.buffers, 4, sizeof(bad.y));
  EXPECT_THAT(bad.y, testing::Each(testing::IsNan()));
  EXPECT_THAT(synchronize(), fails(GG_INVALID_OFFSETS, "offset 3 of group 1"));
  EXPECT_THAT(synchronize(), succeeds());
  EXPECT_FALSE(std::filesystem::exists(cache));
}

TEST_F(Api, ADeferredFailureStaysWithItsThread) {
  Scaling failed;
  ggCall("?", failed.buffers, 4, sizeof(failed.y));
  std::thread([] { EXPECT_THAT(compileAndRun(), succeeds()); }).join();
  EXPECT_THAT(compileAndRun(), fails(GG_COMPILE_FAILED, "<ir>:1:1"));
}

TEST_F(Api, AFailedCallMakesNanOfEachResult) {
  float first[2] = {}, kept[2] = {}, second[2] = {};
  const GgBuffer buffers[] = {{first, 1, {2}, {1}}, {kept, 1, {2}, {1}}, {second, 1, {2}, {1}}};
  const size_t bytes[] = {sizeof(first), 0, sizeof(second)};
  ggCallMany("?", buffers, 3, bytes);
  EXPECT_THAT(first, testing::Each(testing::IsNan()));
  EXPECT_THAT(kept, testing::Each(0));
  EXPECT_THAT(second, testing::Each(testing::IsNan()));
  EXPECT_THAT(synchronize(), fails(GG_COMPILE_FAILED, "error"));
}

} // namespace
