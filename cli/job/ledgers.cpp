#include "cli/job/ledgers.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "base/typed_text.hpp"
#include "cli/job/sentences.hpp"
#include "report/text.hpp"

namespace corral::cli {
namespace {

using report::format_bytes;
using report::Moment;

std::string row_label(const report::LedgerEntry& entry) {
  const report::EntryKindRow kind = report::entry_kind_named(entry.kind);
  const bool counts_handles = kind.group == report::Group::driver && entry.count > 1;
  return counts_handles ? fmt::format("{} ({})", kind.label, entry.count) : std::string(kind.label);
}

bool is_larger(const DeviceLedger& one, const DeviceLedger& other) {
  return one.ledger.peak_total_bytes > other.ledger.peak_total_bytes;
}

}  // namespace

std::vector<DeviceLedger> ledgers_of(const Job& job) {
  std::vector<DeviceLedger> ledgers;
  for (const ReportFile& report : job.reports) {
    for (const report::Device& device : report.devices) {
      if (device.ledger.peak_total_bytes > 0) ledgers.push_back({&report, &device});
    }
  }
  return ledgers;
}

const DeviceLedger& largest_of(const std::vector<DeviceLedger>& ledgers) {
  return *std::min_element(ledgers.begin(), ledgers.end(), is_larger);
}

std::string ledger_headline(const DeviceLedger& one) {
  const report::Ledger& ledger = one.ledger;
  return fmt::format("{} at the peak and {} {}, {}", format_bytes(ledger.peak_total_bytes),
                     format_bytes(ledger.total_bytes), lower_case(one.end_label()),
                     one.device->spill ? "with what lay on the host"
                     : ledger.measured ? "as nvidia-smi counts it"
                                       : "an estimate");
}

std::string text_bar(Bytes size, Bytes full, std::size_t width) {
  constexpr std::array eighths{"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"};
  const auto length =
      static_cast<std::size_t>(std::lround(std::min(share(size, full), 1.0) * 8 * static_cast<double>(width)));
  std::string bar;
  for (std::size_t block = 0; block < length / 8; ++block) bar += "█";
  return bar + eighths[length % 8];
}

Table ledger_table(const DeviceLedger& one, bool bars, bool all) {
  constexpr std::size_t bar_width = 12;
  const report::Ledger& ledger = one.ledger;
  Bytes longest = std::max<std::int64_t>({ledger.unexplained_at_peak, ledger.unexplained_bytes, 0});
  for (const report::LedgerEntry& entry : ledger.entries)
    longest = std::max({longest, entry.bytes, entry.bytes_at_peak});

  Table table{{"What", "Library", ">At the peak", "", std::string(">") + one.end_label(), "", ">Most ever"}};
  const auto add = [&](std::string what, std::string library, std::int64_t at_peak, std::int64_t at_end,
                       std::string most, std::string_view colour) {
    const auto bar = [&](std::int64_t bytes) {
      return bars ? text_bar(std::max<std::int64_t>(bytes, 0), longest, bar_width) : "";
    };
    table.rows.push_back({std::move(what), std::move(library), report::format_signed_bytes(at_peak), bar(at_peak),
                          report::format_signed_bytes(at_end), bar(at_end), std::move(most)});
    table.colours.push_back(colour);
  };
  const auto add_entry = [&](const report::LedgerEntry& entry) {
    add(row_label(entry), entry.library, static_cast<std::int64_t>(entry.bytes_at_peak),
        static_cast<std::int64_t>(entry.bytes), format_bytes(entry.peak_bytes),
        report::group_names[static_cast<std::size_t>(report::entry_kind_named(entry.kind).group)]);
  };
  std::vector<report::LedgerEntry> small;
  for (const report::LedgerEntry& entry : ledger.entries) {
    if (entry.peak_bytes == 0) continue;
    // Without its blocks beside it, a pool that has taken most of the GPU would look empty.
    all || entry.kind == row_of(report::EntryKind::block).key || entry.peak_bytes > ledger.peak_total_bytes / 200
        ? add_entry(entry)
        : small.push_back(entry);
  }
  if (small.size() == 1) add_entry(small.front());
  if (small.size() > 1) {
    report::LedgerEntry rest;
    for (const report::LedgerEntry& entry : small) {
      rest.bytes += entry.bytes;
      rest.bytes_at_peak += entry.bytes_at_peak;
    }
    add(fmt::format("{} small entries", small.size()), "", static_cast<std::int64_t>(rest.bytes_at_peak),
        static_cast<std::int64_t>(rest.bytes), "", "");
  }
  if (ledger.measured || ledger.unexplained_bytes != 0)
    add("unexplained", "", ledger.unexplained_at_peak, ledger.unexplained_bytes, "", report::group_names.back());
  return table;
}

Table role_table(const DeviceLedger& one, bool bars) {
  struct Row {
    std::string_view label, meaning;
    std::array<Bytes, 2> bytes{};
  };
  constexpr std::size_t first_group = report::roles.size();
  std::vector<Row> rows;
  rows.reserve(first_group + report::group_names.size());
  for (const report::RoleRow& role : report::roles) rows.push_back({role.label, role.meaning});
  for (const GroupWords& group : beside_roles) rows.push_back({group.label, group.meaning});

  Table table{{"For", ">At the peak", "", std::string(">") + one.end_label(), "Which is"}};
  if (!report::has_roles(one.device->peak)) return table;
  Bytes longest = 0;
  for (std::size_t column = 0; const report::Holdings* moment : {&one.device->peak, &one.device->end}) {
    for (const report::Holdings::Holder& holder : moment->holders) {
      const auto role = static_cast<std::size_t>(report::role_named(holder.role));
      Row& row =
          rows[role != 0 ? role : first_group + static_cast<std::size_t>(report::entry_kind_named(holder.kind).group)];
      row.bytes[column] += holder.bytes;
      longest = std::max(longest, row.bytes[0]);
    }
    ++column;
  }
  std::stable_sort(rows.begin(), rows.begin() + first_group,
                   [](const Row& first, const Row& second) { return first.bytes[0] > second.bytes[0]; });
  for (const Row& row : rows) {
    if (row.bytes[0] + row.bytes[1] == 0) continue;
    table.rows.push_back({std::string(row.label), format_bytes(row.bytes[0]),
                          bars ? text_bar(row.bytes[0], longest, 12) : "", format_bytes(row.bytes[1]),
                          std::string(row.meaning)});
  }
  return table;
}

std::vector<std::string> ledger_notes(const DeviceLedger& one) {
  const report::Ledger& ledger = one.ledger;
  std::vector<std::string> notes;
  if (!ledger.measured) {
    notes.emplace_back(
        "The report has no figure from NVML, so the driver's own part is estimated. Other processes can put it off.");
  }
  const report::Ledger& highest = one.device->ledger;
  if (highest.peak_total_bytes > ledger.peak_total_bytes + ledger.peak_total_bytes / 100 &&
      format_bytes(highest.peak_total_bytes) != format_bytes(ledger.peak_total_bytes)) {
    notes.push_back(fmt::format("The peak is when the most was in use. At another time the process held {}: {}.",
                                format_bytes(highest.peak_total_bytes), describe_groups(highest, Moment::peak)));
  }
  const Bytes cached = bytes_of(ledger, report::EntryKind::framework_cache);
  if (const auto releasable = one.device->end.releasable; releasable && cached > ledger.total_bytes / 20) {
    const Bytes stuck = less(cached, *releasable);
    notes.push_back(fmt::format(
        "{}, torch.cuda.empty_cache() would release {} of the cache{}.", one.end_label(), format_bytes(cached - stuck),
        stuck > cached / 100 ? fmt::format(". The other {} lies between live tensors", format_bytes(stuck)) : ""));
  }
  std::set<std::string> kinds_with_lines;
  for (const report::Holdings::Holder& holder : one.device->peak.holders) {
    if (holder.stack != 0 && report::entry_kind_named(holder.kind).group <= report::Group::allocations)
      kinds_with_lines.insert(holder.kind);
  }
  if (one.device->peak.estimated && kinds_with_lines.size() > 1)
    notes.emplace_back(
        "This report has each kind's lines at that kind's own peak, so they may be of different moments.");
  for (const std::string& framework : ledger.unseen)
    notes.push_back(fmt::format("{}'s row is its whole pool, in use or not.", framework));
  const pool::Statistics& stats = one.device->stats;
  if (stats.allocated_bytes.all.peak > stats.requested_bytes.all.peak + ledger.peak_total_bytes / 20) {
    notes.push_back(fmt::format(
        "cudaMalloc was asked for {} at most. The rest is rounding: above 1 MiB, a block takes whole 2 MiB pages.",
        format_bytes(stats.requested_bytes.all.peak)));
  }
  for (const report::Outside& outside : one.device->outside_pool) {
    if (outside.kind != row_of(report::EntryKind::managed).key || outside.peak_bytes == 0) continue;
    notes.push_back(
        fmt::format("Managed memory, {} at most, is not in a process's figure, even while it lies on the GPU.",
                    format_bytes(outside.peak_bytes)));
  }
  for (const report::LedgerEntry& entry : ledger.entries) {
    if (entry.library != report::numba_library || entry.kind != row_of(report::EntryKind::malloc).key ||
        entry.bytes_at_peak < ledger.peak_total_bytes / 4)
      continue;
    notes.emplace_back(
        "Numba puts off up to ten frees, or a fifth of the GPU, and its row has those dead arrays too. "
        "NUMBA_CUDA_MAX_PENDING_DEALLOCS_COUNT=0 frees each at once.");
  }
  for (const report::Site& site : one.device->sites) {
    if (site.kind != "pinned" || site.library != "PyTorch" || site.bytes_at_peak < 256 * MiB) continue;
    notes.push_back(fmt::format(
        "PyTorch's cache pinned {} of the host's memory. It rounds each buffer up to a power of two, so up to half may "
        "be unused. For a large one, register plain memory with torch.cuda.cudart().cudaHostRegister instead.",
        format_bytes(site.bytes_at_peak)));
  }
  if (ledger.other_processes > Bytes{0}) {
    notes.push_back(fmt::format("Other processes held {} of this GPU.", format_bytes(*ledger.other_processes)));
  }
  return notes;
}

Table side_by_side_table(std::vector<DeviceLedger> ledgers, bool bars, std::size_t most) {
  if (ledgers.size() > most) std::stable_sort(ledgers.begin(), ledgers.end(), is_larger);
  std::vector<report::GroupSums> sums;
  report::GroupSums highest{};
  for (const DeviceLedger& one : ledgers) {
    const report::GroupSums& own = sums.emplace_back(report::sum_by_group(one.ledger, Moment::peak));
    std::transform(own.begin(), own.end(), highest.begin(), highest.begin(),
                   [](Bytes a, Bytes b) { return std::max(a, b); });
  }
  Table table{{"Process", ">GPU", ">Total", ""}};
  for (std::size_t group = 0; group < highest.size(); ++group) {
    if (highest[group] > 0) table.headings.push_back(fmt::format(">{}", report::group_names[group]));
  }
  const Bytes full = ledgers.empty() ? 0 : largest_of(ledgers).ledger.peak_total_bytes;
  for (std::size_t index = 0; index < ledgers.size(); ++index) {
    const report::Ledger& ledger = ledgers[index].ledger;
    Table::Row row{process_label(ledgers[index].report->process), std::to_string(ledgers[index].device->ordinal),
                   (ledger.measured ? "" : "about ") + format_bytes(ledger.peak_total_bytes),
                   bars ? text_bar(ledger.peak_total_bytes, full, 16) : ""};
    for (std::size_t group = 0; group < highest.size(); ++group) {
      if (highest[group] > 0) row.push_back(format_bytes(sums[index][group]));
    }
    table.rows.push_back(std::move(row));
  }
  return table;
}

}  // namespace corral::cli
