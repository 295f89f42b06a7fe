// The report's JSON keys, listed once for writing and for reading.
//
// `fields(visit, object)` calls `visit(key, member)` for what is stored, `visit.derived(key, value)` for what is
// written but can be worked out again, and `visit.named(key, member, names)` for an enumeration.
#pragma once

#include "report/text.hpp"

namespace corral::report {

inline constexpr std::array<std::string_view, 5> block_state_names{"free", "live", "live", "pending", "withheld"};
inline constexpr std::array<std::string_view, 4> chunk_kind_names{"small", "large", "whole", "direct"};
inline constexpr std::array<std::string_view, 2> size_class_names{"small_pool", "large_pool"};
inline constexpr std::array<std::string_view, 2> recent_call_names{"cudaMalloc", "cudaFree"};

void fields(auto& visit, Frame& frame) {
  visit("function", frame.function);
  visit("scope", frame.scope);
  visit("file", frame.file);
  visit("line", frame.line);
  visit("module", frame.module);
  visit("offset", frame.offset);
  visit("build_id", frame.build_id);
  visit.derived("own", is_own_source(frame));
}

void fields(auto& visit, StrayContext& context) {
  visit("id", context.id);
  visit("made_here", context.made_here);
  visit("bytes", context.bytes);
  visit("measured", context.measured);
}

void fields(auto& visit, Trend& trend) {
  visit("resource", trend.resource);
  visit("rounds", trend.rounds);
  visit("bytes_per_round", trend.bytes_per_round);
  visit("count_per_second", trend.count_per_second);
  visit("bytes_per_second", trend.bytes_per_second);
  visit("seconds_left", trend.seconds_left);
}

void fields(auto& visit, AccessedBlock& block) {
  visit("address", block.address);
  visit("size", block.size);
  visit("device", block.device);
  visit("argument", block.argument);
  visit("offset", block.offset);
  visit("freed", block.freed);
  visit("allocated_at", block.allocated_at.text);
  visit("freed_at", block.freed_at.text);
}

void fields(auto& visit, SuspectLaunch& launch) {
  visit("kernel", launch.kernel);
  visit("tid", launch.tid);
  visit("launched_at", launch.launched_at.text);
  visit("blocks", launch.blocks);
}

void fields(auto& visit, Access& access) {
  visit("certain", access.certain);
  visit("error", access.error);
  visit("block", access.block);
  visit("launches", access.launches);
}

void fields(auto& visit, GuardCounts& counts) {
  visit("guarded", counts.guarded);
  visit("margins_only", counts.margins_only);
  visit("unguarded", counts.unguarded);
  visit("reused_early", counts.reused_early);
  visit("budget", counts.budget);
}

void fields(auto& visit, Spill& spill) {
  visit("began", spill.began);
  visit("peak_bytes", spill.peak_bytes);
  visit("time_on_host", spill.time_on_host);
  visit("moved_out_bytes", spill.moved_out_bytes);
  visit("moved_back_bytes", spill.moved_back_bytes);
  visit("moving_time", spill.moving_time);
  visit("needed_bytes", spill.needed_bytes);
}

void fields(auto& visit, Finding& finding) {
  visit("kind", finding.kind);
  visit.named("severity", finding.severity, severity_names);
  visit("device", finding.device);
  visit("device_uuid", finding.device_uuid);
  visit("tid", finding.culprit.tid);
  visit("thread_name", finding.culprit.thread_name);
  visit("call", finding.culprit.call);
  visit("time", finding.culprit.time);
  visit("message", finding.message);
  visit("advice", finding.advice);
  visit("count", finding.count);
  visit("bytes", finding.bytes);
  visit("context", finding.context);
  visit("trend", finding.trend);
  visit("access", finding.access);
  visit("fixed", finding.fixed);
  visit("suppressed", finding.suppressed);
  visit("stack", finding.stack);
  visit("python_stack", finding.python_stack);
  visit("started_by", finding.started_by);
  visit("python_started_by", finding.python_started_by);
}

void fields(auto& visit, pool::Gauge& gauge) {
  visit("current", gauge.current);
  visit("peak", gauge.peak);
  visit("allocated", gauge.allocated);
  visit.derived("freed", gauge.freed());
}

void fields(auto& visit, pool::Stat& stat) {
  visit("all", stat.all);
  visit("small_pool", stat.of(pool::SizeClass::small));
  visit("large_pool", stat.of(pool::SizeClass::large));
}

void fields(auto& visit, pool::Statistics& statistics) {
  pool::Statistics::for_each_stat(statistics, [&](const char* name, pool::Stat& stat) { visit(name, stat); });
  visit("oversize_allocations", statistics.oversize_allocations);
  visit("oversize_segments", statistics.oversize_segments);
  visit("trappable_bytes", statistics.trappable_bytes);
  visit("num_alloc_retries", statistics.num_alloc_retries);
  visit("num_ooms", statistics.num_ooms);
}

void fields(auto& visit, pool::LimitRise& rise) {
  visit("time", rise.time);
  visit("limit", rise.limit);
}

void fields(auto& visit, Reuse& reuse) {
  visit("kind", reuse.kind);
  visit("allocations", reuse.allocations);
  visit("served", reuse.served);
  visit("saved_time", reuse.saved_time);
}

void fields(auto& visit, PoolHealth& health) {
  pool::Health& counts = health.counts;
  visit("verdict", health.verdict);
  visit("summary", health.summary);
  visit("advice", health.advice);
  visit.derived("gets", counts.gets());
  visit("puts", counts.puts);
  visit("hits", counts.hits);
  visit("misses", counts.misses);
  visit("forwarded", counts.forwarded);
  visit("evictions", counts.evictions);
  visit.derived("eviction_rate", counts.eviction_rate());
  visit.derived("unsatisfied_rate", counts.unsatisfied_rate());
  visit("hit_bytes", counts.hit_bytes);
  visit("large_hits", counts.large_hits);
  visit("served_share", health.served_share);
  visit("idle_bytes", health.idle_bytes);
  visit("idle_limit", health.idle_limit);
  visit("limit_rise_count", counts.limit_rise_count);
  visit("limit_rises", counts.limit_rises);
  visit("largest_free_block", health.largest_free_block);
  visit("acquire_time", health.acquire_time);
  visit("release_time", health.release_time);
  visit("wait_time", health.wait_time);
  visit("saved_time", health.saved_time);
  visit("fence_gain", health.fence_gain);
  visit("other_kinds", health.other_kinds);
}

void fields(auto& visit, Holder& holder) {
  visit("tid", holder.tid);
  visit("thread_name", holder.thread_name);
  visit("stack", holder.stack);
  visit("count", holder.count);
  visit("bytes", holder.bytes);
}

void fields(auto& visit, LedgerEntry& entry) {
  visit("kind", entry.kind);
  visit("library", entry.library);
  visit("bytes", entry.bytes);
  visit("bytes_at_peak", entry.bytes_at_peak);
  visit("peak_bytes", entry.peak_bytes);
  visit("count", entry.count);
}

void fields(auto& visit, Ledger& ledger) {
  visit("total_bytes", ledger.total_bytes);
  visit("measured", ledger.measured);
  visit("unexplained_bytes", ledger.unexplained_bytes);
  visit("peak_total_bytes", ledger.peak_total_bytes);
  visit("unexplained_at_peak", ledger.unexplained_at_peak);
  visit("peak_time", ledger.peak_time);
  visit("other_processes", ledger.other_processes);
  visit("spilled_bytes", ledger.spilled_bytes);
  visit("unseen", ledger.unseen);
  visit("entries", ledger.entries);
}

void fields(auto& visit, Holdings::Holder& holder) {
  visit("kind", holder.kind);
  visit("library", holder.library);
  visit("role", holder.role);
  visit("stack", holder.stack);
  visit("count", holder.count);
  visit("bytes", holder.bytes);
}

void fields(auto& visit, Holdings& holdings) {
  visit("time", holdings.time);
  visit("total_bytes", holdings.total_bytes);
  visit("estimated", holdings.estimated);
  visit("releasable", holdings.releasable);
  visit("holders", holdings.holders);
  visit("largest_blocks", holdings.largest_blocks);
}

void fields(auto& visit, History::Series& series) {
  visit("kind", series.kind);
  visit("library", series.library);
  visit("role", series.role);
  visit("stack", series.stack);
  visit("first", series.first);
  visit("least", series.least);
  visit("most", series.most);
}

void fields(auto& visit, History& history) {
  visit("times", history.times);
  visit("total", history.total);
  visit("rows", history.rows);
  visit("sites", history.sites);
  visit("roles", history.roles);
}

void fields(auto& visit, Highs& highs) {
  visit("forward", highs.forward);
  visit("backward", highs.backward);
  visit("optimizer", highs.optimizer);
  visit("without_batch", highs.without_batch);
  visit("batch", highs.batch);
  visit("beside_batch", highs.beside_batch);
  visit("gradients_in_forward", highs.gradients_in_forward);
  visit("one_graph", highs.one_graph);
  visit("unused_activations", highs.unused_activations);
  visit("backward_passes", highs.backward_passes);
  visit("optimizer_steps", highs.optimizer_steps);
}

void fields(auto& visit, Site& site) {
  visit("kind", site.kind);
  visit("library", site.library);
  visit("stack", site.stack);
  visit("count", site.count);
  visit("bytes", site.bytes);
  visit("count_at_peak", site.count_at_peak);
  visit("bytes_at_peak", site.bytes_at_peak);
}

void fields(auto& visit, OutOfMemory& event) {
  visit("verdict", event.verdict);
  visit("cause", event.cause);
  visit("message", event.message);
  visit("advice", event.advice);
  visit("call", event.call);
  visit("recovered", event.recovered);
  visit("time", event.time);
  visit("tid", event.tid);
  visit("thread_name", event.thread_name);
  visit("requested", event.requested);
  visit("live", event.live);
  visit("idle", event.idle);
  visit("holes", event.holes);
  visit("largest_free_block", event.largest_free_block);
  visit("outside_pool", event.outside_pool);
  visit("other_processes", event.other_processes);
  visit("other_processes_measured", event.other_processes_measured);
  visit("device_free", event.device_free);
  visit("device_total", event.device_total);
  visit("limit", event.limit);
  visit("leaked", event.leaked);
  visit("library", event.library);
  visit("releasable", event.releasable);
  visit("page_cache", event.page_cache);
  visit("size_is_set", event.size_is_set);
  visit("would_spill", event.would_spill);
  visit("ledger", event.ledger);
  visit("sites", event.sites);
  visit("holders", event.holders);
  visit("moment", event.moment);
}

void fields(auto& visit, Outside& outside) {
  visit("kind", outside.kind);
  visit("count", outside.count);
  visit("bytes", outside.bytes);
  visit("peak_bytes", outside.peak_bytes);
}

void fields(auto& visit, Context& context) {
  visit("id", context.id);
  visit("primary", context.primary);
  visit("chosen", context.chosen);
  visit("activity", context.activity);
  visit("tid", context.tid);
  visit("created", context.created);
  visit("destroyed", context.destroyed);
  visit("count", context.count);
}

void fields(auto& visit, pool::Timeline::Point& point) {
  visit("time", point.start);
  visit("peak_requested", point.peak_requested);
  visit("peak_reserved", point.peak_reserved);
  visit("requested", point.requested);
  visit("reserved", point.reserved);
}

void fields(auto& visit, pool::Event& call) {
  visit("time", call.time);
  visit("tid", call.tag.thread);
  visit.named("call", call.is_free, recent_call_names);
  visit("address", call.address);
  visit("size", call.size);
}

void fields(auto& visit, pool::BlockView& block) {
  visit("address", block.address);
  visit("size", block.size);
  visit("requested", block.requested);
  visit.named("state", block.state, block_state_names);
  visit("tid", block.tag.thread);
  visit("stack", block.tag.stack);
}

void fields(auto& visit, pool::ChunkView& chunk) {
  visit("address", chunk.address);
  visit("size", chunk.size);
  visit.named("kind", chunk.kind, chunk_kind_names);
  visit.named("size_class", chunk.size_class, size_class_names);
  visit("blocks", chunk.blocks);
}

void fields(auto& visit, Device& device) {
  visit("ordinal", device.ordinal);
  visit("uuid", device.uuid);
  visit("pci_id", device.pci_id);
  visit("name", device.name);
  visit("total_bytes", device.total_bytes);
  visit("ledger", device.ledger);
  visit("peak", device.peak);
  visit("end", device.end);
  visit("highs", device.highs);
  visit("sites", device.sites);
  visit("contexts", device.contexts);
  visit("health", device.health);
  visit("guard", device.guard);
  visit("spill", device.spill);
  visit("stats", device.stats);
  visit("pinned_stats", device.pinned_stats);
  visit("outside_pool", device.outside_pool);
  visit("holders", device.holders);
  visit("peak_holders", device.peak_holders);
  visit("out_of_memory", device.out_of_memory);
  visit("history", device.history);
  visit("timeline", device.timeline);
  visit("recent_calls", device.recent_calls);
  visit("chunks", device.chunks);
  visit("segments", device.segments);
}

void fields(auto& visit, CallCount& calls) {
  visit("device", calls.device);
  visit("call", calls.call);
  visit("chosen", calls.chosen);
  visit("count", calls.count);
  visit("bytes", calls.bytes);
}

void fields(auto& visit, Thread& thread) {
  visit("tid", thread.tid);
  visit("name", thread.name);
  visit("main", thread.main);
  visit("exited", thread.exited);
  visit("count", thread.count);
  visit("calls", thread.calls);
}

void fields(auto& visit, Process& process) {
  visit("pid", process.pid);
  visit("host", process.host);
  visit("run", process.run);
  visit("started", process.started);
  visit("parent_pid", process.parent_pid);
  visit("rank", process.rank);
  visit("local_rank", process.local_rank);
  visit("elapsed", process.elapsed);
  visit("driver_version", process.driver_version);
  visit("command", process.command);
}

void fields(auto& visit, HostMemory& memory) {
  visit("resident", memory.resident);
  visit("peak_resident", memory.peak_resident);
  visit("virtual_size", memory.virtual_size);
  visit("pinned", memory.pinned);
  visit("cgroup_limit", memory.cgroup_limit);
  visit("cgroup_used", memory.cgroup_used);
  visit("cgroup_reclaimable", memory.cgroup_reclaimable);
  visit("cgroup_oom_kills", memory.cgroup_oom_kills);
  visit("overcommit_mode", memory.overcommit_mode);
  visit("near_limit", memory.near_limit);
}

void fields(auto& visit, Phase& phase) {
  visit("time", phase.time);
  visit("name", phase.name);
  visit("peak_bytes", phase.peak_bytes);
}

void fields(auto& visit, Stack& stack) {
  visit("id", stack.id);
  visit("frames", stack.frames);
  visit("python_frames", stack.python_frames);
}

void fields(auto& visit, Omitted& omitted) {
  visit("chunks", omitted.chunks);
  visit("blocks", omitted.blocks);
  visit("holders", omitted.holders);
  visit("threads", omitted.threads);
  visit("findings", omitted.findings);
  visit("stacks", omitted.stacks);
  visit("phases", omitted.phases);
}

void fields(auto& visit, Report& report) {
  visit("schema_version", report.schema_version);
  visit("complete", report.complete);
  visit("corral_version", report.corral_version);
  visit("outdated", report.outdated);
  visit("process", report.process);
  visit("config", report.config);
  visit("findings", report.findings);
  visit("devices", report.devices);
  visit("threads", report.threads);
  visit("host_memory", report.host_memory);
  visit("phases", report.phases);
  visit("stacks_sampled", report.stacks_sampled);
  visit("stacks", report.stacks);
  visit("omitted", report.omitted);
}

}  // namespace corral::report
