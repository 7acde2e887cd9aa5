//===- CallSite.cpp - A function that fits itself to its buffers ----------===//

#include "CallSite.h"

#include "Elements.h"
#include "gg/Compiler/Isolation.h"
#include "gg/Compiler/Parse.h"
#include "gg/Dialect/GroupedMM/Shapes.h"
#include "gg/Embedding/CallAttributes.h"
#include "gg/Runtime/Faults.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

#include <numeric>

using namespace gg;
using namespace gg::grouped_mm;
using mlir::Value;
using mlir::func::FuncOp;

namespace {

/// How a buffer lies in memory.
struct Placement {
  /// 0 where no layout describes it.
  uint8_t align = 0;
  bool columnMajor = false;

  bool operator==(const Placement &other) const {
    return align == other.align && columnMajor == other.columnMajor;
  }
};

using Placements = llvm::SmallVector<Placement, 16>;

Placement observe(const GgBuffer &buffer, int bits) {
  constexpr int64_t kMostBits = 128;
  if (countElements(buffer) == 0)
    return {kMostBits / 8};
  const auto last = int(buffer.rank - 1);
  auto isContiguous = [&](int dim) {
    return dim >= 0 && (buffer.strides[dim] == 1 || buffer.sizes[dim] == 1);
  };
  const int contiguous = isContiguous(last) ? last : last - 1;
  int64_t align = std::gcd(kMostBits, int64_t(reinterpret_cast<uintptr_t>(buffer.data) % 16 * 8));
  for (int dim = 0; dim <= last; ++dim)
    if (dim != contiguous && buffer.sizes[dim] > 1)
      align = buffer.strides[dim] < 0 ? 1 : std::gcd(align, buffer.strides[dim] % kMostBits * bits);
  if (!isContiguous(contiguous) || align < std::max(bits, 8))
    return {};
  return {uint8_t(align / 8), contiguous != last};
}

/// The operand that a returned value is written onto; null if it has a buffer of its own.
Value findInto(Value result) {
  if (auto scatter = result.getDefiningOp<ScatterOp>())
    return scatter.getInto();
  auto matmul = result.getDefiningOp<MatmulOp>();
  return matmul ? matmul.getAccumulate() : nullptr;
}

mlir::ValueRange listResults(FuncOp function) { return function.front().back().getOperands(); }

llvm::SmallVector<Value> listBuffers(FuncOp function) {
  llvm::SmallVector<Value> values(function.getArguments());
  llvm::copy_if(listResults(function), std::back_inserter(values),
                [](Value result) { return !findInto(result); });
  return values;
}

void setType(FuncOp function, Value value, mlir::Type type) {
  value.setType(type);
  for (Value result : listResults(function))
    if (findInto(result) == value)
      result.setType(type);
  function.setFunctionType(mlir::FunctionType::get(function.getContext(),
                                                   function.front().getArgumentTypes(),
                                                   listResults(function).getTypes()));
}

/// Gives a tensor its buffer's layout, if the ops take that. False if the buffer must be copied.
bool adapt(FuncOp function, Value value, Placement placement) {
  auto type = llvm::cast<mlir::RankedTensorType>(value.getType());
  if (placement.align > 0 && type.getRank() > 1) {
    const Order order = placement.columnMajor ? Order::ColumnMajor : Order::RowMajor;
    setType(function, value,
            type.cloneWithEncoding(LayoutAttr::get(type.getContext(), order, placement.align)));
    if (isValid(function))
      return true;
    setType(function, value, type);
  }
  if (isSeparate(value))
    setType(function, value, type.cloneWithEncoding(getLayout(value)));
  // What takes no layout is row-major, and aligned to one element.
  return placement.align > 0 && !placement.columnMajor && !type.getEncoding();
}

Status withFunction(std::string_view ir, llvm::function_ref<void(FuncOp)> use) {
  return isolate(LlvmAccess::Shared, [&] {
    return withEntry({ir, {}}, [&](mlir::ModuleOp module) -> mlir::LogicalResult {
      FuncOp function = *module.getOps<FuncOp>().begin();
      auto isTensor = [](Value value) {
        auto type = llvm::dyn_cast<mlir::RankedTensorType>(value.getType());
        return type && type.getElementType().isIntOrFloat() && type.getRank() <= GG_MAX_RANK &&
               llvm::is_contained({4, 8, 16, 32, 64}, type.getElementTypeBitWidth());
      };
      if (!function.getBody().hasOneBlock() || !llvm::all_of(listBuffers(function), isTensor))
        return function.emitError("must be one block, and take and return tensors of numbers");
      use(function);
      return mlir::success();
    });
  });
}

} // namespace

struct CallSite::Tensor {
  int64_t rank;
  /// Of an element, and of its place in the caller's buffer.
  int bits, placeBits;
  bool written, columnMajor;
};

struct CallSite::Variant {
  Placements placements;
  /// The buffers that the program gets a copy of.
  llvm::SmallVector<size_t> copied;
  std::unique_ptr<GgKernel> program;
};

CallSite::CallSite(std::string_view ir, GgDevice device) : ir(ir), device(device) {}
CallSite::~CallSite() = default;

bool CallSite::takesAnyLayout(std::string_view ir) {
  return ir.find(kAnyLayoutAttribute) != std::string_view::npos;
}

Result<std::unique_ptr<CallSite>> CallSite::create(std::string_view ir, GgDevice device) {
  std::unique_ptr<CallSite> site(new CallSite(ir, device));
  if (!takesAnyLayout(ir))
    return site;
  GG_TRY(withFunction(ir, [&](FuncOp function) {
    if (auto at = llvm::dyn_cast<mlir::FileLineColLoc>(function.getLoc());
        at && at.getFilename() != Source().name)
      site->place = " (at " + at.getFilename().str() + ":" + std::to_string(at.getLine()) + ":" +
                    std::to_string(at.getColumn()) + ")";
    for (const Value value : listBuffers(function)) {
      auto type = llvm::cast<mlir::RankedTensorType>(value.getType());
      const auto bits = int(type.getElementTypeBitWidth());
      const bool written = llvm::any_of(listResults(function), [&](Value result) {
        return result == value || findInto(result) == value;
      });
      site->tensors.push_back({type.getRank(), bits,
                               function->hasAttr(kPackedFp4Attribute) ? bits : std::max(bits, 8),
                               written, isColumnMajor(value)});
    }
  }));
  return site;
}

Result<const CallSite::Variant *> CallSite::findVariant(const GgBuffer *buffers, size_t count) {
  if (!tensors.empty() && (!buffers || count != tensors.size()))
    return invalidArgument("the function needs " + std::to_string(tensors.size()) + " buffers");
  Variant variant;
  for (auto [number, tensor] : llvm::enumerate(tensors)) {
    const GgBuffer &buffer = buffers[number];
    if (buffer.rank != tensor.rank || llvm::any_of(llvm::ArrayRef(buffer.sizes, buffer.rank),
                                                   [](int64_t size) { return size < 0; }))
      return invalidArgument("buffer " + std::to_string(number) + " must have " +
                             std::to_string(tensor.rank) + " sizes, none of them negative");
    variant.placements.push_back(tensor.bits == tensor.placeBits ? observe(buffer, tensor.bits)
                                                                 : Placement());
  }
  if (const Variant *known =
          variants.find([&](const Variant &one) { return one.placements == variant.placements; }))
    return known;

  // The text loses its location, so that equal calls share a program.
  std::string text = tensors.empty() ? ir : "";
  if (!tensors.empty())
    GG_TRY(withFunction(ir, [&](FuncOp function) {
      for (auto [number, value] : llvm::enumerate(listBuffers(function)))
        if (!adapt(function, value, variant.placements[number]))
          variant.copied.push_back(number);
      function->setDiscardableAttrs(llvm::ArrayRef<mlir::NamedAttribute>());
      llvm::raw_string_ostream(text) << function;
    }));
  Result<const Target *> target = targetOf(device);
  GG_TRY(target.status());
  Result<std::unique_ptr<GgKernel>> program = createKernel({{text, {}}, *target, {}});
  GG_TRY(program.status());
  variant.program = std::move(*program);
  return variants.add(std::move(variant));
}

Status CallSite::run(const GgBuffer *buffers, size_t count, void *stream) {
  Result<const Variant *> found = findVariant(buffers, count);
  GG_TRY(found.status());
  const Variant &variant = **found;
  if (variant.copied.empty())
    return variant.program->launch(buffers, count, device, stream);

  DeviceMemory memory(device);
  std::vector<GgBuffer> given(buffers, buffers + count);
  for (const size_t number : variant.copied) {
    const Tensor &tensor = tensors[number];
    Result<Elements> room = memory.allocateLike(buffers[number], tensor.bits, tensor.columnMajor);
    GG_TRY(room.status());
    GG_TRY(memory.copy({buffers[number], tensor.placeBits}, *room));
    given[number] = room->buffer;
  }
  GG_TRY(variant.program->launch(given.data(), count, device, stream));
  for (const size_t number : variant.copied)
    if (const Tensor &tensor = tensors[number]; tensor.written)
      GG_TRY(memory.copy({given[number], tensor.bits}, {buffers[number], tensor.placeBits}));
  return {};
}

Status CallSite::launch(const GgBuffer *buffers, size_t count, void *stream) {
  // What an earlier call has left does not get this one's place.
  GG_TRY(takeFault({device, stream}));
  Status status = run(buffers, count, stream);
  if (status.failed() && (device.kind == GG_DEVICE_CPU || status.code != GG_INVALID_OFFSETS))
    status.message += place;
  return status;
}
