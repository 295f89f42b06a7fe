#include "cli/formats/formats.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "cli/formats/markup.hpp"
#include "cli/formats/page_style.hpp"
#include "cli/job/sentences.hpp"
#include "cli/job/tables.hpp"
#include "report/out_of_memory.hpp"
#include "report/text.hpp"

namespace corral::cli {
namespace {

constexpr std::size_t most_processes_in_detail = 32;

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

std::string group_keys() {
  std::string html;
  for (const std::string_view name : report::group_names) html += fmt::format("<span class='key {0}'>{0}</span>", name);
  return html;
}

std::string ledger_section(const DeviceLedger& one) {
  const report::Ledger& ledger = one.ledger();
  return fmt::format("<h2>GPU {}: {}</h2>\n", one.device->ordinal, escaped(ledger_headline(one))) +
         card("Who has it" + group_keys(),
              ledger_bar("At the peak", ledger, report::Moment::peak, ledger.peak_total_bytes) +
                  ledger_bar(one.end_label(), ledger, report::Moment::end, ledger.peak_total_bytes) +
                  to_html(ledger_table(one, false, false)) + paragraphs(ledger_notes(one), "faint")) +
         card("Where it was allocated", to_html(site_table(one, false)));
}

std::string ledgers_section(const Job& job) {
  constexpr std::size_t most = 1024;
  std::vector<DeviceLedger> ledgers = ledgers_of(job);
  std::string html;
  if (job.reports.size() == 1 || ledgers.empty()) {
    std::stable_sort(ledgers.begin(), ledgers.end(), [](const auto& one, const auto& other) {
      return one.ledger().peak_total_bytes > other.ledger().peak_total_bytes;
    });
    for (const DeviceLedger& one : ledgers) html += ledger_section(one);
    return html;
  }
  const Bytes full = largest_of(ledgers).ledger().peak_total_bytes;
  for (const DeviceLedger& one : ledgers) {
    html += ledger_bar(fmt::format("{}, GPU {}", process_label(one.report->process), one.device->ordinal), one.ledger(),
                       report::Moment::peak, full);
  }
  return "<h2>GPU memory, each at its peak</h2>\n" +
         card("Who has it" + group_keys(), "<div class=scroll tabindex=0>" + html + "</div>") +
         card("In figures", to_html(side_by_side_table(ledgers, false, most)));
}

/// The first line of `text` heads the card, and the rest folds away under it.
std::string finding_card(report::Severity severity, std::string_view kind, std::string_view text,
                         const std::vector<std::string>& spread) {
  const std::size_t first_end = std::min(text.find('\n'), text.size());
  return fmt::format(
      "<details class='card finding {0}'{1}><summary><b class=badge>{0}</b> {2} <span class=faint>{3}</span></summary>"
      "<div class=scroll>{4}</div><pre>{5}</pre></details>\n",
      name_of(severity), severity == report::Severity::note ? "" : " open", escaped(text.substr(0, first_end)),
      escaped(kind), paragraphs(spread, "spread"), escaped(text.substr(first_end)));
}

std::string findings_section(const Job& job) {
  std::string html = fmt::format("<h2>{}</h2>\n", escaped(tally(job)));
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
  std::string html = "<div class=scroll><table class=matrix><tr><th>Thread</th>";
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
  return html + "</tr></table></div>\n";
}

std::string device_section(const report::Report& report, const report::Device& device) {
  if (device.stats.allocation.all.allocated == 0 && device.out_of_memory.empty()) return "";
  std::string html =
      fmt::format("<h2>cudaMalloc on GPU {} <span class=faint>{}</span></h2>\n<p>{} {}</p>", device.ordinal,
                  escaped(device.name), escaped(device.health.summary), escaped(device.health.advice));
  for (const report::OutOfMemory& event : device.out_of_memory) {
    html += finding_card(event.recovered == true ? report::Severity::note : report::Severity::error,
                         event.cause.empty() ? event.verdict : event.cause, report::describe(event, report.stacks), {});
  }
  html += side_by_side(
      card("Memory over time" + keys({{"live", "requested"}, {"reserved", "reserved"}}),
           timeline_chart(report, device)) +
      card("Chunks at the end, to scale" +
               keys({{"live", "live"}, {"free", "free"}, {"pending", "pending"}, {"withheld", "withheld"}}),
           chunk_chart(report, device)));
  if (device.ledger) return html;  // Its sites say more.
  return html + card("Holders at the peak", to_html(holder_table(report, device.peak_holders))) +
         card("Holders at the end", to_html(holder_table(report, device.holders)));
}

std::string process_section(const report::Report& report) {
  std::string html = card("Threads by device", thread_matrix(report));
  std::multimap<Bytes, const report::Device*, std::greater<>> largest_first;
  for (const report::Device& device : report.devices)
    largest_first.emplace(device.stats.reserved_bytes.all.peak, &device);
  for (const auto& [peak, device] : largest_first) html += device_section(report, *device);
  return html;
}

/// Those with the gravest findings come first, and the first is unfolded.
std::string process_sections(const Job& job) {
  if (job.reports.size() == 1) return process_section(job.reports.front());
  Processes chosen;
  const auto choose = [&](const ReportFile* report) {
    if (chosen.size() < most_processes_in_detail && std::count(chosen.begin(), chosen.end(), report) == 0) {
      chosen.push_back(report);
    }
  };
  for (const Cause& cause : job.causes) choose(cause.processes.front());
  for (const ReportFile& report : job.reports) choose(&report);

  std::string html;
  for (const ReportFile* report : chosen) {
    const std::string body = ledgers_section(Job({report, 1})) + process_section(*report);
    html +=
        fmt::format("<details{}><summary class=process>{} <span class=faint>{}</span></summary>\n{}</details>\n",
                    html.empty() ? " open" : "", escaped(process_label(report->process)), escaped(report->path), body);
  }
  if (chosen.size() == job.reports.size()) return html;
  return html + fmt::format("<p class=faint>For the detail of the other {}, run corral html on their reports.</p>",
                            job.reports.size() - chosen.size());
}

std::string totals_section(const Job& job) {
  return "<h2>Totals</h2>\n" + card("GPUs", to_html(gpu_table(job)) + paragraphs(bystander_sentences(job), "spread")) +
         card("cudaMalloc", to_html(memory_table(job))) + card("Host memory", to_html(host_memory_table(job)));
}

}  // namespace

std::string job_page(const Job& job, const std::vector<std::string>& unusable) {
  std::vector<std::string> notes = caveats(job);
  for (const std::string& path : unusable) notes.push_back(path + " could not be used, and is left out.");
  const std::string details = process_sections(job);
  const std::string totals = totals_section(job);
  return fmt::format(R"(<!DOCTYPE html>
<html lang=en>
<meta charset=utf-8>
<meta name=viewport content="width=device-width, initial-scale=1">
<meta http-equiv=Content-Security-Policy content="default-src 'none'; style-src 'unsafe-inline'">
<title>corral: {0}</title>
<style>{1}</style>
<h1>{0}</h1>
{2}{3}{4}<p class=faint>Made by corral {5}</p>
</html>
)",
                     escaped(headline(job)), page_style, paragraphs(notes, "caveat"),
                     ledgers_section(job) + findings_section(job),
                     job.reports.size() == 1 ? details + totals : totals + details, CORRAL_VERSION);
}

}  // namespace corral::cli
