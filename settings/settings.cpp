#include "settings/settings.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/typed_text.hpp"
#include "report/text.hpp"
#include "settings/values.hpp"

namespace corral::settings {
namespace {

constexpr std::string_view prefix = "CORRAL_";

std::string unknown_name(std::string_view name) {
  std::vector<std::string_view> known;
  for (const Setting& setting : table()) known.push_back(setting.name.substr(prefix.size()));
  const auto meant = nearest(name.substr(prefix.size()), known);
  return fmt::format("{} is not a setting, and is ignored. {}", report::printable(first_bytes(name, 200)),
                     meant ? fmt::format("Did you mean {}{}?", prefix, *meant)
                           : fmt::format("The settings are {} followed by {}.", prefix, fmt::join(known, ", ")));
}

void settle_conflicts(Settings& settings, std::vector<std::string>& warnings) {
  if (settings.spills() && (!settings.pool || settings.guards())) {
    warnings.push_back(fmt::format("CORRAL_OOM=spill cannot be used with {}.",
                                   settings.guards() ? "the guard. Using reclaim" : "CORRAL_POOL=off. Using fail"));
    settings.oom = settings.guards() ? OomMode::reclaim : OomMode::fail;
  }
  if (settings.spills() && settings.free == FreeMode::fence) {
    warnings.emplace_back("CORRAL_FREE=fence cannot be used with CORRAL_OOM=spill. Using sync.");
    settings.free = FreeMode::sync;
  }
}

}  // namespace

Settings read(const Surroundings& surroundings, std::vector<std::string>& warnings) {
  Settings settings;
  for (const std::string_view entry : surroundings.environment) {
    const std::string_view name = entry.substr(0, entry.find('='));
    if (lower_case(name.substr(0, prefix.size())) != "corral_" || name.size() == entry.size()) continue;
    const auto rows = table();
    const auto row = std::find_if(rows.begin(), rows.end(), [&](const Setting& one) { return one.name == name; });
    if (row == rows.end()) {
      warnings.push_back(unknown_name(name));
    } else if (const auto problem = apply(*row, entry.substr(name.size() + 1), settings, surroundings)) {
      warnings.push_back(fmt::format("{} Using {}.", *problem, row->show(settings)));
    }
  }
  settle_conflicts(settings, warnings);
  return settings;
}

}  // namespace corral::settings
