// The parts of top's picture of a job, as lines that are safe for a terminal.
#pragma once

#include "cli/top/watch.hpp"

namespace corral::cli {

enum class Tone : std::uint8_t { plain, title, faint, warning, error, selected };

struct Line {
  std::string text;
  Tone tone = Tone::plain;
};
using Lines = std::vector<Line>;

struct Pane {
  Lines head;  ///< Stays while the rows scroll.
  Lines rows;
};

/// One process on one GPU: a row among the processes.
struct ProcessRow {
  const ReportFile* report;
  const report::Device* device;  ///< Null for a process that has none.

  using Key = std::pair<ProcessKey, int>;
  Key key() const { return {key_of(*report), device != nullptr ? device->ordinal : -1}; }
};

/// By rank, or else the largest first.
std::vector<ProcessRow> process_rows_of(const JobWatch& watch, bool by_size);

/// Of those that still run, if any does. Requires that there is a process.
std::size_t largest_process(const JobWatch& watch, const std::vector<ProcessRow>& process_rows);

// These require a job with a report.
Lines job_header(const JobWatch& watch);
Pane gpu_pane(const JobWatch& watch);
/// A row for each process.
Pane process_pane(const JobWatch& watch, const std::vector<ProcessRow>& process_rows);
/// `whole` adds the notes and the call sites.
Pane ledger_pane(const JobWatch& watch, const ProcessRow& process, bool bars, bool whole);
/// Without `wide`, two columns make way for the call site.
Pane growth_pane(const JobWatch& watch, bool wide);
/// `whole` adds the stacks and the advice. Sentences are folded to `width`.
Pane findings_pane(const JobWatch& watch, bool whole, std::size_t width);

/// The files that could not be read, and why. No head if there is none.
Pane problems_pane(const JobWatch& watch);

}  // namespace corral::cli
