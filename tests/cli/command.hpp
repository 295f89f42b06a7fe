// Running the corral command in a directory of its own, and sample reports to give it.
#pragma once

#include "report/report.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/run.hpp"

namespace cli_test {

using Strings = std::vector<std::string>;
using corral::KiB;
using corral::MiB;
using corral::report::Report;
using support::Containing;
using support::Outcome;
using support::Text;

std::string corral_path();
std::string trainer_path();

struct Workspace : support::Scratch {
  /// Any program, with this directory as its own.
  Outcome run(const Strings& arguments, const support::Environment& environment = {}) const;

  Outcome corral(Strings arguments, const support::Environment& environment = {}) const;

  /// Runs a shell script, in which $CORRAL and $TRAINER are set.
  Outcome shell(const std::string& script, support::Environment environment = {}) const;

  std::string save(const std::string& name, const Report& report) const;
  std::string read(const std::string& name) const;

  /// Waits for the process whose pid is in this file, and kills it if it does not end.
  bool sees_end_of(const std::string& pid_file) const;
};

// Each of these marks the test as skipped if it returns true.
bool lacks(const std::string& program);
bool cannot_preload_into_other_programs();

/// A rank on "node7" that works on the GPU of its number. With `strays`, a thread has made a context on GPU 0 too.
Report sample_report(int rank, bool strays);

/// The same with a ledger on its first device, which has this much in tensors at its peak.
Report with_ledger(Report report, corral::Bytes tensors, bool measured = true);

/// A corral trace of these lines.
std::string trace_of(const std::string& lines);

std::string replaced(std::string text, const std::string& from, const std::string& to);

}  // namespace cli_test
