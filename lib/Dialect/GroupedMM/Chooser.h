//===- Chooser.h - What the models of configuration share -------*- C++ -*-===//
//
// No choice here may change the order of a sum with the number of rows: a row has the same bits in
// every batch. So the instruction depends on the types and the layouts alone, and so does the depth
// of a K step whose sums are kept apart.
//
//===----------------------------------------------------------------------===//

#ifndef GG_LIB_DIALECT_GROUPEDMM_CHOOSER_H
#define GG_LIB_DIALECT_GROUPEDMM_CHOOSER_H

#include "gg/Dialect/GroupedMM/ConfigModel.h"
#include "gg/Target/SharedMemory.h"

#include "mlir/IR/Builders.h"

namespace gg::grouped_mm {

/// What bounds a call, by the rows in its average group.
enum class Regime {
  Sparse,   ///< Most groups are empty: there may be fewer tiles than multiprocessors.
  Decode,   ///< Reading the weights.
  Prefill,  ///< Reading the weights, with enough rows to keep the matrix units busy.
  Training, ///< Multiplying.
};

/// Up to so many rows in its average group, few groups fill a tile of 64.
constexpr int kFewPrefillRows = 40;

inline int ceilDiv(int64_t a, int64_t b) { return int(llvm::divideCeilSigned(a, b)); }

/// Makes the choices in order. Each sees the earlier ones, pinned or made.
struct Chooser {
  Chooser(MatmulOp op, const Target &target);

  /// A pinned value that is out of range is reported later, by Config::parse.
  int pick(llvm::StringRef key, int value);
  int pickSize(llvm::StringRef key, int value) { return std::max(1, pick(key, value)); }
  bool pickFlag(llvm::StringRef key, bool value);
  llvm::StringRef pickName(llvm::StringRef key, llvm::StringRef value);
  void pickTile(int axis, int size);
  void pickTeams(int axis, int count);
  void pickInstruction();
  void pickOrder(Split split);

  bool fewTokens() const { return tokenAxis && regime <= Regime::Decode; }
  /// Also true without a token axis. Most tiles are full, and multiplying bounds the call.
  bool manyTokens() const { return !tokenAxis || regime == Regime::Training; }
  bool raggedSum() const { return op.getForm() == Form::RaggedK; }

  /// `size`, halved while that still covers an axis that is not ragged.
  int fitted(int axis, int size, int least) const;
  /// As many stages as fit beside everything else.
  int stagesThatFit() const;
  int stageBytes() const { return getStageBytes(config, formats); }
  bool quantized() const { return formats[0].narrow() || formats[1].narrow(); }
  bool promotes() const { return promotesSums(config, formats); }
  Staging staging(int axis) const { return planStaging(config, formats[axis], axis); }

  mutable MatmulOp op;
  const Target &target;
  mlir::Builder builder;
  mlir::NamedAttrList values;
  /// The choices so far.
  Config config;

  const std::optional<int> tokenAxis;
  /// The token axis (N where there is none), and the other one.
  const int wide, tall;
  const Formats formats;
  /// Of the instruction's elements.
  int bits = 0;
  std::array<int64_t, 2> extent = {};
  int64_t groups = 0, k = 0, rows = 0;
  Regime regime = Regime::Training;
};

/// Each completes the choices, once the instruction has been picked.
mlir::NamedAttrList chooseForWarpGroups(const Chooser &chooser);
mlir::NamedAttrList chooseForWarps(const Chooser &chooser);
/// The CPU has no instruction to pick.
mlir::NamedAttrList chooseForCpu(const Chooser &chooser);

} // namespace gg::grouped_mm

#endif // GG_LIB_DIALECT_GROUPEDMM_CHOOSER_H
