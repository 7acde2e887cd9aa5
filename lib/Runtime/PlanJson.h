//===- PlanJson.h - Reading and writing the parts of a plan -----*- C++ -*-===//

#ifndef GG_LIB_RUNTIME_PLANJSON_H
#define GG_LIB_RUNTIME_PLANJSON_H

#include "gg/Runtime/LaunchPlan.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <set>
#include <stdexcept>

namespace gg::stored {

using Json = nlohmann::ordered_json;

/// Reads the fields of one JSON object. What it throws stops at `programFromJson`.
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

  std::vector<int> integers(const char *key, size_t count, int least, int most) {
    const Json &value = at(key);
    auto fits = [&](const Json &item) {
      return item.is_number_integer() && double(item) >= least && double(item) <= most;
    };
    require(value.is_array() && value.size() == count &&
                std::all_of(value.begin(), value.end(), fits),
            key,
            "must be a list of " + std::to_string(count) + " integers from " +
                std::to_string(least) + " to " + std::to_string(most));
    return value;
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

/// What a kernel and a whole program both have: a target and buffers.
Json writeInterface(const LaunchPlan &plan);
LaunchPlan readInterface(Fields &fields);

/// With the interface.
Json writeKernel(const LaunchPlan &plan);
LaunchPlan readKernel(Fields &fields);

} // namespace gg::stored

#endif // GG_LIB_RUNTIME_PLANJSON_H
