// corral diff: what changed between two runs.

#include <fmt/format.h>

#include <set>

#include "cli/console.hpp"
#include "cli/formats/table.hpp"
#include "cli/job/holders.hpp"
#include "cli/job/sentences.hpp"
#include "cli/output.hpp"
#include "cli/page/page.hpp"
#include "cli/verbs/verbs.hpp"
#include "report/text.hpp"

namespace corral::cli {
namespace {

/// What can be compared between runs, each under a name that the other run would give it too.
struct Outline {
  std::map<std::string, std::map<report::Severity, std::uint64_t>> findings;
  std::map<std::string, Bytes> sizes;
  std::map<std::string, Bytes> ledger;
  std::map<std::string, Bytes> roles;
  std::map<std::string, Bytes> holders;
  std::map<std::string, Bytes> phases;
  bool stacks_sampled = false;
  std::map<std::string, std::uint64_t> counts;
  std::map<std::string, std::set<std::string>> settings;
};

/// Without its line or offset, which any edit moves.
std::string lasting_name(const report::Frame* frame) {
  if (frame == nullptr) return "an unrecorded place";
  const std::string& path = frame->file.empty() ? frame->module : frame->file;
  return frame->function + (frame->function.empty() || path.empty() ? "" : ", ") + path.substr(path.rfind('/') + 1);
}

/// With its callers in the program, since one wrapper may serve many faults.
std::string lasting_name(const report::Finding& finding) {
  constexpr std::size_t most_callers = 3;
  const report::Frame* site = site_of(finding);
  const bool is_installed = site != nullptr && !report::is_own_source(*site);  // The whole program may be.
  std::string name = lasting_name(site);
  const std::vector<report::Frame>& frames = finding.python_stack.empty() ? finding.stack : finding.python_stack;
  const auto first =
      std::find_if(frames.begin(), frames.end(), [&](const report::Frame& frame) { return &frame == site; });
  for (std::size_t count = 0;
       const report::Frame& caller : std::span(first + (first != frames.end() ? 1 : 0), frames.end())) {
    if ((is_installed ? !caller.file.empty() : report::is_own_source(caller)) && ++count <= most_callers)
      name += " < " + caller.function;
  }
  return name;
}

void add_ledger(const std::string& gpu, const report::Ledger& ledger, Outline& outline) {
  outline.ledger[gpu + "in all"] += ledger.peak_total_bytes;
  outline.ledger[gpu + "unexplained"] += std::max<std::int64_t>(ledger.unexplained_at_peak, 0);
  for (const report::LedgerEntry& entry : ledger.entries) {
    outline.ledger[fmt::format("{}{}, {}", gpu, report::entry_kind_named(entry.kind).label, entry.library)] +=
        entry.bytes_at_peak;
  }
}

void add_device(const report::Report& report, const report::Device& device, Outline& outline) {
  const std::string gpu = fmt::format("GPU {} ", device.ordinal);
  add_ledger(gpu, report::with_peak(device.ledger, device.peak), outline);
  outline.sizes[gpu + "highest total"] += device.ledger.peak_total_bytes;
  outline.sizes[gpu + "peak requested"] += device.stats.requested_bytes.all.peak;
  outline.sizes[gpu + "peak reserved"] += device.stats.reserved_bytes.all.peak;
  outline.sizes[gpu + "still held"] += device.stats.requested_bytes.all.current;
  outline.counts[gpu + "contexts"] += device.contexts.size();
  outline.counts[gpu + "allocations"] += device.stats.allocation.all.allocated;
  outline.counts[gpu + "misses"] += device.health.counts.misses;
  outline.counts[gpu + "evictions"] += device.health.counts.evictions;
  outline.counts[gpu + "out of memory"] += device.stats.num_ooms;
  for (const report::Outside& outside : device.outside_pool) {
    outline.sizes[fmt::format("{}peak outside the pool, {}", gpu, outside.kind)] += outside.peak_bytes;
  }
  const auto add_place = [&](report::StackId id, Bytes bytes) {
    const report::Stack* stack = find_stack(report, id);
    outline.holders[gpu + lasting_name(stack ? report::best_frame(stack->frames, stack->python_frames) : nullptr)] +=
        bytes;
  };
  for (const report::Holdings::Holder& holder : device.peak.holders) {
    if (report::entry_kind_named(holder.kind).group <= report::Group::allocations)
      add_place(holder.stack, holder.bytes);
    if (!holder.role.empty())
      outline.roles[gpu + std::string(row_of(report::role_named(holder.role)).label)] += holder.bytes;
  }
}

Outline outline_of(const ReportFiles& files) {
  Outline outline;
  for (const ReportFile& report : files.reports) {
    outline.stacks_sampled = outline.stacks_sampled || report.stacks_sampled;
    ++outline.counts["Processes"];
    outline.counts["Processes unfinished"] += report.complete ? 0 : 1;
    outline.sizes["Host peak resident"] += report.host_memory.peak_resident;
    for (const report::Device& device : report.devices) add_device(report, device, outline);
    for (const auto& [name, value] : report.config) outline.settings[name].insert(value);
    for (const report::Finding& finding : report.findings) {
      if (finding.suppressed) continue;
      ++outline.findings[fmt::format("{}: {} in {}", finding.kind, finding.culprit.call, lasting_name(finding))]
                        [finding.severity];
    }
  }
  for (const auto& [name, bytes] : phase_peaks(files.reports)) outline.phases[name] = bytes;
  outline.settings.erase("CORRAL_REPORT");
  return outline;
}

/// A table of the names whose values differ. A name that one side lacks has an empty value there.
template <class Value>
Table changes(const char* subject, std::map<std::string, Value> before, std::map<std::string, Value> after, auto show,
              auto describe_change) {
  for (const auto& [name, value] : after) before.try_emplace(name);
  Table table{{subject, ">Before", ">After", ">Change"}};
  for (const auto& [name, was] : before) {
    const Value& is = after[name];
    if (was != is) table.rows.push_back({name, show(was), show(is), describe_change(was, is)});
  }
  return table;
}

Table figure_changes(const char* subject, const auto& before, const auto& after, auto show) {
  return changes(subject, before, after, show, [&](std::uint64_t was, std::uint64_t is) {
    return is > was ? '+' + show(is - was) : '-' + show(was - is);
  });
}

std::string severities(const std::map<report::Severity, std::uint64_t>& counts) {
  std::string text;
  for (const auto& [severity, count] : counts) {
    text += (text.empty() ? "" : ", ") + report::counted(count, name_of(severity));
  }
  return text.empty() ? "none" : text;
}

/// None is empty.
std::vector<Table> changes_between(const Outline& before, const Outline& after) {
  std::vector tables{
      figure_changes("Ledger at the peak", before.ledger, after.ledger, report::format_bytes),
      figure_changes("Tensors at the peak", before.roles, after.roles, report::format_bytes),
      figure_changes("Most in use in the phase", before.phases, after.phases, report::format_bytes),
      changes("Finding", before.findings, after.findings, severities,
              [](auto& was, auto& is) { return was.empty()  ? "new"
                                               : is.empty() ? "gone"
                                                            : "changed"; }),
      figure_changes("Memory", before.sizes, after.sizes, report::format_bytes),
      // A sample would differ by chance.
      before.stacks_sampled || after.stacks_sampled
          ? Table{}
          : figure_changes("Held at the peak", before.holders, after.holders, report::format_bytes),
      figure_changes("Count", before.counts, after.counts, [](std::uint64_t count) { return std::to_string(count); }),
      changes(
          "Setting", before.settings, after.settings,
          [](const auto& values) { return fmt::format("{}", fmt::join(values, " ")); },
          [](auto&, auto&) { return "changed"; })};
  std::erase_if(tables, [](const Table& table) { return table.rows.empty(); });
  return tables;
}

}  // namespace

int diff(const DiffOptions& options) {
  const std::optional<Output> page = options.page.empty() ? std::nullopt : std::optional(Output(options.page, "html"));
  const report::Detail detail = page ? report::Detail::full : report::Detail::brief;
  const ReportFiles earlier = read_reports({options.before}, detail);
  const ReportFiles later = read_reports({options.after}, detail);
  // Comparing part of a job with the whole of another would show changes that did not happen.
  if (earlier.exit_status() != status_ok || later.exit_status() != status_ok) return status_unusable;

  const Job before(earlier.reports), after(later.reports);
  const std::vector<Table> tables = changes_between(outline_of(earlier), outline_of(later));
  if (page) {
    page->write(diff_page(before, after, tables));
    if (options.page != "-") complain("wrote " + options.page);
    return status_ok;
  }
  std::string text;
  for (const Table& table : tables) text += '\n' + to_text(table);
  write_output(fmt::format("Before: {}\nAfter:  {}\n{}", report::printable(headline(before)),
                           report::printable(headline(after)), text.empty() ? "\nNothing changed.\n" : text));
  return status_ok;
}

}  // namespace corral::cli
