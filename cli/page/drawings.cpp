#include "cli/page/drawings.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "report/text.hpp"

namespace corral::cli {
namespace {

using report::printable;
using Holder = report::Holdings::Holder;

/// No text in it can end the element, or begin a comment.
std::string data_element(const Json& json, std::string_view attributes = "") {
  std::string html = fmt::format("<script type=application/json{}>", attributes);
  for (const char letter : to_text(json, -1)) letter == '<' ? html += "\\u003c" : html += letter;
  return html + "</script>";
}

std::string drawing(const Json& json) { return "<div class=drawing>" + data_element(json) + "</div>\n"; }

// Most figures are the same as the one before.
Json differences(std::span<const Bytes> levels) {
  std::vector<Bytes> steps(levels.size());
  std::adjacent_difference(levels.begin(), levels.end(), steps.begin());
  return std::vector<std::int64_t>(steps.begin(), steps.end());
}

Json series_json(const report::History::Series& series) {
  return {{"first", series.first}, {"least", differences(series.least)}, {"most", differences(series.most)}};
}

Json band(std::string_view name, std::string_view colour, std::string_view meaning, report::Group group) {
  return {{"name", printable(name)}, {"colour", colour}, {"meaning", meaning}, {"group", group}};
}

bool is_in_use(const Holder& holder) {
  return report::entry_kind_named(holder.kind).group <= report::Group::allocations;
}

const report::Stack unrecorded{.python_frames = {{"(other stacks)"}}};

const report::Stack* stack_for(const report::Report& report, const Holder& holder) {
  const report::Stack* stack = find_stack(report, holder.stack);
  return stack != nullptr || !is_in_use(holder) ? stack : &unrecorded;
}

}  // namespace

class Drawings::Explorer {
 public:
  Explorer(Drawings& drawings, const DeviceLedger& one)
      : drawings_(drawings), report_(*one.report), device_(*one.device), has_roles_(report::has_roles(device_.peak)) {
    add_moment("The peak", device_.peak.holders);
    if (!device_.peak.estimated) mark(device_.peak.time, "peak", "the peak")["moment"] = 0;
    for (std::size_t number = 0; const report::OutOfMemory& event : device_.out_of_memory) {
      const std::string name = device_.out_of_memory.size() > 1 ? fmt::format("Failure {}", ++number) : "The failure";
      Json& marked = mark(event.time, event.recovered == true ? "note" : "error",
                          "out of memory for " + report::format_bytes(event.requested));
      if (!event.moment.holders.empty()) marked["moment"] = add_moment(name, event.moment.holders);
    }
    add_moment(one.end_label(), device_.end.holders);
    add_findings();
    for (const report::Phase& phase : report_.phases) mark(phase.time, "phase", phase.name);
  }

  Json json() && {
    const report::History& history = device_.history;
    for (const report::History::Series& row : history.rows) {
      if (report::is_in_total(row.kind)) owners_[owner_of(row.kind, row.library)]["series"] = series_json(row);
    }
    for (const report::History::Series& series : history.roles) {
      if (const int role = role_of(series.role); role != none) roles_[role]["series"] = series_json(series);
    }
    Json json{{"size", device_.total_bytes},
              {"owners", std::move(owners_)},
              {"roles", std::move(roles_)},
              {"moments", std::move(moments_)},
              {"marks", std::move(marks_)}};
    if (history.total.most.empty()) return json;
    std::vector<double> times;
    times.reserve(history.times.size());
    for (const Time time : history.times) times.push_back(seconds(std::chrono::round<std::chrono::microseconds>(time)));
    json["history"] = {{"times", times}, {"total", series_json(history.total)}};
    return json;
  }

 private:
  int owner_of(const std::string& kind, const std::string& library) {
    const auto [entry, is_new] = owner_indices_.try_emplace({kind, library}, owners_.size());
    const report::EntryKindRow row = report::entry_kind_named(kind);
    const bool is_named = library != report::program_library && library != report::unknown_library;
    if (is_new) {
      owners_.push_back(band(fmt::format("{}{}", row.label, is_named ? ", " + library : ""),
                             report::group_names[static_cast<std::size_t>(row.group)], row.meaning, row.group));
    }
    return entry->second;
  }

  /// Those that last lie at the bottom, so that the others' teeth do not hide their shape.
  int role_of(const std::string& key) {
    using enum report::Role;
    constexpr std::array order{parameter, optimizer_state, workspace, other, gradient, activation, temporary};
    if (!has_roles_ || key.empty()) return Drawings::none;
    while (roles_.size() < order.size()) {
      const report::RoleRow& row = row_of(order[roles_.size()]);
      roles_.push_back(band(row.label, row.key, row.meaning, report::Group::tensors));
    }
    return static_cast<int>(std::find(order.begin(), order.end(), report::role_named(key)) - order.begin());
  }

  Json holder_json(const Holder& holder, const report::Stack* stack) {
    return {owner_of(holder.kind, holder.library), role_of(holder.role), drawings_.stack_of(stack), holder.count,
            holder.bytes};
  }

  std::size_t add_moment(std::string_view name, std::span<const Holder> holders) {
    Json list = Json::array();
    for (const Holder& holder : holders) list.push_back(holder_json(holder, stack_for(report_, holder)));
    moments_.push_back({{"name", name}, {"holders", std::move(list)}});
    return moments_.size() - 1;
  }

  Json& mark(Time time, std::string_view kind, std::string_view name) {
    const Time last = device_.history.times.empty() ? time : device_.history.times.back();
    return marks_.emplace_back(
        Json{{"time", seconds(std::min(time, last))}, {"kind", kind}, {"name", printable(name)}});
  }

  /// A finding does not say whose a leak's bytes are, but a holder with its stack does.
  Holder holder_of(const report::Finding& leak, report::StackId id) const {
    Holder found{leak.trend->resource, std::string(report::unknown_library)};
    for (const report::Holdings* moment : {&device_.peak, &device_.end}) {
      const auto holder = std::find_if(moment->holders.begin(), moment->holders.end(),
                                       [&](const Holder& each) { return each.stack == id && id != 0; });
      if (holder != moment->holders.end()) found = *holder;
    }
    found.count = leak.count;
    found.bytes = leak.bytes;
    return found;
  }

  void add_findings() {
    Json leaked = Json::array();
    for (const report::Finding& finding : report_.findings) {
      if (finding.device != device_.ordinal || finding.suppressed || !finding.is_urgent() ||
          finding.kind == report::kind::out_of_memory)
        continue;
      const report::Stack stack{0, finding.stack, finding.python_stack};
      const report::Frame* site = site_of(finding);
      const bool is_leak = finding.trend && finding.bytes > 0;
      const std::string what =
          is_leak ? fmt::format("{}leak of {}", finding.severity == report::Severity::note ? "possible " : "",
                                report::format_bytes(finding.bytes))
                  : finding.kind;
      Json& marked = mark(finding.culprit.time, name_of(finding.severity),
                          site != nullptr ? what + " at " + label_of(*site) : what);
      if (!is_leak) continue;
      const report::StackId id = stack_id_of(report_, finding);
      leaked.push_back(holder_json(holder_of(finding, id), &stack));
      marked["moment"] = moments_.size();
      for (const report::History::Series& series : device_.history.sites) {
        if (series.stack == id && id != 0) marked["site"] = series_json(series);
      }
    }
    if (!leaked.empty()) moments_.push_back({{"name", "What leaked"}, {"holders", std::move(leaked)}});
  }

  Drawings& drawings_;
  const report::Report& report_;
  const report::Device& device_;
  const bool has_roles_;
  Json owners_ = Json::array(), roles_ = Json::array(), moments_ = Json::array(), marks_ = Json::array();
  std::map<std::pair<std::string, std::string>, int> owner_indices_;
};

std::string Drawings::explorer(const DeviceLedger& one, Bytes scale) {
  Json json = Explorer(*this, one).json();
  json["scale"] = scale;
  json["isEstimated"] = one.device->peak.estimated;
  return drawing(json);
}

std::string Drawings::difference(std::span<const DeviceLedger> before, std::span<const DeviceLedger> after) {
  std::map<int, std::array<Bytes, 2>> by_stack;
  for (std::size_t side = 0; const std::span<const DeviceLedger> ledgers : {before, after}) {
    for (const DeviceLedger& one : ledgers) {
      for (const Holder& holder : one.device->peak.holders) {
        const std::string_view what = holder.role.empty() ? report::entry_kind_named(holder.kind).label
                                                          : row_of(report::role_named(holder.role)).label;
        by_stack[stack_of(stack_for(*one.report, holder), what, false)][side] += holder.bytes;
      }
    }
    ++side;
  }
  Json holders = Json::array();
  for (const auto& [stack, bytes] : by_stack) {
    const auto [was, is] = bytes;
    if (was != is) holders.push_back({is > was ? 0 : 1, none, stack, 0, is > was ? is - was : was - is});
  }
  if (holders.empty()) return "";
  const Json owners = Json::array({band("grew", "grew", "more at the later peak", report::Group::tensors),
                                   band("shrank", "shrank", "less at the later peak", report::Group::allocations)});
  return drawing({{"owners", owners},
                  {"roles", Json::array()},
                  {"moments", Json::array({{{"name", "What changed"}, {"holders", std::move(holders)}}})}});
}

std::string Drawings::chunk_map(const report::Report& report, std::span<const pool::ChunkView> chunks,
                                std::size_t segments) {
  constexpr std::array<std::pair<const char*, const char*>, 6> states{
      {{"in use", "live"},
       {"free in corral's pool", "free"},
       {"freed, but the GPU may still use it", "pending"},
       {"freed, but another process may map it", "withheld"},
       {"tensors or arrays", "live"},
       {"unused cache", "free"}}};
  std::multimap<Bytes, Json, std::greater<>> largest_first;
  for (std::size_t index = 0; const pool::ChunkView& chunk : chunks) {
    const bool is_segment = index++ < segments;
    Json& blocks = largest_first.emplace(chunk.size, Json::array())->second;
    for (const pool::BlockView& block : chunk.blocks) {
      using enum pool::BlockState;
      const int state = block.state == live ? 0 : block.state == pending ? 2 : block.state == withheld ? 3 : 1;
      blocks.push_back(
          {block.size, is_segment ? 4 + std::min(state, 1) : state, stack_of(find_stack(report, block.tag.stack))});
    }
  }
  Json json{{"states", Json::array()}, {"chunks", Json::array()}};
  for (const auto& [name, colour] : states) json["states"].push_back({{"name", name}, {"colour", colour}});
  for (auto& [size, blocks] : largest_first) json["chunks"].push_back(std::move(blocks));
  return drawing(json);
}

std::string Drawings::stacks() const {
  Json groups = Json::array();
  for (std::size_t group = 0; const GroupWords& words : beside_roles) {
    groups.push_back(band(words.label, report::group_names[group], words.meaning, report::Group(group)));
    ++group;
  }
  return data_element({{"frames", frames_}, {"stacks", stacks_}, {"groups", std::move(groups)}}, " id=stacks");
}

int Drawings::frame_of(const report::Frame& frame, bool with_line) {
  const std::string& path = frame.file.empty() ? frame.module : frame.file;
  // A run may be of a copy of the program that lies elsewhere.
  std::string place = with_line ? path : path.substr(path.rfind('/') + 1);
  if (with_line && !location_of(frame).empty())
    place += frame.file.empty() ? fmt::format("+{:#x}", frame.offset) : fmt::format(":{}", frame.line);
  const std::string name = qualified_name(frame);
  const auto [entry, is_new] = frame_indices_.try_emplace(name + '\n' + place, frames_.size());
  if (!is_new) return entry->second;
  const bool is_key = report::is_own_source(frame) || report::is_errand(frame) || frame.function == "forward";
  const std::string shown = printable(name.empty() ? place : name);
  frames_.push_back({with_line ? label_of(frame) : shown, shown, printable(place), is_key});
  return entry->second;
}

int Drawings::stack_of(const report::Stack* stack, std::string_view heading, bool with_lines) {
  constexpr std::size_t deepest = 256;
  std::vector<int> frames;
  for (const auto list : {&report::Stack::frames, &report::Stack::python_frames}) {
    if (stack == nullptr) break;
    for (const report::Frame& frame : stack->*list) {
      if (frames.size() < deepest) frames.push_back(frame_of(frame, with_lines));
    }
  }
  if (!heading.empty()) frames.push_back(frame_of({std::string(heading)}, false));
  if (frames.empty()) return none;
  std::reverse(frames.begin(), frames.end());
  const auto [entry, is_new] = stack_indices_.try_emplace(frames, stacks_.size());
  if (is_new) stacks_.push_back(frames);
  return entry->second;
}

}  // namespace corral::cli
