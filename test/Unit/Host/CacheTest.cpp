//===- CacheTest.cpp - The disk cache, through the API --------------------===//

#include "Scaling.h"

#include <csignal>
#include <fstream>
#include <sys/resource.h>

using namespace gg;
namespace fs = std::filesystem;

namespace {

constexpr uid_t kNobody = 65534;

class Cache : public WithFolder {
protected:
  /// Whether the cache answered.
  static bool hits(const std::string &name = "scale", const CompileOptions &options = {"cpu", ""}) {
    int64_t before = 0, after = 0;
    ggCacheInfo(nullptr, &before);
    Result<Kernel> kernel = Kernel::compile(scalingIr(name), options);
    EXPECT_THAT(options.target == "cpu" ? runScaling(kernel) : kernel.status(), succeeds());
    ggCacheInfo(nullptr, &after);
    return after > before;
  }

  std::vector<fs::path> entries() const { return {fs::directory_iterator(cache), {}}; }

  /// `prepare` makes the cache unusable. Kernels must still compile, with one warning in all.
  template <typename Prepare>
  static void expectWorkAround(Prepare prepare, const std::string &words) {
    expectSuccessOf(startChild([&] {
      prepare();
      EXPECT_FALSE(hits());
      expectOneWarning(words);
      EXPECT_FALSE(hits());
      EXPECT_STREQ(ggTakeWarning(), nullptr);
    }));
  }
};

TEST_F(Cache, AnotherProcessFindsAKernel) {
  expectSuccessOf(startChild([] { EXPECT_FALSE(hits()); }));
  EXPECT_TRUE(hits());
  EXPECT_EQ(fs::status(cache).permissions(), fs::perms::owner_all);
}

TEST_F(Cache, TheKeyHasTheTextTheTargetAndTheOptions) {
  const CompileOptions variants[] = {{"cpu", ""},
                                     {"cpu", "", false, /*keepPadding=*/true},
                                     {"gfx942", ""},
                                     {"gfx942", "", /*emulate=*/true},
                                     {"gfx90a", ""}};
  for (const CompileOptions &options : variants)
    EXPECT_FALSE(hits("scale", options));
  for (const CompileOptions &options : variants)
    EXPECT_TRUE(hits("scale", options));
  EXPECT_FALSE(hits("other"));
}

TEST_F(Cache, TheKeyHasTheAssembler) {
  const fs::path ptxas = folder / "ptxas";
  auto install = [&](const char *script) {
    std::ofstream(ptxas) << script;
    fs::permissions(ptxas, fs::perms::owner_all);
    setenv("GG_PTXAS", ptxas.c_str(), 1);
  };
  // The fifth argument is the output, and the runtime takes PTX in a cubin's place.
  install("#!/bin/sh\ncp \"$6\" \"$5\"\n");
  EXPECT_FALSE(hits("scale", {"sm_80", ""}));
  EXPECT_TRUE(hits("scale", {"sm_80", ""}));
  install("#!/bin/sh\n# A new release.\ncp \"$6\" \"$5\"\n");
  EXPECT_FALSE(hits("scale", {"sm_80", ""}));
}

TEST_F(Cache, WhatAFailingAssemblerLeftIsNotKept) {
  expectSuccessOf(startChild([&] {
    setenv("GG_PTXAS", "/bin/false", 1);
    EXPECT_FALSE(hits("scale", {"sm_80", ""}));
    expectOneWarning("leaving PTX for the driver");
    EXPECT_TRUE(entries().empty());
  }));
}

TEST_F(Cache, EightProcessesStartCold) {
  std::vector<pid_t> children(8);
  for (pid_t &child : children)
    child = startChild([] {
      hits();
      EXPECT_STREQ(ggTakeWarning(), nullptr);
    });
  for (const pid_t child : children)
    expectSuccessOf(child);
  EXPECT_EQ(entries().size(), 1U);
  EXPECT_TRUE(hits());
}

TEST_F(Cache, ADamagedEntryIsRebuilt) {
  ASSERT_FALSE(hits());
  const fs::path entry = entries().at(0);
  const auto size = std::streamoff(fs::file_size(entry));
  for (const std::streamoff kept : {std::streamoff(0), std::streamoff(20), size - 1}) {
    fs::resize_file(entry, kept);
    EXPECT_FALSE(hits());
    EXPECT_TRUE(hits());
  }
  {
    std::fstream file(entry, std::ios::in | std::ios::out | std::ios::binary);
    const int byte = file.seekg(size - 100).get();
    file.seekp(size - 100).put(char(byte ^ 1));
  }
  EXPECT_FALSE(hits());
  EXPECT_TRUE(hits());
}

TEST_F(Cache, AnEntryUnderAnotherKeysNameIsNotUsed) {
  ASSERT_FALSE(hits("one"));
  ASSERT_FALSE(hits("two"));
  const std::vector<fs::path> both = entries();
  fs::copy_file(both.at(0), both.at(1), fs::copy_options::overwrite_existing);
  EXPECT_NE(hits("one"), hits("two"));
}

TEST_F(Cache, AnEntryThatOthersCanWriteIsReplaced) {
  ASSERT_FALSE(hits());
  fs::permissions(entries().at(0), fs::perms::others_write, fs::perm_options::add);
  EXPECT_FALSE(hits());
  EXPECT_TRUE(hits());
}

TEST_F(Cache, AFolderThatOthersCanWriteIsNotTrusted) {
  ASSERT_FALSE(hits());
  for (const fs::perms others : {fs::perms::group_write, fs::perms::others_write})
    expectWorkAround([&] { fs::permissions(cache, fs::perms::owner_all | others); }, "not trusted");
}

TEST_F(Cache, AReadOnlyFolderCostsOneWarningAndIsStillRead) {
  ASSERT_FALSE(hits("stored"));
  const auto readable = fs::perms(0555);
  fs::permissions(entries().at(0), readable);
  fs::permissions(cache, readable);
  fs::permissions(folder, fs::perms(0755));
  expectWorkAround(
      [] {
        // Permissions do not bind root.
        ASSERT_TRUE(geteuid() != 0 || setuid(kNobody) == 0);
        EXPECT_TRUE(hits("stored"));
      },
      "Permission denied");
  fs::permissions(cache, fs::perms::owner_all);
}

TEST_F(Cache, AWriteThatRunsOutOfRoomCostsOneWarningAndLeavesNothing) {
  expectWorkAround(
      [] {
        std::signal(SIGXFSZ, SIG_IGN);
        const rlimit limit{100, 100};
        setrlimit(RLIMIT_FSIZE, &limit);
      },
      "File too large");
  EXPECT_TRUE(entries().empty());
}

TEST_F(Cache, BadSettingsCostOneWarning) {
  expectWorkAround([] { setenv("GG_CACHE_MAX_MB", "1GB", 1); }, "'1GB', not a whole number");
  expectWorkAround([&] { std::ofstream(cache) << "a file"; }, "Not a directory");
}

TEST_F(Cache, WhatWasUsedLongestAgoGoesFirstAndOtherFilesStay) {
  setenv("GG_CACHE_MAX_MB", "1", 1);
  ASSERT_FALSE(hits("used"));
  const auto now = fs::file_time_type::clock::now();
  fs::last_write_time(entries().at(0), now - std::chrono::hours(9));
  auto plant = [&](const std::string &name, int hours) {
    std::ofstream(cache / name) << std::string(600 << 10, 'x');
    fs::last_write_time(cache / name, now - std::chrono::hours(hours));
    return cache / name;
  };
  const fs::path notes = plant("notes.kernel", 4);
  const fs::path abandoned = plant(std::string(64, 'a') + ".kernel.1234", 3);
  const fs::path older = plant(std::string(64, 'b') + ".kernel", 2);
  const fs::path newer = plant(std::string(64, 'c') + ".kernel", 1);
  ASSERT_TRUE(hits("used"));
  ASSERT_FALSE(hits("new"));
  EXPECT_FALSE(fs::exists(abandoned) || fs::exists(older));
  EXPECT_TRUE(fs::exists(notes) && fs::exists(newer));
  EXPECT_TRUE(hits("used"));
}

TEST_F(Cache, ALimitOfZeroSwitchesItOff) {
  setenv("GG_CACHE_MAX_MB", "0", 1);
  EXPECT_FALSE(hits());
  EXPECT_FALSE(fs::exists(cache));
}

TEST_F(Cache, ByDefaultItIsInTheUsersCacheFolder) {
  expectSuccessOf(startChild([&] {
    unsetenv("GG_CACHE_DIR");
    setenv("XDG_CACHE_HOME", (folder / "xdg").c_str(), 1);
    setenv("HOME", folder.c_str(), 1);
    EXPECT_FALSE(hits());
    unsetenv("XDG_CACHE_HOME");
    EXPECT_FALSE(hits());
  }));
  EXPECT_FALSE(fs::is_empty(folder / "xdg/gg"));
  EXPECT_FALSE(fs::is_empty(folder / ".cache/gg"));
}

} // namespace
