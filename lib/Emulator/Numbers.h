//===- Numbers.h - The types that matrix instructions read ------*- C++ -*-===//

#ifndef GG_LIB_EMULATOR_NUMBERS_H
#define GG_LIB_EMULATOR_NUMBERS_H

#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/bit.h"

#include <array>
#include <cstring>

namespace gg::emulator {

struct F32 {
  static constexpr int kBits = 32;
  static float widen(uint32_t code) { return llvm::bit_cast<float>(code); }
};

struct TF32 {
  static constexpr int kBits = 32;
  static float widen(uint32_t code) { return llvm::bit_cast<float>(code & 0xffffe000); }
};

struct BF16 {
  static constexpr int kBits = 16;
  static float widen(uint32_t code) { return llvm::bit_cast<float>(code << 16); }
};

struct F16 {
  static constexpr int kBits = 16;
  static float widen(uint32_t code) {
    uint32_t magnitude = (code & 0x7fff) << 13;
    // Scaling moves the exponent's bias from 15 to 127, and normalises subnormal values.
    uint32_t finite = llvm::bit_cast<uint32_t>(llvm::bit_cast<float>(magnitude) * 0x1p112f);
    uint32_t special = (code & 0x7c00) == 0x7c00 ? 0x7f800000 : 0;
    return llvm::bit_cast<float>(finite | special | (code & 0x8000) << 16);
  }
};

/// As CDNA2's matrix instructions read a type: with no exponent bit set, a value is zero.
template <typename Type, uint32_t Exponent>
struct Flushed : Type {
  static float widen(uint32_t code) { return Type::widen(code & Exponent ? code : code & 0x8000); }
};

/// A type with few codes. Their values are LLVM's, so they owe nothing to the compiler's unpacking.
template <int Bits, llvm::APFloat::Semantics Kind>
struct Tabulated {
  static constexpr int kBits = Bits;
  static float widen(uint32_t code) {
    static const auto values = [] {
      std::array<float, 1 << Bits> all{};
      for (unsigned each = 0; each < all.size(); ++each) {
        const llvm::APFloat value(llvm::APFloat::EnumToSemantics(Kind), llvm::APInt(Bits, each));
        // LLVM would make infinity of e8m0's NaN, which has no fraction.
        all[each] =
            value.isNaN() ? std::numeric_limits<float>::quiet_NaN() : value.convertToFloat();
      }
      return all;
    }();
    return values[code];
  }
};
using E4M3 = Tabulated<8, llvm::APFloat::S_Float8E4M3FN>;
using E4M3Fnuz = Tabulated<8, llvm::APFloat::S_Float8E4M3FNUZ>;
using E8M0 = Tabulated<8, llvm::APFloat::S_Float8E8M0FNU>;
using E2M1 = Tabulated<4, llvm::APFloat::S_Float4E2M1FN>;

/// Elements are packed from the low bits on.
template <typename Type>
float element(const char *packed, int index) {
  const int bit = index * Type::kBits;
  uint32_t code = 0;
  std::memcpy(&code, packed + bit / 8, (Type::kBits + 7) / 8);
  return Type::widen(Type::kBits < 8 ? code >> bit % 8 & 15 : code);
}

} // namespace gg::emulator

#endif // GG_LIB_EMULATOR_NUMBERS_H
