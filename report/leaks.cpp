#include "report/leaks.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "report/text.hpp"

namespace corral::report {
namespace {

std::string amount(const Resource& resource, std::uint64_t count, Bytes bytes) {
  const std::string things = counted(count, resource.noun);
  return bytes > 0 ? fmt::format("{} in {}", format_bytes(bytes), things) : things;
}

Finding finding_about(const Suspect& suspect, const char* kind) {
  const Holder& holder = suspect.holder;
  const std::string_view call = suspect.resource.call;
  return {.kind = kind,
          .device = suspect.device,
          .culprit = {holder.tid,
                      holder.thread_name,
                      call.empty() ? allocator_of(suspect.library) : std::string(call),
                      {},
                      holder.stack},
          .count = holder.count,
          .bytes = holder.bytes};
}

Trend trend_of(const Suspect& suspect, const Finding& finding, const Circumstances& circumstances) {
  const pool::Growth& growth = suspect.growth;
  const std::uint64_t added = growth.last.count - growth.first.count;
  const double added_bytes =
      growth.last.bytes > 0 ? static_cast<double>(growth.last.bytes - std::min(growth.first.bytes, growth.last.bytes))
                            : share(finding.bytes, finding.count) * static_cast<double>(added);
  Trend trend{std::string(suspect.resource.key), growth.rounds,
              static_cast<Bytes>(added_bytes / static_cast<double>(growth.rounds - 1))};
  // The clock is good to a few milliseconds.
  const Time span = growth.last.time - growth.first.time;
  if (span < std::chrono::milliseconds(100)) return trend;
  trend.count_per_second = static_cast<double>(added) / seconds(span);
  trend.bytes_per_second = added_bytes / seconds(span);
  if (suspect.resource.fills_device && circumstances.free_bytes && added_bytes > 0) {
    const double rounding = std::max(share(suspect.on_device, suspect.holder.bytes), 1.0);
    trend.seconds_left = static_cast<double>(*circumstances.free_bytes) / (*trend.bytes_per_second * rounding);
  }
  return trend;
}

std::string describe_rate(const Trend& trend) {
  std::string text = fmt::format("It grew {} times", trend.rounds - 1);
  if (trend.bytes_per_round > 0) text += fmt::format(", by {} each", format_bytes(trend.bytes_per_round));
  if (!trend.bytes_per_second || !trend.count_per_second) return text + '.';
  text += fmt::format(": {} a minute.", trend.bytes_per_round > 0
                                            ? format_bytes(static_cast<Bytes>(*trend.bytes_per_second * 60))
                                            : fmt::format("{:.0f} more", *trend.count_per_second * 60));
  constexpr double a_year = 365 * 24 * 3600;
  if (!trend.seconds_left || *trend.seconds_left > a_year) return text;
  const auto left = std::chrono::duration_cast<Time>(std::chrono::duration<double>(*trend.seconds_left));
  return text + fmt::format(" At that rate the GPU is full in {}.", format_time(left));
}

std::uint64_t usual_gap(const pool::Growth& growth) {
  return (growth.last.progress - growth.first.progress) / (growth.rounds - 1);
}

// A model that is being loaded may have a launch for each layer, and may take minutes.
bool is_grave(const Suspect& suspect, const Circumstances& circumstances) {
  const pool::Growth& growth = suspect.growth;
  const bool is_plain = suspect.resource.special == Resource::Special::context ||
                        (outlasts_a_pass(suspect) && (usual_gap(growth) > 1 || growth.rounds >= 500));
  if (!is_plain || (suspect.holder.bytes < 16 * MiB && suspect.holder.count < 1000)) return false;
  return circumstances.final || (growth.last.time - growth.first.time >= 6 * circumstances.grace &&
                                 growth.last.progress - growth.first.progress >= 1000);
}

std::string advice_for(const Suspect& suspect) {
  if (suspect.is_cache) {
    return fmt::format(
        "corral does not see inside {0}'s own pool, so it names no line. Look for {0} arrays that are kept.",
        suspect.library);
  }
  if (suspect.holder.stack == 0) return "No stack was recorded: run without CORRAL_STACKS=off to see the line.";
  if (suspect.resource.special != Resource::Special::tensor)
    return "Give back what is made here, or make it once and use it again.";
  return "Something keeps the tensors made here, such as a list, or a loss with its graph. Keep .item() or "
         ".detach().cpu() instead.";
}

}  // namespace

bool keeps_growing(const pool::Growth& growth, std::uint64_t progress) {
  constexpr std::uint64_t fewest_rounds = 12, beyond_any_burst = 1000;
  if (growth.rounds < fewest_rounds) return false;
  progress = std::max(progress, growth.last.progress);
  const std::uint64_t span = progress - growth.first.progress;
  if (span < progress / 5 && growth.rounds < beyond_any_burst) return false;
  const std::uint64_t tail = progress - growth.last.progress;
  const bool is_followed_by_last_stage = growth.rounds >= 100 && tail <= span / 4;  // Such as validation.
  if (tail > std::max(2 * usual_gap(growth), span / 10) && !is_followed_by_last_stage) return false;

  // Even growth has a quarter of its rounds in the last quarter.
  const auto samples = std::span(growth.samples).first(growth.sampled);
  const auto recent =
      samples.end() - std::lower_bound(samples.begin(), samples.end(), growth.last.progress - (span - tail) / 4);
  return recent * 8 >= std::ssize(samples);
}

bool outlasts_a_pass(const Suspect& suspect) {
  constexpr std::uint64_t more_than_a_layer = 500;
  return suspect.growth.rounds >= (suspect.collected ? 100 : 32) || usual_gap(suspect.growth) >= more_than_a_layer;
}

std::optional<Finding> judge_growth(const Suspect& suspect, const Circumstances& circumstances) {
  const pool::Growth& growth = suspect.growth;
  if (!keeps_growing(growth, circumstances.progress)) return std::nullopt;
  Finding finding = finding_about(suspect, kind::steady_growth);
  const bool was_freed = finding.count < growth.last.count / 2;
  if (was_freed) {
    if (!suspect.collected) return std::nullopt;
    finding.count = growth.last.count;
    finding.bytes = growth.last.bytes;
  }
  const bool grave = !was_freed && is_grave(suspect, circumstances);
  const Time idle = circumstances.now - growth.last.time;
  if (!grave && !circumstances.final && idle > std::max(growth.last.time - growth.first.time, circumstances.grace))
    return std::nullopt;

  finding.severity = grave ? Severity::warning : Severity::note;
  finding.culprit.time = growth.first.time;
  finding.trend = trend_of(suspect, finding, circumstances);
  const std::string what =
      !suspect.is_cache
          ? fmt::format("{} {} {} from one place{}", thread_label(finding.culprit), was_freed ? "kept" : "has kept",
                        amount(suspect.resource, finding.count, finding.bytes),
                        was_freed ? ", until its work was over" : "")
          : fmt::format("{}'s own pool has reached {}", suspect.library, format_bytes(finding.bytes));
  finding.message = fmt::format("{} on GPU {}: {}. {}", grave ? "a leak" : "a possible leak", suspect.device, what,
                                describe_rate(*finding.trend));
  finding.advice = advice_for(suspect);
  if (suspect.is_cache) finding.culprit.stack = 0;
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
