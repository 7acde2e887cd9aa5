//===- Warnings.cpp - Trouble that gg can work around ---------------------===//

#include "gg/Compiler/Warnings.h"

#include <array>
#include <atomic>
#include <memory>

using namespace gg;

namespace {

/// It has no lock that a fork could leave taken.
struct Slot {
  std::atomic<bool> used{false};
  std::atomic<std::string *> message{nullptr};
};
std::array<Slot, size_t(Warning::Ptxas) + 1> slots;

} // namespace

void gg::warnOnce(Warning kind, std::string message) {
  Slot &slot = slots[size_t(kind)];
  if (!slot.used.exchange(true))
    slot.message = new std::string(std::move(message));
}

std::optional<std::string> gg::takeWarning() {
  for (Slot &slot : slots)
    if (const std::unique_ptr<std::string> message{slot.message.exchange(nullptr)})
      return std::move(*message);
  return std::nullopt;
}
