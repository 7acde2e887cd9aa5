//===- Trial.h - A program on seeded operands, beside the reference --*- C++ -*-===//

#ifndef GG_LIB_REFERENCE_TRIAL_H
#define GG_LIB_REFERENCE_TRIAL_H

#include "Comparison.h"
#include "gg/Runtime/Gpu.h"
#include "gg/Runtime/Program.h"

#include <deque>

namespace gg::trial {

/// A launch's tensors: the arguments, then the results that are not written in place.
struct Buffers {
  std::vector<Tensor> tensors;
  /// Of each of the function's results.
  std::vector<size_t> places;
};

/// Its steps are taken in the order in which they stand here. The first and the last recurse as
/// deep as the function is long.
class Trial {
public:
  /// `gpu` is null where the device is the CPU. All of a GPU's work is in the order of `stream`.
  Trial(const Program &program, GgDevice device, Gpu *gpu, void *stream)
      : program(program), device(device), gpu(gpu), stream(stream) {}
  Trial(const Trial &) = delete;
  Trial &operator=(const Trial &) = delete;
  ~Trial();

  /// `function` is the body of one that has the program's type.
  Status prepare(mlir::Block &function, const Choices &choices);
  Reference &reference() { return *interpreted; }
  Status upload();
  /// It waits for them.
  Status launch(int times);
  Status download();
  /// A failure means that there is no reference.
  Result<Comparison> compare(double mostWork);

private:
  /// Replaces an address on the host by that of a copy on the device.
  Status copyToDevice(void *&data, size_t bytes);

  const Program &program;
  const GgDevice device;
  Gpu *const gpu;
  void *const stream;

  mlir::Block *body = nullptr;
  Shapes shapes;
  Buffers host;
  /// What is written in place, as it was.
  std::deque<Tensor> originals;
  std::optional<Reference> interpreted;

  std::vector<GgBuffer> buffers;
  std::vector<void *> addresses, allocations;
  std::vector<std::vector<char *>> tables;
};

} // namespace gg::trial

#endif // GG_LIB_REFERENCE_TRIAL_H
