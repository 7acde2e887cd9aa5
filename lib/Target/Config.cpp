//===- Config.cpp - The choices that shape a kernel -----------------------===//

#include "gg/Target/Config.h"

#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Diagnostics.h"
#include "mlir/IR/OperationSupport.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace gg;

namespace {

constexpr StringRef kCopies[] = {"registers", "async", "bulk"};
constexpr StringRef kSplits[] = {"fixed", "even", "equal"};

/// What a missing key stands for; nothing if it may not be missing.
using Usual = std::optional<int>;

/// Takes values out of a dictionary, and reports the first that is wrong.
class Reader {
public:
  Reader(DictionaryAttr values, Location location) : values(values), location(location) {}

  void integer(StringRef key, int &field, int least, int most, Usual usual = std::nullopt) {
    const Attribute given = values.erase(key);
    auto value = dyn_cast_or_null<IntegerAttr>(given);
    field = usual.value_or(least);
    if (value && value.getValue().sge(least) && value.getValue().sle(most))
      field = int(value.getValue().getSExtValue());
    else if (given || !usual)
      reject(key, "an integer from " + Twine(least) + " to " + Twine(most));
  }

  void flag(StringRef key, bool &field) {
    const Attribute given = values.erase(key);
    if (auto value = dyn_cast_or_null<BoolAttr>(given))
      field = value.getValue();
    else if (given)
      reject(key, "true or false");
  }

  /// A missing key stands for the first name.
  template <typename Enum>
  void choice(StringRef key, Enum &field, ArrayRef<StringRef> names) {
    field = Enum(values.get(key) ? find(key, names) : 0);
  }

  template <typename Item, typename Range>
  void named(StringRef key, const Item *&field, const Range &items, const Item *usual = nullptr) {
    field = usual;
    if (usual && !values.get(key))
      return;
    const auto names = llvm::map_to_vector(items, [](const Item *item) { return item->name; });
    field = *std::next(items.begin(), find(key, names));
  }

  LogicalResult finish() {
    if (valid && !values.empty())
      return emitError(location) << "config has the key " << values.begin()->getName()
                                 << ", which means nothing for this target";
    return success(valid);
  }

private:
  size_t find(StringRef key, ArrayRef<StringRef> names) {
    auto value = dyn_cast_or_null<StringAttr>(values.erase(key));
    const auto *found = value ? llvm::find(names, value.getValue()) : names.end();
    if (found != names.end())
      return found - names.begin();
    reject(key, "one of " + llvm::join(names, ", "));
    return 0;
  }

  void reject(StringRef key, const Twine &expected) {
    if (std::exchange(valid, false))
      emitError(location) << "config's " << key << " must be " << expected;
  }

  NamedAttrList values;
  Location location;
  bool valid = true;
};

/// Writes what a `Reader` reads.
struct Writer {
  void integer(StringRef key, int field, int, int, Usual usual = std::nullopt) {
    if (field != usual)
      add(key, Twine(field));
  }
  void flag(StringRef key, bool field) {
    if (field)
      add(key, "true");
  }
  template <typename Enum>
  void choice(StringRef key, Enum field, ArrayRef<StringRef> names) {
    if (int(field) != 0)
      add(key, "\"" + names[int(field)] + "\"");
  }
  template <typename Item, typename Range>
  void named(StringRef key, const Item *field, const Range &, const Item * = nullptr) {
    add(key, "\"" + field->name + "\"");
  }

  void add(StringRef key, const Twine &value) {
    text += (Twine(text.empty() ? "" : ", ") + key + " = " + value).str();
  }

  std::string text;
};

/// The keys of a layout, for a reader or a writer.
template <typename Visitor, typename Layout>
void visitLayout(Visitor &keys, Layout &layout, ArrayRef<const MatrixInstruction *> offered) {
  const int longest = offered.empty() ? kLongestCpuSide : 256;
  keys.integer("tile_m", layout.tile[0], 4, longest);
  keys.integer("tile_n", layout.tile[1], 4, longest);
  if (offered.empty())
    return keys.flag("swap", layout.swap);
  keys.named("instruction", layout.instruction, offered);
  keys.integer("teams_m", layout.teams[0], 1, 8, 1);
  keys.integer("teams_n", layout.teams[1], 1, 8, 1);
  keys.flag("swap", layout.swap);
}

template <typename Visitor, typename Choices>
void visitConfig(Visitor &keys, Choices &config) {
  const auto targets = llvm::map_to_vector(allTargets(), [](const Target &one) { return &one; });
  keys.named("target", config.target, targets);
  visitLayout(keys, config, config.target->instructions);
  const int longest = config.instruction ? 256 : kLongestCpuSide;
  keys.integer("tile_k", config.tileK, 4, longest);
  keys.integer("width_step", config.widthStep, 4, longest);
  keys.choice("split", config.split, kSplits);
  keys.flag("shorten", config.shorten);
  keys.integer("band", config.band, 1, 64, 1);
  keys.integer("rounds", config.rounds, 1, 16, 1);
  keys.integer("last_parts", config.lastParts, 1, 16, 1);
  if (!config.instruction)
    return keys.named("vectors", config.vectors, llvm::make_pointer_range(allVectorUnits()),
                      &usualVectorUnit());
  keys.choice("copy", config.copy, kCopies);
  keys.integer("stages", config.stages, config.copy == Copy::Registers ? 1 : 2, 32);
  keys.integer("ramp", config.ramp, 0, 32, 0);
  keys.integer("helpers", config.helpers, kHelpingWarps, 2 * kHelpingWarps, kHelpingWarps);
  keys.flag("alternate", config.alternate);
  keys.flag("evict_weights", config.evictWeights);
  keys.flag("evict_result", config.evictResult);
  keys.integer("store_buffers", config.storeBuffers, 0, 4, 0);
  keys.flag("defer", config.defer);
  keys.flag("scale_values", config.scaleValues);
  keys.integer("exchange", config.exchange, 0, 256, 0);
  keys.integer("cluster", config.cluster, 1, 2, 1);
  keys.integer("blocks", config.blocksPerMultiprocessor, 1, 8, 1);
}

} // namespace

StringRef gg::spell(Copy copy) { return kCopies[int(copy)]; }
StringRef gg::spell(Split split) { return kSplits[int(split)]; }

int TeamLayout::depth() const {
  const int held =
      1 << llvm::count_if(instruction->a.registerBits, [](Place step) { return step.column != 0; });
  const int loaded = kVectorBytes * 8 / instruction->bits;
  return (instruction->kind == MatrixInstruction::Kind::Mfma || instruction->isTf32()) &&
                 held < loaded
             ? instruction->k * loaded / held
             : instruction->k;
}

std::array<int, 2> TeamLayout::storeBox() const {
  constexpr int kWidest = 64;
  std::array<int, 2> box = {instruction->m, instruction->m};
  const int columns = 1 - rowAxis();
  box[columns] = std::min(kWidest, tile[columns] / teams[columns]);
  return box;
}

FailureOr<TeamLayout> TeamLayout::parse(DictionaryAttr values, Location location) {
  llvm::SetVector<const MatrixInstruction *> all;
  for (const Target &target : allTargets())
    all.insert_range(target.instructions);
  Reader reader(values, location);
  TeamLayout layout;
  visitLayout(reader, layout, all.getArrayRef());
  return failed(reader.finish()) ? FailureOr<TeamLayout>() : layout;
}

std::string TeamLayout::str() const {
  Writer writer;
  visitLayout(writer, *this, instruction);
  return writer.text;
}

FailureOr<Config> Config::parse(DictionaryAttr values, Location location) {
  Reader reader(values, location);
  Config config;
  visitConfig(reader, config);
  return failed(reader.finish()) ? FailureOr<Config>() : config;
}

std::string Config::str() const {
  Writer writer;
  visitConfig(writer, *this);
  return writer.text;
}

bool gg::operator==(const TeamLayout &one, const TeamLayout &other) {
  return one.instruction == other.instruction && one.tile == other.tile &&
         one.teams == other.teams && one.swap == other.swap;
}

bool gg::operator==(const Config &one, const Config &other) { return one.str() == other.str(); }

llvm::hash_code gg::hash_value(const TeamLayout &layout) {
  return llvm::hash_combine(layout.instruction, layout.tile[0], layout.tile[1]);
}
