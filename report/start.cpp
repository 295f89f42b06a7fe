#include "report/start.hpp"

#include <fmt/format.h>

#include "base/typed_text.hpp"
#include "report/text.hpp"

namespace corral::report {
namespace {

/// The GPU that an ordinal means under this value of the variable; empty if none.
std::string gpu_at(const std::optional<std::string>& visible, int ordinal) {
  if (!visible) return std::to_string(ordinal);
  const auto names = split(*visible, ',');
  return ordinal < std::ssize(names) ? std::string(trim(names[ordinal])) : "";
}

std::string spelt(const std::optional<std::string>& visible) {
  return visible ? fmt::format("\"{}\"", printable(first_bytes(*visible, 200))) : "unset";
}

}  // namespace

std::optional<Finding> judge_visible_devices(const Start& start) {
  if (!start.change) return std::nullopt;
  const auto& [visible, device] = *start.change;
  const bool misled = device && gpu_at(start.visible, *device) != gpu_at(visible, *device);
  return Finding{.kind = kind::late_visible_devices,
                 .severity = misled ? Severity::error : Severity::note,
                 .device = device.value_or(-1),
                 .culprit = start.culprit,
                 .message = fmt::format(
                     "CUDA_VISIBLE_DEVICES went from {} to {} after {} had started CUDA, so this process ignores it{}.",
                     spelt(start.visible), spelt(visible), thread_label(start.culprit),
                     misled ? fmt::format(", and made a context on GPU {}", gpu_at(start.visible, *device))
                            : ". That is harmless if it is meant for the programs that it starts"),
                 .advice = "Set it before this call, or before the program starts."};
}

Finding forked_after(const Culprit& start, int parent_pid, std::string_view failed_call) {
  return {
      .kind = kind::fork_after_init,
      .severity = Severity::error,
      .device = -1,
      .culprit = start,
      .message =
          fmt::format("{} failed with error 3, since this process was forked from {} after that had started CUDA.",
                      failed_call, parent_pid),
      .advice =
          "Fork before this call of the parent's, or start a new program instead, as Python's \"spawn\" method does."};
}

}  // namespace corral::report
