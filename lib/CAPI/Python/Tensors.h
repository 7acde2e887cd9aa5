//===- Tensors.h - A framework's tensors, read through DLPack ---*- C++ -*-===//

#ifndef GG_LIB_CAPI_PYTHON_TENSORS_H
#define GG_LIB_CAPI_PYTHON_TENSORS_H

#include "Interpreter.h"
#include "gg/Calls/Calls.h"

namespace gg::python {

/// What a front end provides. `Framework` in python/gg/_operations.py describes each.
struct Framework {
  Object *exchange, *allocate, *stream, *outline, *table, *storageOf, *bytesOf, *offsetOf, *raise,
      *compiled;
  size_t largeWorkspace;
};

/// Stands for the error that Python has raised.
inline Status raised() { return deviceFailure("Python has raised an error"); }

/// Reads tensors that must all be on one device.
class TensorReader {
public:
  explicit TensorReader(const Framework &framework);

  /// None is absent.
  Status read(Object *object, std::string_view name, GgTensor &tensor);
  /// For one that may have no memory, and any rank. Sizes that are not yet known leave it empty.
  Result<std::optional<Outline>> outline(Object *object, std::string_view name);
  /// Null for none.
  void *addressOf(Object *object) const;
  /// Its storage must hold all of it. Sharded training frees a weight's between uses.
  Status checkMemory(Object *object, std::string_view name) const;
  Status checkMemory(Object *object, std::string_view name, int64_t itemBytes, int64_t span) const;

  /// The first tensor, and its device.
  Object *first = nullptr;
  GgDevice device = {};

private:
  struct Exchange;

  const Framework &framework;
  const Exchange *exchange;
  std::string_view firstName;
};

} // namespace gg::python

#endif // GG_LIB_CAPI_PYTHON_TENSORS_H
