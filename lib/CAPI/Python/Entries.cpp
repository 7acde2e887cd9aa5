//===- Entries.cpp - What only the Python package calls -------------------===//

#include "../Boundary.h"
#include "Run.h"
#include "gg/Compiler/Compiler.h"
#include "gg/Target/Target.h"

#include <algorithm>

using namespace gg;
using namespace gg::python;

extern "C" {

struct GgPythonTrace {
  const char *ir;
  const float *parameters;
  int32_t parameterCount, interleaved, ops;
};

/// A tuple of Python functions, which cost a call far less than ctypes does; null if this process
/// has no Python. It needs Python's lock. `address` is an int: that of a `Framework` that lasts.
GG_API Object *ggPythonFunctions(Object *address);
/// What it gives lasts until this thread's next call.
GG_API GgStatus ggPythonReadTrace(const char *json, GgPythonTrace *trace);
GG_API const char *ggPythonTraceable();
/// Keeps a kernel in memory for as long as the process lasts.
GG_API GgStatus ggPythonCompile(const char *ir, size_t length, const GgCompileOptions *options,
                                GgKernel **kernel);
GG_API int64_t ggPythonMemoryHits();
/// Whether a target, by its name, has a matrix instruction for FP8.
GG_API int32_t ggPythonMultipliesFp8(const char *target);
}

namespace {

// Each function takes two arguments. A call is a tuple that starts with its kind and the address of
// its options.

CallKind kindOf(Object *call) {
  return CallKind(py.PyLong_AsLongLong(py.PyTuple_GetItem(call, 0)));
}
const void *optionsOf(Object *call) { return py.PyLong_AsVoidPtr(py.PyTuple_GetItem(call, 1)); }

Result<Owned> noneOr(Status status) {
  return status.failed() ? Result<Owned>(std::move(status)) : Owned(py.Py_BuildValue(""));
}

Result<Owned> run(const Framework &framework, Object *call, Object *tensors) {
  return runCall(framework, kindOf(call), optionsOf(call), tensors);
}

Result<Owned> launch(const Framework &framework, Object *kernel, Object *tensors) {
  return runKernel(framework, *static_cast<const GgKernel *>(py.PyLong_AsVoidPtr(kernel)), tensors);
}

/// Empty if a size is not known yet. The run then checks them.
Result<std::vector<Outline>> outlineAll(const Framework &framework, Object *objects,
                                        llvm::ArrayRef<const char *> names) {
  TensorReader reader(framework);
  std::vector<Outline> outlines;
  const ptrdiff_t count = std::min(py.PyTuple_Size(objects), ptrdiff_t(names.size()));
  for (ptrdiff_t index = 0; index < count; ++index) {
    Result<std::optional<Outline>> found =
        reader.outline(py.PyTuple_GetItem(objects, index), names[index]);
    GG_TRY(found.status());
    if (*found)
      outlines.push_back(**found);
  }
  outlines.resize(ptrdiff_t(outlines.size()) == count ? count : 0);
  return outlines;
}

Result<Owned> check(const Framework &framework, Object *call, Object *objects) {
  const llvm::ArrayRef<const char *> names = namesOf(kindOf(call));
  Result<std::vector<Outline>> outlines = outlineAll(framework, objects, names);
  GG_TRY(outlines.status());
  std::vector<GgTensor> tensors;
  for (const auto &[type, shape] : *outlines) {
    Result<GgTensor> tensor = packedTensor(names[tensors.size()], type, shape);
    GG_TRY(tensor.status());
    tensors.push_back(*tensor);
  }
  return noneOr(tensors.empty() ? Status()
                                : checkCall({kindOf(call), tensors, optionsOf(call), {}}).status());
}

/// The call is a quantization, of which only the format matters.
Result<Owned> checkParts(const Framework &framework, Object *call, Object *objects) {
  Result<std::vector<Outline>> parts =
      outlineAll(framework, objects, {"data", "scale", "global_scale"});
  GG_TRY(parts.status());
  const GgFormat &format = static_cast<const GgQuantizeOptions *>(optionsOf(call))->format;
  return noneOr(parts->size() < 3 ? Status()
                                  : checkQuantized(format, (*parts)[0], (*parts)[1], (*parts)[2]));
}

Result<Owned> checkMemory(const Framework &framework, Object *name, Object *tensor) {
  const char *text = py.PyUnicode_AsUTF8AndSize(name, nullptr);
  return noneOr(text ? TensorReader(framework).checkMemory(tensor, text) : raised());
}

template <Result<Owned> (*kBody)(const Framework &, Object *, Object *)>
Object *enter(Object *self, Object *const *arguments, ptrdiff_t count) {
  const auto &framework = *static_cast<const Framework *>(py.PyLong_AsVoidPtr(self));
  Object *result = nullptr;
  const GgStatus code = boundary([&] {
    if (count != 2)
      return invalidArgument("the function takes two arguments");
    Result<Owned> made = kBody(framework, arguments[0], arguments[1]);
    result = made.failed() ? nullptr : made->release();
    return made.status();
  });
  if (!result && !py.PyErr_Occurred())
    call(framework.raise, integer(code).get());
  return result;
}

constexpr Method kMethods[] = {{"run", enter<run>},
                               {"launch", enter<launch>},
                               {"check", enter<check>},
                               {"check_parts", enter<checkParts>},
                               {"check_memory", enter<checkMemory>}};

} // namespace

Object *ggPythonFunctions(Object *address) {
  Object *functions = py.load() ? py.PyTuple_New(std::size(kMethods)) : nullptr;
  for (size_t index = 0; functions && index < std::size(kMethods); ++index)
    py.PyTuple_SetItem(functions, ptrdiff_t(index),
                       py.PyCFunction_NewEx(&kMethods[index], address, nullptr));
  return functions;
}

GgStatus ggPythonReadTrace(const char *json, GgPythonTrace *trace) {
  return boundary([&] {
    thread_local TracedActivation last;
    Result<TracedActivation> read = readTrace(json);
    GG_TRY(read.status());
    last = std::move(*read);
    *trace = {last.ir.c_str(), last.parameters.data(), int32_t(last.parameters.size()),
              last.interleaved, last.ops};
    return Status();
  });
}

const char *ggPythonTraceable() {
  static const std::string names = listTraceable();
  return names.c_str();
}

GgStatus ggPythonCompile(const char *ir, size_t length, const GgCompileOptions *options,
                         GgKernel **kernel) {
  return compileForC(ir, length, options, kernel, /*keep=*/true);
}

int32_t ggPythonMultipliesFp8(const char *target) {
  const Target *found = findTarget(target);
  return found &&
         llvm::any_of(found->instructions, [](auto *offered) { return offered->bits == 8; });
}

int64_t ggPythonMemoryHits() { return cacheCounts().memoryHits; }
