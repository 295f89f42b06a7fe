// Ledgers as tables and sentences, for a terminal and for a page.
#pragma once

#include "cli/formats/table.hpp"
#include "cli/job/job.hpp"

namespace corral::cli {

/// A device's ledger, and whose it is.
struct DeviceLedger {
  const ReportFile* report;
  const report::Device* device;
  bool is_gone = false;  ///< The process is known to have ended without a final report.
  report::Ledger ledger = report::with_peak(device->ledger, device->peak);
  /// "At exit"; or for a process that did not finish, "Now" or "Last seen".
  const char* end_label() const { return report->complete ? "At exit" : is_gone ? "Last seen" : "Now"; }
};

/// In the order of the reports.
std::vector<DeviceLedger> ledgers_of(const Job& job);
/// Requires that there is one.
const DeviceLedger& largest_of(const std::vector<DeviceLedger>& ledgers);

/// "2.5 GiB at the peak and 2.1 GiB at exit, as nvidia-smi counts it".
std::string ledger_headline(const DeviceLedger& one);

/// A bar that `full` would make `width` characters long.
std::string text_bar(Bytes size, Bytes full, std::size_t width);

/// A row for each entry, with bars if `bars`. Without `all`, the smallest entries share one.
Table ledger_table(const DeviceLedger& one, bool bars, bool all);

/// What each group of the ledger is called beside the roles.
struct GroupWords {
  std::string_view label, meaning;
};
inline constexpr std::array<GroupWords, report::group_names.size()> beside_roles{{
    {"tensors of unknown use", "made where no role can be told"},
    {"other allocations", "live memory that is no tensor with a role"},
    {"caches", "taken from the driver by a pool, and unused"},
    {"the driver", "its own, for contexts, code, streams and graphs"},
    {"corral", "kept by corral's pool or guard"},
    {"unexplained", row_of(report::EntryKind::unexplained).meaning},
}};

/// A row for each role, and for each group of the rest. None unless a role is known.
Table role_table(const DeviceLedger& one, bool bars);

/// What the ledger leaves out, or cannot be sure of.
std::vector<std::string> ledger_notes(const DeviceLedger& one);

/// A row for each ledger at its peak, and a column for each group that any has. Of more than `most`, the largest.
Table side_by_side_table(std::vector<DeviceLedger> ledgers, bool bars, std::size_t most);

}  // namespace corral::cli
