// The parts of a page that are about one process, or about findings.
#pragma once

#include "cli/page/drawings.hpp"

namespace corral::cli {

/// What matters most in the job, and what would lower its peak.
std::string answer_section(const Job& job);

/// For a job of one process: its largest GPU's pictures, its findings, then the tables and the other GPUs.
std::string process_sections(const Job& process, Drawings& drawings, std::string_view id_of_findings);

/// `links` gives the markup that leads to a cause's processes.
std::string findings_section(const Job& job, std::string_view id,
                             const std::function<std::string(const Cause&)>& links);

/// Of the groups that have any memory.
std::string group_keys(std::span<const DeviceLedger> ledgers);

}  // namespace corral::cli
