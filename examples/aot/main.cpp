// Runs what gg-compile made of gradient.mlir. It links the runtime alone: no LLVM, no MLIR.

#include <gg/Kernel.h>

#include <fstream>
#include <iostream>
#include <sstream>

static gg::Result<std::string> read(const std::string &path) {
  const std::ifstream file(path, std::ios::binary);
  std::ostringstream contents;
  if (!(contents << file.rdbuf()))
    return gg::invalidArgument("cannot read " + path);
  return contents.str();
}

static gg::Status run(const std::string &path) {
  gg::Result<std::string> binary = read(path), plan = read(path + ".json");
  GG_TRY(binary.status());
  GG_TRY(plan.status());
  gg::Result<gg::Kernel> kernel = gg::Kernel::load(*plan, *binary);
  GG_TRY(kernel.status());

  // Three tokens: two for the first expert, none for the second, and one for the third.
  alignas(16) const float x[3][4] = {{1, 0, 0, 0}, {2, 0, 0, 0}, {3, 0, 0, 0}};
  alignas(16) const float dy[3][4] = {{1, 1, 1, 1}, {1, 2, 3, 4}, {5, 6, 7, 8}};
  const int32_t ends[3] = {2, 2, 3};
  alignas(16) float dw[3][4][4];

  const GgBuffer transposed = {const_cast<float *>(x[0]), 2, {4, 3}, {1, 4}};
  GG_TRY(kernel->launch(
      {transposed, gg::packed(dy, {3, 4}), gg::packed(ends, {3}), gg::packed(dw, {3, 4, 4})}));
  GG_TRY(gg::synchronize());
  for (const auto &expert : dw) {
    const float *row = expert[0];
    std::cout << row[0] << " " << row[1] << " " << row[2] << " " << row[3] << "\n";
  }
  return {};
}

int main(int argc, char **argv) {
  const gg::Status status =
      argc == 2 ? run(argv[1]) : gg::invalidArgument("usage: load-and-launch gradient.bin");
  if (status.failed())
    std::cerr << status.message << "\n";
  return status.failed() ? 1 : 0;
}
