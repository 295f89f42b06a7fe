#include <fmt/format.h>

#include <algorithm>

#include "cli/job/holders.hpp"
#include "cli/job/sentences.hpp"
#include "cli/job/tables.hpp"
#include "cli/page/markup.hpp"
#include "cli/page/page.hpp"
#include "cli/page/process_sections.hpp"
#include "report/text.hpp"

namespace corral::cli {
namespace {

/// The processes of a job of several, each with details that a link leads to.
class Ranks {
 public:
  explicit Ranks(const Job& job) : job_(job), gravest_(job.reports.size()) {
    for (const Cause& cause : job.causes) {
      for (const ReportFile* report : cause.processes) {
        auto& gravest = gravest_[index_of(report)];
        if (cause.example->is_urgent())
          gravest = std::max<std::optional<report::Severity>>(gravest, cause.example->severity);
      }
    }
  }

  std::string links(const Cause& cause) const {
    std::vector<std::string> links;
    links.reserve(cause.processes.size());
    for (const ReportFile* report : cause.processes) links.push_back(link(report, ""));
    return scrolling(fmt::format("<p class=ranks>Details: {}</p>", fmt::join(links, ", ")), false);
  }

  std::string bars() const {
    constexpr std::size_t most_in_one_column = 12;
    const std::vector<DeviceLedger> ledgers = ledgers_of(job_);
    if (ledgers.empty()) return "";
    const Bytes full = largest_of(ledgers).ledger.peak_total_bytes;
    std::string bars;
    for (const DeviceLedger& one : ledgers) {
      bars += ledger_bar(link(one.report, fmt::format(", GPU {}", one.device->ordinal)) + badge(one.report, true),
                         one.ledger, report::Moment::peak, full);
    }
    const bool are_many = ledgers.size() > most_in_one_column;
    return card("GPU memory, each at its peak" + group_keys(ledgers),
                are_many ? "<div class=many>" + bars + "</div>" : bars) +
           folded("card", "In figures", to_html(side_by_side_table(ledgers, false, SIZE_MAX)));
  }

  /// Those with the gravest findings come first, and then the largest. Only the first is open.
  ///
  /// A browser that runs script takes what is in `noscript` for text, so a rank costs it nothing until it is opened.
  std::string details(Drawings& drawings) const {
    const std::vector<DeviceLedger> ledgers = ledgers_of(job_);
    const ReportFile* largest = ledgers.empty() ? nullptr : largest_of(ledgers).report;
    Processes order;
    for (const ReportFile& report : job_.reports) order.push_back(&report);
    std::stable_sort(order.begin(), order.end(), [&](const ReportFile* one, const ReportFile* other) {
      return std::pair(gravest_[index_of(one)], one == largest) >
             std::pair(gravest_[index_of(other)], other == largest);
    });
    std::string html = "<h2 id=processes>Processes</h2>\n";
    for (const ReportFile* report : order) {
      const std::size_t index = index_of(report);
      html += fmt::format(
          "<div>{}</div>",
          folded("process",
                 fmt::format("<span id=process-{}>{}</span> {} <span class=faint>{}</span>", index,
                             escaped(process_label(report->process)), badge(report, false), escaped(report->path)),
                 "<noscript>" + process_sections(Job({report, 1}), drawings, fmt::format("findings-{}", index)) +
                     "</noscript>",
                 report == order.front()));
    }
    return html;
  }

 private:
  std::size_t index_of(const ReportFile* report) const { return report - job_.reports.data(); }

  std::string link(const ReportFile* report, std::string_view more) const {
    return fmt::format("<a href=#process-{}>{}{}</a>", index_of(report), escaped(process_label(report->process)), more);
  }

  std::string badge(const ReportFile* report, bool is_brief) const {
    const auto gravest = gravest_[index_of(report)];
    return gravest ? fmt::format("<b class='badge {0}' title='has a finding: {0}'>{1}</b>", name_of(*gravest),
                                 is_brief ? "!" : name_of(*gravest))
                   : "";
  }

  const Job& job_;
  std::vector<std::optional<report::Severity>> gravest_;
};

std::string totals_section(const Job& job) {
  const std::string allocations = to_html(memory_table(job));
  return "<h2 id=totals>Totals</h2>\n" + card("Phases", to_html(phase_table(job))) +
         card(
             "GPUs",
             to_html(gpu_table(job)) + paragraphs(bystander_sentences(job), "spread") +
                 glossary(
                     {{"Sum of highs",
                       "each process's highest total on that GPU, added up, though they may not have been at once"}})) +
         card("cudaMalloc",
              allocations.empty()
                  ? ""
                  : allocations +
                        glossary({{"Requested", "what the program asked for"},
                                  {"Reserved", "what the driver gave for it, with rounding and corral's pool"},
                                  {"Outside the pool", "other kinds of allocation, which the driver serves itself"}})) +
         card("Host memory", to_html(host_memory_table(job)));
}

/// Says on the first screen whether anything was found.
std::string navigation(const Job& job) {
  const report::Severity gravest = job.causes.empty() ? report::Severity::note : job.causes.front().example->severity;
  return fmt::format("<nav><a class='badge {}' href=#findings>{}</a>{}<a href=#totals>Totals</a></nav>\n",
                     name_of(gravest), escaped(tally(job)),
                     job.reports.size() == 1 ? "" : "<a href=#processes>Processes</a>");
}

}  // namespace

std::string job_page(const Job& job, const std::vector<std::string>& unusable) {
  std::vector<std::string> notes = caveats(job);
  for (const std::string& path : unusable) notes.push_back(path + " could not be used, and is left out.");
  Drawings drawings;
  std::string body = paragraphs(notes, "caveat") + navigation(job) + answer_section(job);
  if (job.reports.size() == 1) {
    body += process_sections(job, drawings, "findings");
  } else {
    const Ranks ranks(job);
    body += ranks.bars() + findings_section(job, "findings", std::bind_front(&Ranks::links, &ranks)) +
            ranks.details(drawings);
  }
  body += totals_section(job);
  return whole_page(headline(job), body, drawings.stacks());
}

}  // namespace corral::cli
