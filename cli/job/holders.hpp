// Whose lines hold a device's memory, as tables: whole stacks folded to the frames that tell them apart.
#pragma once

#include "cli/job/ledgers.hpp"

namespace corral::cli {

/// A row for each of the program's own lines, at the peak and at the end; and under a large one, the frames that split
/// it. The rows that are not indented add up to the totals. Beyond `most` of them, and without `all` the smallest,
/// share one.
Table holder_table(const DeviceLedger& one, bool all, std::size_t most);

/// The same, of the moment when memory ran out.
Table holder_table(const report::Report& report, const report::Holdings& moment, bool all, std::size_t most);

/// The largest blocks of a moment. Without `all`, only those that matter beside its total.
Table block_table(const report::Report& report, const report::Holdings& moment, bool all);

/// The lines that hold pinned, managed, registered and imported memory, which is in no total.
Table elsewhere_table(const DeviceLedger& one, bool all);

/// The most that was in use in each phase of that name, in any process, in the order in which they first came.
std::vector<std::pair<std::string, Bytes>> phase_peaks(std::span<const ReportFile> reports);
Table phase_table(const Job& job);

}  // namespace corral::cli
