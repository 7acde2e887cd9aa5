//===- Scaling.h - A tiny kernel whose result is easy to check --*- C++ -*-===//

#ifndef GG_TEST_UNIT_HOST_SCALING_H
#define GG_TEST_UNIT_HOST_SCALING_H

#include "Matchers.h"
#include "gg/Kernel.h"

#include <cmath>
#include <filesystem>
#include <sys/wait.h>
#include <unistd.h>

namespace gg {

/// Each name makes a different text, and so a different entry in the cache.
inline std::string scalingIr(const std::string &name = "scale") {
  return "func.func @" + name + R"((%x: tensor<?x4xf32>, %w: tensor<2x4x4xf32>,
    %ends: tensor<2xi32>) -> tensor<?x4xf32> {
  %y = grouped_mm.matmul %x, %w offsets %ends : tensor<2xi32> {expected_rows = 2}
      : tensor<?x4xf32>, tensor<2x4x4xf32> -> tensor<?x4xf32>
  return %y : tensor<?x4xf32>
}
)";
}

/// As --gg-lower-to-runtime-calls writes it.
inline std::string anyLayoutIr() {
  std::string ir = scalingIr();
  return ir.insert(ir.find('{'), "attributes {gg.any_layout} ") + R"(loc("layer.mlir":9:8))";
}

/// The first group doubles its row, and the second triples it.
struct Scaling {
  Scaling() {
    for (int i = 0; i < 4; ++i) {
      w[0][i][i] = 2;
      w[1][i][i] = 3;
    }
    std::fill(std::begin(y), std::end(y), NAN);
  }
  Scaling(const Scaling &) = delete;

  bool isRight() const {
    const float right[] = {2, 4, 6, 8, 15, 18, 21, 24};
    return std::equal(std::begin(y), std::end(y), right);
  }

  alignas(16) float x[8] = {1, 2, 3, 4, 5, 6, 7, 8};
  alignas(16) float w[2][4][4] = {};
  alignas(16) float y[8];
  int32_t ends[2] = {1, 2};
  const GgBuffer buffers[4] = {packed(x, {2, 4}), packed(w, {2, 4, 4}), packed(ends, {2}),
                               packed(y, {2, 4})};
};

inline Status runScaling(Result<Kernel> kernel) {
  GG_TRY(kernel.status());
  Scaling scaling;
  GG_TRY(kernel->launch(scaling.buffers, 4));
  return scaling.isRight() ? Status() : Status{GG_INTERNAL, "the result is wrong"};
}

inline Status compileAndRun(const std::string &name = "scale") {
  return runScaling(Kernel::compile(scalingIr(name), {"cpu", ""}));
}

/// Gives a test a folder of its own, with the cache in it.
class WithFolder : public testing::Test {
protected:
  WithFolder() {
    std::string pattern = testing::TempDir() + "gg test XXXXXX";
    folder = mkdtemp(pattern.data());
    cache = folder / "cache";
    for (const char *name : {"GG_CACHE_MAX_MB", "GG_DUMP_DIR", "GG_PTXAS", "GG_TARGET"})
      unsetenv(name);
    setenv("GG_CACHE_DIR", cache.c_str(), 1);
  }
  ~WithFolder() override { std::filesystem::remove_all(folder); }

  /// Runs expectations in a new process, which has had no warning yet.
  template <typename Body>
  static pid_t startChild(Body body) {
    std::fflush(nullptr);
    const pid_t child = fork();
    if (child != 0)
      return child;
    alarm(300);
    body();
    std::fflush(nullptr);
    _exit(HasFailure());
  }

  static void expectSuccessOf(pid_t child) {
    int status = -1;
    EXPECT_EQ(waitpid(child, &status, 0), child);
    EXPECT_EQ(status, 0);
  }

  static void expectOneWarning(const std::string &words) {
    const char *warning = ggTakeWarning();
    EXPECT_THAT(warning, testing::HasSubstr(words));
    EXPECT_STREQ(ggTakeWarning(), nullptr);
  }

  std::filesystem::path folder, cache;
};

} // namespace gg

#endif // GG_TEST_UNIT_HOST_SCALING_H
