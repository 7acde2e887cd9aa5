//===- LaunchPlan.cpp - The launch plan's stored form ---------------------===//

#include "gg/Runtime/LaunchPlan.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <bitset>
#include <set>
#include <stdexcept>

using namespace gg;
using Json = nlohmann::ordered_json;
using Kind = ArgumentPlan::Kind;

namespace {

constexpr int64_t kFormatVersion = 3;
constexpr std::string_view kSealPrefix = "gg$plan$";
constexpr int kMaxDepth = 8;

// In the order of the enumerators.
constexpr std::array kAccessNames{"read", "write", "read_write"};
constexpr std::array kKindNames{"address", "size", "stride", "blocks", "fault", "tensor_map"};
constexpr std::array kRuleNames{"cover", "zero_tail", "counts"};

constexpr std::pair<std::string_view, int> kElementBits[] = {
    {"bf16", 16}, {"f16", 16},     {"f32", 32},       {"i8", 8},        {"i32", 32},
    {"i64", 64},  {"f8E4M3FN", 8}, {"f8E4M3FNUZ", 8}, {"f8E8M0FNU", 8}, {"f4E2M1FN", 4}};

bool isPowerOfTwo(int64_t value) { return (value & (value - 1)) == 0; }
bool namesBuffer(Kind kind) { return kind != Kind::Blocks && kind != Kind::Fault; }
bool namesDim(Kind kind) { return kind == Kind::Size || kind == Kind::Stride; }

Json write(const BufferPlan &buffer) {
  if (buffer.unused())
    return {{"name", buffer.name}};
  Json shape = Json::array();
  for (const Extent &extent : buffer.shape) {
    shape.push_back({{"symbol", extent.symbol}, {"size", extent.size}});
    if (extent.block != 1)
      shape.back()["block"] = extent.block;
  }
  Json json = {{"name", buffer.name},
               {"type", buffer.type},
               {"access", kAccessNames[size_t(buffer.access)]},
               {"shape", shape},
               {"contiguous_dim", buffer.contiguousDim},
               {"alignment", buffer.alignment},
               {"max_stride_bytes", buffer.maxStrideBytes}};
  if (buffer.separate)
    json["separate"] = true;
  return json;
}

Json write(const ArgumentPlan &argument) {
  Json json = {{"kind", kKindNames[size_t(argument.kind)]}, {"offset", argument.offset}};
  if (namesBuffer(argument.kind))
    json["buffer"] = argument.buffer;
  if (namesDim(argument.kind))
    json["dim"] = argument.dim;
  if (argument.kind == Kind::TensorMap) {
    json["box_columns"] = argument.boxColumns;
    json["box_rows"] = argument.boxRows;
    json["ragged"] = argument.ragged;
  }
  return json;
}

/// Reads the fields of one JSON object. What it throws stops at `planFromJson`.
class Fields {
public:
  Fields(const Json &json, std::string path) : json(json), path(std::move(path)) {
    if (!json.is_object())
      throw std::runtime_error((this->path.empty() ? "it" : this->path) + " must be an object");
  }

  void require(bool condition, const char *key, const std::string &complaint) const {
    if (!condition)
      throw std::runtime_error(pathOf(key) + " " + complaint);
  }

  bool has(const char *key) const { return json.contains(key); }

  int64_t integer(const char *key, int64_t least, int64_t most) {
    const Json &value = at(key);
    const bool fits = value.is_number_unsigned() ? value.get<uint64_t>() <= uint64_t(INT64_MAX)
                                                 : value.is_number_integer();
    require(fits && value.get<int64_t>() >= least && value.get<int64_t>() <= most, key,
            "must be an integer from " + std::to_string(least) + " to " + std::to_string(most));
    return value.get<int64_t>();
  }
  int small(const char *key, int least, int most) { return int(integer(key, least, most)); }

  bool flag(const char *key) {
    require(at(key).is_boolean(), key, "must be true or false");
    return at(key).get<bool>();
  }

  std::string word(const char *key) {
    std::string text = at(key).is_string() ? at(key).get<std::string>() : "";
    auto plain = [](char c) {
      return c == '_' || (c >= '0' && c <= '9') || ((c | 32) >= 'a' && (c | 32) <= 'z');
    };
    require(!text.empty() && std::all_of(text.begin(), text.end(), plain), key,
            "must be a string of letters, digits and underscores");
    return text;
  }

  std::vector<std::string> strings(const char *key) {
    const Json &value = at(key);
    auto printable = [](const Json &item) {
      const auto *text = item.get_ptr<const std::string *>();
      return text &&
             std::all_of(text->begin(), text->end(), [](char c) { return c > ' ' && c <= '~'; });
    };
    require(value.is_array() && std::all_of(value.begin(), value.end(), printable), key,
            "must be a list of names");
    return value;
  }

  template <typename Enum, size_t Count>
  Enum choice(const char *key, const std::array<const char *, Count> &names) {
    auto found = std::find(names.begin(), names.end(), word(key));
    std::string all;
    for (const char *name : names)
      all += (all.empty() ? "" : ", ") + std::string(name);
    require(found != names.end(), key, "must be one of " + all);
    return Enum(found - names.begin());
  }

  Fields object(const char *key) { return {at(key), pathOf(key)}; }

  std::vector<Fields> list(const char *key, size_t least, size_t most) {
    const Json &value = at(key);
    require(value.is_array() && value.size() >= least && value.size() <= most, key,
            "must be a list of " + std::to_string(least) + " to " + std::to_string(most) +
                " objects");
    std::vector<Fields> items;
    for (const Json &item : value)
      items.emplace_back(item, pathOf(key) + "[" + std::to_string(items.size()) + "]");
    return items;
  }

  /// A field that is not understood might change what the kernel needs.
  void finish() const {
    for (auto field = json.begin(); field != json.end(); ++field)
      require(seen.count(field.key()), field.key().c_str(), "is not a known field");
  }

private:
  const Json &at(const char *key) {
    require(has(key), key, "is missing");
    seen.insert(key);
    return json[key];
  }
  std::string pathOf(const char *key) const { return path.empty() ? key : path + "." + key; }

  const Json &json;
  std::string path;
  std::set<std::string> seen;
};

BufferPlan readBuffer(Fields &fields) {
  BufferPlan buffer;
  buffer.name = fields.word("name");
  if (!buffer.unused()) {
    buffer.type = fields.word("type");
    fields.require(elementBits(buffer.type) != 0, "type", "is not a known element type");
    buffer.access = fields.choice<BufferPlan::Access>("access", kAccessNames);
    for (Fields &extent : fields.list("shape", 0, GG_MAX_RANK)) {
      buffer.shape.push_back({extent.integer("size", -1, kMaxExtent), extent.word("symbol")});
      if (extent.has("block"))
        buffer.shape.back().block = extent.integer("block", 1, kMaxExtent);
      extent.finish();
    }
    const int rank = int(buffer.shape.size());
    buffer.contiguousDim = fields.small("contiguous_dim", 0, std::max(rank - 1, 0));
    buffer.alignment = fields.small("alignment", 1, 1 << 30);
    fields.require(isPowerOfTwo(buffer.alignment), "alignment", "must be a power of two");
    buffer.maxStrideBytes = fields.integer("max_stride_bytes", 1, INT64_MAX);
    buffer.separate = fields.has("separate") && fields.flag("separate");
    fields.require(!buffer.separate || buffer.contiguousDim > 0, "separate",
                   "needs a first dimension that is not the contiguous one");
  }
  fields.finish();
  return buffer;
}

/// Whether some dimension is exactly as long as the symbol.
bool defines(const LaunchPlan &plan, const std::string &symbol) {
  for (const BufferPlan &buffer : plan.buffers)
    for (const Extent &extent : buffer.shape)
      if (extent.symbol == symbol && extent.block == 1)
        return symbol != "_";
  return false;
}

int readBufferIndex(Fields &fields, const LaunchPlan &plan) {
  const int index = fields.small("buffer", 0, int(plan.buffers.size()) - 1);
  fields.require(!plan.buffers[index].unused(), "buffer", "names an unused buffer");
  return index;
}

OffsetsPlan readOffsets(Fields fields, const LaunchPlan &plan) {
  OffsetsPlan offsets;
  offsets.buffer = readBufferIndex(fields, plan);
  const BufferPlan &buffer = plan.buffers[offsets.buffer];
  fields.require(buffer.shape.size() == 1 && (buffer.type == "i32" || buffer.type == "i64"),
                 "buffer", "must name a vector of i32 or i64");
  offsets.rule = fields.choice<OffsetsPlan::Rule>("rule", kRuleNames);
  offsets.symbol = fields.word("symbol");
  fields.require(defines(plan, offsets.symbol), "symbol", "is the symbol of no dimension");
  if (fields.has("multiple"))
    offsets.multiple = fields.integer("multiple", 1, kMaxOffsetsMultiple);
  fields.require(isPowerOfTwo(offsets.multiple), "multiple", "must be a power of two");
  fields.finish();
  return offsets;
}

void readTensorMap(Fields &fields, const BufferPlan &buffer, ArgumentPlan &argument) {
  argument.boxColumns = fields.small("box_columns", 1, 256);
  const int64_t rowBytes = toBytes(argument.boxColumns, elementBits(buffer.type));
  fields.require(isPowerOfTwo(argument.boxColumns) && rowBytes >= 32 && rowBytes <= 128,
                 "box_columns", "must make rows of 32, 64 or 128 bytes");
  argument.boxRows = fields.small("box_rows", 1, 256);
  argument.ragged = fields.flag("ragged");
  const int rank = int(buffer.shape.size());
  fields.require((rank == 2 || rank == 3) && buffer.contiguousDim >= rank - 2 && !buffer.separate,
                 "buffer", "has a shape that this kind of tensor map cannot describe");
  fields.require(buffer.alignment >= 16, "buffer", "must be aligned to 16 bytes for a tensor map");
}

ArgumentPlan readArgument(Fields &fields, const LaunchPlan &plan,
                          std::bitset<kMaxArgumentBytes> &taken) {
  ArgumentPlan argument;
  argument.kind = fields.choice<Kind>("kind", kKindNames);
  const int bytes = bytesOf(argument.kind);
  argument.offset = fields.small("offset", 0, kMaxArgumentBytes);
  fields.require(argument.offset + bytes <= plan.argumentBytes, "offset",
                 "puts the field past argument_bytes");
  fields.require(argument.offset % std::min(bytes, 64) == 0, "offset", "is misaligned");
  for (int byte = argument.offset; byte < argument.offset + bytes; ++byte) {
    fields.require(!taken[byte], "offset", "overlaps another field");
    taken[byte] = true;
  }
  if (namesBuffer(argument.kind))
    argument.buffer = readBufferIndex(fields, plan);
  const BufferPlan &buffer = plan.buffers[argument.buffer];
  if (namesDim(argument.kind))
    argument.dim = fields.small("dim", 0, int(buffer.shape.size()) - 1);
  if (argument.kind == Kind::TensorMap)
    readTensorMap(fields, buffer, argument);
  fields.finish();
  return argument;
}

LaunchPlan readPlan(Fields fields) {
  const int64_t version = fields.integer("format_version", 1, INT32_MAX);
  fields.require(version <= kFormatVersion, "format_version",
                 "is " + std::to_string(version) + ", and this release of gg reads up to " +
                     std::to_string(kFormatVersion));
  LaunchPlan plan;
  plan.target = fields.word("target");
  plan.entry = fields.word("entry");
  if (fields.has("extensions"))
    plan.extensions = fields.strings("extensions");
  plan.sealed = fields.has("sealed") && fields.flag("sealed");
  for (Fields &buffer : fields.list("buffers", 1, kMaxBuffers))
    plan.buffers.push_back(readBuffer(buffer));
  for (const BufferPlan &buffer : plan.buffers)
    for (const Extent &extent : buffer.shape)
      fields.require(extent.symbol == "_" || defines(plan, extent.symbol), "buffers",
                     "hold the symbol " + extent.symbol + " only in blocks");
  if (fields.has("offsets"))
    plan.offsets = readOffsets(fields.object("offsets"), plan);
  plan.argumentBytes = fields.small("argument_bytes", 1, kMaxArgumentBytes);
  std::bitset<kMaxArgumentBytes> taken;
  for (Fields &argument : fields.list("arguments", 1, kMaxArgumentBytes / 4))
    plan.arguments.push_back(readArgument(argument, plan, taken));
  plan.threads = fields.small("threads", 1, 1024);
  plan.clusterBlocks = fields.small("cluster_blocks", 1, 8);
  plan.blocksPerMultiprocessor = fields.small("blocks_per_multiprocessor", 1, 64);
  plan.sharedBytes = fields.small("shared_bytes", 0, 1 << 24);
  plan.dependentLaunch = fields.flag("dependent_launch");
  fields.finish();
  return plan;
}

} // namespace

int gg::elementBits(std::string_view type) {
  for (const auto &[name, bits] : kElementBits)
    if (name == type)
      return bits;
  return 0;
}

int gg::elementBytes(std::string_view type) { return int(toBytes(1, elementBits(type))); }

std::string gg::toJson(const LaunchPlan &plan) {
  Json json = {{"format_version", kFormatVersion}, {"target", plan.target}, {"entry", plan.entry}};
  if (!plan.extensions.empty())
    json["extensions"] = plan.extensions;
  if (plan.sealed)
    json["sealed"] = true;
  for (const BufferPlan &buffer : plan.buffers)
    json["buffers"].push_back(write(buffer));
  if (plan.offsets)
    json["offsets"] = {{"buffer", plan.offsets->buffer},
                       {"rule", kRuleNames[size_t(plan.offsets->rule)]},
                       {"symbol", plan.offsets->symbol}};
  if (plan.offsets && plan.offsets->multiple != 1)
    json["offsets"]["multiple"] = plan.offsets->multiple;
  json["argument_bytes"] = plan.argumentBytes;
  for (const ArgumentPlan &argument : plan.arguments)
    json["arguments"].push_back(write(argument));
  json["threads"] = plan.threads;
  json["cluster_blocks"] = plan.clusterBlocks;
  json["blocks_per_multiprocessor"] = plan.blocksPerMultiprocessor;
  json["shared_bytes"] = plan.sharedBytes;
  json["dependent_launch"] = plan.dependentLaunch;
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Result<LaunchPlan> gg::planFromJson(std::string_view text) {
  if (text.size() > kMaxPlanBytes)
    return invalidArgument("invalid launch plan: it is longer than the limit of 1 MiB");
  // An ordered object finds keys by a linear search, so their number is bounded as well.
  size_t keys = 0;
  auto limit = [&](int depth, Json::parse_event_t event, Json &) {
    keys += event == Json::parse_event_t::key;
    if (depth > kMaxDepth || keys > 2 * size_t(kMaxArgumentBytes))
      throw std::runtime_error("it is nested too deeply, or has too many fields");
    return true;
  };
  try {
    const Json json = Json::parse(text, limit);
    return readPlan({json, ""});
  } catch (const std::exception &error) {
    return invalidArgument(std::string("invalid launch plan: ") + error.what());
  }
}

/// FNV-1a: it guards against accidents, and a binary is trusted anyway.
std::string gg::sealOf(std::string_view text) {
  uint64_t digest = 0xcbf29ce484222325;
  for (const unsigned char byte : nlohmann::json::parse(text).dump())
    digest = (digest ^ byte) * 0x100000001b3;
  return std::string(kSealPrefix) + std::to_string(digest);
}

Status gg::checkPair(const LaunchPlan &plan, std::string_view text, std::string_view code) {
  // The compiler leaves no more room between fields than their alignment needs.
  std::vector<ArgumentPlan> fields = plan.arguments;
  std::sort(fields.begin(), fields.end(), [](auto &a, auto &b) { return a.offset < b.offset; });
  int end = 0;
  for (const ArgumentPlan &field : fields) {
    if (field.offset - end >= bytesOf(field.kind))
      break;
    end = field.offset + bytesOf(field.kind);
  }
  if (end != plan.argumentBytes)
    return invalidArgument("invalid launch plan: it lacks the argument at byte " +
                           std::to_string(end));
  if (plan.sealed ? code.find(sealOf(text)) == code.npos : code.find(kSealPrefix) != code.npos)
    return invalidArgument("the launch plan is not the one that was written with this binary: it "
                           "has been changed, or belongs to another build");
  return {};
}
