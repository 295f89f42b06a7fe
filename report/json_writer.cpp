#include "report/json.hpp"

#include <fnmatch.h>

#include <nlohmann/json.hpp>
#include <span>

#include "report/json_fields.hpp"

namespace corral::report {
namespace {

class Writer {
 public:
  using Json = nlohmann::ordered_json;

  template <class Value>
  static Json write(Value& value) {
    if constexpr (std::is_arithmetic_v<Value> || std::is_same_v<Value, std::string>) {
      return value;
    } else {
      Writer writer;
      fields(writer, value);
      return std::move(writer.object_);
    }
  }

  static Json write(Time& time) { return seconds(std::chrono::round<std::chrono::microseconds>(time)); }

  static Json write(Config& config) {
    Json object = Json::object();
    for (const auto& [name, value] : config) object[name] = value;
    return object;
  }

  template <class Value>
  static Json write(std::optional<Value>& value) {
    return value ? write(*value) : Json();
  }

  template <class Value>
  static Json write(std::vector<Value>& values) {
    Json array = Json::array();
    for (Value& value : values) array.push_back(write(value));
    return array;
  }

  void operator()(const char* key, auto& value) { add(key, write(value)); }
  void derived(const char* key, auto value) { add(key, write(value)); }
  void named(const char* key, auto value, std::span<const std::string_view> names) {
    add(key, names[static_cast<std::size_t>(value)]);
  }

 private:
  // An ordered object copies all its members whenever it grows, so it is given its room at the start.
  void add(const char* key, Json value) {
    auto& members = object_.get_ref<Json::object_t&>();
    if (members.size() == members.capacity()) members.reserve(members.empty() ? 6 : 24);
    members.emplace_back(key, std::move(value));
  }

  Json object_ = Json::object();
};

/// Follows a dotted name down the fields. A program may ask in its hottest loop.
struct Finder {
  std::string_view name;
  std::optional<std::uint64_t> found;

  void derived(std::string_view key, std::uint64_t value) {
    if (name == key) found = value;
  }
  void operator()(std::string_view key, std::uint64_t& value) { derived(key, value); }
  void operator()(std::string_view key, auto& group) {
    if (!name.starts_with(key) || !name.substr(key.size()).starts_with('.')) return;
    Finder inner{name.substr(key.size() + 1)};
    fields(inner, group);
    found = inner.found;
  }
};

/// Indented, for reading as it is, unless that would make a large file larger.
std::string dump(const Writer::Json& json) {
  constexpr auto replace = Writer::Json::error_handler_t::replace;
  std::string text = json.dump(-1, ' ', false, replace);
  if (text.size() < 128 * KiB) text = json.dump(2, ' ', false, replace);
  return text + '\n';
}

template <class Value>
void halve(std::vector<Value>& values, std::uint64_t& omitted) {
  omitted += values.size() - values.size() / 2;
  values.resize(values.size() / 2);
}

void thin_out(Report& report, int round) {
  Omitted& omitted = report.omitted;
  for (Device& device : report.devices) {
    for (std::vector<pool::ChunkView>* chunks : {&device.chunks, &device.segments}) {
      for (std::size_t i = chunks->size() / 2; i < chunks->size(); ++i) omitted.blocks += (*chunks)[i].blocks.size();
      halve(*chunks, omitted.chunks);
    }
  }
  halve(report.stacks, omitted.stacks);
  if (round >= 2) halve(report.threads, omitted.threads);
  if (round >= 4) halve(report.findings, omitted.findings);
}

}  // namespace

std::string to_json(Report report) {
  constexpr int most_rounds = 20;
  for (int round = 0;; ++round) {
    std::string text = dump(Writer::write(report));
    if (text.size() < largest_report || round == most_rounds) return text;
    thin_out(report, round);
  }
}

bool starts_report(std::string_view head) {
  std::string dense(head);
  std::erase_if(dense, [](char letter) { return letter == ' ' || letter == '\n'; });
  return fnmatch(R"({"schema_version":*,"complete":*,"corral_version":"*)", dense.c_str(), 0) == 0;
}

void mark_outdated(std::string& head) {
  const std::size_t value = head.find_first_of("tf", std::min(head.find(':', head.find("\"outdated\"")), head.size()));
  if (value != std::string::npos && head[value] == 'f') head.replace(value, 5, "true ");
}

std::optional<std::uint64_t> statistic(pool::Statistics statistics, std::string_view name) {
  Finder finder{name};
  fields(finder, statistics);
  return finder.found;
}

}  // namespace corral::report
