// The report is there when it is needed most, and never in another's way.

#include <csignal>
#include <filesystem>
#include <random>
#include <set>

#include "tests/preload/launch.hpp"

namespace preload {
namespace {

Environment saving_every(const char* seconds) {
  return {{"CORRAL_REPORT", "report.json"}, {"CORRAL_REPORT_SECONDS", seconds}};
}

std::string killed_by(int signal) { return "signal=" + std::to_string(signal) + " sleep-ms=60000"; }

std::multiset<long long> mallocs_in_each_report(const Run& run) {
  std::multiset<long long> counts;
  for (const Json& report : run.reports()) counts.insert(count_of(report, "cudaMalloc"));
  return counts;
}

TEST_CASE("however a process dies, its report is on disk, with every stray that was printed", "[survival]") {
  std::map<std::string, int> endings{{"abort", 128 + SIGABRT}, {"vanish=3", 3}};
  for (const int signal : {SIGKILL, SIGTERM, SIGSEGV}) {
    if (signal != SIGSEGV || !sanitized) endings[killed_by(signal)] = 128 + signal;
  }
  for (const auto& [ending, status] : endings) {
    const Run run = launch(steps("set=1 work thread { event } await=stderr:never " + ending));
    INFO(run.description);
    CHECK(run.status == status);
    CHECK(!run.report().flag("complete"));
    CHECK(findings_in(run.report()) == Strings{"error unset-device 0"});
  }
}

TEST_CASE("a process that dies as soon as it has a context leaves a report, in a directory made for it", "[survival]") {
  const Scratch scratch;
  for (const Run& run :
       launch_all(std::vector(10, steps("set=1 vanish", {{"CORRAL_REPORT", scratch.path() + "/new/job-%h/"}})))) {
    const std::filesystem::directory_iterator job(scratch.path() + "/new");
    const std::string host = job->path().filename().string().substr(4);
    CHECK(std::filesystem::exists(job->path() / ("corral-" + host + '-' + std::to_string(run.pid) + ".json")));
  }
}

TEST_CASE("a running program's report follows it", "[survival][gpu]") {
  if (skipped_without_gpu()) return;
  // The first version that has a block may have been begun before the call was counted. The next one was not.
  const Run run = launch(steps(
      "malloc=1K await=report.json malloc=1234567 await=report.json:1234567 malloc=7654321 await=report.json:7654321 " +
          killed_by(SIGKILL),
      {{"CORRAL_REPORT", "report.json"}}));
  CHECK(run.status == 128 + SIGKILL);
  CHECK(count_of(run.report(), "cudaMalloc") >= 2);
  CHECK(count_of(run.report(), "cudaMalloc") <= 3);
}

TEST_CASE("corral handles no signal unless it is asked to", "[survival]") {
  const std::vector<long long> handlers = succeed(steps("handlers work malloc=1K handlers")).numbers("handlers");
  CHECK(handlers.at(0) == handlers.at(1));
}

TEST_CASE("a hundred kills at random moments leave a hundred valid reports", "[survival]") {
  std::mt19937 random(std::random_device{}());
  std::vector<Command> commands(sanitized ? 20 : 100);
  for (Command& command : commands) {
    command = steps("repeat=500 { malloc=1K } background { churn } await=report.json sleep-ms=" +
                        std::to_string(random() % 30) + ' ' + killed_by(SIGKILL),
                    saving_every("0.001"));
  }
  for (const Run& run : launch_all(commands)) {
    INFO(run.description);
    CHECK(run.status == 128 + SIGKILL);
    CHECK(!run.report().flag("complete"));
  }
}

TEST_CASE("a reader never sees half a report", "[survival]") {
  const Scratch directory;
  Command command = steps("repeat=2000 { malloc=1K } await=stop { malloc=1K free }", saving_every("0.001"));
  command.directory = directory.path();
  std::set<std::string> versions;
  command.while_running = [&](int) {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(25);
    while (versions.size() < 4 && std::chrono::steady_clock::now() < deadline) {
      if (std::filesystem::exists(directory.path() + "/report.json")) {
        versions.insert(support::read_text(directory.path() + "/report.json"));
      }
    }
    directory.write("stop", "");
  };
  succeed(command);
  CHECK(versions.size() == 4);
  for (const std::string& text : versions) CHECK_NOTHROW(Json(text));
}

TEST_CASE("an unchanged report is not written again", "[survival]") {
  const Run run = succeed(steps(
      "malloc=1234567 await=report.json:1234567 repeat=30 { sleep-ms=10 version=report.json }", saving_every("0.01")));
  // The first version that has the block may have been begun before the call was over.
  const std::vector<long long> versions = run.numbers("version");
  CHECK(std::set(versions.begin(), versions.end()).size() <= 2);
}

TEST_CASE("the report can be left to exit, or turned off", "[survival]") {
  CHECK(succeed(steps("malloc=1K sleep-ms=100 vanish", saving_every("0"))).files.empty());
  CHECK(succeed(steps("malloc=1K", saving_every("0"))).report().flag("complete"));
  CHECK(succeed(steps("set=1 work thread { event }", {{"CORRAL_REPORT", "off"}})).files.empty());
}

TEST_CASE("a bad path or a full disk gives one warning and the summary, and the program runs on", "[survival]") {
  const Scratch scratch;
  for (const std::string& path : {scratch.write("a-file", "") + "/report.json", std::string("/dev/full")}) {
    const Run run = succeed(steps("repeat=20 { malloc=3M sleep-ms=5 free } say=alive",
                                  {{"CORRAL_REPORT", path}, {"CORRAL_REPORT_SECONDS", "0.01"}}));
    INFO(run.description);
    CHECK(run.out == "alive\n");
    CHECK(run.times_said(path) == 1);
    CHECK(run.times_said("at most 3 MiB requested") == 1);
  }
  CHECK(succeed(steps("malloc=1K", {{"CORRAL_TRACE", "/dev/full"}})).times_said("/dev/full") == 1);
}

TEST_CASE("a report's name has the host, the pid and variables where it is told to", "[survival]") {
  const Run plain = succeed(steps("work"));
  const std::string host = plain.report().text("process/host");
  CHECK(plain.files.size() == 1);
  CHECK(plain.files.contains("corral-" + host + '-' + std::to_string(plain.pid) + ".json"));
  const Run named = succeed(steps("work", {{"CORRAL_REPORT", "%h.%q{JOB}.100%%.json"}, {"JOB", "train"}}));
  CHECK(named.files.contains(host + ".train.100%.json"));
}

TEST_CASE("siblings that are given one name all keep their reports", "[survival]") {
  const Run run =
      succeed(steps("thread=4 { spawn { malloc=1K } } spawn { repeat=2 { malloc=1K } } repeat=3 { malloc=1K }",
                    {{"CORRAL_REPORT", "report.json"}}));
  CHECK(mallocs_in_each_report(run) == std::multiset<long long>{1, 1, 1, 1, 2, 3});
  CHECK(run.files.size() == 6);
}

TEST_CASE("an earlier run's report is replaced only under a name that the user gave", "[survival]") {
  const Scratch directory;
  const auto run_there = [&](Command command) {
    command.directory = directory.path();
    return succeed(command);
  };
  run_there(steps("malloc=1K", {{"CORRAL_REPORT", "report.json"}}));
  const std::string earlier = directory.path() + "/report.json";
  std::filesystem::last_write_time(earlier, std::filesystem::last_write_time(earlier) - std::chrono::hours(1));
  const Run again = run_there(steps("repeat=2 { malloc=1K }", {{"CORRAL_REPORT", "report.json"}}));
  CHECK(mallocs_in_each_report(again) == std::multiset<long long>{2});

  // As in a container, where every run has the same pid.
  const Run same_pid =
      run_there({{"sh", "-c", R"(mv report.json "corral-$2-$$.json"; LD_PRELOAD=$1 exec "$0" steps work)", scenarios(),
                  shim(), again.report().text("process/host")}});
  CHECK(mallocs_in_each_report(same_pid) == std::multiset<long long>{0, 2});
}

}  // namespace
}  // namespace preload
