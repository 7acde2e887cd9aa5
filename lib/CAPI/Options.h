//===- Options.h - Structures that grow from release to release -*- C++ -*-===//

#ifndef GG_LIB_CAPI_OPTIONS_H
#define GG_LIB_CAPI_OPTIONS_H

#include "gg/Runtime/Status.h"

#include <algorithm>
#include <cstring>

namespace gg {

/// A caller's structure may be shorter or longer than this release's. Absent fields are zero.
template <typename Options>
Result<Options> readOptions(const Options *given) {
  constexpr size_t kLongest = 4096;
  Options options{};
  if (!given)
    return options;
  if (given->size < sizeof(given->size) || given->size > kLongest)
    return invalidArgument("the options' size is " + std::to_string(given->size) +
                           "; set it to the sizeof of their structure");
  const size_t known = std::min(given->size, sizeof(options));
  const auto *bytes = reinterpret_cast<const char *>(given);
  if (std::any_of(bytes + known, bytes + given->size, [](char byte) { return byte != 0; }))
    return invalidArgument("the options set a field that this release of gg does not know");
  std::memcpy(&options, given, known);
  return options;
}

} // namespace gg

#endif // GG_LIB_CAPI_OPTIONS_H
