//===- Backends.h - What each kind of device gives the runtime --*- C++ -*-===//

#ifndef GG_LIB_RUNTIME_BACKENDS_H
#define GG_LIB_RUNTIME_BACKENDS_H

#include "gg/Runtime/Executable.h"
#include "gg/Runtime/Gpu.h"

namespace gg {

Result<std::unique_ptr<Executable>> loadSharedObject(const std::string &code,
                                                     const std::string &entry);

/// One of the two may be empty.
std::unique_ptr<Executable> makeCudaExecutable(std::string cubin, std::string ptx);
Result<std::unique_ptr<Gpu>> openCudaGpu(int index);

std::unique_ptr<Executable> makeHipExecutable(std::string hsaco);
Result<std::unique_ptr<Gpu>> openHipGpu(int index);

/// Refuses an index that is not below the number of devices.
Status checkDeviceIndex(const char *vendor, int index, int count);

} // namespace gg

#endif // GG_LIB_RUNTIME_BACKENDS_H
