#include <fmt/format.h>

#include "cli/job/sentences.hpp"
#include "cli/page/markup.hpp"
#include "cli/page/page.hpp"
#include "cli/page/process_sections.hpp"
#include "report/text.hpp"

namespace corral::cli {
namespace {

Bytes sum_of_peaks(std::span<const DeviceLedger> ledgers) {
  Bytes sum = 0;
  for (const DeviceLedger& one : ledgers) sum += one.ledger.peak_total_bytes;
  return sum;
}

std::string one_side(std::string_view name, const std::vector<DeviceLedger>& ledgers, Bytes scale, Drawings& drawings) {
  std::string html = fmt::format("<div class=side><h2>{}</h2>", name);
  if (ledgers.empty()) return html + "</div>";
  const DeviceLedger& one = largest_of(ledgers);
  const std::string whose =
      ledgers.size() > 1 ? fmt::format("The largest is {}, ", process_label(one.report->process)) : "";
  return html + paragraphs({fmt::format("{}GPU {}: {}", whose, one.device->ordinal, ledger_headline(one))}, "faint") +
         drawings.explorer(one, scale) + "</div>";
}

}  // namespace

std::string diff_page(const Job& before, const Job& after, std::span<const Table> changes) {
  using report::format_bytes;
  const std::vector<DeviceLedger> earlier = ledgers_of(before), later = ledgers_of(after);
  const Bytes was = sum_of_peaks(earlier), is = sum_of_peaks(later);
  const char* subject = earlier.size() > 1 || later.size() > 1 ? "The sum of the peaks" : "The peak";
  const std::string answer =
      was == is ? fmt::format("{} stayed at {}.", subject, format_bytes(is))
                : fmt::format("{} {} by {}, from {} to {}.", subject, is > was ? "rose" : "fell",
                              format_bytes(is > was ? is - was : was - is), format_bytes(was), format_bytes(is));
  Bytes scale = 0;
  for (const auto* ledgers : {&earlier, &later})
    scale = std::max(scale, ledgers->empty() ? 0 : largest_of(*ledgers).device->ledger.peak_total_bytes);
  Drawings drawings;
  std::string body = fmt::format(
      "<section class='card answer note'>{}</section>\n",
      paragraphs({answer}, "said") + paragraphs({fmt::format("Before: {}. {}.", headline(before), tally(before)),
                                                 fmt::format("After: {}. {}.", headline(after), tally(after))},
                                                "faint"));
  body += drawings.difference(earlier, later);
  body += "<div class=pair>" + one_side("Before", earlier, scale, drawings);
  body += one_side("After", later, scale, drawings) + "</div>\n";
  for (const Table& table : changes) body += "<section class=card>" + to_html(table) + "</section>\n";
  return whole_page("Two runs", body, drawings.stacks());
}

}  // namespace corral::cli
