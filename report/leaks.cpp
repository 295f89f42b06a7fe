#include "report/leaks.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "report/text.hpp"

namespace corral::report {
namespace {

std::string amount(const Resource& resource, std::uint64_t count, Bytes bytes) {
  const std::string things = counted(count, resource.noun);
  if (count == 0) return format_bytes(bytes);
  return bytes > 0 ? fmt::format("{} in {}", format_bytes(bytes), things) : things;
}

Finding finding_about(const Suspect& suspect, const char* kind) {
  const Holder& holder = suspect.holder;
  const std::string_view call = suspect.resource.call;
  return {.kind = kind,
          .device = suspect.device,
          .culprit = {holder.tid,
                      holder.thread_name,
                      call.empty() && holder.count > 0 ? allocator_of(suspect.library) : std::string(call),
                      {},
                      holder.stack},
          .count = holder.count,
          .bytes = holder.bytes};
}

Trend trend_of(const Suspect& suspect, std::uint64_t count, const Circumstances& circumstances) {
  const Rise& rise = suspect.rise;
  const double added = static_cast<double>(rise.last.count) - static_cast<double>(rise.first.count);
  const auto added_bytes = static_cast<double>(rise.last.bytes - std::min(rise.first.bytes, rise.last.bytes));
  // A floor has neither the growth that led to its first step, nor the latest.
  std::uint64_t rounds = rise.rounds() + 2;
  if (!rise.is_regrown && count > 0) rounds = std::min(rounds, count);
  const double steps = rounds == count && added > 0 ? added : static_cast<double>(rise.rounds());
  Trend trend{std::string(suspect.resource.key), rounds, static_cast<Bytes>(added_bytes / steps)};
  // The clock is good to a few milliseconds.
  const Time span = rise.last.time - rise.first.time;
  if (span < std::chrono::milliseconds(100)) return trend;
  trend.count_per_second = std::max(added, 0.0) / seconds(span);
  trend.bytes_per_second = added_bytes / seconds(span);
  // A buffer that is copied as it grows fails before it fills the device, at a time that depends on its pool.
  if (suspect.resource.fills_device && added_bytes > 0 && !rise.is_regrown) {
    const double rounding = std::max(share(suspect.on_device, suspect.holder.bytes), 1.0);
    trend.seconds_left = static_cast<double>(circumstances.free_bytes) / (*trend.bytes_per_second * rounding);
  }
  return trend;
}

/// A rate is for a minute only if the GPU would last that long, and a moment's pace is no rate at all.
std::string describe_rate(const Trend& trend, const Rise& rise, Bytes total_bytes) {
  const Time span = rise.last.time - rise.first.time;
  const bool is_all = rise.is_regrown || rise.first.level() <= rise.last.level() / 4;
  std::string text = fmt::format("{} grew {} times", is_all ? "It" : "Of late it", trend.rounds);
  if (trend.bytes_per_round > 0) text += fmt::format(", by {} each", format_bytes(trend.bytes_per_round));
  if (!trend.bytes_per_second || !trend.count_per_second) return text + '.';
  if (span < std::chrono::milliseconds(500) || *trend.bytes_per_second > static_cast<double>(total_bytes))
    return text + fmt::format(", within {}.", format_time(span));
  const bool is_fast = *trend.bytes_per_second * 60 > static_cast<double>(total_bytes);
  const double unit = is_fast ? 1 : 60;
  text += fmt::format(": {} a {}.",
                      trend.bytes_per_round > 0 ? format_bytes(static_cast<Bytes>(*trend.bytes_per_second * unit))
                                                : fmt::format("{:.0f} more", *trend.count_per_second * unit),
                      is_fast ? "second" : "minute");
  constexpr double a_year = 365 * 24 * 3600;
  if (!trend.seconds_left || *trend.seconds_left < 1 || *trend.seconds_left > a_year) return text;
  const auto left = std::chrono::duration_cast<Time>(std::chrono::duration<double>(*trend.seconds_left));
  return text + fmt::format(" At that rate the GPU is full in {}.", format_time(left));
}

// A model that is being loaded may have a launch for each layer, and may take minutes. And a sequence's cache is
// regrown for each token, until the sequence ends.
bool is_grave(const Suspect& suspect, const Circumstances& circumstances) {
  const Rise& rise = suspect.rise;
  const bool is_plain = suspect.resource.special == Resource::Special::context ||
                        (outlasts_a_pass(suspect) && (rise.work() >= 2 * rise.rounds() || rise.rounds() >= 500));
  if (!is_plain || (suspect.holder.bytes < 16 * MiB && suspect.holder.count < 1000)) return false;
  if (rise.has_paused) return false;
  if (rise.is_regrown && suspect.holder.bytes < circumstances.total_bytes / 10) return false;
  return circumstances.final || (rise.last.time - rise.first.time >= 6 * circumstances.grace && rise.work() >= 1000);
}

std::string deed_of(const Suspect& suspect, const Finding& finding, bool was_freed) {
  const std::string size = format_bytes(finding.bytes), thread = thread_label(finding.culprit);
  if (suspect.is_cache) return fmt::format("{}'s own pool has reached {}", suspect.library, size);
  if (suspect.resource.special == Resource::Special::unexplained)
    return fmt::format("the memory that no watched call explains has reached {}", size);
  if (finding.count == 0)
    return fmt::format("the driver has taken {} for {} at one place", size,
                       entry_kind_named(suspect.resource.key).label);
  if (suspect.rise.is_regrown) {
    return fmt::format("{} keeps replacing {} with larger, and has reached {}", thread,
                       counted(finding.count, suspect.resource.noun), size);
  }
  return fmt::format(
      "{} {} {} from {}{}", thread, was_freed ? "kept" : "has kept",
      amount(suspect.resource, finding.count, finding.bytes),
      suspect.other_lines > 0 ? counted(suspect.other_lines + 1, "line") + " of one function" : "one place",
      was_freed ? ", until its work was over" : "");
}

std::string advice_for(const Suspect& suspect) {
  using enum Resource::Special;
  if (suspect.is_cache) {
    return fmt::format(
        "corral does not see inside {0}'s own pool, so it names no line. Look for {0} arrays that are kept.",
        suspect.library);
  }
  if (suspect.resource.special == unexplained)
    return "Look for what reaches the GPU past CUDA's allocating calls: a video codec, graphics, or external memory.";
  if (suspect.holder.stack == 0) return "No stack was recorded: run without CORRAL_STACKS=off to see the line.";
  if (suspect.rise.is_regrown) {
    return "Results are gathered in one buffer that is copied as it grows. Reduce each one, or move it to the host, "
           "before it is added. No setting of an allocator helps. If the inputs only come sorted by size, this is no "
           "leak.";
  }
  switch (suspect.resource.special) {
    case tensor:
      return "Something keeps the tensors made here, such as a list, or a loss with its graph. Keep .item() or "
             ".detach().cpu() instead; and where no gradient is wanted, run under torch.no_grad().";
    case workspace:
      return std::string(advice_on_workspaces);
    case code:
      return suspect.library != program_library && suspect.library != unknown_library
                 ? fmt::format(
                       "{} keeps loading code here, as it may for each new shape. Pad to a few shapes, or do "
                       "without that kernel.",
                       suspect.library)
                 : "Unload each module when it is done with, or load it once and use it again.";
    case imported:
      return "Close each with cudaIpcCloseMemHandle. Until then, what the other process frees does not come back.";
    case registered:
      return "Call cudaHostUnregister before a buffer is freed or unmapped. Until then it stays pinned.";
    default:
      return suspect.resource.advice;
  }
}

}  // namespace

bool outlasts_a_pass(const Suspect& suspect) {
  constexpr std::uint64_t more_than_a_layer = 500;
  const Rise& rise = suspect.rise;
  return suspect.resource.special == Resource::Special::context || rise.is_regrown ||
         rise.rounds() + 2 >= (suspect.collected ? 100 : 32) || rise.work() >= rise.rounds() * more_than_a_layer;
}

std::optional<Finding> judge_rise(const Suspect& suspect, const Circumstances& circumstances) {
  // cuBLAS loads more of its kernels as it meets new shapes. That matters only if they take memory.
  if (suspect.by_nvidia && suspect.resource.special == Resource::Special::code && suspect.on_device == 0)
    return std::nullopt;
  const Rise& rise = suspect.rise;
  Finding finding = finding_about(suspect, kind::steady_growth);
  const bool was_freed = finding.bytes + finding.count < rise.last.level() / 2;
  if (was_freed) {
    if (!suspect.collected || rise.is_regrown) return std::nullopt;
    finding.count = suspect.before_free.count;
    finding.bytes = suspect.before_free.bytes;
  }
  const bool grave = !was_freed && is_grave(suspect, circumstances);
  const Time span = rise.last.time - rise.first.time;
  if (!grave && !circumstances.final && circumstances.now - rise.last.time > std::max(span, circumstances.grace))
    return std::nullopt;

  finding.severity = grave ? Severity::warning : Severity::note;
  finding.culprit.time = rise.first.time;
  finding.trend = trend_of(suspect, finding.count, circumstances);
  finding.message =
      fmt::format("{} on GPU {}: {}. {}", grave ? "a leak" : "a possible leak", suspect.device,
                  deed_of(suspect, finding, was_freed), describe_rate(*finding.trend, rise, circumstances.total_bytes));
  finding.advice = advice_for(suspect);
  if (suspect.is_cache) finding.culprit.stack = 0;
  return finding;
}

bool waits_for_collector(const pool::Site& site, const pool::Past& past) {
  return past.garbage.frees * 2 > site.frees();
}

std::optional<Finding> judge_garbage(const Suspect& suspect, const pool::Past::Garbage& garbage,
                                     const Circumstances& circumstances) {
  if (garbage.collections < 3 || garbage.most_in_one < 64 * MiB) return std::nullopt;
  Finding finding = finding_about(suspect, kind::garbage);
  finding.severity = garbage.most_in_one >= circumstances.total_bytes / 10 ? Severity::warning : Severity::note;
  finding.count = garbage.frees;
  finding.bytes = garbage.most_in_one;
  finding.message = fmt::format(
      "up to {} of dead {}s from one place waited on GPU {} for Python's garbage collector, which freed {} in {}.",
      format_bytes(finding.bytes), suspect.resource.noun, suspect.device, garbage.frees,
      counted(garbage.collections, "round"));
  finding.advice = advice_on_garbage;
  return finding;
}

Finding live_at_exit(const Suspect& suspect) {
  Finding finding = finding_about(suspect, kind::live_at_exit);
  finding.message = fmt::format("{} still held {} on GPU {} at exit.", thread_label(finding.culprit),
                                amount(suspect.resource, finding.count, finding.bytes), suspect.device);
  finding.advice = "That is harmless if they are meant to last as long as the process.";
  return finding;
}

}  // namespace corral::report
