#include "cli/input/trace.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <unordered_map>

#include "base/typed_text.hpp"
#include "cli/console.hpp"
#include "cli/input/csv.hpp"
#include "cli/input/trace_rows.hpp"
#include "cli/progress.hpp"
#include "host/files.hpp"
#include "report/text.hpp"
#include "report/trace_format.hpp"

namespace corral::cli {
namespace {

Effect effect_of(std::string_view call) {
  const std::string name = lower_case(call);
  if (name == "cudamalloc" || name == "cudamallocpitch") return Effect::allocate;
  return name == "cudafree" || name == "cudafreeasync" || name == "contextdestroy" ? Effect::free : Effect::none;
}

/// Pairs each free with its allocation, so that nothing later has to look an address up.
class TraceBuilder {
 public:
  explicit TraceBuilder(TraceSink* sink) : sink_(sink) {}

  void add(const TraceRow& row) {
    if (trace_.calls.size() >= most_traced_calls) throw Unusable(fmt::format("more than {} calls", most_traced_calls));
    out_of_order_ += row.time < now_ - std::chrono::seconds(1) ? 1 : 0;
    now_ = std::max(now_, row.time);
    TracedCall call{.time = now_,
                    .address = row.address,
                    .bytes = row.bytes,
                    .tid = row.tid,
                    .device = static_cast<std::int16_t>(row.device),
                    .name = name_index(row.call)};
    if (effects_[call.name] == Effect::free) end_block(call);
    if (effects_[call.name] == Effect::allocate && row.address != 0 && row.bytes != 0) begin_block(call);
    keep(call);
  }

  void add_comment(std::string_view line) {
    // A comment may be a quoted cell, and a spreadsheet pads it with empty ones.
    const std::size_t start = line.find('#');
    const bool quoted = start > 0 && line[start - 1] == '"' && line.rfind('"') > start;
    std::string text(quoted ? line.substr(start, line.rfind('"') - start)
                            : line.substr(start, line.find_last_not_of(",;\t") + 1 - start));
    for (std::size_t at = 0; quoted && (at = text.find("\"\"", at)) != std::string::npos; ++at) text.erase(at, 1);
    line = text;
    const auto words = split(line, ' ');
    if (line.starts_with(report::trace_signature) && words[2] != std::to_string(report::trace_version)) {
      throw Unusable(fmt::format("the trace has version {}, and this corral reads only version {}", words[2],
                                 report::trace_version));
    }
    if (line.starts_with(report::trace_cut_short)) add_caveat("stops at CORRAL_TRACE_LIMIT, before the program did");
    if (words.size() > 3 && words[1] == "phase") {
      const Time time(parse_integer<std::int64_t>(words[2]).value_or(0));
      report::Phase phase{time, std::string(line.substr(words[3].data() - line.data()))};
      sink_ != nullptr ? sink_->take(phase) : trace_.phases.push_back(std::move(phase));
    }
  }

  void add_caveat(std::string caveat) { trace_.caveats.push_back(std::move(caveat)); }

  Trace finish() && {
    if (missing_frees_ > 0) {
      add_caveat(fmt::format("lacks {}: a block is taken as freed when its address is allocated again",
                             report::counted(missing_frees_, "free")));
    }
    if (out_of_order_ > 0) {
      add_caveat(fmt::format("goes back in time at {}; was it sorted? Calls are taken in the order of the lines",
                             report::counted(out_of_order_, "line")));
    }
    return std::move(trace_);
  }

 private:
  void keep(const TracedCall& call) {
    sink_ != nullptr ? sink_->take(call, trace_.names[call.name]) : trace_.calls.push_back(call);
  }

  std::uint8_t name_index(std::string_view name) {
    std::vector<std::string>& names = trace_.names;
    const auto index = std::find(names.begin(), names.end(), name) - names.begin();
    if (index > UINT8_MAX) throw Unusable("more kinds of call than corral records");
    if (index == std::ssize(names)) effects_.push_back(effect_of(names.emplace_back(name)));
    return static_cast<std::uint8_t>(index);
  }

  void begin_block(TracedCall& call) {
    if (call.bytes > pool::largest_request) throw Unusable("an allocation of more than 64 TiB");
    if (call.device < 0) throw Unusable("an allocation on no device");
    if (TracedCall lost = call; end_block(lost)) {
      ++missing_frees_;
      lost.name = name_index("cudaFree");
      keep(lost);
    }
    if (free_slots_.empty()) free_slots_.push_back(static_cast<std::uint32_t>(trace_.slots++));
    call.effect = Effect::allocate;
    call.slot = free_slots_.back();
    free_slots_.pop_back();
    live_.emplace(call.address, call);
    ++trace_.allocations;
    trace_.devices = std::max<std::size_t>(trace_.devices, call.device + 1);
  }

  /// False where the address is another allocator's.
  bool end_block(TracedCall& call) {
    const auto block = live_.extract(call.address);
    if (block.empty()) return false;
    call.effect = Effect::free;
    call.slot = block.mapped().slot;
    call.device = block.mapped().device;
    call.bytes = block.mapped().bytes;
    free_slots_.push_back(call.slot);
    return true;
  }

  TraceSink* sink_;
  Trace trace_;
  std::vector<Effect> effects_;  ///< By name.
  std::unordered_map<Address, TracedCall> live_;
  std::vector<std::uint32_t> free_slots_;
  Time now_{};
  std::size_t missing_frees_ = 0;
  std::size_t out_of_order_ = 0;
};

/// Not so a spreadsheet's "#N/A" or "####", which stand where a value was lost.
bool is_comment(std::string_view line) {
  line.remove_prefix(std::min(line.find_first_not_of(" \",;\t"), line.size()));
  return line.starts_with("# ") || line == "#";
}

RowReader find_header(LineReader& lines, TraceBuilder& builder) {
  constexpr std::size_t most_title_lines = 20;
  while (const auto line = lines.next()) {
    if (const auto rows = RowReader::for_header(*line)) return *rows;
    if (is_comment(*line)) builder.add_comment(*line);
    if (lines.number() > most_title_lines) break;
  }
  if (lines.number() == 0) throw Unusable("is empty");
  throw Unusable(
      fmt::format("is not a trace: it has neither the header {} nor RMM's. Record one with corral run --trace",
                  report::trace_columns));
}

/// The last line of a killed process's trace may stop anywhere, even inside a number. A free does not need its size.
void add_unterminated(std::string_view line, RowReader& rows, TraceBuilder& builder) {
  const auto leave_out = [&] { builder.add_caveat("ends in the middle of a line, which is left out"); };
  try {
    const auto row = rows.read(line);
    if (row && rows.ends_in_bytes() && effect_of(row->call) != Effect::free) return leave_out();
    if (row) builder.add(*row);
  } catch (const Unusable&) {
    leave_out();
  }
}

}  // namespace

Trace parse_trace(std::istream& stream, TraceSink* sink, Bytes size) {
  LineReader lines(stream);
  TraceBuilder builder(sink);
  RowReader rows = find_header(lines, builder);
  Progress progress("reading the trace");
  Bytes bytes_read = 0;
  while (const auto line = lines.next()) {
    try {
      if (is_comment(*line)) {
        builder.add_comment(*line);
      } else if (lines.unterminated()) {
        add_unterminated(*line, rows, builder);
      } else if (const auto row = rows.read(*line)) {
        builder.add(*row);
      }
    } catch (const Unusable& problem) {
      throw Unusable(fmt::format("line {}: {}", lines.number(), problem.what()));
    }
    progress.advance(bytes_read += line->size() + 1, size);
  }
  return std::move(builder).finish();
}

Trace read_trace(const std::string& path, TraceSink* sink) {
  std::ifstream file(path, std::ios::binary);
  if (!file) throw Unusable(path, "cannot be read: " + host::error_text(errno));
  try {
    std::error_code unknown;
    const std::uintmax_t size = std::filesystem::file_size(path, unknown);
    Trace trace = parse_trace(file, sink, unknown ? 0 : size);
    for (const std::string& caveat : trace.caveats) complain(fmt::format("{}: {}", path, caveat));
    return trace;
  } catch (const Unusable& problem) {
    throw Unusable(path, problem.what());
  }
}

}  // namespace corral::cli
