//===- Storage.cpp - A program's tensors, and views of them ---------------===//

#include "Storage.h"

#include "Lengths.h"
#include "Views.h"

using namespace mlir;
using namespace gg;
using namespace gg::grouped_mm;

namespace {

LayoutAttr layoutOf(RankedTensorType type) {
  auto separate = dyn_cast_or_null<SeparateAttr>(type.getEncoding());
  return separate ? separate.getLayout() : dyn_cast_or_null<LayoutAttr>(type.getEncoding());
}

int contiguousDimOf(RankedTensorType type) {
  const LayoutAttr layout = layoutOf(type);
  const bool columnMajor = type.getRank() > 1 && layout && layout.getOrder() == Order::ColumnMajor;
  return int(type.getRank()) - (columnMajor ? 2 : 1);
}

std::string spellElement(RankedTensorType type) {
  std::string name;
  llvm::raw_string_ostream(name) << type.getElementType();
  return name;
}

FailureOr<RankedTensorType> requireStorable(Value value) {
  const auto type = dyn_cast<RankedTensorType>(value.getType());
  if (type && type.getRank() >= 1 && type.getRank() <= GG_MAX_RANK &&
      elementBits(spellElement(type)) != 0 && (!type.getEncoding() || layoutOf(type)))
    return type;
  return emitError(value.getLoc())
         << "a program cannot keep " << value.getType()
         << " in memory: it takes tensors of rank 1 to 4 that hold bf16, f16, f32, i8, i32, i64, "
            "FP8 or FP4, with no encoding but gg's";
}

} // namespace

FailureOr<ViewPlan> Storage::addBuffer(const Twine &name, Value value) {
  BufferPlan &buffer = buffers.emplace_back();
  buffer.name = value.use_empty() ? "unused" : name.str();
  if (buffer.unused()) {
    types.emplace_back();
    return ViewPlan{int(types.size()) - 1, {}};
  }
  const FailureOr<RankedTensorType> type = requireStorable(value);
  if (failed(type))
    return failure();
  types.push_back(*type);
  buffer.type = spellElement(*type);
  for (const int64_t size : type->getShape())
    buffer.shape.push_back({ShapedType::isDynamic(size) ? -1 : size, "_"});
  buffer.contiguousDim = contiguousDimOf(*type);
  buffer.separate = isSeparate(value);
  return ViewPlan{int(types.size()) - 1, allDims(type->getRank())};
}

FailureOr<ViewPlan> Storage::addTemporary(Value value) {
  FailureOr<RankedTensorType> type = requireStorable(value);
  if (failed(type))
    return failure();
  TemporaryPlan &temporary = temporaries.emplace_back();
  temporary.type = spellElement(*type);
  temporary.contiguousDim = contiguousDimOf(*type);
  for (int64_t dim = 0; dim < type->getRank(); ++dim) {
    const std::optional<Size> size = getLength(value, dim);
    if (!size)
      return emitError(value.getLoc())
             << "dimension " << dim << " of " << *type
             << " must be a dimension of an argument, perhaps times or over a constant";
    temporary.shape.push_back(*size);
  }
  const Order order =
      temporary.contiguousDim == type->getRank() - 1 ? Order::RowMajor : Order::ColumnMajor;
  types.push_back(
      type->cloneWithEncoding(LayoutAttr::get(value.getContext(), order, kVectorBytes)));
  return ViewPlan{int(types.size()) - 1, allDims(type->getRank())};
}

std::pair<ViewPlan, RankedTensorType> Storage::getWhole(const ViewPlan &view) const {
  const RankedTensorType type = types[view.tensor];
  return {{view.tensor, allDims(type.getRank())}, type};
}

int Storage::findContiguous(const ViewPlan &view) const {
  const auto found =
      std::find(view.dims.rbegin(), view.dims.rend(), contiguousDimOf(types[view.tensor]));
  return found == view.dims.rend() ? -1 : int(found - view.dims.rbegin());
}

bool Storage::suits(const ViewPlan &view, const Buffer &buffer) const {
  const auto type = cast<RankedTensorType>(buffer.value.getType());
  const RankedTensorType stored = types[view.tensor];
  if (isSeparate(buffer.value) || isa_and_present<SeparateAttr>(stored.getEncoding()))
    return type.getEncoding() == stored.getEncoding() && view.dims == allDims(type.getRank());
  const int wanted = buffer.columnMajor ? 1 : 0;
  if (findContiguous(view) == wanted)
    return !layoutOf(stored) || layoutOf(stored).getAlign() >= buffer.align;
  // A dimension of 1 is as good as contiguous, but its neighbour's stride may be anything.
  return type.getDimSize(type.getRank() - 1 - wanted) == 1 &&
         buffer.align * 8 <= type.getElementTypeBitWidth();
}

RankedTensorType Storage::describe(const ViewPlan &view, RankedTensorType type,
                                   unsigned usualAlign) const {
  const RankedTensorType stored = types[view.tensor];
  const int contiguous = findContiguous(view);
  const unsigned element = std::max(1U, unsigned(type.getElementTypeBitWidth()) / 8);
  auto with = [&](Order order, unsigned align) {
    return type.cloneWithEncoding(LayoutAttr::get(type.getContext(), order, align));
  };
  if (isa_and_present<SeparateAttr>(stored.getEncoding()))
    return nullptr;
  if (contiguous != 0 && contiguous != 1)
    return type.getShape().back() == 1 ? with(Order::RowMajor, element) : nullptr;
  return with(contiguous == 0 ? Order::RowMajor : Order::ColumnMajor,
              layoutOf(stored) ? layoutOf(stored).getAlign() : std::max(usualAlign, element));
}
