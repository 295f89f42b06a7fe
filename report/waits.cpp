#include "report/waits.hpp"

#include <fmt/format.h>

#include "report/text.hpp"

namespace corral::report {
namespace {

std::string advice_for_free(Waiting call, bool could_fence) {
  if (call == Waiting::free_host) return "Keep the buffer, and use it again.";
  return fmt::format("Keep the block, or free it with cudaFreeAsync{}.",
                     could_fence ? ", or run with CORRAL_FREE=fence" : "");
}

}  // namespace

std::optional<Finding> judge_free_waits(const FreeWaits& longest, Time in_all, Time elapsed, bool could_fence) {
  if (longest.count < 10 || in_all < std::max<Time>(elapsed / 10, std::chrono::milliseconds(100))) return std::nullopt;
  const std::string others =
      in_all > longest.time + longest.time / 10 ? fmt::format(", and all frees {}", format_time(in_all)) : "";
  return Finding{
      .kind = kind::slow_free,
      .device = longest.device,
      .culprit = longest.culprit,
      .message = fmt::format(
          "{} frees from one place waited {} for GPU {}{}, in a run of {}. Meanwhile {} could queue no work.",
          longest.count, format_time(longest.time), longest.device, others, format_time(elapsed),
          thread_label(longest.culprit)),
      .advice = advice_for_free(longest.call, could_fence),
      .count = longest.count};
}

std::optional<Finding> judge_wait(Waiting call, const Culprit& waiting, int device, Time now, Time grace,
                                  bool could_fence) {
  if (now - waiting.time < std::max<Time>(is_free(call) ? Time{} : grace, std::chrono::seconds(2))) return std::nullopt;
  const char* what = is_free(call) || call == Waiting::for_device ? "all earlier work, on every stream,"
                     : call == Waiting::for_event                 ? "the work before its event"
                                                                  : "its stream's work";
  return Finding{
      .kind = kind::stuck_call,
      .severity = now - waiting.time < grace ? Severity::note : Severity::warning,  // It may be a long kernel.
      .device = device,
      .culprit = waiting,
      .message = fmt::format("{} has been in {} for {}, waiting for {} on GPU {}.", thread_label(waiting), waiting.call,
                             format_time(now - waiting.time), what, device),
      .advice = is_free(call) ? "A kernel that runs until it is told to stop keeps a free from returning. " +
                                    advice_for_free(call, could_fence)
                              : "Look for a kernel that waits for the host or for another rank, as a collective does."};
}

}  // namespace corral::report
