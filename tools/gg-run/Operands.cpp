//===- Operands.cpp - Seeded random buffers for a run ---------------------===//

#include "Operands.h"

#include "llvm/Support/FormatVariadic.h"

#include <cmath>
#include <numeric>
#include <unistd.h>

using namespace gg;
using namespace gg::run;
using grouped_mm::Part;
using llvm::ArrayRef;
using llvm::divideCeilSigned;

namespace {

using Shape = llvm::SmallVector<int64_t>;

/// Gives each buffer the sizes that the IR leaves open.
class Shapes {
public:
  explicit Shapes(const Problem &problem) : problem(problem), shapes(problem.shapes) {
    for (const Operand &operand : problem.operands)
      complete(operand);
    complete(problem.divider, {sizes[G]});
    complete(problem.alpha, {sizes[G]});
    complete(problem.bias, {sizes[G], sizes[problem.ragged == N ? M : N]});
    for (const Attachment &tensor : llvm::concat<const Attachment>(problem.inputs, problem.outputs))
      complete(tensor);
  }

  const Shape &operator[](Place place) const { return shapes[place]; }

private:
  /// A buffer with a lower rank takes the last of the sizes.
  void complete(std::optional<Place> place, ArrayRef<int64_t> wanted) {
    if (!place)
      return;
    for (auto [size, choice] : llvm::zip(shapes[*place], wanted.take_back(shapes[*place].size())))
      if (mlir::ShapedType::isDynamic(size))
        size = choice;
  }

  void complete(const Operand &operand) {
    Index stored = sizes;
    if (operand.rows)
      stored[problem.ragged] = sizes[problem.ragged] / 2 + 1;
    complete(operand.stored, {sizes[G], stored[operand.axis(0)], stored[operand.axis(1)]});
    complete(operand.rows, {sizes[problem.ragged]});
    complete(operand.factor, {sizes[G]});

    auto blocks = [&](int side) {
      const int64_t block = operand.block[side];
      return block == 0 ? 1 : divideCeilSigned(sizes[operand.axis(side)], block);
    };
    if (!operand.swizzled)
      return complete(operand.scale, {sizes[G], blocks(0), blocks(1)});
    const int rowSide = operand.block[0] == 1 ? 0 : 1;
    complete(operand.scale, {sizes[G], divideCeilSigned(blocks(rowSide), 128),
                             divideCeilSigned(blocks(1 - rowSide), 4), 512});
  }

  void complete(const Attachment &tensor) {
    const int64_t width = problem.width();
    if (tensor.part == Part::Row || tensor.part == Part::Column)
      return complete(tensor.place, {sizes[G], tensor.part == Part::Row ? sizes[M] : width});
    const int64_t columns = tensor.paired()             ? 2 * width
                            : tensor.part == Part::Sums ? divideCeilSigned(width, 8)
                                                        : width;
    complete(tensor.place, {sizes[G], sizes[M] + (tensor.rows ? 3 : 0), columns});
    complete(tensor.rows, {sizes[M]});
  }

  const Problem &problem;
  const Index &sizes = problem.sizes;
  std::vector<Shape> shapes;
};

class Filler {
public:
  Filler(const Problem &problem, std::vector<Tensor> &tensors, uint64_t seed)
      : problem(problem), tensors(tensors), random(seed) {}

  void run() {
    for (const Operand &operand : problem.operands)
      fill(operand);
    if (problem.divider)
      tensors[*problem.divider].fillIntegers(problem.ends);
    for (const std::optional<Place> place : {problem.alpha, problem.bias})
      if (place)
        tensors[*place].fillRandomly(random);
    for (const Attachment &input : problem.inputs) {
      Tensor &tensor = tensors[input.place];
      tensor.fillRandomly(random);
      if (input.part != Part::Column)
        poisonSpareRows(tensor, llvm::StringRef(input.part == Part::Row ? "GM" : "GMN"));
    }
    for (const Attachment &output : problem.outputs) {
      if (problem.accumulates || output.rows)
        tensors[output.place].fillRandomly(random);
      if (output.rows)
        pickDistinctRows(tensors[*output.rows], tensors[output.place]);
    }
  }

private:
  void fill(const Operand &operand) {
    Tensor &stored = tensors[operand.stored];
    stored.fillRandomly(random);
    if (operand.rows)
      return pickRows(tensors[*operand.rows],
                      stored.sizes()[operand.axis(0) == problem.ragged ? 0 : 1]);
    poisonSpareRows(stored, operand.symbols);
    if (operand.scale)
      fillScales(operand);
    if (operand.factor)
      tensors[*operand.factor].fillRandomly(random);
  }

  /// A tensor with a lower rank has the last of the symbols.
  void poisonSpareRows(Tensor &tensor, llvm::StringRef symbols) {
    const size_t dim = symbols.take_back(tensor.sizes().size()).find("GMNK"[problem.ragged]);
    const int64_t extent = problem.sizes[problem.ragged];
    if (dim == llvm::StringRef::npos)
      return;
    if (!problem.batched)
      return tensor.poison(int(dim), problem.realRows(), extent);
    for (auto [group, end] : llvm::enumerate(problem.ends))
      if (dim > 0)
        tensor.poison(int(dim), end, extent, int64_t(group));
  }

  /// Only the scales that some group needs. They differ by up to 16 times, and bring the largest
  /// code near 1 as far as their type allows.
  void fillScales(const Operand &operand) {
    Tensor &scales = tensors[*operand.scale];
    const int lowest = tensors[operand.stored].elementBits() == 4                 ? -5
                       : llvm::APFloat::semanticsMinExponent(scales.type()) < -10 ? -10
                                                                                  : -7;
    std::array<uint64_t, 256> palette;
    for (uint64_t &bits : palette)
      bits = scales.encode(std::exp2(lowest + std::ldexp(double(random() >> 11), -51)));

    const Axis outer = operand.axis(0), inner = operand.axis(1);
    auto next = [&](int64_t position, int side) {
      const int64_t block = operand.block[side];
      return block == 0 ? kMaxExtent : (position / block + 1) * block;
    };
    for (int64_t group = 0; group < problem.sizes[G]; ++group) {
      auto [first, end] = problem.box(group);
      // A scale for the whole of K may multiply the sum, even that of no terms.
      if (problem.ragged != K && operand.block[outer == K ? 0 : 1] == 0)
        end[K] = 1;
      for (Index at = first; at[outer] < end[outer]; at[outer] = next(at[outer], 0))
        for (at[inner] = first[inner]; at[inner] < end[inner]; at[inner] = next(at[inner], 1))
          scales.store(operand.scaleOffset(scales, at), palette[random() % palette.size()]);
    }
  }

  /// One in sixteen is no row.
  int64_t sometimesOutside(int64_t row, int64_t rows) {
    const std::array<int64_t, 4> outside = {-1, rows, INT32_MIN, INT32_MAX};
    return random() % 16 == 0 ? outside[random() % outside.size()] : row;
  }

  void pickRows(Tensor &picks, int64_t rows) {
    std::vector<int64_t> values(picks.sizes()[0]);
    for (int64_t &value : values)
      value = sometimesOutside(int64_t(random() % std::max<int64_t>(rows, 1)), rows);
    picks.fillIntegers(values);
  }

  void pickDistinctRows(Tensor &picks, Tensor &into) {
    const int64_t rows = into.sizes()[0];
    std::vector<int64_t> values(std::max(rows, picks.sizes()[0]));
    std::iota(values.begin(), values.end(), 0);
    llvm::shuffle(values.begin(), values.end(), random);
    values.resize(picks.sizes()[0]);
    for (int64_t &value : values) {
      value = sometimesOutside(value, rows);
      if (0 <= value && value < rows)
        into.poison(0, value, value + 1);
    }
    picks.fillIntegers(values);
  }

  const Problem &problem;
  std::vector<Tensor> &tensors;
  std::mt19937_64 random;
};

} // namespace

Result<std::vector<Tensor>> run::makeTensors(const Problem &problem, const LaunchPlan &plan,
                                             uint64_t seed) {
  if (plan.buffers.size() != problem.shapes.size())
    return Status{GG_INTERNAL, llvm::formatv("the plan has {0} buffers, and the function {1}",
                                             plan.buffers.size(), problem.shapes.size())};
  const Shapes shapes(problem);
  std::vector<Tensor> tensors;
  double bytes = 0;
  for (auto [place, buffer] : llvm::enumerate(plan.buffers))
    bytes +=
        tensors.emplace_back(buffer, buffer.shape.empty() ? Shape() : shapes[place]).neededBytes();
  // The check keeps a second copy of each output.
  for (const Attachment &output : problem.outputs)
    bytes += tensors[output.place].neededBytes();
  if (const double memory = double(sysconf(_SC_PHYS_PAGES)) * double(sysconf(_SC_PAGESIZE));
      bytes > memory)
    return invalidArgument(llvm::formatv("the operands need {0:f1} GB, and the host has {1:f1} GB",
                                         bytes / 1e9, memory / 1e9));
  for (Tensor &tensor : tensors)
    tensor.allocate();
  Filler(problem, tensors, seed).run();
  return tensors;
}
