//===- ProgramPlan.h - The launches that compute a function -----*- C++ -*-===//

#ifndef GG_RUNTIME_PROGRAMPLAN_H
#define GG_RUNTIME_PROGRAMPLAN_H

#include "gg/Runtime/LaunchPlan.h"

namespace gg {

/// The launches of one variant, and the kernels of all variants.
constexpr size_t kMaxSteps = 256;
constexpr size_t kMaxVariants = 16;

/// `times` the length of a dimension of one of the function's buffers, divided by `over` and
/// rounded up. Without a buffer it is `times`.
struct Size {
  int buffer = -1, dim = 0;
  int64_t times = 1, over = 1;

  bool isStatic() const { return buffer < 0; }
  int64_t of(int64_t length) const { return (length * times + over - 1) / over; }
};

/// A tensor in the workspace. Its rows, or its columns, start on 16 bytes.
struct TemporaryPlan {
  std::string type;
  std::vector<Size> shape;
  int contiguousDim = 0;
};

/// What a kernel gets as one of its buffers.
struct ViewPlan {
  /// Counts the function's buffers, and then the temporaries.
  int tensor = 0;
  /// For each dimension of the view, that of the tensor; or -1 for a new one of length 1. Those
  /// that are left out have length 1.
  std::vector<int> dims;

  bool operator==(const ViewPlan &other) const {
    return tensor == other.tensor && dims == other.dims;
  }
};

struct StepPlan {
  int kernel = 0;
  std::vector<ViewPlan> buffers;

  bool operator==(const StepPlan &other) const {
    return kernel == other.kernel && buffers == other.buffers;
  }
};

/// One way to compute the function. Each is right for any sizes.
struct VariantPlan {
  int64_t mostRows = kMaxExtent;
  std::vector<TemporaryPlan> temporaries;
  std::vector<StepPlan> steps;
};

struct ProgramPlan {
  /// Of a program that is this one kernel.
  static ProgramPlan of(LaunchPlan kernel);

  /// Whether each variant is one kernel that takes the function's buffers as they are.
  bool isDirect() const { return variants.front().steps.front().buffers.empty(); }

  /// The target and the function's buffers. In a direct program it is the first kernel, which is
  /// the one for the most rows.
  LaunchPlan interface;
  std::vector<LaunchPlan> kernels;
  /// The first variant whose `mostRows` this does not pass is the one that runs.
  Size rows;
  std::vector<VariantPlan> variants;
};

/// As JSON, with a format version. A plan with no `kernels` is a draft.
std::string toJson(const ProgramPlan &plan);

/// Reads what `toJson` wrote, in this release or an earlier one. Every index, offset and size of a
/// plan that it returns is in range.
Result<ProgramPlan> programFromJson(std::string_view text);

/// Completes a draft, now that its kernels have been compiled.
Result<ProgramPlan> completeDraft(std::string_view text, std::vector<LaunchPlan> kernels);

/// Whether this plan, which was read from `text`, is the one that `code` was written with. That can
/// be proved only where they are sealed.
Status checkPair(const ProgramPlan &plan, std::string_view text, std::string_view code);

/// The symbol in the binary of a sealed plan. White space and the order of keys do not change it.
std::string sealOf(std::string_view text);

} // namespace gg

#endif // GG_RUNTIME_PROGRAMPLAN_H
