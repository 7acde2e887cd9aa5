//===- Problem.cpp - The function, sizes and groups of one run ------------===//

#include "Problem.h"

#include "gg/Compiler/Isolation.h"
#include "gg/Compiler/Parse.h"
#include "gg/Dialect/GroupedMM/Folding.h"
#include "gg/Runtime/Offsets.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/PassManager.h"

#include <numeric>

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

  /// What offsets are multiples of.
  int64_t multiple = 1;
};

std::optional<Place> placeOf(mlir::Value value) {
  auto argument = llvm::dyn_cast_if_present<mlir::BlockArgument>(value);
  return argument ? std::optional<Place>(argument.getArgNumber()) : std::nullopt;
}

const llvm::fltSemantics *semanticsOf(mlir::RankedTensorType type) {
  return &llvm::cast<mlir::FloatType>(type.getElementType()).getFloatSemantics();
}

Operand readOperand(const grouped_mm::Operand &tensor) {
  Operand operand;
  operand.symbols = tensor.symbols;
  mlir::Value stored = tensor.value;
  if (auto gather = stored.getDefiningOp<grouped_mm::GatherOp>()) {
    stored = gather.getSource();
    operand.rows = placeOf(gather.getRows());
  } else if (auto dequantize = stored.getDefiningOp<grouped_mm::DequantizeOp>()) {
    stored = dequantize.getData();
    operand.scale = placeOf(dequantize.getScale());
    operand.factor = placeOf(dequantize.getFactor());
    llvm::copy(dequantize.getBlock(), operand.block.begin());
    operand.swizzled = dequantize.getSwizzled();
    operand.precision = semanticsOf(tensor.type());
  }
  operand.stored = *placeOf(stored);
  return operand;
}

void addShape(Problem &problem, mlir::Type type) {
  auto tensor = llvm::dyn_cast<mlir::RankedTensorType>(type);
  problem.shapes.emplace_back(tensor ? tensor.getShape() : llvm::ArrayRef<int64_t>());
}

/// The results that are not written in place follow the arguments.
void readOutputs(Problem &problem, mlir::ValueRange returned, grouped_mm::MatmulOp op) {
  problem.outputs.resize(returned.size());
  for (mlir::Value value : returned) {
    Attachment output = {problem.shapes.size()};
    if (auto scatter = value.getDefiningOp<grouped_mm::ScatterOp>()) {
      output.place = *placeOf(scatter.getInto());
      output.rows = placeOf(scatter.getRows());
      value = scatter.getValue();
    } else if (op.getAccumulate()) {
      output.place = *placeOf(op.getAccumulate());
    } else {
      addShape(problem, value.getType());
    }
    const size_t number = llvm::cast<mlir::OpResult>(value).getResultNumber();
    if (auto epilogue = value.getDefiningOp<grouped_mm::EpilogueOp>())
      output.part = epilogue.getResultPart(number);
    problem.outputs[number] = output;
  }
}

/// The function has been compiled, so it is one matmul with the ops that join it, on arguments and
/// constant offsets.
mlir::LogicalResult readFunction(grouped_mm::MatmulOp op, Function &function) {
  Problem &problem = function.problem;
  mlir::Block &body = *op->getBlock();
  for (const mlir::Type type : body.getArgumentTypes())
    addShape(problem, type);
  problem.operands = {readOperand(op.getNamedTensors()[0]), readOperand(op.getNamedTensors()[1])};
  problem.divider = placeOf(op.getDivider());
  problem.alpha = placeOf(op.getAlpha());
  problem.bias = placeOf(op.getBias());
  problem.accumulates = bool(op.getAccumulate());
  problem.separate = grouped_mm::isSeparate(op.getResult());
  readOutputs(problem, body.getTerminator()->getOperands(), op);

  const grouped_mm::Extents extents = op.getExtents();
  problem.sizes = {extents.groups, extents.m, extents.n, extents.k};
  problem.ragged = op.getForm() == Form::RaggedK ? K : op.getForm() == Form::RaggedN ? N : M;
  problem.batched = op.getForm() == Form::Batched;
  function.rule = op.getRule();
  function.expectedRows = op.getExpectedRows();
  if (const auto values = grouped_mm::getConstantValues(op))
    function.constantEnds.emplace(values->begin(), values->end());
  function.multiple = op.getOffsetsMultiple();

  auto epilogue = llvm::dyn_cast<grouped_mm::EpilogueOp>(*op->user_begin());
  if (!epilogue)
    return mlir::success();
  problem.product.part = epilogue.getInputPart(0);
  problem.productType = semanticsOf(op.getType());
  for (size_t input = 1; input < epilogue.getInputs().size(); ++input)
    problem.inputs.push_back({*placeOf(epilogue.getInputs()[input]), epilogue.getInputPart(input)});
  return problem.epilogue.read(*epilogue.getBody());
}

/// Uneven groups, of which one is empty if there are more than two.
std::vector<int64_t> randomEnds(const Problem &problem, const Function &function, uint64_t seed) {
  std::mt19937_64 random(seed);
  const int64_t extent = problem.sizes[problem.ragged];
  const int64_t covered =
      function.rule == OffsetsPlan::Rule::ZeroTail ? extent - extent / 8 : extent;
  std::vector<int64_t> ends(problem.sizes[G]);
  for (int64_t &end : ends)
    end = int64_t(random() % (covered + 1));
  if (!problem.batched)
    llvm::sort(ends);
  if (ends.size() > 2)
    ends[1] = problem.batched ? 0 : ends[0];
  if (!ends.empty())
    ends.back() = covered;
  for (int64_t &end : ends)
    end -= end == extent ? 0 : end % function.multiple;
  return ends;
}

Result<std::vector<int64_t>> endsFromCounts(const Function &function, std::vector<int64_t> counts) {
  if (!function.problem.divider)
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
  else if (problem.divider)
    problem.ends = randomEnds(problem, function, choices.seed);
  else
    problem.ends.assign(problem.sizes[G], extent);
  if (const auto fault = findFault(problem.ends.data(), problem.ends.size(), extent, function.rule,
                                   function.multiple))
    return Status{GG_INVALID_OFFSETS, describe(*fault)};
  return problem;
}

} // namespace

int64_t Operand::scaleOffset(const Tensor &scales, const Index &index) const {
  auto blockAt = [&](int side) { return block[side] == 0 ? 0 : index[axis(side)] / block[side]; };
  if (!swizzled)
    return scales.offset({index[G], blockAt(0), blockAt(1)});
  const int rowSide = block[0] == 1 ? 0 : 1;
  const int64_t r = blockAt(rowSide), c = blockAt(1 - rowSide);
  return scales.offset({index[G], r / 128, c / 4, r % 32 * 16 + r % 128 / 32 * 4 + c % 4});
}

std::pair<Index, Index> Problem::box(int64_t group) const {
  Index first = {group, 0, 0, 0}, end = sizes;
  first[ragged] = begin(group);
  end[ragged] = group < sizes[G] ? ends[group] : sizes[ragged];
  return {first, end};
}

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
      mlir::PassManager passes(module->getName());
      passes.addPass(grouped_mm::createFoldElementwisePass());
      if (failed(passes.run(module)))
        return mlir::failure();
      auto entry = *module.getOps<mlir::func::FuncOp>().begin();
      auto matmuls = entry.getOps<grouped_mm::MatmulOp>();
      if (matmuls.empty())
        return mlir::LogicalResult(entry.emitError("gg-run checks only functions that hold a "
                                                   "grouped_mm.matmul; gg-compile takes this one"));
      return readFunction(*matmuls.begin(), function);
    });
  }));
  return settle(function, choices);
}
