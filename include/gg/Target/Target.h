//===- Target.h - Facts about each chip -------------------------*- C++ -*-===//
//
// Passes ask a target what it has, never what it is called.
//
//===----------------------------------------------------------------------===//

#ifndef GG_TARGET_TARGET_H
#define GG_TARGET_TARGET_H

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/SmallVector.h"
#include "llvm/ADT/StringRef.h"

#include <string>

namespace gg {

enum class Backend { CPU, NVVM, ROCDL };

/// A place in a matrix, or a step within one.
struct Place {
  int row = 0;
  int column = 0;
};

/// Which element of a matrix a register of a lane holds: the sum of one step for each bit that is
/// set in the lane's number and in the register's.
struct LaneMap {
  llvm::SmallVector<Place, 8> laneBits;
  llvm::SmallVector<Place, 4> registerBits;

  int registers() const { return 1 << registerBits.size(); }
  Place ofLane(int lane) const;
  Place ofRegister(int index) const;
};

/// D[m, n] += A[m, k] * B[n, k], computed by a team of lanes.
struct MatrixInstruction {
  enum class Kind {
    Fma,     ///< Scalar multiply-adds: each lane owns a block of D.
    MmaSync, ///< NVIDIA, one warp.
    Wgmma,   ///< NVIDIA, four warps. A and B stay in shared memory; one issue spans all of N.
    Tcgen05, ///< NVIDIA. One lane issues it, and eight warps take its sums from tensor memory.
    Mfma,    ///< AMD CDNA.
    Wmma,    ///< AMD RDNA.
  };

  llvm::StringRef name;
  Kind kind;
  /// Bits of an element of A and B.
  int bits;
  int m, n, k;
  /// The columns of `a` and `b` run along k.
  LaneMap a, b, d;

  /// Its FP8 is e4m3 without a negative zero (FNUZ), and not OCP's.
  bool unsignedZero = false;
  /// The k that one scale covers, if it takes scales; they are e8m0, or else e4m3.
  int scaleBlock = 0;
  bool powerOfTwoScales = true;
  /// Their columns count blocks.
  LaneMap aScale = {}, bScale = {};

  int lanes() const { return 1 << d.laneBits.size(); }
  /// It reads its operands from shared memory, and runs on until it is waited for.
  bool isAsynchronous() const { return kind == Kind::Wgmma || usesTensorMemory(); }
  bool usesTensorMemory() const { return kind == Kind::Tcgen05; }
  /// It is asynchronous, but can take A from registers.
  bool takesFragments() const { return kind == Kind::Wgmma; }
  /// Those of its team.
  int warps() const { return usesTensorMemory() ? 8 : isAsynchronous() ? 4 : 1; }
  /// It reads of an f32 only as many digits as f16 has.
  bool isTf32() const { return kind == Kind::MmaSync && bits == 32; }
};

/// See Target::prefillRows. It holds for weights of other sizes on every target.
constexpr int kUsualPrefillRows = 96;

struct Target {
  llvm::StringRef name;
  Backend backend = Backend::CPU;
  /// LLVM's feature string. The processor is `name`; for "cpu" both are the host's.
  llvm::StringRef features;

  int warpLanes = 1;
  /// Shared memory that one block can have, and that a multiprocessor has, in bytes.
  int blockSharedBytes = 0;
  int multiprocessorSharedBytes = 0;
  /// The registers of a multiprocessor, of 32 bits each.
  int registers = 0;
  /// Multiprocessors of a typical card. It guides the choice of tiles; any number runs them.
  int multiprocessors = 1;
  /// Consecutive blocks go to this many different L2 caches in turn.
  int caches = 1;
  /// Reading 16-bit weights bounds a call up to this many rows in its average group.
  int prefillRows = kUsualPrefillRows;

  /// Copies from global to shared memory that bypass registers (cp.async).
  bool asyncCopies = false;
  /// Those of a warp land side by side, reach 2 GiB from a tile, and are all awaited at once.
  bool directLoads = false;
  /// Copies of whole boxes that one thread starts (TMA), and the barriers that count their bytes.
  bool bulkCopies = false;
  /// Warps can run different code, meet at barriers of their own, and trade registers.
  bool warpRoles = false;
  /// Blocks can be launched in pairs that reach each other's shared memory.
  bool clusters = false;
  /// A kernel can start while the one before it still runs.
  bool dependentLaunches = false;
  /// Loads of 8 x 8 matrices of 16 bits from shared memory, which can transpose (ldmatrix).
  bool matrixLoads = false;
  /// Loads from there in which 16 lanes each get a column of 8 or 16 bits (ds_read_tr).
  bool columnLoads = false;
  /// Its 16-bit matrix instructions take subnormal values for zero.
  bool flushesSubnormals = false;

  /// Best first.
  llvm::SmallVector<const MatrixInstruction *, 3> instructions;

  bool hasAsyncProducts() const;
  bool hasTensorMemory() const;
  /// What each of so many blocks on a multiprocessor can have.
  int sharedBytesFor(int blocks) const;
};

llvm::ArrayRef<Target> allTargets();
/// Null if there is none of that name. It knows other spellings too, such as "sm_90", "compute_90",
/// "9.0" and "gfx942:xnack-".
const Target *findTarget(llvm::StringRef name);
/// A message for a name that `findTarget` does not know, with the names that it does.
std::string describeUnknownTarget(llvm::StringRef name);

/// Null if there is none of that name.
const MatrixInstruction *findInstruction(llvm::StringRef name);

} // namespace gg

#endif // GG_TARGET_TARGET_H
