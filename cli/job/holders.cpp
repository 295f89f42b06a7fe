#include "cli/job/holders.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "pool/sites.hpp"
#include "report/text.hpp"

namespace corral::cli {
namespace {

using report::format_bytes;

struct Figures {
  Figures& operator+=(const Figures& other) { return at_peak += other.at_peak, at_end += other.at_end, *this; }
  Bytes weight() const { return std::max(at_peak, at_end); }

  Bytes at_peak = 0, at_end = 0;
};

/// A stack's frames on one side of the program's own line, the nearest first.
struct Trail {
  std::vector<std::string> frames;
  Figures figures;
};

struct Branch {
  std::string label;
  Figures figures;
};

struct OwnLine {
  std::string what, place;
  Figures figures;
  std::vector<Trail> inward, outward;
  report::Role role{};
};

void sort_by_figures(auto& items) {
  std::stable_sort(items.begin(), items.end(),
                   [](const auto& one, const auto& other) { return one.figures.weight() > other.figures.weight(); });
}

Figures sum_of(std::span<const Trail> trails) {
  Figures sum;
  for (const Trail& trail : trails) sum += trail.figures;
  return sum;
}

/// Follows trails as long as they go together, and parts them where that gives branches of at least `least`.
class Splitter {
 public:
  Splitter(Bytes least, bool is_inward) : least_(least), is_inward_(is_inward) {}

  /// Outward, none if they would all be in one.
  std::vector<Branch> split(std::vector<Trail> trails) && {
    std::sort(trails.begin(), trails.end(),
              [](const auto& one, const auto& other) { return one.frames < other.frames; });
    follow(trails, 0, 0);
    if (parts_.size() < 2 && (!is_inward_ || parts_.front().frames.empty())) return {};
    std::vector<Branch> branches;
    branches.reserve(parts_.size() + 1);
    for (const Part& part : parts_) branches.push_back({name_of(part), part.figures});
    sort_by_figures(branches);
    branches.push_back({"the rest", rest_});
    return branches;
  }

 private:
  struct Part {
    std::span<const std::string> frames;  ///< That all its trails have.
    std::size_t fork;
    Figures figures;
  };

  /// The trails are sorted, and have their first `depth` frames in common. They left the others at the frame `fork`.
  void follow(std::span<const Trail> trails, std::size_t depth, std::size_t fork) {
    const std::vector<std::string>&first = trails.front().frames, &last = trails.back().frames;
    while (depth < std::min(first.size(), last.size()) && first[depth] == last[depth]) ++depth;

    std::vector<std::span<const Trail>> large;
    Figures small;
    for (auto begin = trails.begin(); begin != trails.end();) {
      const auto end = std::find_if(
          begin, trails.end(), [&](const Trail& trail) { return frame_at(trail, depth) != frame_at(*begin, depth); });
      const std::span part(std::exchange(begin, end), end);
      sum_of(part).weight() >= least_ ? large.push_back(part) : void(small += sum_of(part));
    }
    if (large.empty() || large.front().size() == trails.size()) return add(trails, depth, fork);
    rest_ += small;
    for (const std::span<const Trail> part : large) {
      frame_at(part.front(), depth).empty() ? add(part, depth, fork)
                                            : follow(part, depth + 1, large.size() > 1 ? depth : fork);
    }
  }

  static std::string_view frame_at(const Trail& trail, std::size_t depth) {
    return depth < trail.frames.size() ? trail.frames[depth] : std::string_view();
  }

  void add(std::span<const Trail> trails, std::size_t depth, std::size_t fork) {
    const Part& part = parts_.emplace_back(Part{std::span(trails.front().frames).first(depth), fork, sum_of(trails)});
    for (const std::string& frame : part.frames) ++parts_with_[frame];
  }

  /// By the frame at which it parted from the others; and inside a library, by the innermost that the fewest of them
  /// have. That passes over wrappers and the layers that everything is made of.
  std::string name_of(const Part& part) const {
    if (part.frames.empty()) return "that line itself";
    if (!is_inward_) return "< " + part.frames[part.fork];
    const auto is_rarer = [&](std::size_t one, std::size_t other) {
      return parts_with_.at(part.frames[one]) < parts_with_.at(part.frames[other]);
    };
    std::size_t rarest = part.fork;
    for (std::size_t index = 0; index < part.frames.size(); ++index) {
      if (!part.frames[index].starts_with('<') && (index > rarest ? !is_rarer(rarest, index) : is_rarer(index, rarest)))
        rarest = index;
    }
    const std::size_t inner = std::max(rarest, part.fork);
    if (inner == 0) return part.frames[0];
    std::size_t outer = std::min({rarest, part.fork, inner - 1});
    if (rarest == part.fork && outer > 0 && is_rarer(outer - 1, outer)) --outer;
    return part.frames[inner] + " < " + part.frames[outer];
  }

  const Bytes least_;
  const bool is_inward_;
  std::vector<Part> parts_;
  std::map<std::string_view, std::size_t> parts_with_;
  Figures rest_;
};

void add_trails(OwnLine& line, const report::Stack& stack, Figures figures) {
  const std::vector<report::Frame>& frames = stack.python_frames.empty() ? stack.frames : stack.python_frames;
  const auto own = std::find_if(frames.begin(), frames.end(), report::is_own_source);
  const auto split = own != frames.end() ? own : frames.begin();
  Trail &inward = line.inward.emplace_back(Trail{{}, figures}), &outward = line.outward.emplace_back(inward);
  for (auto frame = split; frame != frames.begin();) {
    if (!report::is_errand(*--frame)) inward.frames.push_back(label_of(*frame));
  }
  for (auto frame = split; frame != frames.end(); ++frame) outward.frames.push_back(label_of(*frame));
}

std::string what_of(const std::string& kind_key, const std::string& library) {
  const report::EntryKindRow kind = report::entry_kind_named(kind_key);
  const bool is_named =
      library != report::program_library && library != report::unknown_library && kind.group != report::Group::tensors;
  return fmt::format("{}{}{}", kind.label, is_named ? ", " : "", is_named ? library : "");
}

std::string what_of(const report::Holdings::Holder& holder) {
  const report::Role role = report::role_named(holder.role);
  const bool says_more = role != report::Role::none && role != report::Role::other;
  return says_more ? std::string(row_of(role).label) : what_of(holder.kind, holder.library);
}

std::string place_in(const report::Report& report, report::StackId id) {
  const report::Stack* stack = find_stack(report, id);
  const std::string place = stack != nullptr ? report::place_of(*stack) : "";
  return place.empty() ? "not recorded" : place;
}

/// The ledger has said all that there is to say of caches, and of most of the driver's own.
bool has_lines(const report::Holdings::Holder& holder, bool all) {
  const report::Group group = report::entry_kind_named(holder.kind).group;
  return group <= report::Group::allocations ||
         (holder.stack != 0 && (all || holder.kind == row_of(report::EntryKind::local_memory).key));
}

/// Weights, their gradients and an optimizer's state follow from the model, and their lines add little.
bool is_worth_opening(const OwnLine& line, Figures in_lines) {
  using enum report::Role;
  const bool is_of_a_pass = line.role == activation || line.role == temporary;
  return (is_of_a_pass || line.role == none || line.role == other) &&
         line.figures.weight() >= in_lines.weight() / (is_of_a_pass ? 20 : 10);
}

/// It has a column for each of the two moments.
Table lines_table(const report::Report& report, const report::Holdings& first, const report::Holdings& second, bool all,
                  std::size_t most) {
  std::map<std::pair<std::string, std::string>, OwnLine> by_place;
  Figures overhead, others;
  for (const report::Holdings* moment : {&first, &second}) {
    const bool has_any = std::any_of(moment->holders.begin(), moment->holders.end(), [](const auto& holder) {
      return holder.stack != 0 && report::entry_kind_named(holder.kind).group <= report::Group::allocations;
    });
    for (const report::Holdings::Holder& holder : moment->holders) {
      const Figures figures = moment == &first ? Figures{holder.bytes, 0} : Figures{0, holder.bytes};
      if (!has_lines(holder, all) || (holder.stack == 0 && has_any)) {
        (has_lines(holder, all) ? others : overhead) += figures;
        continue;
      }
      const std::pair key(what_of(holder), place_in(report, holder.stack));
      OwnLine& line = by_place.try_emplace(key, OwnLine{key.first, key.second}).first->second;
      line.figures += figures;
      line.role = report::role_named(holder.role);
      if (const report::Stack* stack = find_stack(report, holder.stack)) add_trails(line, *stack, figures);
    }
  }
  std::vector<OwnLine> lines;
  Figures in_lines;
  for (auto& [key, line] : by_place) in_lines += lines.emplace_back(std::move(line)).figures;
  sort_by_figures(lines);

  Bytes cached = 0;  // JAX takes most of a GPU, whatever it needs.
  for (const report::Holdings::Holder& holder : first.holders)
    cached += holder.kind == row_of(report::EntryKind::block_cache).key
                  ? std::min(holder.bytes, first.total_bytes - cached)
                  : 0;
  Table table{{">At the peak", "", "What", "From"}};
  const auto add = [&](Figures figures, std::string what, std::string from) {
    if (figures.weight() == 0) return;
    table.rows.push_back(
        {format_bytes(figures.at_peak), format_bytes(figures.at_end), std::move(what), std::move(from)});
  };
  for (std::size_t shown = 0; OwnLine & line : lines) {
    if (++shown > most || (!all && line.figures.weight() < (first.total_bytes - cached) / 500)) {
      others += line.figures;
      continue;
    }
    add(line.figures, line.what, line.place);
    if (line.inward.empty() || (!all && !is_worth_opening(line, in_lines))) continue;
    const Bytes least = std::max<Bytes>(in_lines.weight() / (all ? 200 : 40), 1);
    std::vector<Branch> branches = Splitter(least, true).split(std::move(line.inward));
    // The only branch of a row that has a role still tells which part of the model that is.
    if (branches.size() <= 2 && line.role == report::Role::none) branches.clear();
    if (branches.empty()) branches = Splitter(least, false).split(std::move(line.outward));
    for (const Branch& branch : branches) add(branch.figures, "", "  " + branch.label);
  }
  if (table.rows.empty()) return table;
  add(others, "other lines", "");
  add(overhead, "caches and the driver", "");
  return table;
}

}  // namespace

Table holder_table(const DeviceLedger& one, bool all, std::size_t most) {
  Table table = lines_table(*one.report, one.device->peak, one.device->end, all, most);
  table.headings[1] = std::string(">") + one.end_label();
  return table;
}

Table holder_table(const report::Report& report, const report::Holdings& moment, bool all, std::size_t most) {
  Table table = lines_table(report, moment, {}, all, most);
  table.headings = {">Held", "What", "From"};
  for (Table::Row& row : table.rows) row.erase(row.begin() + 1);
  return table;
}

Table block_table(const report::Report& report, const report::Holdings& moment, bool all) {
  Table table{{">Size", ">Blocks", "What", "From"}};
  const std::vector<report::Holdings::Holder>& blocks = moment.largest_blocks;
  std::map<Table::Row, std::pair<std::size_t, std::size_t>> alike;  // Its row, and how many.
  for (const report::Holdings::Holder& block : blocks) {
    if (!all && block.bytes < moment.total_bytes / 20) continue;
    const Table::Row row{format_bytes(block.bytes), "", what_of(block), place_in(report, block.stack)};
    auto& [index, count] = alike.try_emplace(row, table.rows.size(), 0).first->second;
    if (count++ == 0) table.rows.push_back(row);
    const bool is_cut = block.bytes == blocks.back().bytes && blocks.size() == pool::Sites::most_blocks;
    table.rows[index][1] = std::to_string(count) + (is_cut ? " or more" : "");
  }
  return table;
}

Table elsewhere_table(const DeviceLedger& one, bool all) {
  Table table{{">At its most", std::string(">") + one.end_label(), "What", "From"}};
  const bool counts_imports = report::bytes_of(one.ledger, report::EntryKind::kept_alive) > 0;
  for (const report::Site& site : one.device->sites) {
    if (report::is_in_total(site.kind) || (counts_imports && site.kind == row_of(report::EntryKind::imported).key))
      continue;
    if (!all && std::max(site.bytes, site.bytes_at_peak) < one.ledger.peak_total_bytes / 500) continue;
    table.rows.push_back({format_bytes(site.bytes_at_peak), format_bytes(site.bytes), what_of(site.kind, site.library),
                          place_in(*one.report, site.stack)});
  }
  return table;
}

std::vector<std::pair<std::string, Bytes>> phase_peaks(std::span<const ReportFile> reports) {
  std::vector<std::pair<std::string, Bytes>> peaks;
  std::map<std::string, std::size_t> by_name;
  for (const ReportFile& report : reports) {
    for (const report::Phase& phase : report.phases) {
      if (!phase.peak_bytes) continue;
      const auto [entry, is_new] = by_name.try_emplace(phase.name, peaks.size());
      Bytes& peak = (is_new ? peaks.emplace_back(phase.name, 0) : peaks[entry->second]).second;
      peak = std::max(peak, *phase.peak_bytes);
    }
  }
  return peaks;
}

Table phase_table(const Job& job) {
  std::vector<std::pair<std::string, Bytes>> peaks = phase_peaks(job.reports);
  std::stable_sort(peaks.begin(), peaks.end(),
                   [](const auto& one, const auto& other) { return one.second > other.second; });
  Table table{{"Phase", ">Most in use, without caches"}};
  for (const auto& [name, bytes] : peaks) table.rows.push_back({name, format_bytes(bytes)});
  return table;
}

}  // namespace corral::cli
