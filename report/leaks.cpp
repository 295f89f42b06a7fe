#include "report/leaks.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "report/text.hpp"

namespace corral::report {

void GrowthWatch::sample(std::uint64_t level, Time now, Time window) {
  lowest_ = std::min(lowest_, level);
  if (now - window_start_ < window) return;
  floors_.push_back(std::exchange(lowest_, std::numeric_limits<std::uint64_t>::max()));
  if (floors_.size() > windows) floors_.pop_front();
  window_start_ = now;
}

bool GrowthWatch::growing() const {
  return floors_.size() == windows &&
         std::adjacent_find(floors_.begin(), floors_.end(), std::greater_equal<>()) == floors_.end();
}

std::vector<Finding> find_leaks(const char* kind, int device, Resource resource, std::span<const Holder> holders) {
  constexpr std::size_t most = 3;
  const bool blocks = resource == Resource::blocks;
  const bool at_exit = std::string_view(kind) == kind::live_at_exit;

  std::vector<Finding> findings;
  for (const Holder& holder : holders.first(std::min(holders.size(), most))) {
    const std::string who = thread_label(holder.tid, holder.thread_name);
    const std::string what = blocks
                                 ? fmt::format("{} in {}", format_bytes(holder.bytes), counted(holder.count, "block"))
                                 : counted(holder.count, "event");
    findings.push_back(
        {.kind = kind,
         .device = device,
         .culprit = {holder.tid, holder.thread_name, blocks ? "cudaMalloc" : "cudaEventCreate", {}, holder.stack},
         .message = at_exit ? fmt::format("{} still held {} on GPU {} at exit.", who, what, device)
                            : fmt::format("{} on GPU {} keep growing; {} holds {}.", blocks ? "Blocks" : "Events",
                                          device, who, what),
         .advice = holder.stack == 0
                       ? "Call sites are sampled, and these were not; CORRAL_STACKS=all records every one."
                   : at_exit ? "That is harmless if they are meant to last as long as the process."
                             : "Check that what is made here is given back.",
         .count = holder.count,
         .bytes = holder.bytes});
  }
  return findings;
}

}  // namespace corral::report
