//===- Config.cpp - The choices that shape a kernel -----------------------===//

#include "gg/Target/Config.h"

#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Diagnostics.h"
#include "mlir/IR/OperationSupport.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace gg;

namespace {

constexpr StringRef kCopies[] = {"registers", "async", "bulk"};
constexpr StringRef kSplits[] = {"fixed", "even", "equal"};

/// Takes values out of a dictionary, and reports the first that is wrong.
class Reader {
public:
  Reader(DictionaryAttr values, Location location) : values(values), location(location) {}

  int integer(StringRef key, int least, int most) {
    auto value = dyn_cast_or_null<IntegerAttr>(values.erase(key));
    if (value && value.getValue().sge(least) && value.getValue().sle(most))
      return int(value.getValue().getSExtValue());
    reject(key, "an integer from " + Twine(least) + " to " + Twine(most));
    return least;
  }

  bool flag(StringRef key) {
    auto value = dyn_cast_or_null<BoolAttr>(values.erase(key));
    if (!value)
      reject(key, "true or false");
    return value && value.getValue();
  }

  size_t choice(StringRef key, ArrayRef<StringRef> names) {
    auto value = dyn_cast_or_null<StringAttr>(values.erase(key));
    const auto *found = value ? llvm::find(names, value.getValue()) : names.end();
    if (found != names.end())
      return found - names.begin();
    reject(key, "one of " + llvm::join(names, ", "));
    return 0;
  }

  template <typename Range>
  size_t named(StringRef key, const Range &items) {
    SmallVector<StringRef> names;
    for (const auto &item : items)
      names.push_back(item.name);
    return choice(key, names);
  }

  LogicalResult finish() {
    if (valid && !values.empty())
      return emitError(location) << "config has the key " << values.begin()->getName()
                                 << ", which means nothing for this target";
    return success(valid);
  }

private:
  void reject(StringRef key, const Twine &expected) {
    if (std::exchange(valid, false))
      emitError(location) << "config's " << key << " must be " << expected;
  }

  NamedAttrList values;
  Location location;
  bool valid = true;
};

} // namespace

StringRef gg::spell(Copy copy) { return kCopies[int(copy)]; }
StringRef gg::spell(Split split) { return kSplits[int(split)]; }

int Config::depth() const {
  const int held =
      1 << llvm::count_if(instruction->a.registerBits, [](Place step) { return step.column != 0; });
  const int loaded = kVectorBytes * 8 / instruction->bits;
  return (instruction->kind == MatrixInstruction::Kind::Mfma || instruction->isTf32()) &&
                 held < loaded
             ? instruction->k * loaded / held
             : instruction->k;
}

int Config::storeBufferBytes() const {
  return std::min(tile[1 - rowAxis()] / teams[1 - rowAxis()], instruction->m) * kSwizzleBytes;
}

int Config::exchangeBytes(int axis) const {
  const int across = tile[1 - axis];
  const int sums = exchange * across + kExchangePadding * std::max(exchange, across);
  return exchange == 0 ? 0 : exchangeBuffers() * sums * 4;
}

int Config::sharedBytes(int stageBytes, int exchangeAxis) const {
  // Each stage has two barriers, and the queue of tiles has a few slots.
  constexpr int kBarrierBytes = 16, kQueueBytes = 256;
  if (copy != Copy::Bulk)
    return std::max(stages * stageBytes, exchangeBytes(exchangeAxis));
  return stages * (stageBytes + kBarrierBytes) +
         teams[0] * teams[1] * storeBuffers * storeBufferBytes() + exchangeBytes(exchangeAxis) +
         kQueueBytes;
}

FailureOr<Config> Config::parse(DictionaryAttr values, Location location) {
  Reader read(values, location);
  Config config;
  config.target = &allTargets()[read.named("target", allTargets())];
  if (values.get("warps")) {
    config.warps = read.integer("warps", 1, 1024 / config.target->warpLanes);
    config.blocksPerMultiprocessor = read.integer("blocks", 1, 32);
    return failed(read.finish()) ? FailureOr<Config>() : config;
  }
  config.tile = {read.integer("tile_m", 4, 256), read.integer("tile_n", 4, 256)};
  config.tileK = read.integer("tile_k", 4, 256);
  config.band = read.integer("band", 1, 64);
  config.rounds = read.integer("rounds", 1, 16);
  config.lastParts = values.get("last_parts") ? read.integer("last_parts", 1, 16) : 1;
  config.widthStep = read.integer("width_step", 4, 256);
  config.split = Split(read.choice("split", kSplits));
  config.shorten = read.flag("shorten");
  if (ArrayRef<const MatrixInstruction *> offered = config.target->instructions; !offered.empty()) {
    config.instruction = offered[read.named("instruction", llvm::make_pointee_range(offered))];
    config.teams = {read.integer("teams_m", 1, 8), read.integer("teams_n", 1, 8)};
    config.swap = read.flag("swap");
    config.copy = Copy(read.choice("copy", kCopies));
    config.stages = read.integer("stages", config.copy == Copy::Registers ? 1 : 2, 32);
    config.evictWeights = values.get("evict_weights") && read.flag("evict_weights");
    config.evictResult = values.get("evict_result") && read.flag("evict_result");
    config.storeBuffers = read.integer("store_buffers", 0, 4);
    config.exchange = values.get("exchange") ? read.integer("exchange", 0, 256) : 0;
    config.defer = values.get("defer") && read.flag("defer");
    config.cluster = read.integer("cluster", 1, 2);
    config.blocksPerMultiprocessor = read.integer("blocks", 1, 8);
  }
  if (failed(read.finish()))
    return failure();
  return config;
}
