//===- Interpreter.h - An epilogue's region, run on intervals ---*- C++ -*-===//

#ifndef GG_TOOLS_GG_RUN_INTERPRETER_H
#define GG_TOOLS_GG_RUN_INTERPRETER_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/Support/LogicalResult.h"

#include <functional>
#include <vector>

namespace llvm {
struct fltSemantics;
} // namespace llvm
namespace mlir {
class Block;
} // namespace mlir

namespace gg::run {

/// Holds every f64 and every i64. Integers are signed, so true is -1.
using Number = long double;

/// What a correct kernel may have for a value. If that is NaN, both ends are. If it may or may not
/// be finite, the interval is unbounded.
struct Interval {
  Number low = 0, high = 0;

  static Interval around(Number middle, Number radius) {
    return {middle - radius, middle + radius};
  }
  bool unbounded() const;
};

/// It outlives the IR that it was read from.
class Interpreter {
public:
  /// Reports an op that it has no meaning for.
  llvm::LogicalResult read(mlir::Block &block);
  size_t size() const { return steps.size(); }

  /// The values that are yielded. A region that has read nothing yields its arguments.
  llvm::SmallVector<Interval> run(llvm::ArrayRef<Interval> arguments) const;

  struct Step {
    std::function<Number(const Number *)> apply;
    /// What a kernel may be off by, before it rounds to the result's type.
    double relativeError = 0, absoluteError = 0;
    /// Null for an integer.
    const llvm::fltSemantics *semantics = nullptr;
    /// Each counts the arguments, then the steps.
    llvm::SmallVector<size_t, 3> operands = {};
  };

private:
  std::vector<Step> steps;
  llvm::SmallVector<size_t> yielded;
};

} // namespace gg::run

#endif // GG_TOOLS_GG_RUN_INTERPRETER_H
