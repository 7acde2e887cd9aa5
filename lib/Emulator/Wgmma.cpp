//===- Wgmma.cpp - Warp-group products ------------------------------------===//
//
// They come as inline assembly, which is interpreted. Each warp makes its own 16 rows of a product,
// and does not wait for the other three.
//
//===----------------------------------------------------------------------===//

#include "Descriptor.h"

#include "gg/Emulator/LaneMaps.h"

using namespace gg::emulator;
using llvm::StringRef;
using Wave = llvm::MutableArrayRef<Lane>;

namespace {

constexpr int kWarpRows = 16, kMostDepth = 32;

/// The operands of one `wgmma.mma_async`.
struct Product {
  int columns = 0, depth = 0;
  /// The numbers of its registers. A descriptor is a list of one.
  int d[kMostColumns / 2], a[4], b = 0;
  bool aInRegisters = false, adds = false, aTransposed = false, bTransposed = false;
};

template <typename Type>
void multiply(Wave wave, const Product &product) {
  // A lane's stack has no room for these.
  static thread_local std::vector<float> scratch((2 * kMostDepth + kWarpRows) * kMostColumns);
  float *__restrict a = scratch.data(), *__restrict b = a + kMostDepth * kMostColumns;
  float *__restrict d = b + kMostDepth * kMostColumns;
  Lane &lane = wave.front();
  const Stamp stamp = lane.wave->products.issue(lane.block->cluster);

  // In registers, A and each eight columns of D lie as those of mma.sync do.
  constexpr MatrixLayout kLayout = kMma16x8<256 / Type::kBits>;
  if (product.aInRegisters) {
    constexpr int kInRegister = 32 / Type::kBits;
    for (const Lane &holder : wave)
      for (int index = 0; index < kLayout.a.elements; ++index) {
        const Element at = kLayout.a.at(holder.index, index);
        const auto *word = &holder.registers[product.a[index / kInRegister]];
        a[at.column * kMostColumns + at.row] =
            element<Type>(reinterpret_cast<const char *>(word), index % kInRegister);
      }
  } else {
    Descriptor(lane, lane.registers[product.a[0]], 0, product.aTransposed)
        .read<Type>(lane, lane.thread / 32 % 4 * kWarpRows, kWarpRows, product.depth, stamp, a);
  }
  Descriptor(lane, lane.registers[product.b], 0, product.bTransposed)
      .read<Type>(lane, 0, product.columns, product.depth, stamp, b);

  auto forEachSum = [&](auto visit) {
    for (Lane &holder : wave)
      for (int index = 0; index < product.columns / 2; ++index) {
        const Element at = kLayout.d.at(holder.index, index % 4);
        visit(d[at.row * kMostColumns + index / 4 * 8 + at.column],
              holder.registers[product.d[index]]);
      }
  };
  forEachSum([&](float &sum, uint64_t held) { sum = product.adds ? F32::widen(held) : 0; });
  for (int m = 0; m < kWarpRows; ++m)
    for (int k = 0; k < product.depth; ++k)
      for (int n = 0; n < product.columns; ++n)
        d[m * kMostColumns + n] += a[k * kMostColumns + m] * b[k * kMostColumns + n];
  forEachSum([](float sum, uint64_t &held) { held = llvm::bit_cast<uint32_t>(sum); });
}

/// Runs the statements that gg writes around its products, one to a line. The warp must agree on
/// every operand but the matrices.
class Interpreter {
public:
  explicit Interpreter(Wave wave) : wave(wave), lane(wave.front()) {}

  void run() {
    for (StringRef rest = lane.operand<const char *>(); !rest.empty();) {
      std::tie(statement, rest) = rest.split('\n');
      line = statement;
      if (line.consume_front("@") && !predicate(word()))
        continue;
      const StringRef name = word();
      if (name == "bra.uni")
        rest = afterLabel(rest, word());
      else if (name != "{" && name != "}" && name != ".reg" && !name.ends_with(":"))
        execute(name);
    }
  }

private:
  [[noreturn]] void refuse() {
    lane.fail("runs '%.*s', which is not emulated", int(statement.size()), statement.data());
  }

  StringRef word() {
    line = line.ltrim(" ,");
    const StringRef taken =
        line.take_until([](char c) { return c == ' ' || c == ',' || c == ';'; });
    line = line.drop_front(taken.size());
    return taken;
  }

  int registerNumber(StringRef name) {
    int number = 0;
    if (name.trim("{}").drop_front().getAsInteger(10, number) || number >= kAssemblyOperands)
      refuse();
    return number;
  }

  int uniformRegister(StringRef name, uint64_t bits) {
    const int number = registerNumber(name);
    for (Lane &other : wave)
      if ((other.registers[number] ^ lane.registers[number]) & bits)
        other.fail("gives wgmma an operand that is not uniform");
    return number;
  }

  int integer(StringRef text) {
    int value = 0;
    if (text.starts_with("$"))
      return int(lane.registers[uniformRegister(text, UINT32_MAX)]);
    if (text.getAsInteger(10, value))
      refuse();
    return value;
  }

  bool &predicate(StringRef name) {
    for (auto &[known, value] : predicates)
      if (known.empty() || known == name)
        return known = name, value;
    refuse();
  }

  StringRef afterLabel(StringRef rest, StringRef label) {
    while (!rest.empty()) {
      auto [next, after] = rest.split('\n');
      if (rest = after; next.consume_back(":") && next == label)
        return rest;
    }
    refuse();
  }

  void execute(StringRef name) {
    GroupQueue &products = lane.wave->products;
    if (name == "setp.eq.u32" || name == "setp.lt.s32") {
      bool &result = predicate(word());
      const int left = integer(word()), right = integer(word());
      result = name == "setp.eq.u32" ? left == right : left < right;
    } else if (name == "wgmma.commit_group.sync.aligned") {
      products.commit();
    } else if (name == "wgmma.wait_group.sync.aligned") {
      products.wait(lane.wave->clock, integer(word()));
    } else if (name.consume_front("wgmma.mma_async.sync.aligned.m64n")) {
      issue(name);
    } else if (name != "wgmma.fence.sync.aligned") {
      refuse();
    }
  }

  /// `shape` is what follows the `n` of the instruction's name.
  void issue(StringRef shape) {
    Product product;
    if (shape.consumeInteger(10, product.columns) || !shape.consume_front("k") ||
        shape.consumeInteger(10, product.depth) || product.columns % 8 != 0 ||
        product.columns > kMostColumns)
      refuse();
    for (int index = 0; index < product.columns / 2; ++index)
      product.d[index] = registerNumber(word());
    const StringRef first = word();
    product.aInRegisters = first.starts_with("{");
    product.a[0] = uniformRegister(first, product.aInRegisters ? 0 : UINT64_MAX);
    for (int index = 1; index < (product.aInRegisters ? 4 : 1); ++index)
      product.a[index] = registerNumber(word());
    product.b = uniformRegister(word(), UINT64_MAX);
    const StringRef adds = word();
    product.adds = adds != "0" && predicate(adds);
    if (integer(word()) != 1 || integer(word()) != 1)
      refuse();
    if (product.depth == 32 && shape == ".f32.e4m3.e4m3")
      return multiply<E4M3>(wave, product);

    product.aTransposed = !product.aInRegisters && integer(word());
    product.bTransposed = integer(word());
    if (product.depth == 16 && shape == ".f32.bf16.bf16")
      return multiply<BF16>(wave, product);
    if (product.depth == 16 && shape == ".f32.f16.f16")
      return multiply<F16>(wave, product);
    refuse();
  }

  Wave wave;
  Lane &lane;
  /// The current statement, and what is left of it.
  StringRef statement, line;
  std::pair<StringRef, bool> predicates[4] = {};
};

} // namespace

void gg::emulator::runAssembly(Wave wave, int) { Interpreter(wave).run(); }
