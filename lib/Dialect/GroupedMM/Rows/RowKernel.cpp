//===- RowKernel.cpp - What the kernels of the row ops share --------------===//

#include "RowKernel.h"

#include "../KernelBuffers.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <numeric>

using namespace mlir;
using namespace gg::grouped_mm;
using namespace gg::tile;

namespace {

constexpr int kBlockThreads = 256, kWordBytes = 4;

int bitsOf(Value value) { return int(getElementTypeOrSelf(value).getIntOrFloatBitWidth()); }
int lengthOf(Value vector) { return int(cast<VectorType>(vector.getType()).getNumElements()); }

} // namespace

RowKernel::RowKernel(Operation *op, const Target &target, ArrayRef<Buffer> tensors)
    : Emitter(op), lanes(target.warpLanes),
      warps(target.backend == Backend::CPU ? 1 : kBlockThreads / lanes), op(op), target(target) {
  SmallVector<Attribute> descriptions;
  SmallVector<Type> types;
  Values inputs, into;
  for (const Buffer &tensor : tensors) {
    descriptions.push_back(describeBuffer(tensor));
    types.push_back(getBufferType(tensor, cast<ShapedType>(tensor.value.getType()).getShape()));
    if (tensor.into)
      into.push_back(tensor.into);
    else if (tensor.value.getDefiningOp() != op)
      inputs.push_back(tensor.value);
  }
  kernel = make<KernelOp>(op->getResultTypes(), inputs, into, getArrayAttr(descriptions),
                          ConfigAttr(), LaunchAttr(), RuleAttr(), StringAttr(), IntegerAttr());
  fill(kernel.getRegion(), types, [&](ValueRange arguments) {
    for (auto [tensor, argument] : llvm::zip(tensors, arguments))
      buffers[tensor.value] = buffers[tensor.into ? tensor.into : tensor.value] = argument;
  });
  setInsertionPointToStart(kernel.getBody());
  make<StartOp>();
}

void RowKernel::finish(int blocks, int reach) {
  kernel.setLaunchAttr(LaunchAttr::get(getContext(), target.name, warps, blocks, 1, reach));
  kernel.setSharedBytes(sharedBytes);
  removeDeadCode(kernel);
  replace(op, kernel.getResults());
}

Worker RowKernel::byBlocks() { return {id(IdKind::Block), id(IdKind::Blocks)}; }

Worker RowKernel::byWarps() {
  const Worker block = byBlocks();
  return {warp() * block.count + block.index, block.count * warps};
}

Int RowKernel::size(Value tensor, int dim) {
  const int64_t rank = cast<ShapedType>(tensor.getType()).getRank();
  return {*this, createOrFold<memref::DimOp>(buffers.at(tensor), dim < 0 ? rank + dim : dim)};
}

Bool RowKernel::checkRows(Value within, Value input) {
  const Rule rule = cast<ShapedType>(input.getType()).getRank() == 2 ? Rule::Within : Rule::Counts;
  kernel.setRule(rule);
  kernel.setRagged("R");
  return {*this, make<CheckOp>(buffers.at(within), rule, size(input, -2), 1)};
}

Values RowKernel::share(ArrayRef<Term> extents, const Worker &worker, const Values &initial,
                        function_ref<Values(ArrayRef<Int>, ValueRange)> body, int batch) {
  Emitter &e = *this;
  const size_t rank = extents.size();
  // The indices are the digits of a counter, which steps by the number of workers.
  auto digitsOf = [&](Int number) {
    Values digits(rank);
    for (size_t dim = rank - 1; dim > 0; --dim) {
      const Int base = e(extents[dim]).max(1);
      digits[dim] = number % base;
      number = number / base;
    }
    digits[0] = number;
    return digits;
  };
  const Values step = digitsOf(lanes > 1 ? worker.count : e(1));
  auto after = [&](ArrayRef<Int> indices) {
    SmallVector<Int> next(indices);
    Int carry = e(0);
    for (size_t dim = rank - 1; dim > 0; --dim) {
      const Int sum = indices[dim] + step[dim] + carry;
      const Bool wraps = sum >= extents[dim];
      next[dim] = select(wraps, sum - extents[dim], sum);
      carry = select(wraps, 1, 0);
    }
    next[0] = indices[0] + step[0] + carry;
    return next;
  };

  auto turn = [&](ValueRange at) {
    auto indices = llvm::map_to_vector(at.take_front(rank), [&](Value v) { return e(v); });
    for (int set = 1; set < batch; ++set)
      indices.append(after(ArrayRef(indices).take_back(rank)));
    const Values carried = body(indices, at.drop_front(rank));
    Values next = llvm::to_vector_of<Value>(after(ArrayRef(indices).take_back(rank)));
    next.append(carried);
    return next;
  };

  // A core's cache wants one long stretch, and the CPU's indices have the bits to count it.
  if (lanes == 1) {
    Int all = e(1);
    for (const Term &extent : extents)
      all = all * extent;
    const Int each = all.ceilDiv(worker.count * batch) * batch, begin = each * worker.index;
    Values first = digitsOf(begin);
    first.append(initial);
    const Values last = loop(begin, (begin + each).min(all), batch, first,
                             [&](Int, ValueRange at) { return turn(at); });
    return Values(ArrayRef(last).drop_front(rank));
  }

  Values first = digitsOf(worker.index);
  first.append(initial);
  Int end = e(extents[0]);
  for (const Term &extent : extents.drop_front())
    end = select(e(extent) > 0, end, 0);
  const SmallVector<Type> types(ValueRange(first).getTypes());
  auto loop = make<scf::WhileOp>(types, first);
  fill(loop.getBefore(), types, [&](ValueRange at) { make<scf::ConditionOp>(e(at[0]) < end, at); });
  fill(loop.getAfter(), types, [&](ValueRange at) { make<scf::YieldOp>(turn(at)); });
  return loop.getResults().drop_front(rank);
}

void RowKernel::share(ArrayRef<Term> extents, const Worker &worker,
                      function_ref<void(ArrayRef<Int>)> body) {
  share(extents, worker, {}, [&](ArrayRef<Int> indices, ValueRange) {
    body(indices);
    return Values();
  });
}

//===----------------------------------------------------------------------===//
// Global memory
//===----------------------------------------------------------------------===//

Address RowKernel::locate(Value tensor, const Spot &spot) {
  Values indices = spot.outer;
  indices.resize(cast<ShapedType>(tensor.getType()).getRank(), (*this)(0));
  return {
      buffers.at(tensor), indices, {(*this)(spot.row), (*this)(spot.column)}, spot.active, true};
}

Value RowKernel::loadVector(Value tensor, const Spot &spot, VectorType type) {
  return locate(tensor, spot).load(*this, type);
}

void RowKernel::storeVector(Value tensor, const Spot &spot, Value vector) {
  locate(tensor, spot).store(*this, vector);
}

Value RowKernel::load(Value tensor, const Spot &spot) {
  const Value one = loadVector(tensor, spot, VectorType::get(1, getElementTypeOrSelf(tensor)));
  return make<vector::ExtractOp>(one, 0);
}

Int RowKernel::loadInt(Value tensor, const Spot &spot) {
  return {*this, convert(load(tensor, spot), getIndexType())};
}

void RowKernel::store(Value tensor, const Spot &spot, Value value) {
  const Type element = getElementTypeOrSelf(tensor);
  if (value.getType().isF32())
    return storeVector(tensor, spot, round(splat(value, 1), element));
  storeVector(tensor, spot, splat(convert(value, getIntegerType(bitsOf(tensor))), 1));
}

int RowKernel::accessLength(Value matrix, int length, int bits) {
  return std::min(length, getAlignment(buffers.at(matrix)) * 8 / bits);
}

Int RowKernel::runExtent(Value matrix) { return size(matrix, isColumnMajor(matrix) ? -2 : -1); }

Value RowKernel::loadAlongRun(Value matrix, const Spot &spot, VectorType type) {
  const Spot turned = {spot.outer, spot.column, spot.row, spot.active};
  return loadVector(matrix, isColumnMajor(matrix) ? turned : spot, type);
}

std::pair<Bool, Bool> RowKernel::fits(Value matrix, const Spot &spot, int columns) {
  const Int extent = runExtent(matrix), room = extent - spot.column;
  const Bool whole = (room >= columns) & spot.active;
  const std::optional<int64_t> known = getConstantIntValue(Value(extent));
  if (known && *known % columns == 0)
    return {whole, truth(false)};
  return {whole, (room > 0) & (room < columns) & spot.active};
}

Value RowKernel::loadWholeRun(Value matrix, const Spot &spot, int length) {
  const int piece = accessLength(matrix, length, bitsOf(matrix));
  Values pieces;
  for (int first = 0; first < length; first += piece)
    pieces.push_back(loadAlongRun(matrix, spot.at((*this)(spot.column) + first),
                                  VectorType::get(piece, getIntegerType(bitsOf(matrix)))));
  return join(pieces);
}

/// The elements are shifted in one by one, which takes little code.
Value RowKernel::loadPartialRun(Value matrix, const Spot &spot, VectorType type) {
  const auto length = int(type.getNumElements());
  return loop(0, length, 1, {number(type, 0)}, [&](Int index, ValueRange sofar) -> Values {
    const Int column = index + spot.column;
    const Spot next = {spot.outer, spot.row, column, column < runExtent(matrix)};
    return {slice(
        join({sofar[0], loadAlongRun(matrix, next, VectorType::get(1, type.getElementType()))}), 1,
        length)};
  })[0];
}

/// LLVM moves the first work on a load into the branch that guards it, where it waits for that load
/// alone. So the usual case, in which every run is whole, has one branch for all of them.
Values RowKernel::loadRuns(Value matrix, ArrayRef<Spot> spots, int length) {
  Bool allWhole = truth(true);
  for (const Spot &spot : spots)
    allWhole = allWhole & fits(matrix, spot, length).first;
  auto loadEach = [&](bool guarded) {
    Values runs;
    for (Spot spot : spots) {
      spot.active = guarded ? fits(matrix, spot, length).first : truth(true);
      runs.push_back(loadWholeRun(matrix, spot, length));
    }
    for (size_t index = 0; guarded && index < spots.size(); ++index) {
      const auto type = cast<VectorType>(runs[index].getType());
      runs[index] = choose(
          fits(matrix, spots[index], length).second,
          [&] { return Values{loadPartialRun(matrix, spots[index], type)}; },
          [&] { return Values{runs[index]}; })[0];
    }
    return runs;
  };
  return choose(allWhole, [&] { return loadEach(false); }, [&] { return loadEach(true); });
}

void RowKernel::storeRun(Value matrix, const Spot &spot, Value run) {
  Emitter &e = *this;
  const int length = lengthOf(run), bits = bitsOf(run), packed = bits / bitsOf(matrix);
  run = bitsAs(run, getIntegerType(bits));
  const int piece = accessLength(matrix, length, bits);
  const auto [whole, partial] = fits(matrix, spot, length * packed);
  for (int first = 0; first < length; first += piece)
    storeVector(matrix, {spot.outer, spot.row, e(spot.column) + first * packed, whole},
                slice(run, first, piece));
  when(partial, [&] {
    loop(spot.column, size(matrix, -1), packed, {run}, [&](Int column, ValueRange rest) -> Values {
      storeVector(matrix, {spot.outer, spot.row, column, truth(true)}, slice(rest[0], 0, 1));
      return {slice(join({rest[0], rest[0]}), 1, length)};
    });
  });
}

Value RowKernel::valuesOf(Value tensor, Value bits) {
  return widenBits(*this, bits, getElementTypeOrSelf(tensor));
}

//===----------------------------------------------------------------------===//
// Between threads
//===----------------------------------------------------------------------===//

int RowKernel::allocateWords(int count) {
  return std::exchange(sharedBytes, sharedBytes + count * kWordBytes);
}

Int RowKernel::loadWord(int array, Term index) {
  const Value one =
      make<SharedLoadOp>(VectorType::get(1, getI32Type()), (*this)(index)*kWordBytes + array);
  return {*this, convert(make<vector::ExtractOp>(one, 0), getIndexType())};
}

void RowKernel::storeWord(int array, Term index, Term value) {
  const Value one = splat(convert((*this)(value), getI32Type()), 1);
  make<SharedStoreOp>(one, (*this)(index)*kWordBytes + array);
}

void RowKernel::barrier() {
  if (threads() > 1)
    make<BarrierOp>(Value());
}

SmallVector<Int> RowKernel::fromEachWarp(Int word) {
  const int words = allocateWords(warps);
  when(lane().is(lanes - 1), [&] { storeWord(words, warp(), word); });
  barrier();
  auto all = llvm::map_to_vector(llvm::seq(warps), [&](int w) { return loadWord(words, w); });
  barrier();
  return all;
}

Int RowKernel::reduce(Int word, int width, function_ref<Int(Int, Int)> merge) {
  for (int distance = 1; distance < std::min(width, lanes); distance *= 2)
    word = merge(word, shuffle(word, lane() ^ distance, false));
  if (width <= lanes)
    return word;
  const SmallVector<Int> all = fromEachWarp(word);
  return std::accumulate(all.begin() + 1, all.end(), all.front(), merge);
}
