//===- Layouts.cpp - Where a tile's elements lie on a GPU -----------------===//

#include "Layouts.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/BuiltinOps.h"

using namespace mlir;
using namespace gg;
using namespace gg::tile;

Point gg::tile::placeOf(Emitter &e, Int index, ArrayRef<Offset> steps) {
  Point point = {e(0), e(0)};
  // Bits whose steps double make one field.
  for (size_t first = 0, end = 1; first < steps.size(); first = end++) {
    while (end < steps.size() && steps[end] == steps[end - 1] + steps[end - 1])
      ++end;
    const int dim = steps[first][0] != 0 ? 0 : 1;
    point[dim] = index / (1 << first) % (1 << (end - first)) * steps[first][dim] + point[dim];
  }
  return point;
}

Offset gg::tile::placeOf(int index, ArrayRef<Offset> steps) {
  Offset offset = {};
  for (auto [bit, step] : llvm::enumerate(steps))
    if (index >> bit & 1)
      offset = offset + step;
  return offset;
}

Steps gg::tile::orient(ArrayRef<Place> steps, int rowDim) {
  return llvm::map_to_vector(steps,
                             [&](Place step) { return along(rowDim, step.row, step.column); });
}

Steps gg::tile::doubling(int dim, int first, int end) {
  Steps steps;
  for (int step = first; step < end; step *= 2)
    steps.push_back(along(dim, step, 0));
  return steps;
}

SharedLayout SharedLayout::of(Value stages, const Config &config) {
  auto op = stages.getDefiningOp<SharedOp>();
  const MemRefType type = op.getType();
  return {int(op.getAddress().value_or(0)),
          {int(type.getDimSize(1)), int(type.getDimSize(2))},
          getContiguousDim(type),
          int(type.getElementTypeBitWidth()),
          config.copy == Copy::Registers};
}

/// One formula serves constants and run-time values.
template <typename T>
static T swizzle(const SharedLayout &layout, T row, T column) {
  const int rowBytes = layout.rowBytes(), columns = layout.panelColumns();
  const T plain = column / columns * (layout.shape[1 - layout.contiguous] * rowBytes) +
                  row * rowBytes +
                  (layout.bits < 8 ? column % columns / 2 : column % columns * (layout.bits / 8));
  const T swapped = plain ^ (plain / kSwizzleBytes % (rowBytes / kVectorBytes) * kVectorBytes);
  return layout.spreadsEights ? swapped ^ (row / 8 % 4 * (2 * kVectorBytes)) : swapped;
}

int SharedLayout::offsetOf(Offset offset) const {
  return swizzle(*this, offset[1 - contiguous], offset[contiguous]);
}

Int SharedLayout::offsetOf(Emitter &e, Point point) const {
  return swizzle(*this, e(point[1 - contiguous]), e(point[contiguous]));
}

Int SharedLayout::addressOf(Int slotAddress, Int laneOffset, Offset offset) const {
  // The swizzle mixes only the low bits. The others can be added, which an instruction does free.
  const int constant = offsetOf(offset), low = constant % kSwizzleBytes;
  return slotAddress + (laneOffset ^ low) + (constant - low);
}

ScaleLayout::ScaleLayout(Value stages, int axis, const Config &config)
    : element(getElementTypeOrSelf(stages)),
      address(int(stages.getDefiningOp<SharedOp>().getAddress().value_or(0))),
      rows(int(cast<ShapedType>(stages.getType()).getDimSize(1))),
      count(int(cast<ShapedType>(stages.getType()).getDimSize(2))),
      alike(config.tile[axis] / rows) {}

SumsLayout::SumsLayout(const Config &config, Type type)
    : config(config), tile(cast<ShapedType>(type)),
      counts{int(llvm::divideCeil(tile.getDimSize(0), config.span(0))),
             int(llvm::divideCeil(tile.getDimSize(1), config.span(1)))} {}

int SumsLayout::indexOf(Offset position) const {
  const int rows = config.rowAxis();
  return position[rows] * counts[1 - rows] + position[1 - rows];
}

SmallVector<Offset> SumsLayout::positions() const {
  const int rows = config.rowAxis();
  SmallVector<Offset> all;
  for (int index = 0; index < size(); ++index)
    all.push_back(along(rows, index / counts[1 - rows], index % counts[1 - rows]));
  return all;
}

SmallVector<Type> SumsLayout::types() const {
  return SmallVector<Type>(
      size(), VectorType::get(config.instruction->d.registers(), tile.getElementType()));
}

Values SumsLayout::unwrap(Emitter &e, Value value) const {
  return e.make<UnrealizedConversionCastOp>(types(), value).getResults();
}

Point SumsLayout::origin(Emitter &e) const {
  Point point =
      placeOf(e, laneInTeam(e, config), orient(config.instruction->d.laneBits, config.rowAxis()));
  for (const int axis : {0, 1})
    point[axis] = teamStart(e, config, axis) + point[axis];
  return point;
}

Piece SumsLayout::piece(Point origin, Offset position) const {
  const Steps steps = orient(config.instruction->d.registerBits, config.rowAxis());
  const Offset first = {position[0] * config.stride(0), position[1] * config.stride(1)};
  Piece piece{origin, {}};
  for (int index = 0; index < config.instruction->d.registers(); ++index)
    piece.elements.push_back(first + placeOf(index, steps));
  return piece;
}

Int gg::tile::teamOf(Emitter &e, const Config &config) {
  // Descriptors live in registers that a warp shares. Elsewhere the team is part of a lane's
  // address.
  if (config.copy == Copy::Bulk)
    return e.id(IdKind::Warp) / (config.instruction->lanes() / config.target->warpLanes);
  return e.id(IdKind::Thread) / config.instruction->lanes();
}

Int gg::tile::laneInTeam(Emitter &e, const Config &config) {
  return e.id(IdKind::Thread) % config.instruction->lanes();
}

Int gg::tile::teamStart(Emitter &e, const Config &config, int axis) {
  const Int index = teamOf(e, config) / (axis == 0 ? 1 : config.teams[0]) % config.teams[axis];
  return index *
         ((config.stretches(axis) ? config.tile[axis] : config.span(axis)) / config.teams[axis]);
}
