// What a job, a report or a trace can be written as, by the file that does it.
#pragma once

#include <functional>
#include <iosfwd>

#include "cli/input/trace.hpp"
#include "cli/job/ledgers.hpp"

namespace corral::cli {

// job_text.cpp: a job as text for a terminal.
/// Its severity, kind, processes, message and place.
std::string cause_line(const Cause& cause, const Job& job);
/// The first finding of this cause in full, and how far it has spread over the first `most` GPUs.
std::string cause_text(const Cause& cause, const Job& job, std::size_t most);
/// The ledger first, then findings, threads and the pools' health. Without `all`, notes and long lists are cut short.
std::string job_text(const Job& job, bool all);

// perfetto.cpp: the JSON trace-event format that Perfetto and chrome://tracing read.
/// Each device's history as counters; findings, phases and failures as instants.
void write_perfetto_events(const report::Report& report, std::ostream& out);
/// Each call as an instant on its thread, and each device's requested bytes as a counter.
void write_perfetto_events(const std::function<void(TraceSink&)>& read, std::ostream& out);

// pytorch.cpp: the pickled snapshot that torch.cuda._memory_viz and PyTorch's memory viewer read. A chunk is its
// segment.
/// A pool's own memory is no allocation of the program's: its segments stand in its place, with its blocks in them.
/// Whatever else shared a chunk with one gets a chunk of its own. The segments come first.
std::vector<pool::ChunkView> chunks_beside_segments(const report::Device& device);
/// The chunks at the end, with their stacks, and the latest calls on them; or a pool's segments, and its blocks.
std::string pytorch_snapshot(const report::Report& report);
/// The whole history, as the pool would have placed it under the default settings.
void write_pytorch_snapshot(const Trace& trace, std::ostream& out);

// prometheus.cpp: gauges for the node exporter's text-file collector.
std::string prometheus_metrics(std::span<const ReportFile> reports);

// line_formats.cpp: two formats of one record a line: folded stacks for flame graphs, and RMM's log.
/// "GPU 1;kind;outermost;innermost BYTES" for each holder at the peak, or else at the end. They add up to the total.
std::string folded_stacks(const report::Report& report, bool at_peak);
/// The calls that concern the pool. Time starts at midnight, and every stream is 0.
void write_rmm_log(const Trace& trace, std::ostream& out);

}  // namespace corral::cli
