//===- Problem.cpp - The sizes and groups of one run ----------------------===//

#include "Problem.h"

#include "gg/Compiler/Isolation.h"
#include "gg/Compiler/Parse.h"
#include "gg/Dialect/GroupedMM/GroupedMM.h"
#include "gg/Runtime/Offsets.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "llvm/Support/FormatVariadic.h"

#include <numeric>
#include <unistd.h>

using namespace gg;
using namespace gg::run;
using grouped_mm::Form;
using std::to_string;

namespace {

constexpr int64_t kOpen = mlir::ShapedType::kDynamic;
constexpr int64_t kDefaultRows = 512, kDefaultGroups = 8, kDefaultSize = 128;

/// What the IR says. `problem` still has open sizes and no ends.
struct Function {
  Problem problem;
  OffsetsPlan::Rule rule = OffsetsPlan::Rule::Cover;
  std::optional<std::vector<int64_t>> constantEnds;
  std::optional<int64_t> expectedRows;

  bool takesEnds() const {
    return !constantEnds && (problem.operands.count("offsets") || problem.operands.count("counts"));
  }
};

/// The function has been compiled, so it is one op on its arguments and constant offsets.
Function readFunction(mlir::func::FuncOp entry, grouped_mm::MatmulOp op) {
  Function function;
  Problem &problem = function.problem;
  for (const grouped_mm::Operand &tensor : op.getNamedTensors()) {
    const bool result = tensor.value == op.getResult();
    auto argument =
        llvm::dyn_cast_if_present<mlir::BlockArgument>(result ? op.getAccumulate() : tensor.value);
    if (argument || result)
      problem.operands[tensor.name.str()] = {
          argument ? argument.getArgNumber() : entry.getNumArguments(), tensor.symbols.str()};
  }
  problem.accumulates = bool(op.getAccumulate());
  const grouped_mm::Extents extents = op.getExtents();
  problem.sizes = {extents.groups, extents.m, extents.n, extents.k};
  problem.ragged = op.getForm() == Form::RaggedK ? K : op.getForm() == Form::RaggedN ? N : M;
  problem.batched = op.getForm() == Form::Batched;
  function.rule = op.getRule();
  function.expectedRows = op.getExpectedRows();
  if (const auto values = grouped_mm::getConstantValues(op))
    function.constantEnds.emplace(values->begin(), values->end());
  return function;
}

/// Uneven groups, of which one is empty if there are more than two.
std::vector<int64_t> randomEnds(const Problem &problem, OffsetsPlan::Rule rule, uint64_t seed) {
  std::mt19937_64 random(seed);
  const int64_t extent = problem.sizes[problem.ragged];
  const int64_t covered = rule == OffsetsPlan::Rule::ZeroTail ? extent - extent / 8 : extent;
  std::vector<int64_t> ends(problem.sizes[G]);
  for (int64_t &end : ends)
    end = int64_t(random() % (covered + 1));
  if (!problem.batched)
    llvm::sort(ends);
  if (ends.size() > 2)
    ends[1] = problem.batched ? 0 : ends[0];
  if (!ends.empty())
    ends.back() = covered;
  return ends;
}

Result<std::vector<int64_t>> endsFromCounts(const Function &function, std::vector<int64_t> counts) {
  if (!function.takesEnds())
    return invalidArgument("--counts needs a function that takes offsets or counts as an argument");
  if (const int64_t groups = function.problem.sizes[G];
      groups != kOpen && groups != int64_t(counts.size()))
    return invalidArgument("--counts has " + to_string(counts.size()) + " values for " +
                           to_string(groups) + " groups");
  if (const auto fault = findFault(counts.data(), counts.size(), -1, OffsetsPlan::Rule::Counts))
    return invalidArgument("--counts: " + describe(*fault));
  if (!function.problem.batched)
    std::partial_sum(counts.begin(), counts.end(), counts.begin());
  return counts;
}

Result<Problem> settle(const Function &function, const Choices &choices) {
  Problem problem = function.problem;
  std::optional<std::vector<int64_t>> ends = function.constantEnds;
  if (choices.counts) {
    Result<std::vector<int64_t>> given = endsFromCounts(function, *choices.counts);
    if (given.failed())
      return given.status();
    ends = *given;
  }
  if (problem.sizes[G] == kOpen)
    problem.sizes[G] = ends ? int64_t(ends->size()) : kDefaultGroups;

  int64_t &extent = problem.sizes[problem.ragged];
  if (choices.rows && extent != kOpen && extent != *choices.rows)
    return invalidArgument("--rows is " + to_string(*choices.rows) + ", but the function has " +
                           to_string(extent));
  if (choices.rows)
    extent = *choices.rows;
  else if (extent == kOpen && ends)
    extent = ends->empty() ? 0 : *llvm::max_element(*ends);
  else if (extent == kOpen)
    extent = function.expectedRows && !problem.batched ? *function.expectedRows : kDefaultRows;
  if (extent < 0 || extent > kMaxExtent)
    return invalidArgument(to_string(extent) + " rows are not between 0 and the limit of " +
                           to_string(kMaxExtent));
  std::replace(problem.sizes.begin(), problem.sizes.end(), kOpen, kDefaultSize);

  if (ends)
    problem.ends = *ends;
  else if (function.takesEnds())
    problem.ends = randomEnds(problem, function.rule, choices.seed);
  else
    problem.ends.assign(problem.sizes[G], extent);
  if (const auto fault = findFault(problem.ends.data(), problem.ends.size(), extent, function.rule))
    return Status{GG_INVALID_OFFSETS, describe(*fault)};
  return problem;
}

void poisonSpareRows(const Problem &problem, const Problem::Operand &operand, Tensor &tensor) {
  const size_t dim = operand.symbols.find("GMNK"[problem.ragged]);
  if (dim == std::string::npos)
    return;
  if (!problem.batched)
    return tensor.poison(int(dim), problem.realRows());
  for (auto [group, end] : llvm::enumerate(problem.ends))
    tensor.poison(int(dim), end, int64_t(group));
}

} // namespace

int64_t Problem::realRows() const {
  if (batched)
    return std::accumulate(ends.begin(), ends.end(), int64_t(0));
  return ends.empty() ? 0 : ends.back();
}

double Problem::multiplications() const {
  auto count = double(realRows());
  for (const Axis axis : {M, N, K})
    count *= axis == ragged ? 1 : double(sizes[axis]);
  return count;
}

Result<Problem> run::readProblem(const Source &source, const Choices &choices) {
  Function function;
  GG_TRY(isolate(LlvmAccess::Shared, [&] {
    return withEntry(source, [&](mlir::ModuleOp module) {
      module.walk([&](grouped_mm::MatmulOp op) {
        function = readFunction(op->getParentOfType<mlir::func::FuncOp>(), op);
      });
      return mlir::success();
    });
  }));
  return settle(function, choices);
}

Result<std::vector<Tensor>> run::makeTensors(const Problem &problem, const LaunchPlan &plan,
                                             uint64_t seed) {
  std::vector<Tensor> tensors;
  double bytes = 0;
  for (const BufferPlan &buffer : plan.buffers) {
    llvm::SmallVector<int64_t> sizes;
    for (const Extent &extent : buffer.shape)
      sizes.push_back(problem.sizes[axisOf(extent.symbol.front())]);
    bytes += tensors.emplace_back(buffer, sizes).neededBytes();
  }
  // The check keeps a second copy of the result.
  bytes += tensors[problem.operands.at("result").buffer].neededBytes();
  if (const double memory = double(sysconf(_SC_PHYS_PAGES)) * double(sysconf(_SC_PAGESIZE));
      bytes > memory)
    return invalidArgument(llvm::formatv("the operands need {0:f1} GB, and the host has {1:f1} GB",
                                         bytes / 1e9, memory / 1e9));
  for (Tensor &tensor : tensors)
    tensor.allocate();

  std::mt19937_64 random(seed);
  for (const auto &[name, operand] : problem.operands) {
    Tensor &tensor = tensors[operand.buffer];
    if (name == "offsets" || name == "counts")
      tensor.fillIntegers(problem.ends);
    else if (name != "result" || problem.accumulates)
      tensor.fillRandomly(random);
    if (name == "lhs" || name == "rhs")
      poisonSpareRows(problem, operand, tensor);
  }
  return tensors;
}
