#include "report/json.hpp"

#include <fmt/format.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/typed_text.hpp"
#include "report/json_fields.hpp"
#include "report/upgrade.hpp"

namespace corral::report {
namespace {

/// Gathers its path on the way out, so that reading a sound report spends nothing on paths.
struct BadField {
  std::string problem;
  std::string path;
};

/// The keys that may not be missing: without them, a damaged report would read as a clean one.
template <class Value>
constexpr std::array<const char*, 0> required_keys{};
template <>
constexpr std::array required_keys<Report>{"process", "findings", "devices", "threads"};
template <>
constexpr std::array required_keys<Process>{"pid"};
template <>
constexpr std::array required_keys<Finding>{"kind", "severity"};
template <>
constexpr std::array required_keys<Device>{"ordinal", "stats"};
template <>
constexpr std::array required_keys<Ledger>{"total_bytes", "entries"};
template <>
constexpr std::array required_keys<pool::Statistics>{"requested_bytes"};
template <>
constexpr std::array required_keys<pool::Stat>{"all"};
template <>
constexpr std::array required_keys<pool::Gauge>{"peak"};

class Reader {
 public:
  using Json = nlohmann::json;

  template <class Value>
  static void read(const Json& json, Value& value) {
    expect(json.is_object(), "an object");
    for (const char* key : required_keys<Value>) {
      if (!json.contains(key) || json[key].is_null()) throw BadField{"is missing", fmt::format(".{}", key)};
    }
    Reader reader(json);
    fields(reader, value);
    if constexpr (std::is_same_v<Value, History>) expect(value.is_whole(), "of one length throughout");
  }

  template <std::integral Integer>
  static void read(const Json& json, Integer& value) {
    const auto take = [&](auto number) {
      expect(std::in_range<Integer>(number), "in range");
      value = static_cast<Integer>(number);
    };
    if (json.is_number_unsigned()) return take(json.get<std::uint64_t>());
    // Tools that hold every number as a double write 4.0 or 4e+15.
    const bool whole = json.is_number() && std::trunc(json.get<double>()) == json.get<double>();
    expect(whole && std::abs(json.get<double>()) < 9e18, "a whole number");
    take(json.get<std::int64_t>());
  }

  static void read(const Json& json, bool& value) {
    expect(json.is_boolean(), "true or false");
    value = json.get<bool>();
  }

  static void read(const Json& json, double& value) {
    expect(json.is_number(), "a number");
    value = json.get<double>();
  }

  static void read(const Json& json, std::string& value) {
    expect(json.is_string(), "a string");
    value = json.get_ref<const std::string&>();
  }

  static void read(const Json& json, Time& time) {
    expect(json.is_number() && std::abs(json.get<double>()) < 1e9, "a number of seconds");
    time = std::chrono::round<Time>(std::chrono::duration<double>(json.get<double>()));
  }

  static void read(const Json& json, Config& config) {
    expect(json.is_object(), "an object");
    for (const auto& [name, value] : json.get_ref<const Json::object_t&>()) {
      config.emplace_back(name, value.is_string() ? value.get<std::string>() : value.dump());
    }
  }

  template <class Value>
  static void read(const Json& json, std::optional<Value>& value) {
    read(json, value.emplace(Value{}));
  }

  template <class Value>
  static void read(const Json& json, std::vector<Value>& values) {
    expect(json.is_array(), "an array");
    try {
      for (const Json& element : json) read(element, values.emplace_back());
    } catch (BadField& bad) {
      bad.path.insert(0, fmt::format("[{}]", values.size() - 1));
      throw;
    }
  }

  void operator()(std::string_view key, auto& value) {
    with_member(key, [&](const Json& json) { read(json, value); });
  }

  void derived(const char*, auto) {}

  template <class Value>
  void named(std::string_view key, Value& value, const auto& names) {
    with_member(key, [&](const Json& json) {
      std::string name;
      read(json, name);
      const auto found = std::find(names.begin(), names.end(), name);
      if (found == names.end()) throw BadField{fmt::format("is none of {}", fmt::join(names, ", "))};
      value = static_cast<Value>(found - names.begin());
    });
  }

 private:
  explicit Reader(const Json& object) : object_(object) {}

  static void expect(bool holds, const char* what) {
    if (!holds) throw BadField{fmt::format("is not {}", what)};
  }

  void with_member(std::string_view key, auto use) {
    const auto found = object_.find(key);
    if (found == object_.end() || found->is_null()) return;
    try {
      use(*found);
    } catch (BadField& bad) {
      bad.path.insert(0, fmt::format(".{}", key));
      throw;
    }
  }

  const Json& object_;
};

/// Builds what nlohmann/json parses, within the limit on nesting. A brief reading leaves out the bulky arrays, which
/// is most of the work.
class Builder {
 public:
  using Json = Reader::Json;

  Builder(std::string_view text, Detail detail) : text_(text), detail_(detail) {}

  bool null() { return add(nullptr); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(Json::number_integer_t value) { return add(value); }
  bool number_unsigned(Json::number_unsigned_t value) { return add(value); }
  bool number_float(double value, const std::string& /*text*/) { return add(value); }
  bool string(std::string& value) { return add(std::move(value)); }
  static bool binary(Json::binary_t& /*value*/) { return false; }
  bool key(std::string& name) { return key_.swap(name), true; }
  bool start_object(std::size_t /*size*/) { return open(Json::value_t::object); }
  bool start_array(std::size_t /*size*/) { return open(Json::value_t::array); }
  bool end_object() { return open_.pop_back(), true; }
  bool end_array() { return end_object(); }

  bool parse_error(std::size_t at, const std::string& /*token*/, const Json::exception& error) {
    if (dynamic_cast<const Json::out_of_range*>(&error) != nullptr) throw BadReport("holds a number that is too large");
    if (at > text_.size()) throw BadReport("is truncated: it ends in the middle of its JSON");
    throw BadReport(
        fmt::format("is not valid JSON at line {}", std::count(text_.begin(), text_.begin() + at - 1, '\n') + 1));
  }

  Json root;

 private:
  /// Where the next value goes; null if it is left out.
  Json* place(bool is_array) {
    if (open_.empty()) return &root;
    Json* parent = open_.back();
    if (parent == nullptr || parent->is_array()) return parent != nullptr ? &parent->emplace_back() : nullptr;
    const bool bulky = is_array ? key_ == "timeline" || key_ == "recent_calls" || key_ == "chunks" || key_ == "segments"
                                : key_ == "history";
    return bulky && detail_ == Detail::brief ? nullptr : &(*parent)[key_];
  }

  bool add(auto&& value) {
    if (Json* json = place(false)) *json = std::forward<decltype(value)>(value);
    return true;
  }

  bool open(Json::value_t type) {
    if (open_.size() == deepest_nesting)
      throw BadReport(fmt::format("nests deeper than the limit of {}", deepest_nesting));
    if (Json* json = open_.emplace_back(place(type == Json::value_t::array))) *json = type;
    return true;
  }

  std::string_view text_;
  Detail detail_;
  std::vector<Json*> open_;
  std::string key_;
};

Reader::Json parse_json(std::string_view text, Detail detail) {
  const std::string_view content = trim(text);
  if (content.empty()) throw BadReport("is empty");
  if (content[0] != '{' && content[0] != '[') throw BadReport("is not JSON, so not a corral report");
  Builder builder(text, detail);
  Reader::Json::sax_parse(text, &builder);
  return std::move(builder.root);
}

}  // namespace

Report from_json(std::string_view bytes, Detail detail) {
  const Reader::Json json = parse_json(plain_text(bytes), detail);
  if (!json.contains("schema_version")) throw ForeignJson();
  const Reader::Json& version = json["schema_version"];
  if (!json.contains("process") && !json.contains("corral_version") && !version.is_number()) throw ForeignJson();
  if (version.is_number() && version.get<double>() > schema_version) {
    throw BadReport(fmt::format("has schema version {}, and this corral reads only version {}: use a newer corral",
                                version.dump(), schema_version));
  }
  if (!json.contains("process") && !json.contains("findings")) throw ForeignJson();
  try {
    Report report;
    Reader::read(json, report);
    upgrade(report);
    return report;
  } catch (const BadField& bad) {
    throw BadReport(fmt::format("is damaged: {} {}", bad.path.substr(1), bad.problem));
  }
}

}  // namespace corral::report
