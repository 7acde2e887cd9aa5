//===- Emitter.h - Building IR that reads like a kernel ---------*- C++ -*-===//

#ifndef GG_DIALECT_TILE_EMITTER_H
#define GG_DIALECT_TILE_EMITTER_H

#include "gg/Dialect/Tile/Tile.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/Iterators.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/MapVector.h"

namespace gg::tile {

class Emitter;
using Values = llvm::SmallVector<mlir::Value>;

/// An index, or a number that becomes one when it is used.
struct Term {
  Term(mlir::Value value) : value(value) {}
  Term(int64_t number) : number(number) {}
  Term(int number) : number(number) {}

  mlir::Value value;
  int64_t number = 0;
};

/// An `i1`. Operators emit ops at the emitter's insertion point, and fold what they can.
class Bool : public mlir::Value {
public:
  Bool(Emitter &emitter, mlir::Value value) : Value(value), emitter(&emitter) {}

  Bool operator&(mlir::Value other) const;
  Bool operator|(mlir::Value other) const;
  Bool operator~() const;

private:
  Emitter *emitter;
};

/// An `index`. Comparisons are signed; division is for values that are not negative.
class Int : public mlir::Value {
public:
  Int(Emitter &emitter, mlir::Value value) : Value(value), emitter(&emitter) {}

  Int operator+(Term other) const;
  Int operator-(Term other) const;
  Int operator*(Term other) const;
  Int operator/(Term other) const;
  Int operator%(Term other) const;
  Int operator^(Term other) const;
  Int ceilDiv(Term other) const;
  Int min(Term other) const;
  Int max(Term other) const;

  Bool operator<(Term other) const;
  Bool operator<=(Term other) const;
  Bool operator>(Term other) const;
  Bool operator>=(Term other) const;
  Bool is(Term other) const;

private:
  Emitter *emitter;
};

class Emitter : public mlir::ImplicitLocOpBuilder {
public:
  /// Emits before `op`, with its location.
  explicit Emitter(mlir::Operation *op) : ImplicitLocOpBuilder(op->getLoc(), op) {}
  Emitter(const Emitter &) = delete;

  template <typename Op, typename... Arguments>
  Op make(Arguments &&...arguments) {
    return Op::create(*this, std::forward<Arguments>(arguments)...);
  }

  Int operator()(Term term);
  Bool truth(bool value);
  mlir::Value integer(int64_t value, unsigned bits = 32);
  /// A constant of a scalar or vector type, of floats or of integers.
  mlir::Value number(mlir::Type type, double value);
  /// The same bits as another scalar or vector type.
  mlir::Value reinterpret(mlir::Value value, mlir::Type type);
  /// The same bits as elements of another type that is equally wide.
  mlir::Value bitsAs(mlir::Value value, mlir::Type element);
  /// The bits of an f32 as an index, and back.
  Int toWord(mlir::Value number);
  mlir::Value toNumber(Int word);
  /// Between float types, of a scalar, a vector or a tile; `element` is the new element type.
  mlir::Value round(mlir::Value value, mlir::Type element);
  /// Between `index` and integer types, keeping the sign.
  mlir::Value convert(mlir::Value value, mlir::Type type);
  Int select(mlir::Value condition, Term yes, Term no);
  /// An element of offsets or counts that have been checked.
  Int read(mlir::Value buffer, Term index);
  Int id(IdKind kind);
  Int shuffle(Term value, Term lane, bool uniform);
  /// The sum of `value` over the warp's `lanes`, up to and including this `lane`.
  Int runningSum(Int value, Int lane, int lanes);

  mlir::Value splat(mlir::Value scalar, int length);
  mlir::Value slice(mlir::Value vector, int first, int length);
  mlir::Value join(llvm::ArrayRef<mlir::Value> vectors);
  /// A vector of element `second` of vector `first`, for each pair.
  mlir::Value gather(llvm::ArrayRef<std::pair<mlir::Value, int>> elements);

  void when(mlir::Value condition, llvm::function_ref<void()> then,
            llvm::function_ref<void()> otherwise = nullptr);
  Values choose(mlir::Value condition, llvm::function_ref<Values()> then,
                llvm::function_ref<Values()> otherwise);
  /// Runs `body` on `index`, which is below `count`, as on a constant.
  void branch(mlir::Value index, int count, llvm::function_ref<void(int)> body);
  void loop(Term from, Term to, Term step, llvm::function_ref<void(Int)> body);
  Values loop(Term from, Term to, Term step, const Values &initial,
              llvm::function_ref<Values(Int, mlir::ValueRange)> body);
  /// Runs `body` on `from`, `from + step`, ... below `to`, and gives the first index that is not.
  Int advance(Term from, Term to, Term step, llvm::function_ref<void(Int)> body);
  /// Runs `body` on what `next` makes, until the first of those values, an `i1`, is false.
  void repeat(llvm::function_ref<Values()> next, llvm::function_ref<void(mlir::ValueRange)> body);

  /// Runs `body` with the insertion point in a new block of an empty region.
  void fill(mlir::Region &region, mlir::TypeRange arguments,
            llvm::function_ref<void(mlir::ValueRange)> body);
  /// Clones a block's ops, but for its terminator, with these values for its arguments.
  void cloneBody(mlir::Block &block, mlir::ValueRange arguments);
};

/// Replaces an op's results and erases it.
void replace(mlir::Operation *op, mlir::ValueRange values = {});

/// The loads whose tiles, side by side along N, are a dot's operand. None if it is anything else.
llvm::SmallVector<LoadOp, 2> getLoads(mlir::Value operand);

void removeDeadCode(KernelOp kernel);

/// The ops of one kind under `root`, in order, as a list that outlives rewriting them.
template <typename Op>
llvm::SmallVector<Op> collect(mlir::Operation *root) {
  llvm::SmallVector<Op> found;
  root->walk<mlir::WalkOrder::PreOrder>([&](Op op) { found.push_back(op); });
  return found;
}

/// The same, in one list for each block that has any.
template <typename Op>
auto collectByBlock(mlir::Operation *root) {
  llvm::MapVector<mlir::Block *, llvm::SmallVector<Op>> lists;
  for (const Op op : collect<Op>(root))
    lists[op->getBlock()].push_back(op);
  return llvm::to_vector<1>(llvm::make_second_range(lists));
}

template <typename... Ops>
bool holds(mlir::Operation *root) {
  return root
      ->walk([](mlir::Operation *op) {
        return llvm::isa<Ops...>(op) ? mlir::WalkResult::interrupt() : mlir::WalkResult::advance();
      })
      .wasInterrupted();
}

/// Runs `rewrite` on each kernel under `root` that has a configuration, until it fails.
mlir::LogicalResult
forEachKernel(mlir::Operation *root,
              llvm::function_ref<mlir::LogicalResult(KernelOp, const Config &)> rewrite);

} // namespace gg::tile

#endif // GG_DIALECT_TILE_EMITTER_H
