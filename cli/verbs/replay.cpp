// corral replay: which settings suit a recorded trace.

#include "cli/replay/replay.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/typed_text.hpp"
#include "cli/console.hpp"
#include "cli/formats/json.hpp"
#include "cli/formats/table.hpp"
#include "cli/verbs/verbs.hpp"
#include "report/text.hpp"
#include "settings/table.hpp"

namespace corral::cli {
namespace {

struct Trial {
  Assignments changes;  ///< From the defaults.
  settings::Settings settings;
  ReplayResult result;
};

Trial make_trial(const Assignments& assignments) {
  Trial trial;
  for (const settings::Setting& setting : settings::table()) {
    const auto given = assignments.find(std::string(setting.name));
    if (given == assignments.end()) continue;
    if (const auto problem = settings::apply(setting, given->second, trial.settings, {})) throw Unusable(*problem);
    if (setting.show(trial.settings) != setting.show({})) trial.changes[given->first] = setting.show(trial.settings);
  }
  if (trial.settings.limit && trial.settings.limit->percent > 0) {
    throw Unusable("a trace does not say how large its device was: give --limit as a size");
  }
  if (trial.changes.contains("CORRAL_MAX_WASTE") && trial.settings.max_waste.percent > 0) {
    throw Unusable("a trace does not say how large its device was: give --max-waste as a size");
  }
  return trial;
}

std::vector<Assignments> usual_candidates() {
  return {{{"CORRAL_CHUNK_SIZE", "16MiB"}},
          {{"CORRAL_CHUNK_SIZE", "256MiB"}, {"CORRAL_MAX_SPLIT", "256MiB"}},
          {{"CORRAL_CHUNK_SIZE", "1GiB"}, {"CORRAL_MAX_SPLIT", "1GiB"}},
          {{"CORRAL_MAX_WASTE", "0"}},
          {{"CORRAL_MAX_SPLIT", "0"}},
          {{"CORRAL_MAX_SPLIT", "512MiB"}},
          {{"CORRAL_MAX_SPLIT", "1TiB"}},
          {{"CORRAL_ROUNDUP_DIVISIONS", "4"}},
          {{"CORRAL_ROUNDUP_DIVISIONS", "16"}},
          {{"CORRAL_MAX_IDLE", "0"}},
          {{"CORRAL_MAX_IDLE", "1TiB"}},
          {{"CORRAL_IDLE_SECONDS", "60"}},
          {{"CORRAL_RELEASE_ON_MISS", "on"}}};
}

std::vector<Assignments> every_combination(const Assignments& lists) {
  constexpr std::size_t most = 1000;
  std::vector<Assignments> combinations(1);
  for (const auto& [name, list] : lists) {
    std::vector<Assignments> longer;
    for (const Assignments& combination : combinations) {
      for (const std::string_view value : split(list, ',')) longer.emplace_back(combination)[name] = value;
      if (longer.size() > most) throw Unusable(fmt::format("those values make more than {} combinations", most));
    }
    combinations = std::move(longer);
  }
  return combinations;
}

/// The defaults come first, and no settings come twice.
std::vector<Trial> plan_trials(const Assignments& lists) {
  std::vector<Trial> trials(1);
  for (const Assignments& candidate : lists.empty() ? usual_candidates() : every_combination(lists)) {
    const Trial trial = make_trial(candidate);
    const auto same = [&](const Trial& other) { return other.changes == trial.changes; };
    if (std::none_of(trials.begin(), trials.end(), same)) trials.push_back(trial);
  }
  return trials;
}

/// The fewest calls to the driver within the budget, or failing that the lowest peak. The defaults are kept unless
/// another saves a tenth of their calls, or was given a limit that they lack.
const Trial& best_of(const std::vector<Trial>& trials, Bytes budget) {
  const auto cost = [&](const Trial& trial) {
    const ReplayResult& result = trial.result;
    return std::tuple(!trial.settings.limit, result.failures, std::max(result.peak_reserved, budget),
                      (result.misses + result.evictions) * (trial.changes.empty() ? 9 : 10));
  };
  return *std::min_element(trials.begin(), trials.end(),
                           [&](const Trial& one, const Trial& other) { return cost(one) < cost(other); });
}

std::string as_variables(const Assignments& changes) {
  std::string text;
  for (const auto& [name, value] : changes) text += fmt::format("{}{}={}", text.empty() ? "" : " ", name, value);
  return text.empty() ? "defaults" : text;
}

std::string trials_as_text(const std::vector<Trial>& trials, Bytes unpooled, Bytes budget) {
  Table table{{"Settings", ">Peak reserved", ">Ratio", ">Misses", ">Evictions", ""}};
  const Trial& best = best_of(trials, budget);
  for (const Trial& trial : trials) {
    const ReplayResult& result = trial.result;
    table.rows.push_back({as_variables(trial.changes), report::format_bytes(result.peak_reserved),
                          fmt::format("{:.3f}", share(result.peak_reserved, unpooled)), std::to_string(result.misses),
                          std::to_string(result.evictions),
                          result.failures > 0 ? report::counted(result.failures, "failure")
                          : &trial == &best   ? "best"
                                              : ""});
  }
  const std::string ground = best.result.failures > 0             ? "All run out of memory. The fewest failures"
                             : best.result.peak_reserved > budget ? "None stays within the headroom. The lowest peak"
                                                                  : "The best within " + report::format_bytes(budget);
  return fmt::format("{}\n{}:\n  {}\n", to_text(table), ground,
                     best.changes.empty() ? "the defaults" : "export " + as_variables(best.changes));
}

Json trials_as_json(const std::vector<Trial>& trials, Bytes unpooled) {
  Json list = Json::array();
  for (const Trial& trial : trials) {
    list.push_back({{"settings", trial.changes},
                    {"peak_reserved", trial.result.peak_reserved},
                    {"ratio", share(trial.result.peak_reserved, unpooled)},
                    {"misses", trial.result.misses},
                    {"evictions", trial.result.evictions},
                    {"failures", trial.result.failures}});
  }
  return list;
}

}  // namespace

int compare_replays(const ReplayOptions& options) {
  std::vector<Trial> trials = plan_trials(options.settings);
  const Trace trace = read_trace(options.path);
  if (trace.allocations == 0) throw Unusable(options.path, "holds no allocation that the pool would serve");
  for (std::size_t number = 0; Trial & trial : trials) {
    Progress progress(fmt::format("replaying setting {} of {}", ++number, trials.size()));
    trial.result = replay(trace, trial.settings, &progress);
  }

  const Bytes unpooled = driver_peak(trace);
  const auto headroom = static_cast<Bytes>(static_cast<double>(unpooled) * options.headroom_percent / 100);
  const Bytes budget = unpooled + headroom;
  if (options.json) {
    write_output(to_text(Json{{"calls", trace.calls.size()},
                              {"allocations", trace.allocations},
                              {"driver_peak", unpooled},
                              {"trials", trials_as_json(trials, unpooled)},
                              {"best", best_of(trials, budget).changes}}));
  } else {
    write_output(fmt::format("{} over {}. With no pool the peak is {}; ratios are to that.\n\n{}",
                             report::counted(trace.allocations, "allocation"),
                             report::format_time(trace.calls.back().time - trace.calls.front().time),
                             report::format_bytes(unpooled), trials_as_text(trials, unpooled, budget)));
  }
  return status_ok;
}

}  // namespace corral::cli
