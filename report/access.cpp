#include "report/access.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/typed_text.hpp"
#include "report/text.hpp"

namespace corral::report {
namespace {

constexpr int illegal_address = 700;
constexpr std::size_t most_launches = 8;

/// Without its parameters, and without its template's arguments where they are long.
std::string brief_name(std::string_view kernel) {
  if (kernel.empty()) return "a graph";
  constexpr std::string_view unnamed = "(anonymous namespace)::";
  std::string name(kernel.substr(kernel.starts_with("void ") ? 5 : 0));
  for (std::size_t at = name.find(unnamed); at != std::string::npos; at = name.find(unnamed))
    name.erase(at, unnamed.size());
  const std::size_t end = std::min(name.find('('), name.size());
  return "kernel " + name.substr(0, end <= 60 ? end : std::min({end, name.find('<'), std::size_t{100}}));
}

std::string_view fault_name(int error) {
  switch (error) {
    case illegal_address:
      return "an illegal address";
    case 702:
      return "the time limit";
    case 710:
      return "a failed assertion";
    case 714:
      return "a stack overflow";
    case 715:
      return "an illegal instruction";
    case 716:
      return "a misaligned address";
    case 717:
      return "a pointer into the wrong address space";
    default:
      return "a fault";
  }
}

/// Exact, since an overrun is often by one element.
std::string exact_size(Bytes size) { return counted(size, "byte"); }

Access access_by(std::vector<Candidate> suspects, bool certain) {
  Access access{.certain = certain};
  suspects.resize(std::min(suspects.size(), most_launches));
  for (Candidate& suspect : suspects) access.launches.push_back(std::move(suspect.launch));
  return access;
}

std::string history_of(const AccessedBlock& block) {
  const auto at = [](const Spot& spot) { return spot.text.empty() ? "" : " at " + printable(spot.text); };
  std::string text = exact_size(block.size);
  if (!block.allocated_at.text.empty()) text += ", allocated" + at(block.allocated_at);
  return block.freed ? text + ", FREED" + at(block.freed_at) : text;
}

}  // namespace

Finding judge_fault(int device, int error, std::vector<Candidate> suspects, const Culprit& witness) {
  Finding finding{.kind = kind::device_fault, .severity = Severity::error, .device = device, .culprit = witness};
  const std::string fault = fmt::format("{} (error {})", fault_name(error), error);
  if (suspects.empty()) {
    finding.message =
        fmt::format("GPU {} was stopped by {}, while no launch that corral saw was running.", device, fault);
    finding.advice =
        "Look at copies, and at other processes that share this one's memory. Below is only the call that met the "
        "error.";
    finding.access = Access{.error = error};
    return finding;
  }

  std::stable_partition(suspects.begin(), suspects.end(), [](const Candidate& one) { return one.passes_freed; });
  const Candidate& first = suspects.front();
  const std::size_t count = suspects.size();
  const std::string who = count == 1 ? brief_name(first.launch.kernel)
                                     : fmt::format("one of {} launches, each running or next on its stream,", count);
  const bool has_blocks =
      std::any_of(suspects.begin(), suspects.end(), [](const Candidate& one) { return !one.launch.blocks.empty(); });
  finding.culprit = first.culprit;
  if (error == illegal_address && first.passes_freed) {
    finding.kind = kind::use_after_free;
    finding.message = fmt::format("{} hit an illegal address on GPU {}, and {} was given a block that had been freed.",
                                  who, device, count == 1 ? "it" : "the first below");
    finding.advice = "Free the block only after the last launch that uses it.";
  } else if (error == illegal_address && has_blocks) {
    finding.kind = kind::out_of_bounds;
    finding.message = fmt::format("{} read or wrote outside every block on GPU {}.", who, device);
    finding.advice =
        "The GPU does not tell the address. Check the kernel's indices against these sizes, and any pointer that it "
        "loads.";
  } else {
    finding.message = fmt::format("{} was stopped by {} on GPU {}.", who, fault, device);
  }
  if (count > 1)
    finding.advice += std::string(finding.advice.empty() ? "" : " ") +
                      "With CUDA_LAUNCH_BLOCKING=1 as well, a thread has one launch running at a time.";
  if (first.launch.kernel.empty())
    finding.advice +=
        std::string(finding.advice.empty() ? "" : " ") + "Run the work without the graph to learn the kernel.";
  finding.access = access_by(std::move(suspects), count == 1);
  finding.access->error = error;
  return finding;
}

Finding judge_spoilt_pattern(const AccessedBlock& block, std::vector<Candidate> users, bool has_neighbour,
                             const Culprit& allocator) {
  const bool certain = !has_neighbour && users.size() == 1;
  const auto size = static_cast<std::int64_t>(block.size);
  const std::string where = block.offset == size ? "just past the end"
                            : block.offset < 0   ? exact_size(-block.offset) + " before the start"
                                                 : exact_size(block.offset - size) + " beyond the end";
  Finding finding{
      .kind = kind::out_of_bounds,
      .severity = Severity::error,
      .device = block.device,
      .culprit = certain ? users.front().culprit : allocator,
      .message = fmt::format("{} wrote {} of a block of {} on GPU {}.",
                             certain ? brief_name(users.front().launch.kernel) : "something", where,
                             exact_size(block.size), block.device),
      .advice = certain         ? "The write was found afterwards. This is the only launch that was given the block."
                : users.empty() ? "The write was found afterwards. No launch had the block as an argument: look at "
                                  "graphs, and at tables of pointers."
                                : "The write was found afterwards, so any of these launches may have made it."};
  if (has_neighbour)
    finding.advice +=
        " Or it was meant for another block: one just before this, or one that was freed here. CORRAL_GUARD=strict, "
        "with enough CORRAL_GUARD_BUDGET, tells.";
  finding.access = access_by(std::move(users), certain);
  finding.access->block = block;
  return finding;
}

Finding judge_refused_copy(const AccessedBlock& block, Bytes size, const Culprit& culprit) {
  return {.kind = block.freed ? kind::use_after_free : kind::out_of_bounds,
          .severity = Severity::error,
          .device = block.device,
          .culprit = culprit,
          .message = fmt::format("a copy or memset of {} began at byte {} of a block of {} on GPU {}{}.",
                                 exact_size(size), block.offset, exact_size(block.size), block.device,
                                 block.freed ? ", which had been freed" : ", and so does not fit in it"),
          .advice = "The driver refuses such a call with error 1, or in a graph lets it fault.",
          .access = Access{.block = block}};
}

Finding judge_stale_device(int device, Candidate suspect) {
  const int owner = suspect.launch.blocks.front().device;
  Finding finding{
      .kind = kind::stale_device,
      .severity = Severity::error,
      .device = device,
      .culprit = suspect.culprit,
      .message = fmt::format("{} launched {} on GPU {} with memory of GPU {}, to which that has no access.",
                             thread_label(suspect.culprit), brief_name(suspect.launch.kernel), device, owner),
      .advice = fmt::format("An earlier task may have left the thread there. Call cudaSetDevice({}) as each task "
                            "begins, or enable peer access.",
                            owner)};
  finding.access = access_by({std::move(suspect)}, true);
  return finding;
}

std::string describe(const Access& access) {
  constexpr std::size_t widest = 200;
  std::string text = access.block ? "\n  The block: " + history_of(*access.block) : "";
  for (const SuspectLaunch& launch : access.launches) {
    const std::string name = launch.kernel.empty() ? "a graph" : launch.kernel;
    text += fmt::format("\n  {}: {}{}", access.certain ? "The launch" : "A candidate",
                        printable(first_bytes(name, widest)), name.size() > widest ? "..." : "");
    if (!launch.launched_at.text.empty()) text += "\n    launched at " + printable(launch.launched_at.text);
    for (const AccessedBlock& block : launch.blocks) {
      text += fmt::format("\n    argument {}: {}{}", block.argument.value_or(0),
                          block.offset == 0 ? "" : fmt::format("byte {} of ", block.offset), history_of(block));
    }
  }
  return text;
}

std::string describe(const GuardCounts& counts) {
  std::string text = fmt::format("The guard is on: {} had guard pages", counted(counts.guarded, "block"));
  if (counts.margins_only > 0) {
    text += fmt::format("; {} had patterned margins only, for want of room or of CORRAL_GUARD_BUDGET ({})",
                        counts.margins_only, format_bytes(counts.budget));
  }
  if (counts.unguarded > 0) text += fmt::format("; {} had no guard", counts.unguarded);
  text += '.';
  if (counts.reused_early > 0) {
    text += fmt::format(" {} took the addresses of a block just freed, which CORRAL_GUARD=strict never does.",
                        counts.reused_early);
  }
  return text;
}

}  // namespace corral::report
