//===- Abi.h - Whether two declarations are called alike --------*- C++ -*-===//

#ifndef GG_TEST_UNIT_HOST_ABI_H
#define GG_TEST_UNIT_HOST_ABI_H

#include <type_traits>

namespace gg {

/// Scalars of one size. Where ours says what it points to, the vendor's points to the same size.
template <typename Ours, typename Theirs>
constexpr bool samePassing() {
  // NOLINTBEGIN(bugprone-sizeof-expression): sizes of pointers are what is compared.
  if constexpr (std::is_pointer_v<Ours> && !std::is_void_v<std::remove_pointer_t<Ours>>)
    return std::is_pointer_v<Theirs> &&
           sizeof(std::remove_pointer_t<Ours>) == sizeof(std::remove_pointer_t<Theirs>);
  else
    return std::is_scalar_v<Theirs> && !std::is_floating_point_v<Theirs> &&
           sizeof(Ours) == sizeof(Theirs);
  // NOLINTEND(bugprone-sizeof-expression)
}

/// It does not compile if the numbers of parameters differ.
template <typename... Ours, typename Result, typename... Theirs>
constexpr bool sameAbi(int (*)(Ours...), Result (*)(Theirs...)) {
  return samePassing<int, Result>() && (samePassing<Ours, Theirs>() && ...);
}

static_assert(!samePassing<unsigned, unsigned long>() && !samePassing<int *, long *>());

} // namespace gg

#endif // GG_TEST_UNIT_HOST_ABI_H
