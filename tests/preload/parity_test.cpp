// A correct program cannot tell: what each parity scenario prints is the same with corral as without.

#include <algorithm>
#include <sstream>

#include "tests/preload/launch.hpp"

namespace preload {
namespace {

using RunsByName = std::map<std::string, Run>;

/// These fill the GPU or measure its free memory. Each simulated process has GPUs of its own.
bool needs_whole_gpu(const std::string& name) {
  return on_gpu() && (name.find("/room-") != std::string::npos || name == "parity/crumbs" ||
                      name == "parity/exhaustion" || name.starts_with("parity/free-memory-"));
}

int gpu_count() { return static_cast<int>(succeed({{scenarios(), "steps", "count"}}).numbers("devices").at(0)); }

bool needs_two_gpus(const std::string& name) { return name.starts_with("parity/two-gpus/"); }

/// Those that this machine can run.
Strings parity_scenarios() {
  static const bool has_two_gpus = gpu_count() >= 2;
  Strings names;
  std::istringstream lines(succeed({{scenarios(), "--list"}}).out);
  for (std::string name; lines >> name;) {
    if (name.starts_with("parity/") && (has_two_gpus || !needs_two_gpus(name))) names.push_back(name);
  }
  REQUIRE(names.size() > 50);
  return names;
}

/// For the settings that take little code of their own: all scenarios, but a few under a sanitizer, which is slow.
Strings affordable_scenarios() {
  if (!sanitized) return parity_scenarios();
  return {"parity/random", "parity/ipc", "parity/pinned", "parity/reset", "parity/capture-free-waits"};
}

RunsByName run_each(const Strings& names, const Command& pattern) {
  RunsByName runs;
  std::vector<Command> together;
  for (const std::string& name : names) {
    Command command = pattern;
    command.arguments.push_back(name);
    if (needs_whole_gpu(name) && pattern.arguments[0] == scenarios()) {
      runs[name] = launch(command);
    } else {
      together.push_back(command);
    }
  }
  const std::vector<Run> finished = launch_all(together);
  for (std::size_t index = 0; index < together.size(); ++index) runs[together[index].arguments[1]] = finished[index];
  return runs;
}

const RunsByName& runs_without_corral() {
  static const RunsByName runs = run_each(parity_scenarios(), {{scenarios()}});
  return runs;
}

std::string without_lines_about(const std::string& word, const std::string& text) {
  std::string kept;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    if (word.empty() || line.find(word) == std::string::npos) kept.append(line).append("\n");
  }
  return kept;
}

void check_same(const RunsByName& runs, const RunsByName& expected, const std::string& exempt = "") {
  for (const auto& [name, run] : runs) {
    INFO(name << ", stderr: " << run.err << expected.at(name).err);
    CHECK(expected.at(name).status == 0);
    CHECK(run.status == 0);
    CHECK(without_lines_about(exempt, run.out) == without_lines_about(exempt, expected.at(name).out));
  }
}

RunsByName check_parity(const Environment& settings, const Strings& names) {
  RunsByName runs = run_each(names, preloaded({scenarios()}, settings));
  check_same(runs, runs_without_corral());
  return runs;
}

TEST_CASE("no scenario can tell that the pool is there", "[parity][gpu]") {
  if (skipped_without_gpu()) return;
  Strings names = parity_scenarios();
  std::erase_if(names, needs_two_gpus);
  const RunsByName runs = check_parity({}, names);
  for (const char* name : {"parity/random", "parity/late-write", "parity/ipc", "parity/free-waits"}) {
    INFO(name);
    CHECK(total_of(runs.at(name).report(), "health/hits") > 0);
  }
  for (const char* name : {"pinned", "managed", "managed-history", "batch-prefetch", "stream-ordered", "own-pool"}) {
    INFO(name);
    CHECK(runs.at(std::string("parity/churned-") + name).report().number("devices/0/health/other_kinds/0/served") > 4);
  }
  for (const char* name : {"parity/ipc", "parity/overruns", "parity/room-for-results", "parity/room-after-crumbs"}) {
    INFO(name);
    // Whether their churn earns shared chunks depends on how fast it goes.
    if (emulated() && std::string_view(name).starts_with("parity/room-")) continue;
    CHECK(total_of(runs.at(name).report(), "stats/trappable_bytes/peak") > 8 * MiB);
  }
}

TEST_CASE("holes do not pile up with the size of the GPU", "[parity]") {
  if (skipped(on_gpu(), "it sets the simulated GPU's size") || skipped_under_emulator()) return;
  const Run run = succeed(preloaded({scenarios(), "parity/room-for-results"}, {{"CUDA_SIM_MEMORY", "140G"}}));
  CHECK(run.printed("results fill the device, but for 768 MiB") == Strings{"yes"});
}

TEST_CASE("no scenario that takes two GPUs can tell that the pool is there", "[parity][gpu]") {
  if (skipped_without_gpu() || skipped(gpu_count() < 2, "the parity scenarios for two GPUs need two")) return;
  Strings names = parity_scenarios();
  std::erase_if(names, std::not_fn(needs_two_gpus));
  CHECK(check_parity({}, names).size() == 5);
}

TEST_CASE("no scenario can tell when pinned memory is pooled too, and every block from the first", "[parity][gpu]") {
  if (skipped_without_gpu()) return;
  Strings names = affordable_scenarios();
  std::erase_if(names, needs_whole_gpu);
  const RunsByName runs = check_parity({{"CORRAL_POOL_HOST", "on"}, {"CORRAL_MAX_IDLE", "1G"}}, names);
  if (!sanitized) CHECK(total_of(runs.at("parity/ranges").report(), "health/hits") > 0);
  const Json report = runs.at("parity/pinned").report();
  CHECK(report.number("devices/0/pinned_stats/allocation/all/allocated") >
        report.number("devices/0/pinned_stats/segment/all/allocated"));
}

TEST_CASE("no scenario can tell when every block is its own allocation", "[parity]") {
  const Json report = check_parity({{"CORRAL_MAX_SPLIT", "0"}}, affordable_scenarios()).at("parity/random").report();
  CHECK(report.number("devices/0/stats/inactive_split/all/peak") == 0);
}

TEST_CASE("no scenario can tell that it is observed", "[parity]") {
  const Json report = check_parity({{"CORRAL_POOL", "off"}}, affordable_scenarios()).at("parity/random").report();
  CHECK(report.number("devices/0/health/hits") == 0);
  CHECK(report.number("devices/0/stats/requested_bytes/all/peak") > 0);
}

TEST_CASE("only waiting tells a scenario that frees are fenced", "[parity][gpu]") {
  if (skipped_without_gpu()) return;
  RunsByName runs = run_each(parity_scenarios(), preloaded({scenarios()}, {{"CORRAL_FREE", "fence"}}));
  // A free that does not wait cannot meet a coming fault, but the fault must not be lost.
  CHECK(runs.at("parity/sticky-error-met-by-free").printed("synchronize") == Strings{"700"});
  for (const char* unmet : {"parity/sticky-error-met-by-free", "parity/sticky-error-in-another-context"})
    runs.erase(unmet);
  check_same(runs, runs_without_corral(), "wait");
}

TEST_CASE("the guard changes no scenario's results, and finds only the faults that they plant", "[parity][gpu]") {
  if (skipped_without_gpu()) return;
  const auto exports = [](const std::string& name) {
    return name.starts_with("parity/ipc") || name == "parity/capture-queries";
  };
  Strings with_pages = affordable_scenarios(), with_margins = with_pages;
  std::erase_if(with_pages, exports);
  std::erase_if(with_margins, std::not_fn(exports));
  with_margins.insert(with_margins.end(),
                      {"parity/random", "parity/attributes", "parity/overruns", "parity/late-write"});
  for (const auto& [names, budget] : {std::pair{with_pages, "5%"}, {with_margins, "0"}}) {
    const RunsByName runs =
        run_each(names, preloaded({scenarios()}, {{"CORRAL_GUARD", "on"}, {"CORRAL_GUARD_BUDGET", budget}}));
    check_same(runs, runs_without_corral(), "legacy IPC");
    for (const auto& [name, run] : runs) {
      if (name.starts_with("parity/overrun") || name.starts_with("parity/sticky-error")) continue;
      INFO(run.description);
      for (const Json& finding : run.report().list("findings")) CHECK(finding.is_null("access"));
    }
  }
}

TEST_CASE("no scenario can tell that idle chunks are expiring", "[parity]") {
  Strings churned = parity_scenarios();
  std::erase_if(churned, [](const std::string& name) { return !name.starts_with("parity/churned-"); });
  check_parity(timely, churned);
  for (const char* mode : {"sync", "fence"}) {
    const Environment hasty{
        {"CORRAL_FREE", mode}, {"CORRAL_IDLE_SECONDS", "0.001"}, {"CORRAL_REPORT_SECONDS", "0.005"}};
    check_parity(hasty, {"parity/free-memory-is-steady", "parity/free-memory-returns"});
  }
}

TEST_CASE("no scenario can tell on a driver without context events", "[parity]") {
  Strings names = affordable_scenarios();
  for (const char* too_new : {"parity/capture-ways-to-wait", "parity/overrun-in-a-batch"}) std::erase(names, too_new);
  const Command command = preloaded({scenarios()}, {{"CUDA_SIM_DRIVER_VERSION", "12040"}});
  const RunsByName runs = run_each(names, command);
  check_same(runs, run_each(names, without_corral(command)));
  CHECK(count_of(runs.at("parity/random").report(), "cudaMalloc") > 0);
}

TEST_CASE("the simulator prints what the GPU prints", "[gpu]") {
  if (skipped_without_gpu()) return;
  const Environment simulated{{"LD_LIBRARY_PATH", support::in_build("tests/sim")},
                              {"CUDA_SIM_DEVICES", std::to_string(gpu_count())}};
  check_same(run_each(parity_scenarios(), {{test_program("scenarios-sim-static")}, simulated}), runs_without_corral());
}

TEST_CASE("sixteen threads make mixed calls with checked contents", "[parity][gpu]") {
  if (skipped_without_gpu()) return;
  const Strings arguments{scenarios(), "stress", "16", on_gpu() ? "1000000" : sanitized ? "10000" : "60000"};
  // One after the other: processes take turns on a GPU, and every wait would last a whole turn.
  for (const char* mode : {"sync", "fence"}) {
    const Run run = succeed(preloaded(arguments, timely + Environment{{"CORRAL_FREE", mode}}));
    INFO(run.description);
    CHECK(run.out == "ok\n");
    const Json device = run.report().at("devices/0");
    CHECK(device.number("health/hits") > 10 * device.number("health/misses"));
    CHECK(device.number("stats/requested_bytes/all/current") == 0);
  }
}

}  // namespace
}  // namespace preload
