//===- Interpreter.h - Python's stable ABI, as found in the process --*- C++ -*-===//
//
// The library neither links to Python nor includes it, so one build serves every version, and hosts
// that have none.
//
//===----------------------------------------------------------------------===//

#ifndef GG_LIB_CAPI_PYTHON_INTERPRETER_H
#define GG_LIB_CAPI_PYTHON_INTERPRETER_H

#include <cstddef>
#include <cstdint>
#include <memory>

namespace gg::python {

struct Object;

/// PyMethodDef, for METH_FASTCALL.
struct Method {
  const char *name;
  Object *(*function)(Object *self, Object *const *arguments, ptrdiff_t count);
  int flags = 0x80;
  const char *doc = nullptr;
};

#define GG_PYTHON_FUNCTIONS(X)                                                                     \
  X(void *, PyCapsule_GetPointer, Object *, const char *)                                          \
  X(Object *, PyCFunction_NewEx, const Method *, Object *, Object *)                               \
  X(void, PyErr_Clear)                                                                             \
  X(Object *, PyErr_Occurred)                                                                      \
  X(void, PyEval_RestoreThread, void *)                                                            \
  X(void *, PyEval_SaveThread)                                                                     \
  X(int, PyList_Append, Object *, Object *)                                                        \
  X(Object *, PyList_New, ptrdiff_t)                                                               \
  X(long long, PyLong_AsLongLong, Object *)                                                        \
  X(void *, PyLong_AsVoidPtr, Object *)                                                            \
  X(Object *, PyLong_FromLongLong, long long)                                                      \
  X(Object *, PyObject_CallFunction, Object *, const char *, ...)                                  \
  X(Object *, PyObject_CallFunctionObjArgs, Object *, ...)                                         \
  X(Object *, PyObject_Type, Object *)                                                             \
  X(Object *, PyTuple_GetItem, Object *, ptrdiff_t)                                                \
  X(Object *, PyTuple_New, ptrdiff_t)                                                              \
  X(int, PyTuple_SetItem, Object *, ptrdiff_t, Object *)                                           \
  X(ptrdiff_t, PyTuple_Size, Object *)                                                             \
  X(const char *, PyUnicode_AsUTF8AndSize, Object *, ptrdiff_t *)                                  \
  X(Object *, Py_BuildValue, const char *, ...)                                                    \
  X(void, Py_DecRef, Object *)

struct Interpreter {
  /// False if a function is missing.
  bool load();

#define GG_DECLARE(Result, name, ...) Result (*name)(__VA_ARGS__);
  GG_PYTHON_FUNCTIONS(GG_DECLARE)
#undef GG_DECLARE
  Object *none, *tupleType;
};

extern Interpreter py;

struct Release {
  void operator()(Object *object) const { py.Py_DecRef(object); }
};
/// Null where Python has raised an error.
using Owned = std::unique_ptr<Object, Release>;

template <typename... Arguments>
Owned call(Object *function, Arguments... arguments) {
  return Owned(py.PyObject_CallFunctionObjArgs(function, arguments..., nullptr));
}
inline Owned integer(int64_t value) { return Owned(py.PyLong_FromLongLong(value)); }
Owned tupleOf(const int64_t *values, int count);
bool isTuple(Object *object);

/// While it lives, other threads run Python and this one must not.
class Unlocked {
public:
  Unlocked() : state(py.PyEval_SaveThread()) {}
  Unlocked(const Unlocked &) = delete;
  Unlocked &operator=(const Unlocked &) = delete;
  ~Unlocked() { lock(); }

  /// For a moment.
  template <typename Work>
  void whileLocked(Work work) {
    lock();
    work();
    state = py.PyEval_SaveThread();
  }

private:
  void lock();

  void *state;
};

} // namespace gg::python

#endif // GG_LIB_CAPI_PYTHON_INTERPRETER_H
