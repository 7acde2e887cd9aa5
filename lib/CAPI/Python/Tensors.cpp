//===- Tensors.cpp - A framework's tensors, read through DLPack -----------===//
//
// Reading a tensor's sizes and strides in Python costs about as much as half a launch. DLPack's
// exchange table does it in C, and binds gg to no framework.
//
//===----------------------------------------------------------------------===//

#include "Tensors.h"

#include <algorithm>

using namespace gg;
using namespace gg::python;
using std::string;

namespace {

/// DLPack's DLTensor.
struct Exported {
  char *data;
  int32_t deviceType, deviceIndex, rank;
  uint8_t code, bits;
  uint16_t lanes;
  int64_t *sizes, *strides;
  uint64_t offset;
};

GgType typeOf(const Exported &tensor) {
  constexpr struct {
    uint8_t code, bits;
    GgType type;
  } kTypes[] = {{4, 16, GG_BF16}, {2, 16, GG_F16},      {2, 32, GG_F32},  {0, 32, GG_I32},
                {0, 64, GG_I64},  {1, 8, GG_BYTE},      {10, 8, GG_E4M3}, {11, 8, GG_E4M3_FNUZ},
                {14, 8, GG_E8M0}, {17, 8, GG_E2M1_PAIR}};
  for (const auto &known : kTypes)
    if (known.code == tensor.code && known.bits == tensor.bits * tensor.lanes)
      return known.type;
  return GG_ABSENT;
}

std::optional<GgDevice> deviceOf(const Exported &tensor) {
  constexpr int kCpu = 1, kCuda = 2, kRocm = 10;
  if (tensor.deviceType == kCuda || tensor.deviceType == kRocm)
    return GgDevice{tensor.deviceType == kCuda ? GG_DEVICE_CUDA : GG_DEVICE_HIP,
                    tensor.deviceIndex};
  return tensor.deviceType == kCpu ? std::optional(GgDevice{GG_DEVICE_CPU, 0}) : std::nullopt;
}

} // namespace

/// DLPack's DLPackExchangeAPI, of major version 1.
struct TensorReader::Exchange {
  uint32_t major, minor;
  void *others[4];
  int (*exportTensor)(Object *object, Exported *tensor);

  std::optional<Exported> describe(Object *object) const {
    Exported found{};
    if (exportTensor(object, &found) == 0)
      return found;
    py.PyErr_Clear();
    return std::nullopt;
  }
};

TensorReader::TensorReader(const Framework &framework)
    : framework(framework), exchange(static_cast<const Exchange *>(py.PyCapsule_GetPointer(
                                framework.exchange, "dlpack_exchange_api"))) {}

Status TensorReader::read(Object *object, std::string_view name, GgTensor &tensor) {
  tensor.type = GG_ABSENT, tensor.rank = 0, tensor.data = nullptr;
  if (object == py.none)
    return {};
  const std::optional<Exported> found = exchange->describe(object);
  const std::optional<GgDevice> own = found ? deviceOf(*found) : std::nullopt;
  if (!first)
    first = object, firstName = name, device = own.value_or(device);
  if (!own || own->kind != device.kind || own->index != device.index || !typeOf(*found)) {
    GG_TRY(outline(object, name).status()); // The framework has better words.
    return invalidArgument(string(name) + " has no memory on the CPU or a GPU that gg could use");
  }
  if (found->rank > GG_MAX_RANK)
    return invalidArgument(string(name) + " has " + std::to_string(found->rank) +
                           " dimensions; the limit is 4");
  tensor = {found->data + found->offset, typeOf(*found), found->rank, {}, {}};
  std::copy_n(found->sizes, found->rank, tensor.sizes);
  std::copy_n(found->strides, found->rank, tensor.strides);
  return {};
}

Result<std::optional<Outline>> TensorReader::outline(Object *object, std::string_view name) {
  std::optional<Outline> result = Outline();
  if (object == py.none)
    return result;
  if (!first)
    first = object, firstName = name;
  const Owned numbers(py.PyObject_CallFunction(framework.outline, "sOsO", string(name).c_str(),
                                               object, string(firstName).c_str(), first));
  if (!numbers)
    return raised();
  for (ptrdiff_t index = 0; index < py.PyTuple_Size(numbers.get()); ++index) {
    Object *number = py.PyTuple_GetItem(numbers.get(), index);
    if (number == py.none)
      return std::optional<Outline>();
    if (index == 0)
      result->type = GgType(py.PyLong_AsLongLong(number));
    else
      result->shape.push_back(py.PyLong_AsLongLong(number));
  }
  return result;
}

void *TensorReader::addressOf(Object *object) const {
  const std::optional<Exported> found = exchange->describe(object);
  return found ? found->data + found->offset : nullptr;
}

Status TensorReader::checkMemory(Object *object, std::string_view name) const {
  const std::optional<Exported> found = exchange->describe(object);
  if (!found || std::count(found->sizes, found->sizes + found->rank, 0) > 0)
    return {};
  int64_t elements = 1;
  for (int dim = 0; dim < found->rank; ++dim)
    elements += (found->sizes[dim] - 1) * found->strides[dim];
  const int64_t itemBytes = found->bits * found->lanes / 8;
  return checkMemory(object, name, itemBytes, elements * itemBytes);
}

Status TensorReader::checkMemory(Object *object, std::string_view name, int64_t itemBytes,
                                 int64_t span) const {
  const Owned storage = call(framework.storageOf, object);
  const Owned bytes = storage ? call(framework.bytesOf, storage.get()) : nullptr;
  const Owned offset = bytes ? call(framework.offsetOf, object) : nullptr;
  if (!offset)
    return raised();
  const int64_t held = py.PyLong_AsLongLong(bytes.get());
  const int64_t needed = py.PyLong_AsLongLong(offset.get()) * itemBytes + span;
  if (held >= needed || span == 0)
    return {};
  return invalidArgument("the storage of " + string(name) + " has been freed or shrunk: it holds " +
                         std::to_string(held) + " bytes, and the tensor needs " +
                         std::to_string(needed));
}
