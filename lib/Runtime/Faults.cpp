//===- Faults.cpp - Bad offsets that only a kernel could see --------------===//

#include "gg/Runtime/Faults.h"

#include "gg/Runtime/AppendOnlyList.h"

#include <cstdio>
#include <cstring>
#include <future>
#include <memory>
#include <mutex>
#include <pthread.h>
#include <thread>

using namespace gg;

namespace {

/// The process must end even if another library's kernel never does.
constexpr std::chrono::seconds kPatienceAtExit(10);
/// The place of the records that no device writes.
constexpr uint64_t kHost = ~uint64_t(0);

struct Page {
  FaultPage memory;
  GgDeviceKind kind;
  uint64_t place;
  size_t used = 0;
  std::atomic<bool> gone{false};
};

/// What one stream has to report in one place.
struct Mailbox {
  Stream stream;
  uint64_t place;
  /// Null on the host.
  const Page *page = nullptr;
  FaultRecord own = {};
  FaultRecord *record = &own;
  void *onDevice = nullptr;
  std::atomic<Status *> deferred{nullptr};
};

struct Registry {
  std::mutex adding;
  AppendOnlyList<std::unique_ptr<Page>> pages;
  AppendOnlyList<std::unique_ptr<Mailbox>> mailboxes;
};

/// Never freed: another thread may launch while the process exits.
Registry *registry = [] {
  pthread_atfork(nullptr, nullptr, [] { registry = new Registry; });
  return new Registry;
}();

Mailbox *findMailbox(const Stream &stream, uint64_t place) {
  const auto *found = registry->mailboxes.find(
      [&](const auto &mailbox) { return mailbox->stream == stream && mailbox->place == place; });
  return found ? found->get() : nullptr;
}

void settlePages() {
  if (!registry->pages.find([](const auto &) { return true; }))
    return;
  std::packaged_task<void()> settle([] {
    registry->pages.find([](const auto &page) {
      page->gone = !page->memory.settle();
      return false;
    });
  });
  const std::future<void> settled = settle.get_future();
  try {
    std::thread(std::move(settle)).detach();
  } catch (const std::system_error &) {
    return;
  }
  settled.wait_for(kPatienceAtExit);
}

/// Handlers run in reverse, so one that is added once a driver has started runs while that works.
void reportAtExit() {
  std::atexit([] {
    settlePages();
    if (const Status left = takeFault(); left.failed())
      std::fprintf(stderr, "gg: an error that no call has reported: %s\n", left.message.c_str());
  });
}

Mailbox &hostMailbox(const Stream &stream) {
  static std::once_flag once;
  std::call_once(once, reportAtExit);
  if (Mailbox *known = findMailbox(stream, kHost))
    return *known;
  return **registry->mailboxes.add(std::unique_ptr<Mailbox>(new Mailbox{stream, kHost}));
}

/// Of several threads that see one fault, only one takes it.
bool take(FaultRecord *record, FaultRecord &fault) {
  using Word [[gnu::may_alias]] = uint64_t;
  auto *words = reinterpret_cast<Word *>(record);
  uint64_t copy[2] = {__atomic_load_n(&words[0], __ATOMIC_ACQUIRE), 0};
  while (copy[0] != 0) {
    copy[1] = __atomic_load_n(&words[1], __ATOMIC_ACQUIRE);
    if (__atomic_compare_exchange_n(&words[0], &copy[0], 0, false, __ATOMIC_ACQ_REL,
                                    __ATOMIC_ACQUIRE)) {
      std::memcpy(&fault, copy, sizeof(fault));
      return true;
    }
  }
  return false;
}

/// Several failures become one, with a line for each.
Status takeAll(const Stream *only) {
  Status all;
  auto add = [&](const Status &one) {
    all = all.failed() ? Status{all.code, all.message + "\n" + one.message} : one;
  };
  registry->mailboxes.find([&](const auto &mailbox) {
    if ((only && !(mailbox->stream == *only)) || (mailbox->page && mailbox->page->gone))
      return false;
    if (mailbox->deferred.load(std::memory_order_relaxed))
      if (const std::unique_ptr<Status> failure{mailbox->deferred.exchange(nullptr)})
        add(*failure);
    if (FaultRecord fault{}; take(mailbox->record, fault))
      add({GG_INVALID_OFFSETS, "in an earlier launch, " + describe(fault)});
    return false;
  });
  return all;
}

} // namespace

Stream::Stream(GgDevice device, void *handle)
    : device(device), handle(reinterpret_cast<uintptr_t>(handle)) {
  // Both vendors' other name for the null stream, and their name for each thread's own.
  constexpr uintptr_t kLegacy = 1, kPerThread = 2;
  if (device.kind == GG_DEVICE_CPU) {
    this->device.index = 0;
    this->handle = kPerThread;
  }
  if (this->handle == kLegacy)
    this->handle = 0;
  if (this->handle == kPerThread) {
    static std::atomic<uint64_t> threads{0};
    thread_local const uint64_t number = ++threads;
    thread = number;
  }
}

void *gg::findFaultRecord(const Stream &stream, uint64_t place) {
  const Mailbox *mailbox = findMailbox(stream, place);
  return mailbox ? mailbox->onDevice : nullptr;
}

Result<void *> gg::addFaultRecord(const Stream &stream, uint64_t place,
                                  const std::function<Result<FaultPage>()> &pin) {
  const std::lock_guard lock(registry->adding);
  if (void *known = findFaultRecord(stream, place))
    return known;
  const auto kind = GgDeviceKind(stream.device.kind);
  const auto *entry = registry->pages.find([&](const auto &page) {
    return page->kind == kind && page->place == place && page->used < FaultPage::kBytes;
  });
  if (!entry) {
    Result<FaultPage> memory = pin();
    GG_TRY(memory.status());
    std::memset(memory->onHost, 0, FaultPage::kBytes);
    entry = registry->pages.add(std::unique_ptr<Page>(new Page{*memory, kind, place}));
    static std::once_flag once;
    std::call_once(once, reportAtExit);
  }
  Page &page = **entry;
  const size_t offset = std::exchange(page.used, page.used + sizeof(FaultRecord));
  std::unique_ptr<Mailbox> mailbox(new Mailbox{stream, place, &page});
  mailbox->record =
      reinterpret_cast<FaultRecord *>(static_cast<char *>(page.memory.onHost) + offset);
  mailbox->onDevice = static_cast<char *>(page.memory.onDevice) + offset;
  return (*registry->mailboxes.add(std::move(mailbox)))->onDevice;
}

FaultRecord *gg::hostFaultRecord() { return hostMailbox({{GG_DEVICE_CPU, 0}, nullptr}).record; }

void gg::deferFailure(const Stream &stream, Status failure) {
  auto *kept = new Status(std::move(failure));
  if (Status *none = nullptr; !hostMailbox(stream).deferred.compare_exchange_strong(none, kept))
    delete kept;
}

Status gg::takeFault(const Stream &stream) { return takeAll(&stream); }
Status gg::takeFault() { return takeAll(nullptr); }
