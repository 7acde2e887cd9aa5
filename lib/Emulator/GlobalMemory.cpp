//===- GlobalMemory.cpp - What a kernel may read and write ----------------===//

#include "GlobalMemory.h"

#include <algorithm>

using namespace gg::emulator;

View::View(std::string name, const void *data, int64_t elementBytes, std::vector<Dimension> shape,
           bool writable)
    : name(std::move(name)), base(reinterpret_cast<uint64_t>(data)), writable(writable),
      run(elementBytes) {
  if (std::any_of(shape.begin(), shape.end(), [](Dimension dim) { return dim.size == 0; })) {
    run = 0;
    shape.clear();
  }
  std::sort(shape.begin(), shape.end(),
            [](Dimension a, Dimension b) { return a.stride < b.stride; });
  for (Dimension dim : shape) {
    if (dim.stride <= run)
      run += (dim.size - 1) * dim.stride;
    else if (dim.size > 1)
      dims.insert(dims.begin(), dim);
  }
  spans.assign(dims.size() + 1, run);
  for (size_t d = dims.size(); d-- > 0;)
    spans[d] = spans[d + 1] + (dims[d].size - 1) * dims[d].stride;
}

bool View::contains(uint64_t address, int bytes) const {
  return address - base < uint64_t(spans[0]) && contains(0, int64_t(address - base), bytes);
}

bool View::contains(size_t dim, int64_t offset, int bytes) const {
  if (dim == dims.size())
    return offset + bytes <= run;
  // More than one index can fit only where the view overlaps itself.
  auto [size, stride] = dims[dim];
  for (int64_t index = std::min(offset / stride, size - 1);
       index >= 0 && offset - index * stride < spans[dim + 1]; --index)
    if (contains(dim + 1, offset - index * stride, bytes))
      return true;
  return false;
}

uint64_t View::distance(uint64_t address) const {
  if (address < base)
    return base - address;
  return address - base < uint64_t(spans[0]) ? 0 : address - base - spans[0] + 1;
}

bool GlobalMemory::allows(uint64_t address, int bytes, bool write) {
  for (size_t tried = 0; tried < views.size(); ++tried) {
    if ((views[recent].writable || !write) && views[recent].contains(address, bytes))
      return true;
    if (++recent == views.size())
      recent = 0;
  }
  return false;
}

std::string GlobalMemory::explain(uint64_t address, int bytes) const {
  for (const View &view : views)
    if (view.contains(address, bytes))
      return "in " + view.name + ", which is read-only";
  const View &nearest = *std::min_element(views.begin(), views.end(), [&](auto &a, auto &b) {
    return a.distance(address) < b.distance(address);
  });
  return "outside every operand, at byte " + std::to_string(int64_t(address - nearest.base)) +
         " from the start of " + nearest.name;
}
