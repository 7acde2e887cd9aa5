//===- Problem.h - The function, sizes and groups of one run ----*- C++ -*-===//

#ifndef GG_TOOLS_GG_RUN_PROBLEM_H
#define GG_TOOLS_GG_RUN_PROBLEM_H

#include "Interpreter.h"
#include "Tensor.h"
#include "gg/Compiler/Compiler.h"
#include "gg/Dialect/GroupedMM/GroupedMM.h"

namespace gg::run {

/// What the command line says about the sizes that the function leaves open.
struct Choices {
  std::optional<int64_t> rows;
  std::optional<std::vector<int64_t>> counts;
  uint64_t seed = 0;
};

/// A tensor's place among the launch's buffers.
using Place = size_t;

/// An operand of the matmul, and the buffers that it is made of.
struct Operand {
  Place stored = 0;
  std::string symbols;
  /// Of a gather.
  std::optional<Place> rows;

  /// Of a dequantize, as is what follows.
  std::optional<Place> scale, factor;
  std::array<int64_t, 2> block{};
  bool swizzled = false;
  /// The type to which a kernel may round `data * scale`.
  const llvm::fltSemantics *precision = nullptr;

  /// The axis of one of the last two dimensions.
  Axis axis(int side) const { return axisOf(symbols[symbols.size() - 2 + side]); }
  /// Where an element's scale is in `scales`.
  int64_t scaleOffset(const Tensor &scales, const Index &index) const;
};

/// An input of the epilogue, or a tensor that the kernel writes.
struct Attachment {
  Place place = 0;
  grouped_mm::Part part = grouped_mm::Part::Element;
  /// Of a scatter.
  std::optional<Place> rows = std::nullopt;

  bool paired() const {
    return part == grouped_mm::Part::Concatenated || part == grouped_mm::Part::Interleaved;
  }
};

/// It is read from the ops and not from the plan, so that a wrong plan is found too.
struct Problem {
  /// Of each buffer, as the IR has it: some sizes may be open.
  std::vector<llvm::SmallVector<int64_t>> shapes;
  std::array<Operand, 2> operands;
  /// Offsets or counts that are constant are absent.
  std::optional<Place> divider, alpha, bias;
  bool accumulates = false, separate = false;

  /// How the epilogue takes the product, and the type of that. Null without an epilogue.
  Attachment product;
  const llvm::fltSemantics *productType = nullptr;
  /// The epilogue's inputs after the product.
  std::vector<Attachment> inputs;
  Interpreter epilogue;
  /// In the order of the epilogue's results.
  std::vector<Attachment> outputs;

  Index sizes{};
  /// The axis that offsets split, or that counts mask.
  Axis ragged = M;
  bool batched = false;
  /// Each group's end along that axis. Those of a batch all begin at 0.
  std::vector<int64_t> ends;

  int64_t begin(int64_t group) const { return batched || group == 0 ? 0 : ends[group - 1]; }
  /// The first position that a group has along each axis, and the one past its last.
  std::pair<Index, Index> box(int64_t group) const;
  /// The columns that the epilogue runs for.
  int64_t width() const { return sizes[N] / (product.paired() ? 2 : 1); }
  /// Rows that belong to a group.
  int64_t realRows() const;
  double multiplications() const;
};

Result<Problem> readProblem(const Source &source, const Choices &choices);

} // namespace gg::run

#endif // GG_TOOLS_GG_RUN_PROBLEM_H
