//===- ProgramPlan.cpp - The stored form of a program's plan --------------===//

#include "gg/Runtime/ProgramPlan.h"

#include "PlanJson.h"

using namespace gg;
using namespace gg::stored;

namespace {

constexpr int64_t kFormatVersion = 3;
constexpr std::string_view kSealPrefix = "gg$plan$";
constexpr int kMaxDepth = 10;
constexpr size_t kMaxKeysOfAnObject = 64;

Json write(const Size &size) {
  if (size.isStatic())
    return {{"times", size.times}};
  return {{"times", size.times}, {"buffer", size.buffer}, {"dim", size.dim}, {"over", size.over}};
}

Json write(const VariantPlan &variant) {
  Json json = {{"most_rows", variant.mostRows}, {"temporaries", Json::array()}};
  for (const TemporaryPlan &temporary : variant.temporaries) {
    Json shape = Json::array();
    for (const Size &size : temporary.shape)
      shape.push_back(write(size));
    json["temporaries"].push_back(
        {{"type", temporary.type}, {"shape", shape}, {"contiguous_dim", temporary.contiguousDim}});
  }
  for (const StepPlan &step : variant.steps) {
    Json &written = json["steps"].emplace_back(Json{{"kernel", step.kernel}});
    for (const ViewPlan &view : step.buffers)
      written["buffers"].push_back({{"tensor", view.tensor}, {"dims", view.dims}});
  }
  return json;
}

Size readSize(Fields fields, const LaunchPlan &interface) {
  Size size;
  size.times = fields.integer("times", 0, kMaxExtent);
  if (fields.has("buffer")) {
    size.buffer = fields.small("buffer", 0, int(interface.buffers.size()) - 1);
    size.dim = fields.small("dim", 0, int(interface.buffers[size.buffer].shape.size()) - 1);
    size.over = fields.integer("over", 1, kMaxExtent);
  }
  fields.finish();
  return size;
}

TemporaryPlan readTemporary(Fields &fields, const LaunchPlan &interface) {
  TemporaryPlan temporary;
  temporary.type = fields.word("type");
  fields.require(elementBits(temporary.type) != 0, "type", "is not a known element type");
  for (const Fields &size : fields.list("shape", 1, GG_MAX_RANK))
    temporary.shape.push_back(readSize(size, interface));
  const int rank = int(temporary.shape.size());
  temporary.contiguousDim = fields.small("contiguous_dim", std::max(rank - 2, 0), rank - 1);
  fields.finish();
  return temporary;
}

ViewPlan readView(Fields &fields, const BufferPlan &taken, const LaunchPlan &interface,
                  const VariantPlan &variant) {
  const int buffers = int(interface.buffers.size());
  ViewPlan view;
  view.tensor = fields.small("tensor", 0, buffers + int(variant.temporaries.size()) - 1);
  auto read = [&](const auto &tensor) {
    fields.require(taken.unused() || tensor.type == taken.type, "tensor",
                   "does not hold the kernel's type");
    view.dims = fields.integers("dims", taken.shape.size(), -1, int(tensor.shape.size()) - 1);
  };
  view.tensor < buffers ? read(interface.buffers[view.tensor])
                        : read(variant.temporaries[view.tensor - buffers]);
  fields.finish();
  return view;
}

VariantPlan readVariant(Fields &fields, const ProgramPlan &plan, bool direct) {
  VariantPlan variant;
  variant.mostRows = fields.integer("most_rows", 0, kMaxExtent);
  for (Fields &temporary : fields.list("temporaries", 0, direct ? 0 : kMaxSteps * kMaxBuffers))
    variant.temporaries.push_back(readTemporary(temporary, plan.interface));
  for (Fields &given : fields.list("steps", 1, direct ? 1 : kMaxSteps)) {
    StepPlan &step = variant.steps.emplace_back();
    step.kernel = given.small("kernel", 0, int(plan.kernels.size()) - 1);
    const std::vector<BufferPlan> &taken = plan.kernels[step.kernel].buffers;
    if (!direct)
      for (Fields &view : given.list("buffers", taken.size(), taken.size()))
        step.buffers.push_back(readView(view, taken[step.buffers.size()], plan.interface, variant));
    given.finish();
  }
  fields.finish();
  return variant;
}

void readVariants(Fields &fields, ProgramPlan &plan, bool direct) {
  plan.rows = readSize(fields.object("rows"), plan.interface);
  for (Fields &variant : fields.list("variants", 1, kMaxVariants))
    plan.variants.push_back(readVariant(variant, plan, direct));
}

ProgramPlan readProgram(Fields fields) {
  const int64_t version = fields.integer("format_version", 1, INT32_MAX);
  fields.require(version <= kFormatVersion, "format_version",
                 "is " + std::to_string(version) + ", and this release of gg reads up to " +
                     std::to_string(kFormatVersion));
  ProgramPlan plan;
  if (fields.has("kernels")) {
    const bool direct = fields.has("entry");
    plan.interface = direct ? readKernel(fields) : readInterface(fields);
    for (Fields &kernel : fields.list("kernels", 1, kMaxSteps)) {
      plan.kernels.push_back(readKernel(kernel));
      kernel.require(plan.kernels.back().target == plan.interface.target, "target",
                     "is not the program's");
      kernel.finish();
    }
    readVariants(fields, plan, direct);
  } else {
    plan = ProgramPlan::of(readKernel(fields));
  }
  fields.finish();
  return plan;
}

/// A buffer must suit each kernel that gets it.
void tightenBuffers(ProgramPlan &plan) {
  std::vector<BufferPlan> &buffers = plan.interface.buffers;
  for (const VariantPlan &variant : plan.variants) {
    for (const StepPlan &step : variant.steps) {
      for (size_t index = 0; index < step.buffers.size(); ++index) {
        if (size_t(step.buffers[index].tensor) >= buffers.size())
          continue;
        BufferPlan &buffer = buffers[step.buffers[index].tensor];
        const BufferPlan &taken = plan.kernels[step.kernel].buffers[index];
        buffer.alignment = std::max(buffer.alignment, taken.alignment);
        buffer.maxStrideBytes = std::min(buffer.maxStrideBytes, taken.maxStrideBytes);
      }
    }
  }
}

template <typename Read>
Result<ProgramPlan> parse(std::string_view text, Read read) {
  if (text.size() > kMaxPlanBytes)
    return invalidArgument("invalid launch plan: it is longer than the limit of 1 MiB");
  // An ordered object finds keys by a linear search, so their number is bounded as well.
  std::array<size_t, kMaxDepth + 2> keys = {};
  auto limit = [&](int depth, Json::parse_event_t event, Json &) {
    if (depth > kMaxDepth ||
        (event == Json::parse_event_t::key && ++keys[depth] > kMaxKeysOfAnObject))
      throw std::runtime_error("it is nested too deeply, or has too many fields");
    if (event == Json::parse_event_t::object_start)
      keys[depth + 1] = 0;
    return true;
  };
  try {
    const Json json = Json::parse(text, limit);
    return read(Fields(json, ""));
  } catch (const std::exception &error) {
    return invalidArgument(std::string("invalid launch plan: ") + error.what());
  }
}

} // namespace

ProgramPlan ProgramPlan::of(LaunchPlan kernel) {
  ProgramPlan plan;
  plan.kernels = {kernel};
  plan.interface = std::move(kernel);
  plan.variants.emplace_back().steps.emplace_back();
  return plan;
}

std::string gg::toJson(const LaunchPlan &plan) { return toJson(ProgramPlan::of(plan)); }

std::string gg::toJson(const ProgramPlan &plan) {
  Json json = {{"format_version", kFormatVersion}};
  if (!plan.interface.buffers.empty())
    json.update((plan.isDirect() ? writeKernel : writeInterface)(plan.interface));
  if (!plan.isDirect() || plan.kernels.size() != 1) {
    for (const LaunchPlan &kernel : plan.kernels)
      json["kernels"].push_back(writeKernel(kernel));
    json["rows"] = write(plan.rows);
    for (const VariantPlan &variant : plan.variants)
      json["variants"].push_back(write(variant));
  }
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Result<ProgramPlan> gg::programFromJson(std::string_view text) { return parse(text, readProgram); }

Result<LaunchPlan> gg::planFromJson(std::string_view text) {
  Result<ProgramPlan> program = programFromJson(text);
  GG_TRY(program.status());
  return std::move(program->interface);
}

Result<ProgramPlan> gg::completeDraft(std::string_view text, std::vector<LaunchPlan> kernels) {
  return parse(text, [&](Fields fields) {
    fields.require(!kernels.empty(), "kernels", "are missing");
    const bool direct = !fields.has("buffers");
    ProgramPlan plan;
    plan.interface = direct ? kernels.front() : readInterface(fields);
    plan.interface.target = kernels.back().target;
    plan.interface.extensions = kernels.back().extensions;
    plan.kernels = std::move(kernels);
    readVariants(fields, plan, direct);
    tightenBuffers(plan);
    return plan;
  });
}

/// FNV-1a: it guards against accidents, and a binary is trusted anyway.
std::string gg::sealOf(std::string_view text) {
  uint64_t digest = 0xcbf29ce484222325;
  for (const unsigned char byte : nlohmann::json::parse(text).dump())
    digest = (digest ^ byte) * 0x100000001b3;
  return std::string(kSealPrefix) + std::to_string(digest);
}

/// The compiler leaves no more room between fields than their alignment needs.
static Status checkArguments(const LaunchPlan &plan) {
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
  return {};
}

Status gg::checkPair(const ProgramPlan &plan, std::string_view text, std::string_view code) {
  for (const LaunchPlan &kernel : plan.kernels)
    GG_TRY(checkArguments(kernel));
  if (plan.interface.sealed ? code.find(sealOf(text)) == code.npos
                            : code.find(kSealPrefix) != code.npos)
    return invalidArgument("the launch plan is not the one that was written with this binary: it "
                           "has been changed, or belongs to another build");
  return {};
}
