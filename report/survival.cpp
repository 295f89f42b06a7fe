#include "report/survival.hpp"

#include <fmt/format.h>

#include "report/text.hpp"

namespace corral::report {
namespace {

constexpr std::string_view cure_for_holes = "CORRAL_MAX_WASTE=0 leaves no holes.";

}  // namespace

Finding rescue_finding(const Rescue& rescue) {
  const std::string thread = thread_label(rescue.culprit.tid, rescue.culprit.thread_name);
  const bool names_library = rescue.asker != unknown_library && rescue.asker != program_library;
  const std::string given = rescue.count == 1 ? format_bytes(rescue.most) : "up to " + format_bytes(rescue.most);
  return {
      .kind = kind::rescue,
      .device = rescue.device,
      .culprit = rescue.culprit,
      .message = fmt::format("{} found GPU {} full{}, so corral had {} release {} that it kept unused.",
                             names_library ? fmt::format("{}, on {},", rescue.asker, thread) : thread, rescue.device,
                             rescue.count == 1 ? "" : " " + counted(rescue.count, "time"), rescue.giver, given),
      .advice = "Without corral, this call may fail. Have the program release that cache first, or cap it.",
      .count = rescue.count,
      .bytes = rescue.most};
}

std::string first_spill(int device, Bytes bytes, bool is_asked_for) {
  return fmt::format("GPU {} is full{}, so {} now lies on the host, where kernels reach it far more slowly.{}", device,
                     is_asked_for ? "" : " but for the holes in corral's pool", format_bytes(bytes),
                     is_asked_for ? "" : fmt::format(" {}", cure_for_holes));
}

Bytes needed_at(const Holdings& moment) {
  Bytes needed = 0;
  for (const Holdings::Holder& holder : moment.holders) {
    const Group group = entry_kind_named(holder.kind).group;
    needed += group != Group::caches && group != Group::corral ? holder.bytes : 0;
  }
  return needed;
}

Finding spill_finding(const Device& device, const Spill& spill, const Culprit& first, bool is_asked_for) {
  Finding finding{.kind = kind::spill,
                  .severity = Severity::warning,
                  .device = device.ordinal,
                  .culprit = first,
                  .bytes = spill.peak_bytes};
  finding.message = fmt::format("up to {} of GPU {}'s memory lay on the host, for {}.", format_bytes(spill.peak_bytes),
                                device.ordinal, format_time(spill.time_on_host));
  if (spill.moved_out_bytes + spill.moved_back_bytes > 0) {
    finding.message +=
        fmt::format(" The job stood still for {} while {} moved, and its kernels ran more slowly meanwhile.",
                    format_time(spill.moving_time), format_bytes(spill.moved_out_bytes + spill.moved_back_bytes));
  }
  const Bytes lack = less(spill.needed_bytes, device.total_bytes);
  finding.message +=
      fmt::format(" It needs {} at its peak, caches apart, {} the GPU's {}.", format_bytes(spill.needed_bytes),
                  lack > 0 ? format_bytes(lack) + " more than" : "of", format_bytes(device.total_bytes));
  finding.advice =
      !is_asked_for ? cure_for_holes
      : lack > 0    ? "corral summary shows what that peak is made of, and what would lower it."
                 : "That would fit. The rest went to caches, to other processes, or to a request that failed anyway.";
  return finding;
}

}  // namespace corral::report
