#include "cli/formats/formats.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/typed_text.hpp"
#include "cli/formats/markup.hpp"
#include "cli/formats/page_style.hpp"
#include "cli/job/holders.hpp"
#include "cli/job/savings.hpp"
#include "cli/job/sentences.hpp"
#include "cli/job/tables.hpp"
#include "report/out_of_memory.hpp"
#include "report/text.hpp"

namespace corral::cli {
namespace {

constexpr std::size_t most_processes_in_detail = 64;

/// Both arguments are markup already. Nothing for an empty body.
std::string card(std::string_view title, const std::string& body) {
  return body.empty() ? "" : fmt::format("<section class=card><h3>{}</h3>\n{}</section>\n", title, body);
}

std::string side_by_side(const std::string& cards) { return "<div class=pair>" + cards + "</div>\n"; }

std::string keys(std::initializer_list<std::pair<const char*, const char*>> classes_and_names) {
  std::string html;
  for (const auto& [css_class, name] : classes_and_names)
    html += fmt::format("<span class='key {}'>{}</span>", css_class, name);
  return html;
}

/// Of the groups that have any memory.
std::string group_keys(std::span<const DeviceLedger> ledgers) {
  std::string html;
  for (std::size_t group = 0; group < report::group_names.size(); ++group) {
    const auto has_some = [&](const DeviceLedger& one) {
      return report::sum_by_group(one.ledger, report::Moment::peak)[group] > 0 ||
             report::sum_by_group(one.ledger, report::Moment::end)[group] > 0;
    };
    if (std::any_of(ledgers.begin(), ledgers.end(), has_some))
      html += fmt::format("<span class='key {0}'>{0}</span>", report::group_names[group]);
  }
  return html;
}

std::string ledger_section(const DeviceLedger& one) {
  const report::Ledger& ledger = one.ledger;
  const Table roles = role_table(one, false);
  const std::vector<std::string> savings = saving_sentences(one, 3);
  const std::string batch = batch_sentence(one);
  return fmt::format(
      "<h2>GPU {}: {}</h2>\n<div class=owners>{}{}{}{}</div>\n", one.device->ordinal, escaped(ledger_headline(one)),
      roles.rows.empty() ? ""
                         : card("What it is for", to_html(roles) + (batch.empty() ? "" : paragraphs({batch}, "faint"))),
      savings.empty() ? "" : card("What would lower the peak, each alone", paragraphs(savings, "saving")),
      card("Who has it" + group_keys({&one, 1}),
           ledger_bar("At the peak", ledger, report::Moment::peak, ledger.peak_total_bytes) +
               ledger_bar(one.end_label(), ledger, report::Moment::end, ledger.peak_total_bytes) +
               to_html(ledger_table(one, false, false)) + paragraphs(ledger_notes(one), "faint")),
      card("Where it was allocated", to_html(holder_table(one, false, 10)) + to_html(elsewhere_table(one, false))));
}

/// `between` follows the largest.
std::string ledger_sections(const ReportFile& report, std::string between) {
  std::vector<DeviceLedger> ledgers = ledgers_of(Job({&report, 1}));
  std::stable_sort(ledgers.begin(), ledgers.end(), [](const auto& one, const auto& other) {
    return one.ledger.peak_total_bytes > other.ledger.peak_total_bytes;
  });
  std::string html;
  for (const DeviceLedger& one : ledgers) html += ledger_section(one) + std::exchange(between, "");
  return html + between;
}

/// Those with the gravest findings first, and then the largest.
Processes processes_in_detail(const Job& job) {
  Processes chosen;
  const auto choose = [&](const ReportFile* report) {
    if (chosen.size() < most_processes_in_detail && std::count(chosen.begin(), chosen.end(), report) == 0) {
      chosen.push_back(report);
    }
  };
  for (const Cause& cause : job.causes) choose(cause.processes.front());
  if (const std::vector<DeviceLedger> ledgers = ledgers_of(job); !ledgers.empty()) choose(largest_of(ledgers).report);
  for (const ReportFile& report : job.reports) choose(&report);
  return chosen;
}

/// A bar for each ledger, which leads to its process if that is among the `detailed`.
std::string job_ledgers_section(const Job& job, const Processes& detailed) {
  constexpr std::size_t most = 1024, most_in_one_column = 12;
  const std::vector<DeviceLedger> ledgers = ledgers_of(job);
  if (ledgers.empty()) return "";
  const auto label_of = [&](const DeviceLedger& one) {
    const std::string label =
        fmt::format("{}, GPU {}", escaped(process_label(one.report->process)), one.device->ordinal);
    const auto place = std::find(detailed.begin(), detailed.end(), one.report);
    return place == detailed.end() ? label : fmt::format("<a href=#process-{}>{}</a>", place - detailed.begin(), label);
  };
  const DeviceLedger& largest = largest_of(ledgers);
  const Bytes full = largest.ledger.peak_total_bytes;
  std::string bars;
  for (const DeviceLedger& one : ledgers) bars += ledger_bar(label_of(one), one.ledger, report::Moment::peak, full);
  const bool are_many = ledgers.size() > most_in_one_column;
  return fmt::format(
      "<h2>GPU memory, each at its peak</h2>\n<p>The largest is {}: {}.</p>\n{}"
      "<details class=card{}><summary>In figures</summary>{}</details>\n",
      label_of(largest), escaped(report::describe_groups(largest.ledger, report::Moment::peak)),
      card("Who has it" + group_keys(ledgers), are_many ? "<div class=many>" + bars + "</div>" : bars),
      are_many ? "" : " open", to_html(side_by_side_table(ledgers, false, most)));
}

/// Each in a box of its own, so that one which is too long for the window goes on under its start.
std::string indented_lines(std::string_view text) {
  std::string html;
  for (const std::string_view line : split(text, '\n'))
    html += line.empty() ? "" : "<span>" + escaped(line) + "</span>";
  return html;
}

/// The first line of `text` heads the card, and the rest folds away under it.
std::string finding_card(report::Severity severity, std::string_view kind, std::string_view text,
                         const std::vector<std::string>& spread) {
  const std::size_t first_end = std::min(text.find('\n'), text.size());
  return fmt::format(
      "<details class='card finding {0}'{1}><summary><b class=badge>{0}</b> {2} <span class=faint>{3}</span></summary>"
      "{4}<pre>{5}</pre></details>\n",
      name_of(severity), severity == report::Severity::note ? "" : " open", escaped(text.substr(0, first_end)),
      escaped(kind), scrolling(paragraphs(spread, "spread"), spread.size() > 8),
      indented_lines(text.substr(first_end)));
}

std::string findings_section(const Job& job) {
  std::string html = fmt::format("<h2 id=findings>{}</h2>\n", escaped(tally(job)));
  for (const Cause& cause : job.causes) {
    const report::Finding& finding = *cause.example;
    const std::string who = job.reports.size() == 1 ? "" : process_label(cause.processes.front()->process) + ", ";
    html += finding_card(finding.severity, finding.kind, who + report::describe(finding), spread_of(cause, job));
  }
  return html;
}

std::string thread_matrix(const report::Report& report) {
  const std::vector<ThreadUse> threads = thread_uses(report);
  if (threads.empty()) return "";
  std::set<int> ordinals;
  for (const ThreadUse& thread : threads) {
    for (const auto& [ordinal, use] : thread.devices) ordinals.insert(ordinal);
  }
  std::string html = "<table class=matrix><tr><th>Thread</th>";
  for (const int ordinal : ordinals) html += fmt::format("<th>GPU {}</th>", ordinal);
  for (const ThreadUse& thread : threads) {
    html += fmt::format("</tr>\n<tr><td>{}</td>", escaped(thread.label));
    for (const int ordinal : ordinals) {
      const auto found = thread.devices.find(ordinal);
      if (found == thread.devices.end()) {
        html += "<td></td>";
      } else if (const DeviceUse& use = found->second; use.stray) {
        html += fmt::format("<td class={}>stray: {}</td>", name_of(*use.stray), describe(use));
      } else {
        html += fmt::format("<td>{}</td>", describe(use));
      }
    }
  }
  return scrolling(html + "</tr></table>", threads.size() > 12);
}

std::string device_section(const report::Report& report, const report::Device& device) {
  const auto is_live = [](const report::History::Series& row) {
    return report::entry_kind_named(row.kind).group <= report::Group::allocations;
  };
  if (std::none_of(device.history.rows.begin(), device.history.rows.end(), is_live) && device.out_of_memory.empty())
    return "";
  std::string html = fmt::format("<h2>GPU {} <span class=faint>{}</span></h2>\n", device.ordinal, escaped(device.name));
  if (is_worth_a_remark(device))
    html += fmt::format("<p>{} {}</p>", escaped(device.health.summary), escaped(device.health.advice));
  for (const report::OutOfMemory& event : device.out_of_memory) {
    html += finding_card(event.recovered == true ? report::Severity::note : report::Severity::error, event.cause,
                         report::describe(event, report.stacks), {});
  }
  return html +
         side_by_side(
             card("Memory over time" + keys({{"live", device.peak.estimated ? "requested of cudaMalloc" : "in use"},
                                             {"reserved", device.peak.estimated ? "reserved" : "held in all"}}),
                  history_chart(report, device)) +
             card("Chunks at the end, to scale" +
                      keys({{"live", "live"}, {"free", "free"}, {"pending", "pending"}, {"withheld", "withheld"}}),
                  uses_cuda_malloc(device) ? chunk_chart(report, device) : ""));
}

std::string process_section(const report::Report& report) {
  std::string html = card("Threads by device", thread_matrix(report));
  std::multimap<Bytes, const report::Device*, std::greater<>> largest_first;
  for (const report::Device& device : report.devices)
    largest_first.emplace(device.stats.reserved_bytes.all.peak, &device);
  for (const auto& [peak, device] : largest_first) html += device_section(report, *device);
  return html;
}

/// The first is unfolded.
std::string process_sections(const Job& job, const Processes& chosen) {
  std::string html = "<h2 id=processes>Processes</h2>\n";
  for (std::size_t index = 0; index < chosen.size(); ++index) {
    const ReportFile& report = *chosen[index];
    // A link unfolds the details only if it leads to something inside them.
    html += fmt::format(
        "<details{}><summary class=process>{} <span class=faint>{}</span></summary>\n<div "
        "id=process-{}>{}</div></details>\n",
        index == 0 ? " open" : "", escaped(process_label(report.process)), escaped(report.path), index,
        ledger_sections(report, "") + process_section(report));
  }
  if (chosen.size() == job.reports.size()) return html;
  return html + fmt::format("<p class=faint>For the detail of the other {}, run corral html on their reports.</p>",
                            job.reports.size() - chosen.size());
}

std::string totals_section(const Job& job) {
  return "<h2 id=totals>Totals</h2>\n" + card("Phases", to_html(phase_table(job))) +
         card("GPUs", to_html(gpu_table(job)) + paragraphs(bystander_sentences(job), "spread")) +
         card("cudaMalloc", to_html(memory_table(job))) + card("Host memory", to_html(host_memory_table(job)));
}

std::string sections(const Job& job) {
  const ReportFile& first = job.reports.front();
  if (job.reports.size() == 1) {
    return ledger_sections(first, findings_section(job)) + "<h2 id=processes>Threads</h2>\n" + process_section(first) +
           totals_section(job);
  }
  const Processes detailed = processes_in_detail(job);
  return job_ledgers_section(job, detailed) + findings_section(job) + totals_section(job) +
         process_sections(job, detailed);
}

/// Says on the first screen whether anything was found.
std::string navigation(const Job& job) {
  const report::Severity gravest = job.causes.empty() ? report::Severity::note : job.causes.front().example->severity;
  return fmt::format(
      "<nav><a class='badge {}' href=#findings>{}</a><a href=#processes>{}</a><a href=#totals>Totals</a></nav>\n",
      name_of(gravest), escaped(tally(job)), job.reports.size() == 1 ? "Threads" : "Processes");
}

}  // namespace

std::string job_page(const Job& job, const std::vector<std::string>& unusable) {
  std::vector<std::string> notes = caveats(job);
  for (const std::string& path : unusable) notes.push_back(path + " could not be used, and is left out.");
  return fmt::format(R"(<!DOCTYPE html>
<html lang=en>
<meta charset=utf-8>
<meta name=viewport content="width=device-width, initial-scale=1">
<meta http-equiv=Content-Security-Policy content="default-src 'none'; style-src 'unsafe-inline'">
<title>corral: {0}</title>
<style>{1}</style>
<h1>{0}</h1>
{2}{3}<main>{4}</main>
<p class=faint>Made by corral {5}</p>
</html>
)",
                     escaped(headline(job)), page_style, paragraphs(notes, "caveat"), navigation(job), sections(job),
                     CORRAL_VERSION);
}

}  // namespace corral::cli
