#include "tests/preload/launch.hpp"

#include <unistd.h>

#include <atomic>
#include <filesystem>
#include <fstream>
#include <future>
#include <sstream>

namespace preload {
namespace {

std::string describe(const Command& command, const support::Outcome& outcome) {
  constexpr std::size_t most = 4000;
  std::ostringstream text;
  for (const auto& [name, value] : command.environment) text << name << '=' << value << ' ';
  for (const std::string& argument : command.arguments) text << '\'' << argument << "' ";
  text << "\nstatus " << outcome.status << (outcome.timed_out ? ", timed out" : "") << "\nstdout:\n"
       << outcome.out.substr(0, most) << "stderr:\n"
       << outcome.err.substr(0, most);
  return text.str();
}

void keep_copy(const std::string& report) {
  static std::atomic<int> count;
  for (const std::string& directory : paths_in("TEST_KEEP_REPORTS")) {
    std::filesystem::create_directories(directory);
    std::ofstream(std::filesystem::path(directory) /
                  (std::to_string(getpid()) + '-' + std::to_string(++count) + ".json"))
        << report;
  }
}

}  // namespace

std::vector<Json> Run::reports() const {
  std::vector<Json> found;
  for (const auto& [name, text] : files) {
    if (name.ends_with(".json")) found.emplace_back(text);
  }
  return found;
}

Json Run::report() const {
  for (const Json& found : reports()) {
    if (found.number("process/pid") == pid) return found;
  }
  throw std::runtime_error("no report from " + description);
}

Strings Run::printed(const std::string& name) const {
  Strings values;
  std::istringstream lines(out);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(name + ": ")) values.push_back(line.substr(name.size() + 2));
  }
  return values;
}

std::vector<long long> Run::numbers(const std::string& name) const {
  std::vector<long long> values;
  for (const std::string& value : printed(name)) values.push_back(std::stoll(value));
  return values;
}

int Run::times_said(const std::string& text) const {
  int times = 0;
  for (std::size_t at = err.find(text); at != std::string::npos; at = err.find(text, at + 1)) ++times;
  return times;
}

Command preloaded(Strings arguments, Environment environment) {
  environment.emplace("LD_PRELOAD", shim());
  if (!on_gpu()) environment.emplace("CORRAL_IDLE_SECONDS", "600");
  return {.arguments = std::move(arguments), .environment = std::move(environment)};
}

Command steps(const std::string& script, Environment environment, const std::string& linkage) {
  return preloaded({scenarios(linkage), "steps", script}, std::move(environment));
}

Command fenced(const std::string& script, Environment environment) {
  environment["CORRAL_FREE"] = "fence";
  return steps(script, std::move(environment));
}

Command without_corral(Command command) {
  command.environment.erase("LD_PRELOAD");
  return command;
}

Run launch(Command command) {
  const Scratch fresh;
  if (command.directory.empty()) command.directory = fresh.path();
  Run run{support::run(command)};
  run.description = describe(command, run);
  for (const auto& entry : std::filesystem::directory_iterator(command.directory)) {
    if (!entry.is_regular_file()) continue;
    const std::string& text = run.files[entry.path().filename()] = support::read_text(entry.path());
    if (entry.path().extension() == ".json") keep_copy(text);
  }
  return run;
}

std::vector<Run> launch_all(const std::vector<Command>& commands) {
  std::vector<Run> runs(commands.size());
  std::atomic<std::size_t> next = 0;
  std::vector<std::future<void>> workers(on_gpu() ? 12 : 4);
  for (std::future<void>& worker : workers) {
    worker = std::async(std::launch::async, [&] {
      for (std::size_t index = next++; index < commands.size(); index = next++) runs[index] = launch(commands[index]);
    });
  }
  for (std::future<void>& worker : workers) worker.get();
  return runs;
}

Run succeed(Command command) {
  Run run = launch(std::move(command));
  if (run.status != 0) FAIL(run.description);
  return run;
}

}  // namespace preload
