//===- Multiprocessors.cpp - How much of a device launches use ------------===//

#include "gg/Runtime/Multiprocessors.h"

#include <atomic>
#include <charconv>
#include <cstdlib>
#include <cstring>

using namespace gg;

namespace {

constexpr int kUnset = -1;
constexpr char kRule[] = "must be a number of multiprocessors, or 0 for no limit";

std::atomic<int> current{kUnset};

} // namespace

Result<int> gg::multiprocessorLimit() {
  int limit = current.load(std::memory_order_relaxed);
  if (limit != kUnset)
    return limit;
  int given = 0;
  if (const char *text = std::getenv("GG_MULTIPROCESSOR_LIMIT"); text && *text) {
    const char *end = text + std::strlen(text);
    const auto [stop, error] = std::from_chars(text, end, given);
    if (error != std::errc() || stop != end || given < 0)
      return invalidArgument("GG_MULTIPROCESSOR_LIMIT is '" + std::string(text) + "', but " +
                             kRule);
  }
  return current.compare_exchange_strong(limit, given) ? given : limit;
}

Status gg::setMultiprocessorLimit(int limit) {
  if (limit < 0)
    return invalidArgument("the limit is " + std::to_string(limit) + ", but " + kRule);
  current = limit;
  return {};
}
