//===- Request.cpp - A typed call, as a custom call spells it -------------===//

#include "Request.h"

using namespace gg;
using gg::xla::Request;
namespace json = llvm::json;

Result<Request> Request::parse(llvm::StringRef text) {
  const Status damaged = invalidArgument("this release of gg cannot read the custom call");
  std::optional<json::Value> whole = llvm::expectedToOptional(json::parse(text));
  json::Object *fields = whole ? whole->getAsObject() : nullptr;
  const json::Value *given = fields ? fields->get("slots") : nullptr;
  std::vector<std::vector<int>> slots;
  json::Path::Root root;
  if (!given || !fromJSON(*given, slots, root))
    return damaged;
  Request request;
  const int64_t kind = fields->getInteger("kind").value_or(-1);
  if (kind < 0 || kind > int(CallKind::MoeBackward))
    return damaged;
  request.kind = CallKind(kind);
  request.tensors.resize(namesOf(request.kind).size());
  for (const std::vector<int> &slot : slots) {
    if (slot.size() != 3 || size_t(slot[0]) >= request.tensors.size())
      return damaged;
    request.slots.push_back({size_t(slot[0]), slot[1], slot[2] != 0});
  }
  request.options = std::move(*fields);
  return request;
}

Status Request::addBuffer(void *data, llvm::ArrayRef<int64_t> sizes) {
  if (added == slots.size())
    return invalidArgument("the custom call has more buffers than tensors");
  const Slot &slot = slots[added++];
  Result<GgTensor> tensor = packedTensor(namesOf(kind)[slot.place], GgType(slot.type), sizes);
  GG_TRY(tensor.status());
  tensor->data = data;
  if (const int last = tensor->rank - 1; slot.swapped && last > 0) {
    std::swap(tensor->sizes[last - 1], tensor->sizes[last]);
    std::swap(tensor->strides[last - 1], tensor->strides[last]);
  }
  tensors[slot.place] = *tensor;
  return {};
}

Result<std::shared_ptr<const BoundCall>> Request::plan(const GgDevice *device) const {
  // A parsed string is a std::string, so it ends in a zero.
  auto text = [&](llvm::StringRef name) -> const char * {
    return options.getString(name).value_or(llvm::StringRef()).data();
  };
  auto number = [&](llvm::StringRef name) { return int32_t(options.getInteger(name).value_or(0)); };
  auto format = [&](const std::string &name) -> GgFormat {
    return {text(name), number(name + ".swizzled"), number(name + ".transposed")};
  };
  auto with = [&](const auto &own) {
    return device ? planCall({kind, tensors, &own, *device}) : checkCall({kind, tensors, &own, {}});
  };
  if (kind == CallKind::Product)
    return with(GgProductOptions{});
  if (kind == CallKind::Quantize)
    return with(GgQuantizeOptions{0, {}, format("format"), number("fnuz")});
  return with(GgMoeOptions{0,
                           {},
                           format("up"),
                           format("down"),
                           text("activation"),
                           number("interleaved"),
                           number("gradients"),
                           text("token_format")});
}
