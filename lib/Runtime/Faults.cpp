//===- Faults.cpp - Bad offsets that only a kernel could see --------------===//

#include "gg/Runtime/Faults.h"

#include "gg/Runtime/AppendOnlyList.h"

#include <cstring>
#include <memory>
#include <pthread.h>

using namespace gg;

namespace {

FaultRecord hostRecord;
std::atomic<Status *> deferred{nullptr};

/// Never freed: another thread may launch while the process exits.
AppendOnlyList<FaultRecord *> *deviceRecords = [] {
  pthread_atfork(nullptr, nullptr, [] {
    deviceRecords = new AppendOnlyList<FaultRecord *>;
    hostRecord = {};
    deferred = nullptr;
  });
  return new AppendOnlyList<FaultRecord *>;
}();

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

} // namespace

void gg::watchFaults(FaultRecord *record) {
  *record = {};
  deviceRecords->add(record);
}

FaultRecord *gg::hostFaultRecord() { return &hostRecord; }

void gg::deferFailure(Status failure) {
  auto *kept = new Status(std::move(failure));
  if (Status *none = nullptr; !deferred.compare_exchange_strong(none, kept))
    delete kept;
}

Status gg::takeFault() {
  if (deferred.load(std::memory_order_relaxed))
    if (const std::unique_ptr<Status> failure{deferred.exchange(nullptr)})
      return std::move(*failure);
  FaultRecord fault{};
  if (take(&hostRecord, fault) ||
      deviceRecords->find([&](FaultRecord *record) { return take(record, fault); }))
    return {GG_INVALID_OFFSETS, "in an earlier launch, " + describe(fault)};
  return {};
}
