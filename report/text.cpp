#include "report/text.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/typed_text.hpp"
#include "report/access.hpp"

namespace corral::report {
namespace {

/// The length of the well-formed UTF-8 character that `text` starts with; 0 if none, or if it is a control.
std::size_t printable_length(std::string_view text) {
  const auto byte = [&](std::size_t index) { return static_cast<unsigned char>(text[index]); };
  if (byte(0) < 0x80) return byte(0) >= 0x20 && byte(0) != 0x7F ? 1 : 0;
  const std::size_t length = byte(0) >= 0xF0 ? 4 : byte(0) >= 0xE0 ? 3 : 2;
  if (byte(0) < 0xC2 || byte(0) > 0xF4 || text.size() < length) return 0;
  std::uint32_t code = byte(0) & (0x7F >> length);
  for (std::size_t index = 1; index < length; ++index) {
    if ((byte(index) & 0xC0) != 0x80) return 0;
    code = code << 6 | (byte(index) & 0x3F);
  }
  constexpr std::array<std::uint32_t, 5> least{0, 0, 0xA0, 0x800, 0x10000};
  // These turn round the text that follows.
  if (code == 0x61C || code == 0x200E || code == 0x200F || (code >= 0x202A && code <= 0x202E) ||
      (code >= 0x2066 && code <= 0x2069))
    return 0;
  return code < least[length] || code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF) ? 0 : length;
}

std::string_view base_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

std::string function_of(const Frame& frame) {
  constexpr std::size_t widest = 72;
  if (frame.function.empty()) return "?";
  const std::string name = qualified_name(frame);
  return name.size() > widest ? printable(first_bytes(name, widest - 3)) + "..." : printable(name);
}

std::string frame_lines(std::vector<Frame> frames, std::size_t most) {
  // What lies outside the program's outermost frame is the start-up of its thread.
  const auto outermost = std::find_if(frames.rbegin(), frames.rend(), is_own_source);
  if (outermost != frames.rend()) frames.erase(outermost.base(), frames.end());
  // However deep a library's frames go, the program's own line is shown.
  const auto innermost = std::find_if(frames.begin(), frames.end(), is_own_source);
  if (innermost != frames.end() && innermost - frames.begin() >= static_cast<std::ptrdiff_t>(most))
    frames.erase(frames.begin() + static_cast<std::ptrdiff_t>(most / 2), innermost);
  frames.resize(std::min(frames.size(), most));

  std::size_t width = 0;
  for (const Frame& frame : frames) width = std::max(width, function_of(frame).size());
  std::string text;
  for (const Frame& frame : frames)
    text += fmt::format("\n    {:{}}  {}", function_of(frame), width, location_of(frame));
  return text;
}

/// A stripped program's first frames are those of its static runtime, and the same for every call.
std::string offsets_in_program(const std::vector<Frame>& frames) {
  constexpr std::size_t most = 6;
  std::string text = location_of(frames[0]);
  for (std::size_t index = 1; index < std::min(frames.size(), most) && frames[index].module == frames[0].module;
       ++index)
    text += fmt::format(" < +{:#x}", frames[index].offset);
  return text;
}

std::string call_line(const Finding& finding) {
  const std::string call = printable(finding.culprit.call);
  const bool has_frames = !finding.stack.empty() || !finding.python_stack.empty();
  if (!finding.context) return call.empty() || !has_frames ? "" : fmt::format("\n  {}, called from", call);
  const StrayContext& context = *finding.context;
  const std::string cost = context.measured ? format_bytes(context.bytes)
                                            : fmt::format("about {} (an estimate)", format_bytes(context.bytes));
  const char* deed = context.made_here         ? "made a context"
                     : call == "cudaGetDevice" ? "led to the context"
                                               : "used the context";
  return fmt::format("\n  {} {} on GPU {}: {}", call, deed, finding.device, cost);
}

std::string block_list(const pool::ChunkView& chunk, bool used) {
  constexpr std::size_t most = 32;
  std::string text;
  std::size_t count = 0;
  for (const pool::BlockView& block : chunk.blocks) {
    if ((block.state == pool::BlockState::live || block.state == pool::BlockState::pending) != used) continue;
    if (++count <= most)
      text += fmt::format("{} {} at {:#x}", count > 1 ? "," : "", format_bytes(block.size), block.address);
  }
  if (count > most) text += fmt::format(", and {} more", count - most);
  return count == 0 ? "" : fmt::format("\n    {}:{}", used ? "used" : "free", text);
}

}  // namespace

// A compiler or toolkit may lie anywhere, as conda's and Spack's do. And a container often has its program under /usr.
bool is_own_source(const Frame& frame) {
  constexpr std::array anywhere{"/site-packages/", "/lib/python3",     "/include/c++/",
                                "-linux/include/", "/include/thrust/", "/include/cub/"};
  constexpr std::array under_usr{"/include/", "/lib/", "/lib64/", "/bin/", "/src/debug/", "/local/cuda"};
  const auto has = [&](std::string_view part) { return frame.file.find(part) != std::string::npos; };
  const auto is_installed = [&](std::string_view path) {
    return std::any_of(anywhere.begin(), anywhere.end(),
                       [&](const char* part) { return path.find(part) != path.npos; });
  };
  if (frame.file.empty() || frame.file.starts_with('<') || is_installed(frame.file)) return false;
  // A wheel's debug information names the files of its makers' checkout.
  if (!frame.file.starts_with('/') && is_installed(frame.module)) return false;
  return !frame.file.starts_with("/usr/") || has("/app/") || std::none_of(under_usr.begin(), under_usr.end(), has);
}

bool is_errand(const Frame& frame) { return frame.file.empty() && frame.module.empty() && frame.offset == 0; }

std::string format_bytes(Bytes bytes) {
  if (bytes < KiB) return fmt::format("{} B", bytes);
  constexpr std::array units{"KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  double value = static_cast<double>(bytes) / KiB;
  std::size_t unit = 0;
  for (; value >= 1023.5; ++unit) value /= 1024;
  std::string number = fmt::format("{:.{}f}", value, value < 100 ? 1 : 0);
  if (number.ends_with(".0")) number.resize(number.size() - 2);
  return fmt::format("{} {}", number, units[unit]);
}

std::string format_signed_bytes(std::int64_t bytes) {
  return bytes < 0 ? '-' + format_bytes(-static_cast<Bytes>(bytes)) : format_bytes(bytes);
}

std::string format_time(Time time) {
  const double value = seconds(time);
  if (value < 0.01) return fmt::format("{:.2f} ms", value * 1000);
  if (value >= 120) return value < 7200 ? fmt::format("{:.1f} min", value / 60) : fmt::format("{:.1f} h", value / 3600);
  return value < 1 ? fmt::format("{:.0f} ms", value * 1000) : fmt::format("{:.1f} s", value);
}

std::string counted(std::uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const std::size_t length = printable_length(text);
    result += length > 0 ? std::string(text.substr(0, length)) : fmt::format("\\x{:02x}", text[0] & 0xFF);
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return result;
}

std::string thread_label(int tid, std::string_view name) {
  return name.empty() ? fmt::format("thread {}", tid) : fmt::format("thread {} \"{}\"", tid, printable(name));
}

std::string location_of(const Frame& frame) {
  if (frame.file == compiled_file) return "";
  if (!frame.file.empty()) return fmt::format("{}:{}", printable(base_name(frame.file)), frame.line);
  if (frame.module.empty() && frame.offset == 0) return "";
  return fmt::format("{}+{:#x}", printable(base_name(frame.module)), frame.offset);
}

std::string qualified_name(const Frame& frame) {
  return frame.scope.empty() ? frame.function : frame.scope + '.' + frame.function;
}

std::string label_of(const Frame& frame) {
  constexpr std::string_view unnamed = "(anonymous namespace)::";
  const std::size_t scope = frame.function.rfind(unnamed, frame.function.find('('));
  const std::size_t start = scope == std::string::npos ? 0 : scope + unnamed.size();
  const Frame brief{.function = frame.function.substr(start, frame.function.find('(', start) - start),
                    .scope = frame.scope};
  if (location_of(frame).empty()) return function_of(brief);
  return frame.function.empty() || frame.function == "<module>" ? location_of(frame)
                                                                : function_of(brief) + ' ' + location_of(frame);
}

const Frame* best_frame(const std::vector<Frame>& native, const std::vector<Frame>& python) {
  for (const auto* frames : {&python, &native}) {
    for (const Frame& frame : *frames) {
      if (is_own_source(frame)) return &frame;
    }
  }
  return !python.empty() ? &python.front() : !native.empty() ? &native.front() : nullptr;
}

// A program often allocates through a wrapper, which alone would say nothing.
std::string place_of(const Stack& stack) {
  const Frame* best = best_frame(stack.frames, stack.python_frames);
  if (best == nullptr) return "";
  if (best->file.empty() && best->module.empty() && !best->function.empty()) return function_of(*best);
  if (best->file.empty() && best->function.empty() && !stack.frames.empty() &&
      base_name(best->module).find(".so") == std::string_view::npos)
    return offsets_in_program(stack.frames);
  const auto is_autograd = [](const Frame& frame) { return frame.function.starts_with("torch::autograd::"); };
  if (best->file.empty())
    return std::any_of(stack.frames.begin(), stack.frames.end(), is_autograd) ? "the backward pass" : label_of(*best);
  const std::vector<Frame>& frames = best_frame({}, stack.python_frames) == best ? stack.python_frames : stack.frames;
  const Frame* end = frames.data() + frames.size();
  const Frame* caller = std::find_if(best + 1, end, is_own_source);
  const Frame* errand = std::find_if(frames.data(), best, is_errand);
  return (errand != best ? label_of(*errand) + " < " : "") + label_of(*best) +
         (caller != end ? " < " + label_of(*caller) : "");
}

std::string describe(const Finding& finding) {
  std::string text = printable(finding.message) + call_line(finding);
  text += frame_lines(finding.stack, finding.python_stack.empty() ? 10 : 3);
  if (!finding.stack.empty() && !finding.python_stack.empty()) text += "\n  In Python:";
  text += frame_lines(finding.python_stack, 10);
  if (finding.access) text += describe(*finding.access);
  if (finding.context && finding.bytes > 0) {
    text += fmt::format("\n  {} of memory went on to be allocated there.", format_bytes(finding.bytes));
  }
  if (const Frame* origin = best_frame(finding.started_by, finding.python_started_by)) {
    text += fmt::format("\n  The thread was started by {}, {}.", function_of(*origin), location_of(*origin));
  }
  return finding.advice.empty() ? text : text + "\n  " + printable(finding.advice);
}

std::string describe_chunks(std::span<const pool::ChunkView> chunks) {
  std::string text;
  for (const pool::ChunkView& chunk : chunks) {
    Bytes used = 0;
    for (const pool::BlockView& block : chunk.blocks) used += block.requested > 0 ? block.size : 0;
    text += fmt::format("\n  chunk {:#x}: {} total, {} used, {} free{}{}", chunk.address, format_bytes(chunk.size),
                        format_bytes(used), format_bytes(chunk.size - used), block_list(chunk, true),
                        block_list(chunk, false));
  }
  return chunks.empty() ? "\n  no chunks" : text;
}

std::string summarise(const Report& report) {
  std::string text = counted(report.findings.size(), "finding");
  for (const Finding& finding : std::span(report.findings).first(std::min<std::size_t>(report.findings.size(), 10))) {
    text += fmt::format("\n  {}: {}", name_of(finding.severity), printable(finding.message));
  }
  for (const Device& device : report.devices) {
    text += fmt::format("\n  GPU {}: {} at the peak: {}.", device.ordinal, format_bytes(device.peak.total_bytes),
                        describe_groups(with_peak(device.ledger, device.peak), Moment::peak));
    text += fmt::format("\n  GPU {}: at most {} requested and {} reserved. {}", device.ordinal,
                        format_bytes(device.stats.requested_bytes.all.peak),
                        format_bytes(device.stats.reserved_bytes.all.peak), device.health.summary);
  }
  return text;
}

}  // namespace corral::report
