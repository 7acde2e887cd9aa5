//===- Problem.h - The sizes and groups of one run --------------*- C++ -*-===//

#ifndef GG_TOOLS_GG_RUN_PROBLEM_H
#define GG_TOOLS_GG_RUN_PROBLEM_H

#include "Tensor.h"
#include "gg/Compiler/Compiler.h"

#include <map>

namespace gg::run {

/// What the command line says about the sizes that the function leaves open.
struct Choices {
  std::optional<int64_t> rows;
  std::optional<std::vector<int64_t>> counts;
  uint64_t seed = 0;
};

/// It is read from the op and not from the plan, so that a wrong plan is found too.
struct Problem {
  struct Operand {
    /// Its place among the launch's buffers.
    size_t buffer;
    std::string symbols;
  };
  /// By the op's names. Offsets or counts that are constant are absent.
  std::map<std::string, Operand> operands;
  bool accumulates = false;

  Index sizes{};
  /// The axis that offsets split, or that counts mask.
  Axis ragged = M;
  bool batched = false;
  /// Each group's end along that axis. Those of a batch all begin at 0.
  std::vector<int64_t> ends;

  int64_t begin(int64_t group) const { return batched || group == 0 ? 0 : ends[group - 1]; }
  /// Rows that belong to a group.
  int64_t realRows() const;
  double multiplications() const;
};

Result<Problem> readProblem(const Source &source, const Choices &choices);

/// One tensor for each of the plan's buffers. What the kernel must write or must not read is NaN.
Result<std::vector<Tensor>> makeTensors(const Problem &problem, const LaunchPlan &plan,
                                        uint64_t seed);

} // namespace gg::run

#endif // GG_TOOLS_GG_RUN_PROBLEM_H
