//===- Run.cpp - From a framework's tensors to launches -------------------===//

#include "Run.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/SmallVector.h"

using namespace gg;
using namespace gg::python;
using llvm::ArrayRef;
using llvm::SmallVector;

namespace {

class Runner {
public:
  Runner(const Framework &framework, Object *objects)
      : framework(framework), reader(framework), objects(objects) {}

  Status read(ArrayRef<const char *> given) {
    names = given;
    const auto count = size_t(py.PyTuple_Size(objects));
    if (count > names.size())
      return invalidArgument("the call has " + std::to_string(names.size()) + " tensors at most");
    tensors.resize_for_overwrite(count);
    for (size_t index = 0; index < count; ++index) {
      Object *object = objectAt(index);
      GG_TRY(object != py.none && isTuple(object)
                 ? readList(index)
                 : reader.read(object, names[index], tensors[index]));
    }
    return {};
  }

  Result<Owned> run(const BoundCall &bound) {
    SmallVector<void *, GG_MOE_TENSORS> addresses(bound.tensors.size());
    for (auto [index, tensor] : llvm::enumerate(tensors)) {
      addresses[index] = tensor.data;
      if (bound.sequence.uses(int(index)) && !findList(index))
        GG_TRY(reader.checkMemory(objectAt(index), names[index], bytesOf(GgType(tensor.type)),
                                  spanOf(tensor)));
    }
    for (List &list : lists)
      GG_TRY(makeTable(list, addresses[list.index]));
    void *stream = nullptr;
    if (reader.device.kind != GG_DEVICE_CPU) {
      const Owned found = call(framework.stream, integer(reader.device.index).get());
      if (!found)
        return raised();
      stream = py.PyLong_AsVoidPtr(found.get());
    }
    made.resize(addresses.size());
    GG_TRY(bound.sequence.workspaceBytes() > framework.largeWorkspace
               ? queueSparingly(bound, addresses, stream)
               : queue(bound, addresses, stream));
    GG_TRY(allocateResults(bound, addresses));
    Owned results(py.PyList_New(0));
    for (const Owned &result : ArrayRef(made).take_front(addresses.size()))
      if (!results || (result && py.PyList_Append(results.get(), result.get()) != 0))
        return raised();
    return results;
  }

  /// The matrices of a `separate` tensor.
  struct List {
    size_t index;
    std::vector<GgTensor> matrices;
    bool equalStrides;
    Owned table;
  };

  const List *findList(size_t index) const {
    const List *found = llvm::find_if(lists, [&](const List &list) { return list.index == index; });
    return found == lists.end() ? nullptr : found;
  }
  GgDevice device() const { return reader.device; }

  SmallVector<GgTensor, GG_MOE_TENSORS> tensors;

private:
  Object *objectAt(size_t index) const { return py.PyTuple_GetItem(objects, ptrdiff_t(index)); }

  Status readList(size_t index) {
    Object *list = objectAt(index);
    std::vector<GgTensor> matrices(py.PyTuple_Size(list));
    if (matrices.empty())
      return invalidArgument(names[index] + std::string(" is an empty list"));
    for (auto [group, matrix] : llvm::enumerate(matrices)) {
      Object *object = py.PyTuple_GetItem(list, ptrdiff_t(group));
      const std::string name = names[index] + ("[" + std::to_string(group) + "]");
      GG_TRY(reader.read(object, reader.first ? std::string_view(name) : names[index], matrix));
      if (matrix.type != GG_ABSENT)
        GG_TRY(reader.checkMemory(object, name, bytesOf(GgType(matrix.type)), spanOf(matrix)));
    }
    Result<Stack> stack = stackMatrices(names[index], matrices);
    GG_TRY(stack.status());
    tensors[index] = stack->whole;
    lists.push_back({index, std::move(matrices), stack->equalStrides, nullptr});
    return {};
  }

  Status makeTable(List &list, void *&address) {
    std::vector<int64_t> entries;
    entries.reserve(list.matrices.size());
    for (const GgTensor &matrix : list.matrices)
      entries.push_back(reinterpret_cast<intptr_t>(matrix.data));
    const Owned tuple = tupleOf(entries.data(), int(entries.size()));
    list.table = tuple ? call(framework.table, reader.first, tuple.get()) : nullptr;
    if (!list.table)
      return raised();
    address = reader.addressOf(list.table.get());
    return {};
  }

  /// Null where the framework has raised an error.
  Owned allocate(const GgTensor &tensor) const {
    const Owned shape = tupleOf(tensor.sizes, tensor.rank),
                strides = tupleOf(tensor.strides, tensor.rank);
    const int index = reader.device.kind == GG_DEVICE_CPU ? -1 : reader.device.index;
    return shape && strides ? call(framework.allocate, reader.first, integer(index).get(),
                                   shape.get(), strides.get(), integer(tensor.type).get())
                            : nullptr;
  }
  Owned allocate(size_t bytes) const {
    return allocate({nullptr, GG_BYTE, 1, {int64_t(bytes)}, {1}});
  }

  /// Those that do not exist yet.
  Status allocateResults(const BoundCall &bound, llvm::MutableArrayRef<void *> addresses) {
    for (size_t index = tensors.size(); index < addresses.size(); ++index) {
      if (made[index] || bound.tensors[index].type == GG_ABSENT)
        continue;
      made[index] = allocate(bound.tensors[index]);
      if (!made[index])
        return raised();
      addresses[index] = reader.addressOf(made[index].get());
    }
    return {};
  }

  Status queue(const BoundCall &bound, llvm::MutableArrayRef<void *> addresses, void *stream) {
    GG_TRY(allocateResults(bound, addresses));
    const size_t bytes = bound.sequence.workspaceBytes();
    const Owned workspace = bytes ? allocate(bytes) : nullptr;
    if (bytes && !workspace)
      return raised();
    void *memory = bytes ? reader.addressOf(workspace.get()) : nullptr;
    const Unlocked unlocked;
    return bound.sequence.run(addresses.data(), addresses.size(), memory, bytes, stream);
  }

  /// Each tensor is allocated at its first use, and a temporary is freed after its last.
  Status queueSparingly(const BoundCall &bound, ArrayRef<void *> addresses, void *stream) {
    struct Context {
      Runner &runner;
      const BoundCall &bound;
      Unlocked unlocked;
    } context = {*this, bound, {}};
    const GgAllocator allocator = {
        &context,
        [](void *erased, size_t index, size_t bytes) {
          auto &[runner, bound, unlocked] = *static_cast<Context *>(erased);
          const bool isResult = index < bound.tensors.size();
          const GgTensor *described = isResult ? &bound.tensors[index] : nullptr;
          runner.made.resize(std::max(runner.made.size(), index + 1));
          void *address = nullptr;
          unlocked.whileLocked([&, &runner = runner] {
            Owned &tensor = runner.made[index] =
                described ? runner.allocate(*described) : runner.allocate(bytes);
            address = tensor ? runner.reader.addressOf(tensor.get()) : nullptr;
          });
          return address;
        },
        [](void *erased, size_t index, void *) {
          auto *own = static_cast<Context *>(erased);
          own->unlocked.whileLocked([&] { own->runner.made[index].reset(); });
        }};
    return bound.sequence.run(addresses.data(), addresses.size(), allocator, stream);
  }

  const Framework &framework;
  TensorReader reader;
  Object *const objects;
  ArrayRef<const char *> names;
  SmallVector<List, 0> lists;
  /// By their places in the sequence.
  SmallVector<Owned, GG_MOE_TENSORS> made;
};

bool canWriteInPlace(const Runner::List &list, ArrayRef<GgTensor> tensors) {
  const GgTensor &whole = tensors.back();
  auto isRead = [&](const GgTensor &matrix) {
    return llvm::any_of(tensors.drop_back(),
                        [&](const GgTensor &input) { return mayOverlap(matrix, input); });
  };
  return list.equalStrides && (whole.strides[1] == 1 || whole.strides[2] == 1) &&
         std::min(whole.sizes[1], whole.sizes[2]) > 1 &&
         reinterpret_cast<intptr_t>(whole.data) >= bytesOf(GgType(whole.type)) &&
         llvm::none_of(list.matrices, isRead);
}

} // namespace

Result<Owned> python::runCall(const Framework &framework, CallKind kind, const void *options,
                              Object *tensors) {
  Runner runner(framework, tensors);
  GG_TRY(runner.read(namesOf(kind)));
  GgProductOptions separate;
  if (const Runner::List *list = runner.findList(GG_PRODUCT_OUT);
      list && kind == CallKind::Product) {
    if (!canWriteInPlace(*list, runner.tensors))
      return Owned(py.Py_BuildValue(""));
    separate = *static_cast<const GgProductOptions *>(std::exchange(options, &separate));
    separate.separate = int32_t(reinterpret_cast<intptr_t>(runner.tensors.back().data));
  }
  bool compiled = false;
  Result<std::shared_ptr<const BoundCall>> bound = planCall(
      {kind, runner.tensors, options, runner.device(), [&](llvm::function_ref<void()> compile) {
         const Unlocked unlocked;
         compiled = true;
         compile();
       }});
  GG_TRY(bound.status());
  if (compiled && !call(framework.compiled))
    return raised();
  return runner.run(**bound);
}

Result<Owned> python::runKernel(const Framework &framework, const GgKernel &kernel,
                                Object *tensors) {
  const std::vector<BufferPlan> &plans = kernel.program->plan.interface.buffers;
  SmallVector<const char *, kMaxBuffers> names;
  for (const BufferPlan &plan : plans)
    names.push_back(plan.name.c_str());
  Runner runner(framework, tensors);
  GG_TRY(runner.read(names));
  for (size_t index = 0; index < runner.tensors.size(); ++index) {
    const Runner::List *list = runner.findList(index);
    if (plans[index].separate != (list != nullptr))
      return invalidArgument(
          plans[index].name +
          (list ? " must be a tensor, not list" : " must be a list with a tensor for each group"));
    if (list && !list->equalStrides)
      return invalidArgument("the tensors of " + plans[index].name + " must have the same strides");
  }
  Result<std::shared_ptr<const BoundCall>> bound =
      bindTensors(kernel.program, runner.tensors.data(), runner.tensors.size(), runner.device());
  GG_TRY(bound.status());
  return runner.run(**bound);
}
