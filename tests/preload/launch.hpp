// Running programs under corral, and what they leave behind.
#pragma once

#include "tests/preload/platform.hpp"
#include "tests/preload/report.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/run.hpp"

namespace preload {

using support::Command;
using support::Containing;
using support::Environment;
using support::Scratch;
using support::Text;

/// Where both set a variable, the second holds.
inline Environment operator+(const Environment& one, Environment other) {
  other.insert(one.begin(), one.end());
  return other;
}

/// To compare with: a failed `CHECK(run.err == nothing)` shows what there was.
inline const std::string nothing;
inline const Strings none;

/// A finished program, with the files that its working directory then held.
struct Run : support::Outcome {
  std::string description;  ///< For INFO: the command, its settings and its output.
  std::map<std::string, std::string> files;

  /// Every .json file, in the order of their names.
  std::vector<Json> reports() const;

  /// The report of the process that was started; throws if there is none.
  Json report() const;

  /// The values of the lines "name: value" that it printed.
  Strings printed(const std::string& name) const;
  std::vector<long long> numbers(const std::string& name) const;

  /// How often stderr has this text.
  int times_said(const std::string& text) const;
};

/// For a test in which idle memory is to go back in time.
inline const Environment timely{{"CORRAL_IDLE_SECONDS", ""}};

/// A command with corral preloaded, unless `environment` has an LD_PRELOAD of its own. On the simulator, idle memory
/// stays unless `environment` says otherwise: a machine that stalls would change the hits and the bytes.
Command preloaded(Strings arguments, Environment environment = {});

/// A script of tests/programs/steps/, with corral preloaded.
Command steps(const std::string& script, Environment environment = {}, const std::string& linkage = "static");

/// The same under CORRAL_FREE=fence.
Command fenced(const std::string& script, Environment environment = {});

Command without_corral(Command command);

/// Runs in a new directory, unless the command names one. TEST_KEEP_REPORTS names a directory for copies of reports.
Run launch(Command command);

/// Runs several at a time, and returns them in the order given.
std::vector<Run> launch_all(const std::vector<Command>& commands);

/// Runs the command, and ends the test unless it succeeds.
Run succeed(Command command);

}  // namespace preload
