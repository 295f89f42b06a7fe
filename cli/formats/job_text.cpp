#include "cli/formats/formats.hpp"

#include <fmt/format.h>

#include <set>

#include "cli/job/holders.hpp"
#include "cli/job/savings.hpp"
#include "cli/job/sentences.hpp"
#include "cli/job/tables.hpp"
#include "report/out_of_memory.hpp"
#include "report/text.hpp"

namespace corral::cli {
namespace {

std::string indented_lines(const std::vector<std::string>& sentences, std::size_t most) {
  std::string text;
  for (std::size_t index = 0; index < sentences.size(); ++index) {
    if (index == most) return text + fmt::format("  and {} more; --all shows them\n", sentences.size() - most);
    text += "  " + report::printable(sentences[index]) + '\n';
  }
  return text;
}

std::string titled(const std::string& title, const std::string& body) {
  return body.empty() ? "" : '\n' + report::printable(title) + '\n' + body;
}

std::string titled(const std::string& title, const Table& table, std::size_t most) {
  return table.rows.empty() ? "" : titled(title, to_text(table, most));
}

Table thread_table(const report::Report& report) {
  Table table{{"Thread", ">GPU", "Use", ""}};
  for (const ThreadUse& thread : thread_uses(report)) {
    for (const auto& [ordinal, use] : thread.devices) {
      table.rows.push_back({thread.label, std::to_string(ordinal), describe(use), use.stray ? "<- stray" : ""});
    }
  }
  return table;
}

std::string ledger_text(const DeviceLedger& one, const std::string& whose, bool all) {
  const std::string title = fmt::format("{}GPU {}: {}", whose, one.device->ordinal, ledger_headline(one));
  const std::string owners = to_text(ledger_table(one, true, all)) + indented_lines(ledger_notes(one), SIZE_MAX);
  const Table roles = role_table(one, true);
  const std::string batch = batch_sentence(one);
  return (roles.rows.empty() ? titled(title, owners)
                             : titled(title, to_text(roles) + (batch.empty() ? "" : "  " + batch + '\n'))) +
         titled("What would lower the peak, each alone",
                indented_lines(saving_sentences(one, all ? SIZE_MAX : 3), SIZE_MAX)) +
         titled("Who has it", roles.rows.empty() ? "" : owners) +
         titled("Where it was allocated", holder_table(one, all, all ? SIZE_MAX : 10), SIZE_MAX) +
         titled("The largest blocks at the peak", block_table(*one.report, one.device->peak, all), SIZE_MAX) +
         titled("Memory that is not in those figures", elsewhere_table(one, all), all ? SIZE_MAX : 5);
}

/// Of several, only the largest is shown in full unless `all`.
std::string ledgers_text(const Job& job, bool all, std::size_t most) {
  const std::vector<DeviceLedger> ledgers = ledgers_of(job);
  if (ledgers.size() <= 1 && job.reports.size() == 1)
    return ledgers.empty() ? "" : ledger_text(ledgers.front(), "", all);
  std::string text = titled("GPU memory, each at its peak", side_by_side_table(ledgers, true, most), most);
  const DeviceLedger* largest = ledgers.empty() ? nullptr : &largest_of(ledgers);
  for (const DeviceLedger& one : ledgers) {
    const std::string whose = job.reports.size() == 1 ? "" : process_label(one.report->process) + ", ";
    if (all || &one == largest) text += ledger_text(one, all ? whose : "The largest, " + whose, all);
  }
  return text;
}

std::string moment_text(const Job& job, const report::Report& report, const report::OutOfMemory& event, bool all) {
  const auto lines_of = [](const report::Holdings& moment) {
    std::map<report::StackId, Bytes> lines;
    for (const report::Holdings::Holder& holder : moment.holders) lines[holder.stack] += holder.bytes;
    lines.erase(0);
    return lines;
  };
  const std::string memory = describe_memory(event).substr(1) + '\n';
  if (job.reports.size() == 1 && report.devices.size() == 1 &&
      lines_of(event.moment) == lines_of(report.devices[0].peak))
    return memory + "  That was the peak, whose lines are above.\n";
  const Table lines = holder_table(report, event.moment, all, all ? SIZE_MAX : 5);
  const Table blocks = block_table(report, event.moment, all);
  return memory + titled("Where it was allocated then", lines, SIZE_MAX) +
         titled("The largest blocks then", blocks, SIZE_MAX);
}

/// Each device's latest, unless it has been `told` with its finding.
std::string out_of_memory_text(const Job& job, const std::set<const report::OutOfMemory*>& told, bool all) {
  const std::size_t most = all ? SIZE_MAX : 3;
  std::string text;
  std::size_t count = 0;
  for (const ReportFile& report : job.reports) {
    for (const report::Device& device : report.devices) {
      if (device.out_of_memory.empty() || told.contains(&device.out_of_memory.back()) || ++count > most) continue;
      const report::OutOfMemory& event = device.out_of_memory.back();
      text += fmt::format("\n{}{}, {}\n", report::printable(process_label(report.process)),
                          event.recovered == true ? " got over this" : "", report::describe(event, report.stacks));
    }
  }
  return count > most ? text + fmt::format("\n{} more ran out of memory; --all shows them\n", count - most) : text;
}

}  // namespace

std::string cause_line(const Cause& cause, const Job& job) {
  const report::Finding& finding = *cause.example;
  const std::string who = job.reports.size() == 1
                              ? ""
                              : process_list(cause.processes) + (cause.processes.size() > 1 ? ", for example " : ", ");
  return report::printable(
      fmt::format("{} [{}]: {}{}", name_of(finding.severity), finding.kind, who, message_with_place(finding)));
}

std::string cause_text(const Cause& cause, const Job& job, std::size_t most) {
  const report::Finding& finding = *cause.example;
  const std::string who = job.reports.size() == 1 ? "" : process_label(cause.processes.front()->process) + ", ";
  return fmt::format("{} [{}]: {}{}\n{}", name_of(finding.severity), report::printable(finding.kind),
                     report::printable(who), report::describe(finding), indented_lines(spread_of(cause, job), most));
}

std::string job_text(const Job& job, bool all) {
  const std::size_t most = all ? SIZE_MAX : 16;
  std::string text = report::printable(headline(job)) + '\n' + indented_lines(caveats(job), SIZE_MAX);
  text += ledgers_text(job, all, most) + titled("Phases", phase_table(job), most);
  text += '\n' + tally(job) + '\n';
  std::set<const report::OutOfMemory*> told;
  for (std::size_t index = 0; const Cause& cause : job.causes) {
    if (all || (cause.example->is_urgent() && index < most)) {
      text += '\n' + cause_text(cause, job, most);
      const report::OutOfMemory* failure = failure_of(cause);
      if (failure != nullptr && told.insert(failure).second)
        text += moment_text(job, *cause.processes.front(), *failure, all);
    } else {
      text += (index <= most ? "\n" : "") + cause_line(cause, job) + '\n';
    }
    ++index;
  }
  text += out_of_memory_text(job, told, all);

  text += titled("GPUs", to_text(gpu_table(job), most) + indented_lines(bystander_sentences(job), most));
  text += titled("cudaMalloc", memory_table(job), most);
  for (const ReportFile& report : job.reports) {
    const std::string whose = job.reports.size() == 1 ? "" : " of " + process_label(report.process);
    if (job.reports.size() == 1 || all) text += titled("Threads" + whose, thread_table(report), most);
  }
  text += titled("Host memory", host_memory_table(job), most);
  return text + titled("Pool", indented_lines(health_sentences(job), most));
}

}  // namespace corral::cli
