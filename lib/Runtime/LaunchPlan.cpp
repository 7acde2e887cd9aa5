//===- LaunchPlan.cpp - The stored form of a kernel's plan ----------------===//

#include "PlanJson.h"

#include <bitset>

using namespace gg;
using namespace gg::stored;
using Kind = ArgumentPlan::Kind;

namespace {

// In the order of the enumerators.
constexpr std::array kAccessNames{"read", "write", "read_write"};
constexpr std::array kKindNames{"address", "size", "stride", "blocks", "fault", "tensor_map"};
constexpr std::array kRuleNames{"cover", "zero_tail", "counts"};

constexpr std::pair<std::string_view, int> kElementBits[] = {
    {"bf16", 16},    {"f16", 16},       {"f32", 32},      {"i8", 8},       {"i32", 32}, {"i64", 64},
    {"f8E4M3FN", 8}, {"f8E4M3FNUZ", 8}, {"f8E8M0FNU", 8}, {"f4E2M1FN", 4}, {"i4", 4}};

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

} // namespace

LaunchPlan stored::readInterface(Fields &fields) {
  LaunchPlan plan;
  plan.target = fields.word("target");
  if (fields.has("extensions"))
    plan.extensions = fields.strings("extensions");
  plan.sealed = fields.has("sealed") && fields.flag("sealed");
  for (Fields &buffer : fields.list("buffers", 1, kMaxBuffers))
    plan.buffers.push_back(readBuffer(buffer));
  for (const BufferPlan &buffer : plan.buffers)
    for (const Extent &extent : buffer.shape)
      fields.require(extent.symbol == "_" || defines(plan, extent.symbol), "buffers",
                     "hold the symbol " + extent.symbol + " only in blocks");
  return plan;
}

LaunchPlan stored::readKernel(Fields &fields) {
  LaunchPlan plan = readInterface(fields);
  plan.entry = fields.word("entry");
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
  return plan;
}

int gg::elementBits(std::string_view type) {
  for (const auto &[name, bits] : kElementBits)
    if (name == type)
      return bits;
  return 0;
}

int gg::elementBytes(std::string_view type) { return int(toBytes(1, elementBits(type))); }

Json stored::writeInterface(const LaunchPlan &plan) {
  Json json = {{"target", plan.target}};
  if (!plan.extensions.empty())
    json["extensions"] = plan.extensions;
  if (plan.sealed)
    json["sealed"] = true;
  for (const BufferPlan &buffer : plan.buffers)
    json["buffers"].push_back(write(buffer));
  return json;
}

Json stored::writeKernel(const LaunchPlan &plan) {
  Json json = {{"target", plan.target}, {"entry", plan.entry}};
  json.update(writeInterface(plan));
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
  return json;
}
