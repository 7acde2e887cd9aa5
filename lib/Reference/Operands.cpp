//===- Operands.cpp - Seeded random arguments for a run -------------------===//

#include "Operands.h"

#include "Reference.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

#include <numeric>
#include <random>

using namespace mlir;
using namespace gg;
using namespace gg::trial;
using namespace gg::grouped_mm;
using Rule = OffsetsPlan::Rule;
using Integers = std::vector<int64_t>;

namespace {

/// Calls `use` with each value of the function whose contents an op reads, also within its regions.
void forEachRead(Operation *op, function_ref<void(Value)> use) {
  op->walk([&](Operation *user) {
    for (Value operand : user->getOperands())
      if (operand.getParentBlock() == op->getBlock() && !isa<tensor::DimOp>(user))
        use(operand);
  });
}

/// The arguments that a value is computed from with upstream ops, and with gathers.
SmallVector<BlockArgument> findSources(Value value) {
  SetVector<Value> reached;
  reached.insert(value);
  SmallVector<BlockArgument> sources;
  for (size_t next = 0; next < reached.size(); ++next) {
    Operation *op = reached[next].getDefiningOp();
    if (!op)
      sources.push_back(cast<BlockArgument>(reached[next]));
    else if (isa<GatherOp>(op))
      reached.insert(op->getOperand(0));
    else if (!isa_and_present<GroupedMMDialect>(op->getDialect()) && !isa<tensor::DimOp>(op))
      forEachRead(op, [&](Value operand) { reached.insert(operand); });
  }
  return sources;
}

class Filler {
public:
  Filler(Block &body, const Shapes &shapes, const Choices &choices, MutableArrayRef<Tensor> tensors)
      : body(body), shapes(shapes), choices(choices), tensors(tensors), random(choices.seed),
        palettes(tensors.size()), chosen(tensors.size()) {}

  Status run() {
    choosePalettes();
    choosePicks();
    for (Operation &op : body)
      if (const std::optional<Division> division = Division::of(&op); division && division->divider)
        chooseGroups(&op, *division);
    Reference reference = makeReference();
    for (Operation &op : body)
      fillReads(reference, &op);
    for (ScatterOp op : body.getOps<ScatterOp>())
      poisonScattered(reference, op);
    return reference.status();
  }

private:
  Reference makeReference() {
    const auto pointers = llvm::make_pointer_range(tensors);
    return {shapes, {pointers.begin(), pointers.end()}};
  }
  Tensor &tensorOf(BlockArgument argument) { return tensors[argument.getArgNumber()]; }
  double uniform() { return std::ldexp(double(random() >> 11), -53); }
  int64_t below(int64_t end) { return int64_t(random() % std::max<int64_t>(end, 1)); }

  /// Rounding each of a billion elements with APFloat would take minutes. The first choice stands.
  void mix(Value value, function_ref<double(const Tensor &)> draw) {
    for (const BlockArgument argument : findSources(value)) {
      const Tensor &tensor = tensorOf(argument);
      std::vector<uint64_t> &palette = palettes[argument.getArgNumber()];
      while (tensor.type() && palette.size() < kPaletteSize)
        palette.push_back(tensor.encode(draw(tensor)));
    }
  }

  void choosePalettes() {
    // Scales differ by up to 16 times, and bring the largest code near 1 as far as their type
    // allows.
    for (DequantizeOp op : body.getOps<DequantizeOp>())
      mix(op.getScale(), [&](const Tensor &scales) {
        const int lowest = op.getData().getType().getElementTypeBitWidth() == 4  ? -5
                           : APFloat::semanticsMinExponent(*scales.type()) < -10 ? -10
                                                                                 : -7;
        return std::exp2(lowest + 4 * uniform());
      });
    for (QuantizeOp op : body.getOps<QuantizeOp>())
      if (op.getFactor())
        mix(op.getFactor(), [&](const Tensor &) { return std::exp2(-4 * uniform()); });
    // Weights keep the values of each layer near 1, where its activation bends.
    if (llvm::hasNItemsOrMore(body.getOps<MatmulOp>(), 2))
      for (MatmulOp op : body.getOps<MatmulOp>())
        if (const auto depth = double(shapes.at(op.getLhs()).back());
            op.getRhs().getType().getRank() == 3)
          mix(op.getRhs(), [&](const Tensor &) {
            return (2 * uniform() - 1) * std::min(1.0, 3 / std::sqrt(depth));
          });

    for (const BlockArgument argument : body.getArguments()) {
      Tensor &tensor = tensorOf(argument);
      std::vector<uint64_t> &palette = palettes[argument.getArgNumber()];
      if (!tensor.type()) {
        const auto integers =
            llvm::to_vector(llvm::seq<uint64_t>(tensor.elementBits() == 4 ? 16 : 8));
        tensor.fill(Box::whole(tensor.sizes()), integers, random());
      } else if (tensor.type() == &APFloat::Float8E8M0FNU()) {
        mix(argument, [&](const Tensor &) { return std::exp2(-4 * uniform()); });
      } else if (tensor.elementBits() > 8) {
        mix(argument, [&](const Tensor &) { return 2 * uniform() - 1; });
      } else if (palette.empty()) {
        for (const unsigned code : llvm::seq(1U << tensor.elementBits()))
          if (!APFloat(*tensor.type(), APInt(tensor.elementBits(), code)).isNaN())
            palette.push_back(code);
      }
    }
  }

  /// Fills the integer arguments behind a value that no other use has claimed.
  void claim(Value value, function_ref<Integers(int64_t count)> make) {
    for (const BlockArgument argument : findSources(value))
      if (Tensor &tensor = tensorOf(argument);
          !tensor.type() && !chosen[argument.getArgNumber()] && tensor.elementBits() > 0) {
        tensor.fillIntegers(make(countElements(tensor.sizes())));
        chosen[argument.getArgNumber()] = true;
      }
  }

  /// One in sixteen is no row.
  int64_t sometimesOutside(int64_t row, int64_t rows) {
    const std::array<int64_t, 4> outside = {-1, rows, INT32_MIN, INT32_MAX};
    return below(16) == 0 ? outside[below(outside.size())] : row;
  }

  void pick(Value picks, int64_t rows, bool strays = true) {
    claim(picks, [&](int64_t count) {
      Integers values(count);
      for (int64_t &value : values)
        value = strays ? sometimesOutside(below(rows), rows) : below(rows);
      return values;
    });
  }

  void choosePicks() {
    for (ScatterOp op : body.getOps<ScatterOp>())
      claim(op.getRows(), [&](int64_t count) {
        const int64_t rows = shapes.at(op.getInto())[0];
        Integers values(std::max(rows, count));
        std::iota(values.begin(), values.end(), 0);
        llvm::shuffle(values.begin(), values.end(), random);
        values.resize(count);
        for (int64_t &value : values)
          value = sometimesOutside(value, rows);
        return values;
      });
    // An id that names no group leaves a spare row.
    const bool spare = llvm::none_of(body.getOps<MatmulOp>(),
                                     [](MatmulOp op) { return op.getRule() == Rule::Cover; });
    for (Operation &any : body)
      TypeSwitch<Operation *>(&any)
          .Case([&](HistogramOp op) { pick(op.getIds(), op.getType().getDimSize(1), spare); })
          .Case([&](RouteOp op) {
            pick(op.getIds(), op.getOffsets().getType().getDimSize(0), spare);
            if (isa_and_present<BlockArgument>(op.getHistogram()))
              claim(op.getHistogram(), [&](int64_t) {
                return countIds(makeReference().integers(op.getIds()),
                                shapes.at(op.getHistogram()));
              });
          })
          .Case([&](GatherOp op) { pick(op.getRows(), shapes.at(op.getSource())[op.getDim()]); })
          .Case<CombineOp, SumRowsOp>(
              [&](auto op) { pick(op.getPositions(), shapes.at(op.getRows())[0]); });
  }

  /// Uneven groups, of which one is empty if there are more than two.
  Integers drawEnds(const Division &division, int64_t extent, int64_t groups) const {
    if (choices.counts) {
      Integers ends = *choices.counts;
      if (!division.batched())
        sumSizes(ends);
      return ends;
    }
    std::mt19937_64 own(choices.seed);
    const int64_t covered = division.rule == Rule::ZeroTail ? extent - extent / 8 : extent;
    Integers ends(groups);
    for (int64_t &end : ends)
      end = int64_t(own() % (covered + 1));
    if (!division.batched())
      llvm::sort(ends);
    if (ends.size() > 2)
      ends[1] = division.batched() ? 0 : ends[0];
    if (!ends.empty())
      ends.back() = covered;
    for (int64_t &end : ends)
      end -= end == extent ? 0 : end % division.multiple;
    return ends;
  }

  /// The function may compute its offsets. So the argument behind them is tried as ends and as
  /// sizes, in rows and in blocks of rows, until every op that it reaches is content.
  void chooseGroups(Operation *first, Division division) {
    auto sources = llvm::filter_to_vector(findSources(division.divider), [&](BlockArgument one) {
      return !tensorOf(one).type() && tensorOf(one).elementBits() > 0 &&
             !chosen[one.getArgNumber()];
    });
    if (sources.empty())
      return;
    const BlockArgument argument = sources.front();
    chosen[argument.getArgNumber()] = true;
    SmallVector<Operation *> users;
    int64_t extent = kMaxExtent;
    for (Operation &op : llvm::make_range(first->getIterator(), body.end())) {
      const std::optional<Division> other = Division::of(&op);
      if (!other || !other->divider || !llvm::is_contained(findSources(other->divider), argument))
        continue;
      users.push_back(&op);
      extent = std::min(extent, shapes.at(other->tensor)[other->dim]);
      division.multiple = std::max(division.multiple, other->multiple);
      if (other->rule == Rule::Cover && !division.batched())
        division.rule = Rule::Cover;
    }

    Tensor &tensor = tensorOf(argument);
    const int64_t groups = shapes.at(division.divider)[0], multiple = division.multiple;
    auto attempt = [&](bool asSizes, int64_t unit) {
      division.multiple = std::max(multiple, unit);
      Integers values = drawEnds(division, extent, groups);
      const int64_t rows = Groups{division.batched(), values}.countRows();
      if (asSizes && !division.batched())
        std::adjacent_difference(values.begin(), values.end(), values.begin());
      for (int64_t &value : values)
        value /= unit;
      // A longer one is taken to start with a zero.
      values.insert(values.begin(), std::max<int64_t>(countElements(tensor.sizes()) - groups, 0),
                    0);
      tensor.fillIntegers(values);
      Reference reference = makeReference();
      for (Operation *user : users)
        reference.groups(user);
      return !reference.status().failed() && reference.groups(first).countRows() == rows;
    };
    for (int64_t unit = 1; unit <= kMaxOffsetsMultiple; unit *= 2)
      if (attempt(division.holdsSizes, unit) || attempt(!division.holdsSizes, unit))
        return;
    attempt(division.holdsSizes, 1);
  }

  /// Fills what a box of a tensor is made of. `group` is the one that a matmul takes it for.
  void need(Value tensor, const Box &box, int64_t group = 0) {
    if (auto argument = dyn_cast<BlockArgument>(tensor)) {
      const unsigned index = argument.getArgNumber();
      if (tensors[index].type())
        tensors[index].fill(box, palettes[index], (choices.seed << 8 | index) * kOddConstant);
    } else if (auto transpose = tensor.getDefiningOp<linalg::TransposeOp>()) {
      Box from = box;
      for (auto [dim, source] : llvm::enumerate(transpose.getPermutation()))
        std::tie(from.first[source], from.end[source]) = std::pair(box.first[dim], box.end[dim]);
      need(transpose.getInput(), from);
    } else if (auto dequantize = tensor.getDefiningOp<DequantizeOp>()) {
      need(dequantize.getData(), box);
      needScales(dequantize, box, group);
      needAll(dequantize.getFactor());
    }
  }
  void needAll(Value tensor) {
    if (tensor)
      need(tensor, Box::whole(shapes.lookup(tensor)));
  }

  void needScales(DequantizeOp op, Box box, int64_t group) {
    const ArrayRef<int64_t> block = op.getBlock();
    for (const int side : {0, 1}) {
      int64_t &first = box.first.end()[side - 2], &end = box.end.end()[side - 2];
      // A scale for the whole of K may multiply the sum, even that of no terms.
      end = block[side] == 0 ? 1 : first < end ? llvm::divideCeilSigned(end, block[side]) : 0;
      first = block[side] == 0 ? 0 : first / block[side];
    }
    const size_t rank = shapes.at(op.getScale()).size();
    if (!op.getSwizzled()) {
      if (rank > box.first.size()) {
        box.first.insert(box.first.begin(), group);
        box.end.insert(box.end.begin(), group + 1);
      }
      return need(op.getScale(), box);
    }
    box.forEach([&](At blocks) {
      const Position element = {blocks.end()[-2] * block[0], blocks.back() * block[1]};
      Box one;
      one.first = findScale(block, true, rank, element, blocks.size() == 3 ? blocks[0] : group);
      one.end = llvm::map_to_vector<4>(one.first, [](int64_t index) { return index + 1; });
      need(op.getScale(), one);
    });
  }

  /// Only what belongs to a group. `symbols` name the tensor's dimensions.
  void needGroups(const Groups &groups, char ragged, Value tensor, StringRef symbols) {
    symbols = symbols.take_back(shapes.at(tensor).size());
    const size_t stack = symbols.find('G'), rows = symbols.find(ragged);
    for (auto [group, end] : llvm::enumerate(groups.ends)) {
      Box box = Box::whole(shapes.at(tensor));
      if (stack != StringRef::npos)
        std::tie(box.first[stack], box.end[stack]) = std::pair(group, group + 1);
      if (rows != StringRef::npos)
        std::tie(box.first[rows], box.end[rows]) = std::pair(groups.begin(int64_t(group)), end);
      if (groups.begin(int64_t(group)) < end)
        need(tensor, box, int64_t(group));
    }
  }

  void fillReads(Reference &reference, Operation *op) {
    // These are filled as far as their users need them.
    if (isa<DequantizeOp, linalg::TransposeOp>(op))
      return;
    if (auto epilogue = dyn_cast<EpilogueOp>(op)) {
      const MatmulOp matmul = epilogue.getMatmul();
      for (auto [index, input] : llvm::enumerate(epilogue.getInputs())) {
        const Part part = epilogue.getInputPart(index);
        needGroups(reference.groups(matmul), Division::of(matmul)->symbol, input,
                   part == Part::Row      ? "GM"
                   : part == Part::Column ? "GN"
                                          : "GMN");
      }
      return;
    }
    const std::optional<Division> division = Division::of(op);
    if (!division)
      return forEachRead(op, [&](Value tensor) { needAll(tensor); });
    auto matmul = dyn_cast<MatmulOp>(op);
    for (const Value operand : op->getOperands().drop_front(matmul ? 2 : 1))
      needAll(operand);
    const Groups &groups = reference.groups(op);
    if (!matmul)
      return needGroups(groups, 'M', division->tensor, "GMN");
    const SmallVector<Operand> named = matmul.getNamedTensors();
    for (const Operand &operand : ArrayRef(named).take_front(2))
      needGroups(groups, division->symbol, operand.value, operand.symbols);
  }

  void poisonScattered(Reference &reference, ScatterOp op) {
    auto into = dyn_cast<BlockArgument>(op.getInto());
    if (!into || !into.hasOneUse() || !tensorOf(into).type())
      return;
    const Position &shape = shapes.at(into);
    for (const int64_t row : reference.integers(op.getRows()))
      if (0 <= row && row < shape[0])
        tensorOf(into).fill({{row, 0}, {row + 1, shape[1]}}, tensorOf(into).nan(), 0);
  }

  static constexpr size_t kPaletteSize = 4096;
  static constexpr uint64_t kOddConstant = 0xd1342543de82ef95;

  Block &body;
  const Shapes &shapes;
  const Choices &choices;
  const MutableArrayRef<Tensor> tensors;
  std::mt19937_64 random;
  /// For each argument of floats, the bits that its elements are drawn from.
  std::vector<std::vector<uint64_t>> palettes;
  /// For each argument of integers, whether a use has given it values.
  std::vector<bool> chosen;
};

} // namespace

Status trial::fillArguments(Block &body, const Shapes &shapes, const Choices &choices,
                            MutableArrayRef<Tensor> arguments) {
  return Filler(body, shapes, choices, arguments).run();
}
