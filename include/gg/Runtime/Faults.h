//===- Faults.h - Bad offsets that only a kernel could see ------*- C++ -*-===//

#ifndef GG_RUNTIME_FAULTS_H
#define GG_RUNTIME_FAULTS_H

#include "gg/Runtime/Offsets.h"

namespace gg {

/// Clears a record that lasts as long as the process, and has `takeFault` look at it from now on.
/// A child process forgets it, because a driver's memory may not survive a fork.
void watchFaults(FaultRecord *record);

/// The record for emulated kernels, which report faults as late as a device would.
FaultRecord *hostFaultRecord();

/// Keeps the failure of a call that cannot return one, unless an earlier one is still kept.
void deferFailure(Status failure);

/// Reports and clears a kept failure, or one record that a kernel has written. With neither, it
/// only reads memory.
Status takeFault();

} // namespace gg

#endif // GG_RUNTIME_FAULTS_H
