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

int gg::tile::getAddress(Value shared) {
  return int(shared.getDefiningOp<SharedOp>().getAddress().value_or(0));
}

SharedLayout SharedLayout::of(Value stages) {
  const SharedBuffer &buffer = getSharedBuffer(stages);
  return {getAddress(stages), buffer.shape, buffer.contiguous, buffer.bits(), buffer.layout};
}

/// One formula serves constants and run-time values.
template <typename T>
static T swizzle(const SharedLayout &layout, T row, T column) {
  const int rowBytes = layout.rowBytes(), columns = layout.panelColumns();
  const T plain = column / columns * (layout.shape[1 - layout.contiguous] * rowBytes) +
                  row * rowBytes +
                  (layout.bits < 8 ? column % columns / 2 : column % columns * (layout.bits / 8));
  const T swapped = plain ^ (plain / kSwizzleBytes % (rowBytes / kVectorBytes) * kVectorBytes);
  if (layout.kind == SharedBuffer::Layout::Spread)
    return swapped ^ (row / 8 % 4 * (2 * kVectorBytes));
  if (layout.kind != SharedBuffer::Layout::Skewed)
    return swapped;
  // The next sixteen lanes read 8 rows further on; in bytes, 16 or 32.
  return layout.bits == 16 ? swapped ^ (row / 8 % 2 * (4 * kVectorBytes))
                           : swapped ^ (((row / 16) ^ (row / 32)) % 2 * kVectorBytes);
}

int SharedLayout::offsetOf(Offset offset) const {
  return swizzle(*this, offset[1 - contiguous], offset[contiguous]);
}

Int SharedLayout::offsetOf(Emitter &e, Point point) const {
  return swizzle(*this, e(point[1 - contiguous]), e(point[contiguous]));
}

Int SharedLayout::operandAddress(Emitter &e, Term slot, int axis, Term row, int k) const {
  const int stride = contiguous == axis ? shape[1 - axis] * bits / 8 : rowBytes();
  return slotAddress(e, slot) + e(row) * stride + offsetOf(along(axis, 0, k));
}

Int SharedLayout::addressOf(Int slotAddress, Int laneOffset, Offset offset) const {
  // The swizzle mixes only the low bits. The others can be added, which an instruction does free.
  const int constant = offsetOf(offset), low = constant % kSwizzleBytes;
  return slotAddress + (laneOffset ^ low) + (constant - low);
}

ScaleLayout::ScaleLayout(Value stages) : address(getAddress(stages)) {
  const SharedBuffer &buffer = getSharedBuffer(stages);
  element = buffer.element, slotBytes = buffer.slotBytes(), planeBytes = buffer.planeBytes();
  rows = buffer.shape[0], count = buffer.shape[1], alike = buffer.alike, parts = buffer.parts;
  planes = buffer.planes, forColumns = buffer.contiguous == 0, tiled = buffer.tiled;
}

/// A lane has the columns 2q, 2q + 1, 2q + 8 and 2q + 9 of each 16.
template <typename Row>
static Row orderForColumns(Row row) {
  return row + row / 2 % 4 * 2 - row / 8 % 2 * 6;
}

/// Rows that lie 32 apart share 16 bytes.
template <typename Row>
static Row placeInTiles(Row row, int blocks) {
  return row / kSwizzledRows * (kSwizzledRows * blocks) + row % 32 * kVectorBytes +
         row / 32 % 4 * kSwizzledBlocks;
}

Int ScaleLayout::addressOf(Emitter &e, Term slot, Term row) const {
  const Int own = tiled        ? placeInTiles(e(row), count)
                  : forColumns ? orderForColumns(e(row)) * offsetOf(1, 0)
                               : e(row) / alike * offsetOf(alike, 0);
  return e(slot) * slotBytes + address + own;
}

int ScaleLayout::offsetOf(int row, int block) const {
  if (const int within = block % kSwizzledBlocks; tiled)
    return placeInTiles(row, count) + (block - within) * kSwizzledRows + within;
  const int index = forColumns ? block * rows + orderForColumns(row) : row / alike * count + block;
  return index * int(element.getIntOrFloatBitWidth() / 8);
}

SumsLayout::SumsLayout(Type type)
    : teams(*getTeamLayout(type)), tile(cast<ShapedType>(type)),
      counts{int(llvm::divideCeil(tile.getDimSize(0), teams.span(0))),
             int(llvm::divideCeil(tile.getDimSize(1), teams.span(1)))} {}

int SumsLayout::indexOf(Offset position) const {
  const int rows = teams.rowAxis();
  return position[rows] * counts[1 - rows] + position[1 - rows];
}

SmallVector<Offset> SumsLayout::positions() const {
  const int rows = teams.rowAxis();
  SmallVector<Offset> all;
  for (int index = 0; index < size(); ++index)
    all.push_back(along(rows, index / counts[1 - rows], index % counts[1 - rows]));
  return all;
}

SmallVector<Type> SumsLayout::types() const {
  return SmallVector<Type>(
      size(), VectorType::get(teams.instruction->d.registers(), tile.getElementType()));
}

Values SumsLayout::unwrap(Emitter &e, Value value) const {
  return e.make<UnrealizedConversionCastOp>(types(), value).getResults();
}

Point SumsLayout::origin(Emitter &e) const {
  Point point =
      placeOf(e, laneInTeam(e, teams), orient(teams.instruction->d.laneBits, teams.rowAxis()));
  for (const int axis : {0, 1})
    point[axis] = teamStart(e, teams, axis) + point[axis];
  return point;
}

Piece SumsLayout::piece(Point origin, Offset position) const {
  const Steps steps = orient(teams.instruction->d.registerBits, teams.rowAxis());
  const Offset first = {position[0] * teams.stride(0), position[1] * teams.stride(1)};
  Piece piece{origin, {}};
  for (int index = 0; index < teams.instruction->d.registers(); ++index)
    piece.elements.push_back(first + placeOf(index, steps));
  return piece;
}

Int gg::tile::teamOf(Emitter &e, const TeamLayout &teams) {
  // Descriptors live in registers that a warp shares. Elsewhere the team is part of a lane's
  // address.
  if (teams.instruction->isAsynchronous())
    return e.id(IdKind::Warp) / teams.instruction->warps();
  return e.id(IdKind::Thread) / teams.instruction->lanes();
}

Int gg::tile::laneInTeam(Emitter &e, const TeamLayout &teams) {
  return e.id(IdKind::Thread) % teams.instruction->lanes();
}

Int gg::tile::teamStart(Emitter &e, const TeamLayout &teams, int axis) {
  const Int index = teamOf(e, teams) / (axis == 0 ? 1 : teams.teams[0]) % teams.teams[axis];
  return index *
         ((teams.isBlocked(axis) ? teams.tile[axis] : teams.span(axis)) / teams.teams[axis]);
}
