//===- Planner.h - What planning every kind of call shares ------*- C++ -*-===//

#ifndef GG_LIB_CALLS_PLANNER_H
#define GG_LIB_CALLS_PLANNER_H

#include "Errors.h"
#include "gg/Calls/Calls.h"
#include "gg/Compiler/Compiler.h"

#include "mlir/IR/Builders.h"
#include "llvm/ADT/SmallString.h"

namespace gg::calls {

/// The bytes of everything that tells one call, or one program, from another.
struct Key {
  template <typename T>
  std::enable_if_t<std::is_arithmetic_v<T> || std::is_enum_v<T>, Key &> operator<<(T value) {
    bytes.append(llvm::StringRef(reinterpret_cast<const char *>(&value), sizeof(value)));
    return *this;
  }
  Key &operator<<(llvm::StringRef text) { return (*this << text.size()).bytes.append(text), *this; }
  Key &operator<<(const char *text) { return *this << llvm::StringRef(text ? text : ""); }
  Key &operator<<(const GgFormat &format) {
    return *this << format.name << format.swizzled << format.transposed;
  }
  Key &operator<<(const GgTuning &tuning) {
    return *this << tuning.target << tuning.config << tuning.keepPadding;
  }

  llvm::SmallString<1024> bytes;
};

/// A tensor as a function's argument or result. One that is absent has no place in the function.
struct Argument {
  Tensor tensor;
  Layout layout;
  /// One letter for each dimension, and the letters of those that the function is not compiled for.
  std::string dims;
  llvm::StringRef dynamic;
  bool separate = false;

  /// In elements, as the IR has it.
  Shape shape() const;
};

using Values = llvm::SmallVector<mlir::Value>;
/// Given a value for each input and a type for each result, null where they are absent, it returns
/// the results. After an error it returns none.
using Body = llvm::function_ref<Values(mlir::ImplicitLocOpBuilder &, llvm::ArrayRef<mlir::Value>,
                                       llvm::ArrayRef<mlir::Type>)>;

struct Function {
  llvm::StringRef name;
  llvm::SmallVector<Argument, 0> inputs, results;
  /// All that `body` depends on besides their types.
  Key key = {};
  /// The last input is also the function's result.
  bool updatesLast = false;
};

/// How far planning goes for a program that is not in the index.
enum class Effort { Check, Find, Compile };

/// Builds one call's sequence. After a failure its methods do nothing.
class Planner {
public:
  Planner(const CallRequest &request, const GgTuning &tuning, Effort effort, uint64_t forcedCopies);

  /// What the caller has described; perhaps absent.
  Tensor operator[](int index) const;
  /// Whether it is there, with a rank from `least` to `most`. Otherwise the call fails.
  bool require(int index, int least, int most);
  /// Likewise, that it is absent or has one of these types.
  bool allow(int index, llvm::ArrayRef<GgType> types, llvm::StringRef hint = {});
  bool fail(const llvm::Twine &message, GgStatus code = GG_INVALID_ARGUMENT);
  bool failed() const { return status.failed(); }
  std::string nameOf(int index) const { return names[index]; }

  /// The result that the caller has described, which must have this type and shape. Otherwise it is
  /// described here, with lines that start on `lineBytes`.
  Tensor result(int index, GgType type, const Shape &shape, int lineBytes,
                bool columnMajor = false);
  Tensor temporary(GgType type, const Shape &shape, bool columnMajor = false);
  /// The same elements in row-major order, where they lie if their strides allow it.
  Tensor reshape(const Tensor &tensor, const Shape &shape);
  /// An input where a kernel can take it, for several launches.
  Argument stage(const Argument &input);
  void copy(const Tensor &from, const Tensor &to);
  void launch(Function function, Body body);

  /// Null, with no failure, if a program is missing that may not be compiled.
  Result<std::shared_ptr<const BoundCall>> finish();

  const GgTuning &tuning;
  const Target *target = nullptr;
  /// A bit for each tensor that goes through a copy, whatever its layout. Where a launch adds one,
  /// as a stride is past its kernel's reach, the call must be planned again.
  uint64_t forcedCopies;

private:
  std::shared_ptr<const Program> findOrBuild(Function &function, Body body);

  const Effort effort;
  const llvm::ArrayRef<const char *> names;
  std::shared_ptr<BoundCall> call;
  Status status;
  bool lacksProgram, emulated = false;
};

/// Runs `work` with a context, whose diagnostics become errors about the caller's arguments.
Status withContext(llvm::function_ref<mlir::LogicalResult(mlir::MLIRContext &)> work);
/// The function's IR.
Result<std::string> writeFunction(const Function &function, Body body);
/// Null for a null text.
mlir::FailureOr<mlir::DictionaryAttr> parseConfig(mlir::ImplicitLocOpBuilder &b, const char *text);

/// The programs of earlier calls, by their functions' keys.
std::shared_ptr<const Program> findIndexed(const Key &key);
void addToIndex(const Key &key, std::shared_ptr<const Program> program);

void planProduct(Planner &planner, const GgProductOptions &options);
void planQuantize(Planner &planner, const GgQuantizeOptions &options);
void planMoe(Planner &planner, const GgMoeOptions &options);
void planMoeBackward(Planner &planner, const GgMoeOptions &options);
void planRoute(Planner &planner, const GgRowOptions &options);
void planCombine(Planner &planner, const GgRowOptions &options);

/// An argument with contiguous rows.
inline Argument rowsOf(const Tensor &tensor, llvm::StringRef dims, llvm::StringRef dynamic,
                       bool matrix = false) {
  return {tensor, tensor ? chooseForRows(tensor, matrix) : Layout(), dims.str(), dynamic};
}

} // namespace gg::calls

#endif // GG_LIB_CALLS_PLANNER_H
