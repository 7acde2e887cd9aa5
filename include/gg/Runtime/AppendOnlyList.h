//===- AppendOnlyList.h - A list that is read without a lock ----*- C++ -*-===//

#ifndef GG_RUNTIME_APPENDONLYLIST_H
#define GG_RUNTIME_APPENDONLYLIST_H

#include <atomic>
#include <utility>

namespace gg {

/// Holds the few things that a launch looks up: contexts, modules, fault records.
template <typename T>
class AppendOnlyList {
public:
  AppendOnlyList() = default;
  AppendOnlyList(const AppendOnlyList &) = delete;
  AppendOnlyList &operator=(const AppendOnlyList &) = delete;
  ~AppendOnlyList() {
    for (Node *node = head; node;)
      delete std::exchange(node, node->next);
  }

  template <typename Predicate>
  const T *find(Predicate matches) const {
    for (Node *node = head.load(std::memory_order_acquire); node; node = node->next)
      if (matches(node->value))
        return &node->value;
    return nullptr;
  }

  const T *add(T value) {
    auto *node = new Node{std::move(value), head.load()};
    while (!head.compare_exchange_weak(node->next, node))
      continue;
    return &node->value;
  }

private:
  struct Node {
    T value;
    Node *next;
  };
  std::atomic<Node *> head{nullptr};
};

} // namespace gg

#endif // GG_RUNTIME_APPENDONLYLIST_H
