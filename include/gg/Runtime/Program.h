//===- Program.h - A compiled function --------------------------*- C++ -*-===//

#ifndef GG_RUNTIME_PROGRAM_H
#define GG_RUNTIME_PROGRAM_H

#include "gg/Runtime/ProgramPlan.h"
#include "gg/Runtime/Sequence.h"

namespace gg {

class Program {
public:
  using Kernels = std::vector<std::shared_ptr<const CompiledKernel>>;

  /// `kernels` are those of the plan.
  Program(ProgramPlan plan, Kernels kernels);
  Program(const Program &) = delete;
  Program &operator=(const Program &) = delete;

  /// Takes a plan with the binary or PTX that holds all of its kernels.
  static Result<std::shared_ptr<const Program>> load(std::string_view plan, std::string_view code);

  /// Adds the launches for buffers of these sizes and strides.
  Status appendTo(Sequence &sequence, const std::vector<Sequence::View> &buffers) const;
  /// The same, as a sequence of its own whose tensors are these buffers.
  Result<Sequence> bind(const GgBuffer *buffers, size_t count, GgDevice device) const;
  /// It finds its own workspace.
  Status launch(const GgBuffer *buffers, size_t count, GgDevice device, void *stream) const;

  const ProgramPlan plan;
  const std::string json;
  const Kernels kernels;

private:
  const VariantPlan &choose(const GgBuffer *buffers, size_t count) const;

  const Signature signature;
};

} // namespace gg

/// What the C API hands out for a program.
struct GgKernel {
  explicit GgKernel(std::shared_ptr<const gg::Program> program) : program(std::move(program)) {}
  /// A program of one kernel.
  GgKernel(const gg::LaunchPlan &plan, std::unique_ptr<gg::Executable> executable);

  const std::string &planJson() const { return program->json; }
  gg::Status launch(const GgBuffer *buffers, size_t count, GgDevice device, void *stream) const {
    return program->launch(buffers, count, device, stream);
  }

  std::shared_ptr<const gg::Program> program;
};

#endif // GG_RUNTIME_PROGRAM_H
