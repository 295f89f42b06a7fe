#include "cli/page/process_sections.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/typed_text.hpp"
#include "cli/formats/formats.hpp"
#include "cli/job/holders.hpp"
#include "cli/job/savings.hpp"
#include "cli/job/sentences.hpp"
#include "cli/job/tables.hpp"
#include "cli/page/markup.hpp"
#include "report/out_of_memory.hpp"
#include "report/text.hpp"

namespace corral::cli {
namespace {

using report::format_bytes;
using report::Severity;

/// The first has rows that stand for several, and the second is without those.
std::string table_that_opens(const Table& brief, const Table& whole) {
  return to_html(brief) + (whole.rows == brief.rows ? "" : folded("more", "Every row", to_html(whole)));
}

std::string ledger_glossary(const report::Ledger& ledger) {
  std::vector<std::pair<std::string_view, std::string_view>> words{
      {"The peak", "the moment when the memory in use, caches apart, was highest"},
      {"Most ever", "each row's own highest"}};
  for (const report::EntryKindRow& row : report::entry_kinds) {
    const auto is_it = [&](const report::LedgerEntry& entry) { return entry.kind == row.key; };
    if (row.group == report::Group::unexplained || std::any_of(ledger.entries.begin(), ledger.entries.end(), is_it))
      words.emplace_back(row.label, row.meaning);
  }
  return glossary(words);
}

std::string ledger_cards(const DeviceLedger& one) {
  const report::Ledger& ledger = one.ledger;
  const std::string batch = batch_sentence(one);
  const Bytes full = std::max(ledger.peak_total_bytes, ledger.total_bytes);
  return "<div class=owners>" +
         card("What it is for", to_html(role_table(one, false)) + (batch.empty() ? "" : paragraphs({batch}, "faint"))) +
         card("Who has it" + group_keys({&one, 1}),
              ledger_bar("At the peak", ledger, report::Moment::peak, full) +
                  ledger_bar(one.end_label(), ledger, report::Moment::end, full) +
                  table_that_opens(ledger_table(one, false, false), ledger_table(one, false, true)) +
                  paragraphs(ledger_notes(one), "faint") + ledger_glossary(ledger)) +
         card("What would lower the peak, each alone", paragraphs(saving_sentences(one, SIZE_MAX), "saving")) +
         card("Where it was allocated",
              table_that_opens(holder_table(one, false, 10), holder_table(one, true, SIZE_MAX))) +
         card("The largest blocks at the peak", to_html(block_table(*one.report, one.device->peak, false))) +
         card("Memory that is not in those figures",
              table_that_opens(elsewhere_table(one, false), elsewhere_table(one, true))) +
         "</div>\n";
}

/// Only a chunk that is partly in use says what the tables do not.
std::string chunk_card(const DeviceLedger& one, Drawings& drawings) {
  std::vector<pool::ChunkView> mixed;
  std::size_t segments = 0;
  Bytes holes = 0;
  for (std::size_t index = 0; pool::ChunkView & chunk : chunks_beside_segments(*one.device)) {
    const bool is_segment = index++ < one.device->segments.size();
    Bytes unused = 0;
    for (const pool::BlockView& block : chunk.blocks) unused += block.state != pool::BlockState::live ? block.size : 0;
    if (unused == 0 || unused >= chunk.size) continue;
    holes += unused;
    segments += is_segment ? 1 : 0;
    mixed.push_back(std::move(chunk));
  }
  if (mixed.empty()) return "";
  const report::Omitted& omitted = one.report->omitted;
  return folded(
      "card chunks",
      fmt::format("Chunk map: {}, {} lies unused beside live blocks, in {}", lower_case(one.end_label()),
                  format_bytes(holes), report::counted(mixed.size(), "chunk")),
      paragraphs({fmt::format(
                     "A chunk is one allocation from the driver, which a pool cuts into blocks. It goes back only when "
                     "all of them are free. Those that are wholly used or wholly free are not drawn.{}",
                     omitted.chunks + omitted.blocks > 0 ? " The report had no room for some chunks or blocks." : "")},
                 "faint") +
          drawings.chunk_map(*one.report, mixed, segments),
      holes > one.ledger.total_bytes / 10);
}

/// Each in a box of its own, so that one which is too long for the window goes on under its start.
std::string indented_lines(std::string_view text) {
  std::string html;
  for (const std::string_view line : split(text, '\n'))
    html += line.empty() ? "" : "<span>" + escaped(line) + "</span>";
  return html;
}

/// `rest` folds away under the message.
std::string finding_card(Severity severity, std::string_view kind, std::string_view message, const std::string& rest) {
  return folded(fmt::format("card finding {}", name_of(severity)),
                fmt::format("<b class=badge>{}</b> {} <span class=faint>{}</span>", name_of(severity), escaped(message),
                            escaped(kind)),
                rest, severity > Severity::note);
}

std::string failure_body(const report::Report& report, const report::OutOfMemory& event) {
  const char* outcome = event.recovered == true    ? "The program got over it."
                        : event.recovered == false ? "The program did not get over it."
                                                   : "";
  const std::string lines = table_that_opens(holder_table(report, event.moment, false, 5),
                                             holder_table(report, event.moment, true, SIZE_MAX));
  // Without a moment, the record's own text has the largest lines and the advice.
  const std::string text = lines.empty() ? report::describe(event, report.stacks) : report::describe_memory(event);
  return paragraphs({fmt::format("{} {}", outcome, lines.empty() ? "" : event.advice)}, "spread") + "<pre>" +
         indented_lines(text.substr(std::min(text.find('\n'), text.size()))) + "</pre><div class=owners>" + lines +
         "</div>";
}

/// A finding's text has only its nearest frames, and cuts long names.
std::string whole_stack(const report::Finding& finding) {
  std::string text;
  for (const auto* frames : {&finding.stack, &finding.python_stack}) {
    for (const report::Frame& frame : *frames) {
      const std::string& path = frame.file.empty() ? frame.module : frame.file;
      text += report::printable(fmt::format("{}  {}{}", qualified_name(frame), path.substr(0, path.rfind('/') + 1),
                                            location_of(frame))) +
              '\n';
    }
  }
  return text.empty() ? "" : folded("more", "The whole stack", "<pre>" + indented_lines(text) + "</pre>");
}

std::string cause_card(const Cause& cause, const Job& job, const std::string& links) {
  const ReportFile& report = *cause.processes.front();
  const report::OutOfMemory* failure = failure_of(cause);
  report::Finding finding = *cause.example;
  if (failure != nullptr) finding.advice.clear();
  const std::string text =
      (job.reports.size() == 1 ? "" : process_label(report.process) + ", ") + report::describe(finding);
  const std::size_t first_end = std::min(text.find('\n'), text.size());
  const std::vector<std::string> spread = spread_of(cause, job);
  return finding_card(finding.severity, failure != nullptr ? finding.kind + ": " + failure->cause : finding.kind,
                      text.substr(0, first_end),
                      scrolling(paragraphs(spread, "spread"), spread.size() > 8) + links +
                          (failure != nullptr ? failure_body(report, *failure) : "") + "<pre>" +
                          indented_lines(text.substr(first_end)) + "</pre>" + whole_stack(finding));
}

/// Those that are no finding's.
std::string other_failures(const Job& process) {
  const ReportFile& report = process.reports.front();
  std::string html;
  for (const report::Device& device : report.devices) {
    for (const report::OutOfMemory& event : device.out_of_memory) {
      const auto tells = [&](const Cause& cause) { return failure_of(cause) == &event; };
      if (std::none_of(process.causes.begin(), process.causes.end(), tells))
        html += finding_card(event.recovered == false ? Severity::error : Severity::note, event.cause,
                             event.message + (event.recovered == true ? " It got over this." : ""),
                             failure_body(report, event));
    }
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

std::string pool_remarks(const report::Report& report) {
  std::vector<std::string> remarks;
  for (const report::Device& device : report.devices) {
    if (is_worth_a_remark(device) && !device.health.summary.empty())
      remarks.push_back(fmt::format("GPU {}: {} {}", device.ordinal, device.health.summary, device.health.advice));
  }
  return paragraphs(remarks, "remark");
}

}  // namespace

std::string group_keys(std::span<const DeviceLedger> ledgers) {
  std::string html;
  for (std::size_t group = 0; group < report::group_names.size(); ++group) {
    const auto has_some = [&](const DeviceLedger& one) {
      return report::sum_by_group(one.ledger, report::Moment::peak)[group] > 0 ||
             report::sum_by_group(one.ledger, report::Moment::end)[group] > 0;
    };
    if (std::any_of(ledgers.begin(), ledgers.end(), has_some))
      html += fmt::format("<span class='key {0}' title='{1}'>{0}</span>", report::group_names[group],
                          group > 1 ? escaped(beside_roles[group].meaning) : "in use");
  }
  return html;
}

std::string answer_section(const Job& job) {
  const std::vector<DeviceLedger> ledgers = ledgers_of(job);
  const report::Finding* gravest = job.causes.empty() ? nullptr : job.causes.front().example;
  const Bytes peak = ledgers.empty() ? 0 : largest_of(ledgers).ledger.peak_total_bytes;
  const bool is_grave =
      gravest != nullptr && (gravest->severity > Severity::note || (gravest->trend && gravest->bytes > peak / 10));
  std::vector<std::string> sentences;
  if (is_grave) {
    const std::string who = job.reports.size() == 1 ? "" : "In " + process_list(job.causes.front().processes) + ", ";
    std::string message = who + message_with_place(*gravest);
    message.front() = static_cast<char>(std::toupper(static_cast<unsigned char>(message.front())));
    sentences = {message, gravest->advice};
  }
  if (!ledgers.empty()) {
    const DeviceLedger& one = largest_of(ledgers);
    const std::string roles = report::describe_roles(one.device->peak);
    if (!is_grave) {
      sentences.push_back(fmt::format(
          "{} was {} of the GPU's {}{} {}.",
          job.reports.size() == 1 ? "The peak" : "The highest peak, of " + process_label(one.report->process) + ",",
          format_bytes(one.ledger.peak_total_bytes), format_bytes(one.device->total_bytes),
          roles.empty() ? ":" : ", with",
          roles.empty() ? report::describe_groups(one.ledger, report::Moment::peak) : roles));
    }
    for (const Saving& saving : savings_of(one)) {
      sentences.push_back(fmt::format("To lower the peak by about {}: {}", format_bytes(saving.bytes), saving.advice));
      break;
    }
  }
  std::erase(sentences, "");
  return sentences.empty()
             ? ""
             : fmt::format("<section class='card answer {}'>{}</section>\n",
                           name_of(is_grave ? gravest->severity : Severity::note), paragraphs(sentences, "said"));
}

std::string findings_section(const Job& job, std::string_view id,
                             const std::function<std::string(const Cause&)>& links) {
  std::string html = fmt::format("<h2 id={} class=findings>{}</h2>\n", id, escaped(tally(job)));
  for (const Cause& cause : job.causes) html += cause_card(cause, job, links ? links(cause) : "");
  return job.reports.size() == 1 ? html + other_failures(job) : html;
}

std::string process_sections(const Job& process, Drawings& drawings, std::string_view id_of_findings) {
  std::vector<DeviceLedger> ledgers = ledgers_of(process);
  std::stable_sort(ledgers.begin(), ledgers.end(), [](const auto& one, const auto& other) {
    return one.ledger.peak_total_bytes > other.ledger.peak_total_bytes;
  });
  std::string html, findings = findings_section(process, id_of_findings, {});
  for (const DeviceLedger& one : ledgers) {
    html += fmt::format("<h2>GPU {}: {} <span class=faint>{}</span></h2>\n", one.device->ordinal,
                        escaped(ledger_headline(one)), escaped(one.device->name));
    html += drawings.explorer(one) + findings;
    html +=
        (std::exchange(findings, "").empty() ? "" : fmt::format("<h2>GPU {} in figures</h2>\n", one.device->ordinal)) +
        ledger_cards(one);
    html += chunk_card(one, drawings);
  }
  const ReportFile& report = process.reports.front();
  const std::string threads = thread_matrix(report);
  return html + findings +
         card("Threads by device",
              threads.empty() ? ""
                              : threads + glossary({{"by default", "the thread had not called cudaSetDevice"},
                                                    {"stray", "a use of a GPU that the program did not mean"}})) +
         card("corral's pool, which serves cudaMalloc from freed memory", pool_remarks(report));
}

}  // namespace corral::cli
