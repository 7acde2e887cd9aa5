//===- LaunchPlan.h - What a host must know to launch a kernel --*- C++ -*-===//
//
// The compiler writes a plan beside each binary. The runtime needs nothing else, and knows nothing
// about matrix products: it checks buffers against the plan and fills in one argument block.
//
//===----------------------------------------------------------------------===//

#ifndef GG_RUNTIME_LAUNCHPLAN_H
#define GG_RUNTIME_LAUNCHPLAN_H

#include "gg/Runtime/Status.h"

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace gg {

/// No dimension may be longer, so that kernels can count rows and columns in 32 bits.
constexpr int64_t kMaxExtent = int64_t(1) << 30;
/// A group's index must fit a FaultRecord.
constexpr int64_t kMaxGroups = int64_t(1) << 24;
/// The largest argument block that every driver takes.
constexpr int kMaxArgumentBytes = 4096;
/// Arguments and results of one function.
constexpr size_t kMaxBuffers = 64;
constexpr size_t kMaxPlanBytes = size_t(1) << 20;
/// The longest block that offsets can be asked to respect.
constexpr int64_t kMaxOffsetsMultiple = 128;

/// One dimension of a buffer.
struct Extent {
  /// The size, or -1 where it is given at launch.
  int64_t size = -1;
  /// Such as "G", "M", "N" or "K". A symbol stands for one length in all buffers, but "_" relates
  /// a dimension to no other.
  std::string symbol;
  /// The dimension is as long as its symbol divided by this, rounded up. Each symbol has some
  /// dimension where it is 1.
  int64_t block = 1;
};

/// A tensor that the caller passes. Shapes and strides are counted in elements.
struct BufferPlan {
  enum class Access { Read, Write, ReadWrite };

  /// Its role, such as "lhs", "rhs_scale", "offsets" or "result". An argument of the function that
  /// the kernel does not use is called "unused", and nothing else is known of it.
  std::string name;
  /// The element type, as MLIR spells it: "bf16", "f16", "f32", "i8", "i32", "i64", "f8E4M3FN",
  /// "f8E4M3FNUZ", "f8E8M0FNU" or "f4E2M1FN". Two of the last share a byte, so the contiguous size
  /// and the other strides are even.
  std::string type;
  Access access = Access::Read;
  std::vector<Extent> shape;
  /// The dimension whose stride is 1.
  int contiguousDim = 0;
  /// The address and every other stride are multiples of this many bytes.
  int alignment = 1;
  /// The largest stride of the last two dimensions that the kernel can address, in bytes.
  int64_t maxStrideBytes = int64_t(1) << 39;
  /// The buffer's address is that of a table, with the address of each index of its first
  /// dimension. That dimension's stride means nothing, and `alignment` holds for each entry.
  bool separate = false;

  bool unused() const { return name == "unused"; }
};

/// A field of the argument block.
struct ArgumentPlan {
  enum class Kind {
    Address,   ///< 8 bytes: the first element of `buffer`.
    Size,      ///< 4 bytes: the length of `dim`.
    Stride,    ///< 8 bytes: the stride of `dim`, in elements.
    Blocks,    ///< 4 bytes: the number of blocks in the launch. Not used on the CPU.
    Fault,     ///< 8 bytes: the address of a FaultRecord that the device and the host can reach.
    TensorMap, ///< 128 bytes: a CUtensorMap of `buffer`; see below.
  };

  Kind kind = Kind::Address;
  /// Where the field starts in the block, in bytes.
  int offset = 0;
  int buffer = 0;
  int dim = 0;

  /// A tensor map copies boxes of `boxColumns` along the contiguous dimension by `boxRows` along
  /// the other of the last two, and reads zeros out of bounds. A box's rows are 32, 64 or 128 bytes
  /// long, and are swizzled by as many. `boxColumns` counts elements, but the columns of a map of
  /// FP4, and their coordinates, are bytes. With `s` the row stride in bytes, its dimensions from
  /// the innermost are
  ///   plain:   [columns, rows];
  ///   ragged:  [columns, 2^30, 0x7fff0000, 0x7fff0000] with strides [s, s, 2^34 - s].
  /// A buffer of rank 3 has its groups as one more. The coordinates [column, 2^30 - (end - row),
  /// end, 2^30] of a ragged map address `row`, and put every row from `end` on out of bounds: the
  /// terms in 2^30 add up to 2^64 and vanish. A kernel never uses the map of a buffer that has no
  /// elements.
  int boxColumns = 0;
  int boxRows = 0;
  bool ragged = false;
};

constexpr int kTensorMapBytes = 128;

constexpr int bytesOf(ArgumentPlan::Kind kind) {
  using Kind = ArgumentPlan::Kind;
  if (kind == Kind::TensorMap)
    return kTensorMapBytes;
  return kind == Kind::Size || kind == Kind::Blocks ? 4 : 8;
}

/// What the kernel requires of the offsets or counts that it reads at run time.
struct OffsetsPlan {
  enum class Rule {
    Cover,    ///< Offsets that end at the extent (`tail reject`).
    ZeroTail, ///< Offsets that may end before it (`tail zero`).
    Counts,   ///< Counts, each from 0 to the extent.
  };

  int buffer = 0;
  Rule rule = Rule::Cover;
  /// The symbol of the dimension that they divide.
  std::string symbol;
  /// Each offset is a multiple of this power of two, or equals the extent.
  int64_t multiple = 1;
};

/// The kernel's only parameter is the argument block: by value on a GPU, and on the CPU as
/// `void entry(const void *block, int32_t worker, int32_t workers)`. Any number of blocks (a
/// multiple of `clusterBlocks`) or of workers computes the same result.
struct LaunchPlan {
  std::string target;
  /// The kernel's symbol in the binary: letters, digits and underscores.
  std::string entry;
  /// The extensions that code for the CPU uses, by LLVM's names.
  std::vector<std::string> extensions;
  /// The binary holds a symbol that is named after this plan, and runs with no other.
  bool sealed = false;

  /// The function's arguments in order, then its results. A result that is written in place onto an
  /// argument is that argument, with ReadWrite access.
  std::vector<BufferPlan> buffers;
  /// Absent where the compiler has checked the offsets, or there are none.
  std::optional<OffsetsPlan> offsets;

  std::vector<ArgumentPlan> arguments;
  int argumentBytes = 0;

  int threads = 1;
  int clusterBlocks = 1;
  /// How many blocks to launch for each multiprocessor.
  int blocksPerMultiprocessor = 1;
  /// Shared memory of a block. An hsaco declares it; a cubin must be given it at launch.
  int sharedBytes = 0;
  /// The kernel waits for its predecessor itself, so it may be launched while that one runs.
  bool dependentLaunch = false;
};

/// The plan as JSON, with a format version.
std::string toJson(const LaunchPlan &plan);

/// The part of a program's plan that describes its buffers; for one kernel, all of it.
Result<LaunchPlan> planFromJson(std::string_view text);

/// The size of an element of a BufferPlan's type, or 0 if there is no such type.
int elementBits(std::string_view type);

/// The bytes that so many adjacent elements of so many bits take up. Sizes and strides become bytes
/// here and nowhere else.
constexpr int64_t toBytes(int64_t elements, int bits) { return (elements * bits + 7) / 8; }

/// The bytes that one element takes up alone, or 0 if there is no such type.
int elementBytes(std::string_view type);

} // namespace gg

#endif // GG_RUNTIME_LAUNCHPLAN_H
