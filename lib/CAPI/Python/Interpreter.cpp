//===- Interpreter.cpp - Python's stable ABI, as found in the process -----===//

#include "Interpreter.h"

#include <dlfcn.h>
#include <unistd.h>

using namespace gg;
using namespace gg::python;

Interpreter python::py;

bool Interpreter::load() {
#define GG_LOAD(Result, name, ...)                                                                 \
  name = reinterpret_cast<decltype(name)>(dlsym(RTLD_DEFAULT, #name));                             \
  if (!name)                                                                                       \
    return false;
  GG_PYTHON_FUNCTIONS(GG_LOAD)
#undef GG_LOAD
  none = Py_BuildValue("");
  tupleType = PyObject_Type(Owned(PyTuple_New(0)).get());
  return true;
}

Owned python::tupleOf(const int64_t *values, int count) {
  Owned tuple(py.PyTuple_New(count));
  for (int index = 0; tuple && index < count; ++index)
    py.PyTuple_SetItem(tuple.get(), index, integer(values[index]).release());
  return tuple;
}

bool python::isTuple(Object *object) {
  return Owned(py.PyObject_Type(object)).get() == py.tupleType;
}

/// While it exits, Python before 3.14 ends a daemon thread that asks for the lock by unwinding it,
/// which would abort here. The thread sleeps instead, as it does in later versions.
void Unlocked::lock() {
  try {
    py.PyEval_RestoreThread(state);
  } catch (...) {
    while (true)
      pause();
  }
}
