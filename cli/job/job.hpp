// Many processes' reports as one job: findings by cause, and GPUs by who holds them.
#pragma once

#include <map>
#include <set>
#include <span>
#include <tuple>

#include "cli/input/report_files.hpp"

namespace corral::cli {

using Processes = std::vector<const ReportFile*>;

/// A physical GPU. Ordinals will not do: each process has its own.
struct GpuKey {
  std::string host;
  std::string uuid;

  bool operator<(const GpuKey& other) const { return std::tie(host, uuid) < std::tie(other.host, other.uuid); }
};

/// With an empty `uuid`, that of the report's device.
GpuKey gpu_key(const report::Report& report, int ordinal, std::string uuid);

struct Gpu {
  const report::Device* device = nullptr;  ///< As its first holder sees it.
  Processes holders;                       ///< Those with a context on it.
  Processes bystanders;                    ///< Holders that run nothing here, and do on another GPU.
  Bytes peak_reserved = 0;                 ///< The sum of all processes' peaks.
  Bytes peak_total = 0;                    ///< The same by their ledgers.
};

/// What one cause costs on one GPU.
struct StrayCost {
  Processes processes;
  Bytes context_bytes = 0;
  bool measured = true;
};

/// The same finding, with the same stack, in one or more processes.
struct Cause {
  const report::Finding* example = nullptr;  ///< From the first of `processes`.
  Processes processes;
  std::map<GpuKey, StrayCost> costs;
};

/// Points into the reports.
struct Job {
  explicit Job(std::span<const ReportFile> files);

  std::span<const ReportFile> reports;
  std::vector<Cause> causes;  ///< The gravest and most widespread first. Suppressed findings are not here.
  std::size_t suppressed = 0;
  std::map<GpuKey, Gpu> gpus;
  std::map<std::string, std::size_t> processes_by_host;

  /// The causes of at least this severity.
  std::size_t count_from(report::Severity least) const;

  /// Whether any process went on to a report that it could not save. Finding nothing then proves nothing.
  bool is_outdated() const;
  /// The frameworks whose pools corral does not see inside.
  std::set<std::string> unseen_pools() const;
};

/// The frame that a finding is known by; null without a stack.
const report::Frame* site_of(const report::Finding& finding);

/// The record that an out-of-memory finding stands for, if there is one.
const report::OutOfMemory* failure_of(const Cause& cause);

/// The id of the report's stack that has the finding's frames, or 0.
report::StackId stack_id_of(const report::Report& report, const report::Finding& finding);

/// Null where the report does not hold it.
const report::Stack* find_stack(const report::Report& report, report::StackId id);

}  // namespace corral::cli
