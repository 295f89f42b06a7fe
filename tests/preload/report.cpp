#include "tests/preload/report.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <stdexcept>

namespace preload {

Json::Json(const std::string& text) : value_(std::make_shared<nlohmann::json>(nlohmann::json::parse(text))) {}

Json Json::at(const std::string& path) const {
  return Json(std::shared_ptr<const nlohmann::json>(
      value_, &value_->at(nlohmann::json::json_pointer(path.empty() ? path : '/' + path))));
}

std::vector<Json> Json::list(const std::string& path) const {
  std::vector<Json> items;
  const Json array = at(path);
  for (const nlohmann::json& item : *array.value_) {
    items.push_back(Json(std::shared_ptr<const nlohmann::json>(value_, &item)));
  }
  return items;
}

long long Json::number(const std::string& path) const { return at(path).value_->get<long long>(); }

double Json::real(const std::string& path) const { return at(path).value_->get<double>(); }

std::string Json::text(const std::string& path) const { return at(path).value_->get<std::string>(); }

bool Json::flag(const std::string& path) const { return at(path).value_->get<bool>(); }

bool Json::is_null(const std::string& path) const { return at(path).value_->is_null(); }

std::vector<Json> Json::where(const std::string& path, const std::string& key, const std::string& value) const {
  std::vector<Json> items = list(path);
  std::erase_if(items, [&](const Json& item) { return item.text(key) != value; });
  return items;
}

Json Json::only(const std::string& path, const std::string& key, const std::string& value) const {
  const std::vector<Json> items = where(path, key, value);
  if (items.size() == 1) return items.front();
  throw std::runtime_error(std::to_string(items.size()) + " " + path + " have the " + key + " " + value);
}

Strings findings_in(const Json& report) {
  Strings findings;
  for (const Json& finding : report.list("findings")) {
    if (finding.text("kind") == "live-at-exit") continue;
    findings.push_back(finding.text("severity") + ' ' + finding.text("kind") + ' ' +
                       std::to_string(finding.number("device")) + (finding.flag("fixed") ? " fixed" : "") +
                       (finding.flag("suppressed") ? " suppressed" : ""));
  }
  std::sort(findings.begin(), findings.end());
  return findings;
}

long long entry_of(const Json& ledger, const std::string& kind, const std::string& figure) {
  long long sum = 0;
  for (const Json& entry : ledger.where("entries", "kind", kind)) sum += entry.number(figure);
  return sum;
}

std::string functions_in(const std::vector<Json>& frames) {
  std::string text;
  for (const Json& frame : frames) text += frame.text("function") + ' ';
  return text;
}

std::string functions_in(const Json& report, long long stack) {
  for (const Json& each : report.list("stacks")) {
    if (each.number("id") == stack) return functions_in(each.list("frames")) + functions_in(each.list("python_frames"));
  }
  return "";
}

long long count_of(const Json& report, const std::string& call) {
  long long count = 0;
  for (const Json& thread : report.list("threads")) {
    for (const Json& calls : thread.where("calls", "call", call)) count += calls.number("count");
  }
  return count;
}

long long total_of(const Json& report, const std::string& path) {
  long long total = 0;
  for (const Json& device : report.list("devices")) total += device.number(path);
  return total;
}

}  // namespace preload
