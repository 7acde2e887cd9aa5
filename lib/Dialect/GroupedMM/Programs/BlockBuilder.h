//===- BlockBuilder.h - What both passes of a block are made of --*- C++ -*-===//

#ifndef GG_LIB_DIALECT_GROUPEDMM_PROGRAMS_BLOCKBUILDER_H
#define GG_LIB_DIALECT_GROUPEDMM_PROGRAMS_BLOCKBUILDER_H

#include "gg/Dialect/GroupedMM/Fusion.h"
#include "gg/Dialect/GroupedMM/Scalar.h"

namespace gg::grouped_mm {

/// A gather is repeated for each tile of columns, and cannot be shared between blocks. Past so many
/// rows of an expert and columns of its weights, one sorted copy costs less. dout's serves twice.
constexpr int64_t kManyRows = 128, kWideForX = 2048, kWideForCodes = 1024, kWideForGradient = 1024;

class BlockBuilder {
protected:
  using Values = llvm::SmallVector<mlir::Value>;

  template <typename Op>
  BlockBuilder(Op op, const Target *target)
      : b(op.getLoc(), op), x(op.getX()), element(x.getType().getElementType()),
        f32(b.getF32Type()), groups(op.getWDown().getType().getDimSize(0)),
        inner(op.getWDown().getType().getDimSize(1)), hidden(op.getWDown().getType().getDimSize(2)),
        arity(countValues(op.getPart())), columns(inner * arity), sorted(op.getSorted()),
        masked(x.getType().getRank() == 3), rows(measureRows(op.getIds())), region(*op.getBody()),
        parameters(op.getParameters()), expectedRows(op.getExpectedRowsAttr()),
        configs(op.getConfigsAttr()), location(op.getLoc()), target(target) {}

  static mlir::RankedTensorType typeOf(mlir::Value value) {
    return llvm::cast<mlir::RankedTensorType>(value.getType());
  }

  /// The ops that follow make a kernel of this name.
  void begin(llvm::StringRef kernel);
  /// With a value, or a row of values, for each sorted row.
  mlir::RankedTensorType eachRow(mlir::Type type) const;
  mlir::RankedTensorType rowsOf(int64_t width, mlir::Type type) const;

  /// `width` is that of the weights that will meet the rows.
  bool paysToSort(int64_t width, int64_t wide, mlir::Type stored, int64_t many = kManyRows) const;
  /// From a row for each token to the sorted rows, and back.
  mlir::Value sortRows(mlir::Value matrix, int64_t width, int64_t wide, bool copied = false);
  mlir::Value combine(mlir::Value values, mlir::Value weights, mlir::Type type);

  MatmulOp multiply(llvm::StringRef kernel, mlir::Value lhs, mlir::Value rhs, mlir::Type type,
                    mlir::Value bias = {});
  /// Of the sorted rows and each group's matrix, in the type of `x`.
  mlir::Value project(llvm::StringRef kernel, mlir::Value lhs, mlir::Value matrices);
  /// The same, added to `sums`.
  mlir::Value add(llvm::StringRef kernel, mlir::Value lhs, mlir::Value matrices, mlir::Value sums);

  /// Whether a kernel can read both weights as one. `depth` is the first's K, if they meet along K.
  /// It does not depend on the number of rows, as it changes how sums are rounded.
  bool canAbut(llvm::StringRef kernel, mlir::Value first, mlir::Value second,
               int64_t depth = 0) const;
  /// One beside the other, and one below the other.
  mlir::Value abut(mlir::Value left, mlir::Value right) { return concat(left, right, 1); }
  mlir::Value stack(mlir::Value upper, mlir::Value lower) { return concat(upper, lower, 2); }

  /// `count` tensors whose dynamic dimensions are those of `like`, and whose elements `body` makes.
  Values generate(llvm::StringRef kernel, mlir::RankedTensorType type, mlir::Value like,
                  size_t count, llvm::function_ref<Scalar(size_t, mlir::ValueRange)> body);
  Scalar read(mlir::Value tensor, mlir::ValueRange position);
  /// A tensor whose first dimensions count the sorted rows.
  mlir::Value likeRows() const { return sorted ? mlir::Value(x) : tokens; }

  /// What an epilogue takes, and where the region's values of each start.
  struct Inputs {
    /// Nothing for a null tensor.
    std::optional<size_t> add(mlir::Value tensor, Part part);

    Values tensors;
    llvm::SmallVector<Part> parts;
    size_t values = 0;
  };
  /// They must come first, as they may need a kernel.
  Values repeatParameters();
  /// `body` builds what is yielded, or fails.
  mlir::FailureOr<Values>
  finish(const Inputs &inputs, mlir::TypeRange types, llvm::ArrayRef<Part> resultParts,
         llvm::function_ref<mlir::FailureOr<Values>(mlir::ValueRange)> body);
  Values applyRegion(mlir::ValueRange arguments);

  mlir::ImplicitLocOpBuilder b;
  const mlir::TypedValue<mlir::RankedTensorType> x;
  const mlir::Type element, f32;
  const int64_t groups, inner, hidden;
  const int arity;
  const int64_t columns;
  const bool sorted, masked;
  /// Those of one group, if counts mask them.
  const int64_t rows;
  /// The offsets or the counts, and what `route` makes beside offsets.
  mlir::Value divider, tokens, positions;

private:
  int64_t measureRows(mlir::Value ids) const;
  mlir::Value concat(mlir::Value first, mlir::Value second, int fromEnd);

  mlir::Block &region;
  const mlir::Value parameters;
  const mlir::IntegerAttr expectedRows;
  const mlir::DictionaryAttr configs;
  const mlir::Location location;
  const Target *const target;
};

/// Puts other ops before it, whose results then take the place of its own.
llvm::LogicalResult expandBackward(MoeBackwardOp op, const Target *target);

} // namespace gg::grouped_mm

#endif // GG_LIB_DIALECT_GROUPEDMM_PROGRAMS_BLOCKBUILDER_H
