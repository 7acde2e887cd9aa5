//===- ConfigModel.cpp - Choosing a configuration for a matmul ------------===//

#include "Chooser.h"

using namespace mlir;
using namespace gg;
using namespace gg::grouped_mm;

namespace {

const Target &orCpu(const Target *target) { return target ? *target : *findTarget("cpu"); }

Regime classify(int64_t rows, int64_t groups, const Target &target, int bits) {
  if (rows <= groups / 4)
    return Regime::Sparse;
  if (rows <= 12 * groups)
    return Regime::Decode;
  const int most = bits == 16 ? target.prefillRows : kUsualPrefillRows;
  return rows <= most * groups ? Regime::Prefill : Regime::Training;
}

NamedAttrList choose(Chooser model) {
  if (model.target.instructions.empty())
    return chooseForCpu(model);
  model.pickInstruction();
  return model.config.instruction->isAsynchronous() ? chooseForWarpGroups(model)
                                                    : chooseForWarps(model);
}

/// Choices that may make room for pins, from those that cost least.
SmallVector<NamedAttribute> listConcessions(Chooser &model) {
  Builder &b = model.builder;
  SmallVector<NamedAttribute> all;
  for (const StringRef flag : {"scale_values", "shorten", "defer", "swap"})
    all.emplace_back(flag, b.getBoolAttr(false));
  all.emplace_back("swap", b.getBoolAttr(true));
  if (model.target.directLoads)
    all.emplace_back("copy", b.getStringAttr(spell(Copy::Registers)));
  auto add = [&](ArrayRef<StringRef> keys, ArrayRef<int> values) {
    for (const int value : values)
      for (const StringRef key : keys)
        all.emplace_back(key, b.getI64IntegerAttr(value));
  };
  add({"blocks", "cluster"}, 1);
  add({"store_buffers"}, 0);
  add({"teams_m", "teams_n"}, {4, 2, 1});
  add({"tile_m", "tile_n"}, {256, 128, 64, 32, 16});
  add({"tile_k", "width_step"}, {64, 32});
  add({"width_step"}, 16);
  for (const MatrixInstruction *offered : model.target.instructions)
    if (!offered->isAsynchronous() && takesOperands(model.op, *offered) &&
        (offered->bits == 32) == (model.formats[0].value.isF32() || needsRangeOfF32(model.op)))
      all.emplace_back("instruction", b.getStringAttr(offered->name));
  llvm::erase_if(all, [&](NamedAttribute one) { return bool(model.values.get(one.getName())); });
  return all;
}

bool isForHalves(Attribute name) {
  auto text = dyn_cast_if_present<StringAttr>(name);
  const MatrixInstruction *instruction = text ? findInstruction(text) : nullptr;
  return instruction && instruction->bits == 16;
}

} // namespace

Chooser::Chooser(MatmulOp op, const Target &target)
    : op(op), target(target), builder(op.getContext()), values(op.getConfigAttr()),
      tokenAxis(getTokenAxis(op)), wide(tokenAxis.value_or(1)), tall(1 - wide),
      formats{Fusion(op).format(0), Fusion(op).format(1)} {
  constexpr int64_t kTypicalExtent = 4096, kTypicalGroups = 32, kTypicalRows = 1024;
  auto orElse = [](int64_t size, int64_t guess) {
    return ShapedType::isDynamic(size) ? guess : size;
  };
  const Extents known = op.getExtents();
  groups = std::max<int64_t>(1, orElse(known.groups, kTypicalGroups));
  extent = {orElse(known.m, kTypicalExtent), orElse(known.n, kTypicalExtent)};
  k = orElse(known.k, kTypicalExtent);
  rows = int64_t(op.getExpectedRows().value_or(kTypicalRows * groups));
  if (!ShapedType::isDynamic(op.getRaggedExtent()))
    rows = op.getRaggedExtent() * (op.getForm() == Form::Batched ? groups : 1);
  const unsigned narrower = std::min(formats[0].stored.getIntOrFloatBitWidth(),
                                     formats[1].stored.getIntOrFloatBitWidth());
  regime = classify(rows, groups, target, int(narrower));
  config.target = &target;
  values.set("target", builder.getStringAttr(target.name));
}

int Chooser::pick(StringRef key, int value) {
  if (!values.get(key))
    values.set(key, builder.getI64IntegerAttr(value));
  auto pinned = dyn_cast<IntegerAttr>(values.get(key));
  return pinned ? int(pinned.getValue().getLimitedValue(kLongestCpuSide)) : value;
}

bool Chooser::pickFlag(StringRef key, bool value) {
  if (!values.get(key))
    values.set(key, builder.getBoolAttr(value));
  return values.get(key) == builder.getBoolAttr(true);
}

StringRef Chooser::pickName(StringRef key, StringRef value) {
  if (!values.get(key))
    values.set(key, builder.getStringAttr(value));
  auto pinned = dyn_cast<StringAttr>(values.get(key));
  return pinned ? pinned.getValue() : value;
}

void Chooser::pickTile(int axis, int size) {
  size = std::max(size, axis == 1 ? Fusion(op).leastColumns() : 1);
  config.tile[axis] = pickSize(axis == 0 ? "tile_m" : "tile_n", size);
}

void Chooser::pickTeams(int axis, int count) {
  config.teams[axis] = pickSize(axis == 0 ? "teams_m" : "teams_n", count);
}

int Chooser::fitted(int axis, int size, int least) const {
  while (axis != tokenAxis && size / 2 >= std::max<int64_t>(least, extent[axis]))
    size /= 2;
  return size;
}

int Chooser::stagesThatFit() const {
  // An exchange that takes the stages' place costs them nothing.
  Config trial = config;
  trial.exchange = config.hasRoles() ? config.exchange : 0;
  auto bytesWith = [&](int stages) {
    trial.stages = stages;
    return countSharedBytes(trial, formats, wide);
  };
  const int fixed = bytesWith(0);
  return (target.sharedBytesFor(config.blocksPerMultiprocessor) - fixed) /
         std::max(1, bytesWith(1) - fixed);
}

/// The narrowest that takes the operands, and among those the target's best.
void Chooser::pickInstruction() {
  const bool synchronous = values.get("instruction") == builder.getStringAttr(kSynchronous);
  if (synchronous)
    values.erase("instruction");
  const MatrixInstruction *best = nullptr;
  for (const MatrixInstruction *offered : target.instructions)
    if (suitsOperands(op, *offered) && !(synchronous && offered->isAsynchronous()) &&
        (!best || offered->bits < best->bits))
      best = offered;
  const MatrixInstruction *alongK = findInstruction(best->name.str() + "_k");
  if (llvm::is_contained(target.instructions, alongK) &&
      formats[isColumnMajor(op.getResult()) ? 0 : 1].contiguousK)
    best = alongK;
  const MatrixInstruction *pinned = findInstruction(pickName("instruction", best->name));
  config.instruction = pinned ? pinned : best;
  bits = config.instruction->bits;
}

void Chooser::pickOrder(Split split) {
  pick("band", 8);
  // Round-robin leaves blocks unevenly loaded when the length of a tile's sum varies.
  const Regime least = config.hasRoles() ? Regime::Prefill : Regime::Training;
  const bool unevenTiles = raggedSum() && regime >= least && config.instruction;
  pick("rounds", unevenTiles ? 8 : 1);
  pickName("split", spell(op.getForm() == Form::Batched || !tokenAxis ? Split::Fixed : split));
}

int64_t gg::grouped_mm::roundRows(int64_t rows, int64_t groups, const Target *target, int bits) {
  groups = std::clamp<int64_t>(groups, 1, kMaxGroups);
  const int64_t typical[] = {groups / 8, 4 * groups, 64 * groups, 1024 * groups};
  const Regime regime = classify(rows, groups, orCpu(target), bits);
  const bool packed = bits > 0 && bits < 16 && orCpu(target).hasAsyncProducts();
  return regime == Regime::Prefill && packed && rows <= kFewPrefillRows * groups
             ? 24 * groups
             : typical[int(regime)];
}

FailureOr<Config> gg::grouped_mm::selectConfig(MatmulOp op, const Target *target) {
  const Attribute recorded = op.getConfig() ? op.getConfig()->get("target") : Attribute();
  if (recorded) {
    auto name = dyn_cast<StringAttr>(recorded);
    const Target *found = name ? findTarget(name) : nullptr;
    if (!found)
      return op.emitError(describeUnknownTarget(name ? name.getValue() : ""));
    if (target && target != found)
      return op.emitError() << "config was made for " << found->name << ", not " << target->name;
    target = found;
  }
  Chooser chooser(op, orCpu(target));
  std::optional<StringRef> refusal;
  // Nothing if a rule is broken.
  auto attempt = [&](Regime regime,
                     ArrayRef<NamedAttribute> given) -> std::optional<FailureOr<Config>> {
    Chooser trial = chooser;
    trial.regime = regime;
    for (const NamedAttribute one : given)
      trial.values.set(one.getName(), one.getValue());
    const DictionaryAttr values = choose(trial).getDictionary(op.getContext());
    FailureOr<Config> config = Config::parse(values, op.getLoc());
    if (failed(config))
      return config;
    if (const std::optional<StringRef> broken = findBrokenRule(op, *config)) {
      refusal = refusal.value_or(*broken);
      return std::nullopt;
    }
    op.setConfigAttr(values);
    return config;
  };
  // Pins may not go with the tile for so few rows. They then get the next larger one that suits.
  for (int regime = int(chooser.regime); regime <= int(Regime::Training); ++regime)
    if (auto config = attempt(Regime(regime), {}))
      return *config;
  // Release 0.2.0 recorded f16 instructions for values that f16 may not hold. Choose anew.
  if (recorded && needsRangeOfF32(op) && isForHalves(chooser.values.get("instruction"))) {
    op.removeConfigAttr();
    return selectConfig(op, target);
  }
  // Or the pins go badly with the other choices, of which one or two then give way.
  const auto concessions = listConcessions(chooser);
  for (const NamedAttribute &one : concessions)
    if (auto config = attempt(chooser.regime, one))
      return *config;
  for (auto [index, one] : llvm::enumerate(concessions))
    for (const NamedAttribute other : ArrayRef(concessions).take_front(index))
      if (auto config = attempt(chooser.regime, {one, other}))
        return *config;
  return op.emitError() << "config does not fit " << chooser.target.name << ": " << *refusal;
}
