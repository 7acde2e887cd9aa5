//===- Planner.cpp - What planning every kind of call shares --------------===//

#include "Planner.h"

#include "gg/Compiler/Files.h"
#include "gg/Target/Target.h"

#include "llvm/Support/FormatVariadic.h"

using namespace gg;
using namespace gg::calls;
using llvm::Twine;

namespace {

GgBuffer toBuffer(const Shape &shape, const Shape &strides = {}) {
  GgBuffer buffer = {nullptr, int64_t(shape.size()), {}, {}};
  llvm::copy(shape, buffer.sizes);
  llvm::copy(strides, buffer.strides);
  return buffer;
}

Sequence::View viewOf(const Argument &argument) {
  const Tensor &tensor = argument.tensor;
  Sequence::View view = {tensor.index, toBuffer(tensor.shape, tensor.strides)};
  const int paired = tensor.rank() - 1 - int(argument.layout.columnMajor);
  for (int dim = 0; holdsPairs(tensor.type) && dim < tensor.rank(); ++dim)
    (dim == paired ? view.buffer.sizes : view.buffer.strides)[dim] *= 2;
  return view;
}

bool isTooFar(const Tensor &tensor, const BufferPlan &plan) {
  for (int dim = std::max(tensor.rank() - 2, 0); dim < tensor.rank(); ++dim)
    if (tensor.shape[dim] > 1 && tensor.strides[dim] > plan.maxStrideBytes / tensor.itemBytes())
      return !tensor.isEmpty();
  return false;
}

} // namespace

Shape Argument::shape() const {
  const GgBuffer view = viewOf(*this).buffer;
  Shape sizes(view.sizes, view.sizes + view.rank);
  for (auto [size, letter] : llvm::zip(sizes, dims))
    if (dynamic.contains(letter))
      size = mlir::ShapedType::kDynamic;
  return sizes;
}

Planner::Planner(const CallRequest &request, const GgTuning &tuning, Effort effort,
                 uint64_t forcedCopies)
    : tuning(tuning), forcedCopies(forcedCopies), effort(effort), names(namesOf(request.kind)),
      call(std::make_shared<BoundCall>(Sequence(request.device))),
      lacksProgram(effort == Effort::Check) {
  call->tensors.assign(request.tensors.begin(), request.tensors.end());
  call->tensors.resize(names.size());
  for (const char *name : names)
    call->sequence.addGiven(name);

  const llvm::StringRef chosen = tuning.target ? tuning.target : "";
  const llvm::StringRef stoodIn =
      request.device.kind == GG_DEVICE_CPU ? environment("GG_EMULATE") : "";
  Result<const Target *> found = !chosen.empty()    ? targetNamed(chosen)
                                 : !stoodIn.empty() ? targetNamed(stoodIn)
                                                    : targetOf(request.device);
  status = found.status();
  target = found.failed() ? nullptr : *found;
  emulated = target && request.device.kind == GG_DEVICE_CPU && target->backend != Backend::CPU;
}

Tensor Planner::operator[](int index) const { return Tensor::of(call->tensors[index], index); }

bool Planner::fail(const Twine &message, GgStatus code) {
  if (!failed())
    status = {code, message.str()};
  return false;
}

bool Planner::require(int index, int least, int most) {
  const GgTensor &given = call->tensors[index];
  if (given.type == GG_ABSENT)
    return fail(names[index] + Twine(" is missing"));
  if (given.rank < least || given.rank > most)
    return fail(llvm::formatv("{0} must be {1}-D{2}, but has shape {3}", names[index], least,
                              most > least ? " or " + std::to_string(most) + "-D" : "",
                              describe((*this)[index].shape)));
  return !failed();
}

bool Planner::allow(int index, llvm::ArrayRef<GgType> types, llvm::StringRef hint) {
  const auto type = GgType(call->tensors[index].type);
  if (type == GG_ABSENT || llvm::is_contained(types, type))
    return !failed();
  return fail(names[index] + (" must be " + either(types) + ", not " + describe(type)) + hint);
}

Tensor Planner::result(int index, GgType type, const Shape &shape, int lineBytes,
                       bool columnMajor) {
  Tensor given = (*this)[index];
  if (given && given.type == type && given.shape == shape) {
    if (const Status apart = checkNoRepeats(names[index], given); apart.failed())
      fail(apart.message);
    return given;
  }
  if (given)
    fail(names[index] +
         (" must be " + describe(type, shape) + ", not " + describe(given.type, given.shape)));
  GgBuffer packed = toBuffer(shape);
  if (const Status fits =
          pack(packed, int(8 * bytesOf(type)), int(packed.rank) - 1 - columnMajor, lineBytes);
      fits.failed())
    fail(fits.message);
  GgTensor &made = call->tensors[index] = {nullptr, type, int32_t(packed.rank), {}, {}};
  llvm::copy(packed.sizes, made.sizes);
  llvm::copy(packed.strides, made.strides);
  return (*this)[index];
}

Tensor Planner::temporary(GgType type, const Shape &shape, bool columnMajor) {
  Result<Sequence::View> view = call->sequence.addTemporary(toBuffer(shape), int(8 * bytesOf(type)),
                                                            int(shape.size()) - 1 - columnMajor);
  if (view.failed())
    return fail(view.status().message), Tensor{-1, type, shape, shape};
  return {view->tensor, type, shape,
          Shape(view->buffer.strides, view->buffer.strides + shape.size())};
}

Tensor Planner::reshape(const Tensor &tensor, const Shape &shape) {
  if (const std::optional<Tensor> view = tensor.viewedAs(shape))
    return *view;
  const Tensor flat = temporary(tensor.type, {tensor.size()});
  copy(tensor, flat.packedAs(tensor.shape));
  return flat.packedAs(shape);
}

Argument Planner::stage(const Argument &input) {
  Argument staged = input;
  if (input.layout.copied) {
    staged.tensor = temporary(input.tensor.type, input.tensor.shape, input.layout.columnMajor);
    staged.layout.copied = false;
    copy(input.tensor, staged.tensor);
  }
  return staged;
}

std::shared_ptr<const Program> Planner::findOrBuild(Function &function, Body body) {
  Key &key = function.key;
  key << function.name << function.updatesLast << target->name << emulated << tuning;
  for (const Argument &argument : llvm::concat<Argument>(function.inputs, function.results)) {
    key << argument.tensor.type << argument.layout.columnMajor << argument.layout.align
        << argument.separate << argument.tensor.rank();
    for (const int64_t size : argument.shape())
      key << size;
  }
  if (std::shared_ptr<const Program> known = findIndexed(key)) {
    if (effort == Effort::Compile)
      countMemoryHit();
    return known;
  }
  lacksProgram = effort != Effort::Compile;
  if (lacksProgram)
    return nullptr;

  Result<std::string> text = writeFunction(function, body);
  Result<std::shared_ptr<const Program>> program =
      text.failed() ? text.status()
                    : findProgram({{*text, {}, function.name},
                                   target,
                                   {tuning.keepPadding == 0},
                                   emulated ? Output::Emulated : Output::Native},
                                  /*keep=*/true);
  status = program.status();
  if (program.failed())
    return nullptr;
  addToIndex(key, *program);
  return *program;
}

void Planner::launch(Function function, Body body) {
  auto isForced = [&](const Argument &argument) {
    return size_t(argument.tensor.index) < names.size() &&
           forcedCopies >> argument.tensor.index & 1;
  };
  const bool copies = function.name == "copy";
  llvm::SmallVector<Argument *> taken;
  for (Argument &argument : llvm::concat<Argument>(function.inputs, function.results)) {
    if (!argument.tensor)
      continue;
    if (!copies && isForced(argument))
      argument.layout = {argument.layout.columnMajor, argument.layout.align ? kAligned : 0, true};
    taken.push_back(&argument);
  }
  const std::shared_ptr<const Program> program =
      failed() || lacksProgram ? nullptr : findOrBuild(function, body);
  if (!program)
    return;
  if (!copies)
    call->program = program;

  std::vector<Sequence::View> views;
  llvm::SmallVector<std::pair<Tensor, Tensor>, 0> copiesBack;
  for (auto [argument, plan] : llvm::zip_equal(taken, program->plan.interface.buffers)) {
    const Tensor own = argument->tensor;
    if (argument->layout.copied && !plan.unused()) {
      if (plan.access == BufferPlan::Access::Write)
        argument->tensor = temporary(own.type, own.shape, argument->layout.columnMajor);
      else
        *argument = stage(*argument);
      if (plan.access != BufferPlan::Access::Read)
        copiesBack.emplace_back(argument->tensor, own);
    } else if (!copies && !argument->separate && size_t(own.index) < names.size() &&
               isTooFar(own, plan)) {
      forcedCopies |= uint64_t(1) << own.index;
    }
    views.push_back(viewOf(*argument));
  }
  if (!failed())
    status = program->appendTo(call->sequence, views);
  for (const auto &[from, to] : copiesBack)
    copy(from, to);
}

Result<std::shared_ptr<const BoundCall>> Planner::finish() {
  GG_TRY(status);
  if (lacksProgram && effort != Effort::Check)
    return std::shared_ptr<const BoundCall>();
  call->sequence.placeTemporaries();
  for (GgTensor &tensor : call->tensors)
    tensor.data = nullptr;
  return std::shared_ptr<const BoundCall>(call);
}
