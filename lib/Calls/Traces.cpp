//===- Traces.cpp - A front end's trace of an activation, as IR -----------===//

#include "Planner.h"
#include "TraceRules.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Transforms/CSE.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/JSON.h"

#include <map>
#include <mutex>
#include <set>

using namespace mlir;
using namespace gg;
using namespace gg::calls;
namespace json = llvm::json;

namespace {

/// So many sets of numbers are compiled in: two models in one process may well differ in theirs.
constexpr size_t kCompiledIn = 2;
/// Each takes a buffer, and registers.
constexpr size_t kMostParameters = 32;
constexpr size_t kMostHistories = 1 << 10, kMostNodes = 1 << 14;

struct Node {
  StringRef name;
  /// An input's number, or a constant's bits.
  uint32_t number = 0;
  const TraceRule *rule = nullptr;
  /// -1 for one that was left out.
  SmallVector<int64_t> operands = {};
  StringRef word = {};
};

struct Trace {
  StringRef part;
  std::vector<Node> nodes;
  /// The value, then each argument's gradient.
  SmallVector<int64_t> results;

  uint32_t arity() const { return part == "element" ? 1 : 2; }
};

bool addNode(Trace &trace, const json::Array *parts) {
  if (!parts || parts->size() < 2)
    return false;
  Node node = {parts->front().getAsString().value_or("")};
  if (node.name == "input" || node.name == "constant") {
    const uint64_t number = parts->back().getAsUINT64().value_or(UINT64_MAX);
    node.number = uint32_t(number);
    trace.nodes.push_back(node);
    return number <= (node.name == "input" ? trace.arity() : UINT32_MAX);
  }
  for (const json::Value &part : llvm::drop_begin(*parts)) {
    const std::optional<uint64_t> index = part.getAsUINT64();
    if (index && *index >= trace.nodes.size())
      return false;
    node.operands.push_back(index ? int64_t(*index) : -1);
    node.word = part.getAsString().value_or(node.word);
  }
  node.rule = findRule(node.name);
  trace.nodes.push_back(node);
  return node.rule && node.operands.size() >= node.rule->needed &&
         !llvm::is_contained(ArrayRef(node.operands).take_front(node.rule->needed), -1);
}

/// The parser follows any nesting, on its stack.
bool isShort(StringRef text) { return text.count('[') + text.count('{') <= kMostNodes; }

std::optional<Trace> parse(const json::Array *whole) {
  if (!whole || whole->size() != 3)
    return std::nullopt;
  Trace trace = {whole->front().getAsString().value_or(""), {}, {}};
  const json::Array *nodes = (*whole)[1].getAsArray(), *results = (*whole)[2].getAsArray();
  if (!llvm::is_contained({"element", "concatenated", "interleaved"}, trace.part) || !nodes ||
      !results || results->size() != 1 + trace.arity())
    return std::nullopt;
  for (const json::Value &node : *nodes)
    if (!addNode(trace, node.getAsArray()))
      return std::nullopt;
  for (const json::Value &result : *results) {
    trace.results.push_back(result.getAsInteger().value_or(-1));
    if (size_t(trace.results.back()) >= trace.nodes.size())
      return std::nullopt;
  }
  return trace;
}

/// What traces that differ only in their constants have had for those.
struct History {
  using Constants = std::map<size_t, uint32_t>;

  std::vector<Constants> compiledIn;
  std::set<size_t> changing;
};

/// The constants that become parameters, such as a scheduled slope.
SmallVector<size_t> findChanging(const Trace &trace) {
  // A simple exponent makes products, which round otherwise than the general formula. And ones
  // fold.
  DenseSet<int64_t> exponents;
  for (const Node &node : trace.nodes)
    if (node.name.starts_with("pow"))
      exponents.insert(node.operands[1]);
  History::Constants constants;
  Key key;
  for (auto [index, node] : llvm::enumerate(trace.nodes)) {
    const float twice = 2 * llvm::bit_cast<float>(node.number);
    if (node.name == "constant" && twice != 2 &&
        !(exponents.contains(int64_t(index)) && twice == std::floor(twice)))
      constants[index] = node.number;
    key << node.name << node.word << (constants.count(index) ? 0 : node.number);
    for (const int64_t operand : node.operands)
      key << operand;
  }
  key << trace.part << trace.results.front();

  // A fork waits for this thread, so the lock is free in the child.
  static auto &lock = *new std::mutex;
  static auto &histories = *new llvm::StringMap<History>;
  const std::lock_guard guard(lock);
  if (histories.size() >= kMostHistories)
    histories.clear();
  History &history = histories[key.bytes];
  if (history.compiledIn.size() < kCompiledIn && !llvm::is_contained(history.compiledIn, constants))
    history.compiledIn.push_back(constants);
  if (llvm::is_contained(history.compiledIn, constants))
    return {};
  for (const auto &[index, bits] : constants)
    for (History::Constants &earlier : history.compiledIn)
      if (earlier[index] != bits && history.changing.size() < kMostParameters)
        history.changing.insert(index);
  return {history.changing.begin(), history.changing.end()};
}

/// It takes the arguments and the parameters, and if it is `derived` the result's gradient.
OwningOpRef<func::FuncOp> build(MLIRContext &context, const Trace &trace,
                                ArrayRef<size_t> parameters, bool derived) {
  ImplicitLocOpBuilder b(UnknownLoc::get(&context), &context);
  const ArrayRef<int64_t> wanted = ArrayRef(trace.results).take_front(derived ? 3 : 1);
  auto floats = [&](size_t count) { return SmallVector<Type>(count, b.getF32Type()); };
  auto function =
      func::FuncOp::create(b.getLoc(), derived ? "derivative" : "activation",
                           b.getFunctionType(floats(trace.arity() + parameters.size() + derived),
                                             floats(wanted.size())));
  Block *body = function.addEntryBlock();
  b.setInsertionPointToStart(body);
  Operands values = {b, {}};
  for (auto [index, node] : llvm::enumerate(trace.nodes)) {
    Operands operands = {b, {}, node.word};
    for (const int64_t operand : node.operands)
      operands.values.push_back(operand < 0 ? Value() : values.values[operand]);
    Value &value = values.values.emplace_back();
    if (node.rule)
      value = node.rule->build(operands);
    else if (node.name == "input")
      value = node.number < trace.arity() ? body->getArgument(node.number)
                                          : body->getArguments().back();
    else if (const size_t *found = llvm::find(parameters, index); found != parameters.end())
      value = body->getArgument(trace.arity() + (found - parameters.begin()));
    else
      value = arith::ConstantOp::create(b, b.getF32FloatAttr(llvm::bit_cast<float>(node.number)));
  }
  func::ReturnOp::create(
      b, llvm::map_to_vector(wanted, [&](int64_t index) { return values[index].value; }));

  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(*body)))
    if (isOpTriviallyDead(&op))
      op.erase();
  IRRewriter rewriter(b);
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, function);
  return function;
}

} // namespace

Result<TracedActivation> gg::readTrace(StringRef text) {
  TracedActivation result;
  GG_TRY(withContext([&](MLIRContext &context) -> LogicalResult {
    const std::optional<json::Value> whole =
        isShort(text) ? llvm::expectedToOptional(json::parse(text)) : std::nullopt;
    const std::optional<Trace> trace = parse(whole ? whole->getAsArray() : nullptr);
    if (!trace)
      return emitError(UnknownLoc::get(&context))
             << "'" << text.take_front(80) << "' is no activation that gg has traced";
    const SmallVector<size_t> parameters = findChanging(*trace);
    for (const size_t index : parameters)
      result.parameters.push_back(llvm::bit_cast<float>(trace->nodes[index].number));
    result.interleaved = trace->part == "interleaved";
    llvm::raw_string_ostream stream(result.ir);
    for (const bool derived : {false, true}) {
      OwningOpRef<func::FuncOp> function = build(context, *trace, parameters, derived);
      result.ops = int(function->front().getOperations().size());
      stream << *function << "\n";
    }
    return success();
  }));
  return result;
}
