#include "settings/table.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/typed_text.hpp"
#include "report/text.hpp"
#include "settings/values.hpp"

namespace corral::settings {
namespace {

/// How one type of value is spelt.
template <class Value>
struct Form {
  std::string allowed;
  std::function<Value(std::string_view, const Surroundings&)> parse;
  std::function<std::string(const Value&)> show;
  std::vector<std::string_view> words;
};

template <class Value>
Form<Value> form(std::string allowed, auto parse, auto show, std::vector<std::string_view> words = {}) {
  return {std::move(allowed), [parse](std::string_view text, const Surroundings&) -> Value { return parse(text); },
          show, std::move(words)};
}

/// `words` are in the order of the enumeration. The usual ways to say "off" and "on" work where they are words.
template <class Value>
Form<Value> choice(const std::vector<std::string_view>& words) {
  const auto parse = [words](std::string_view text) {
    const auto on = as_switch(text);
    std::string word = on ? (*on ? "on" : "off") : lower_case(text);
    if (word == "warning") word = "warn";
    const auto found = std::find(words.begin(), words.end(), word);
    if (found == words.end()) throw BadValue();
    return static_cast<Value>(found - words.begin());
  };
  const auto show = [words](const Value& value) { return std::string(words[static_cast<std::size_t>(value)]); };
  return form<Value>(fmt::format("{}", fmt::join(words, ", ")), parse, show, words);
}

Form<std::string> path(const char* none) {
  const auto parse = [none](std::string_view text, const Surroundings& surroundings) -> std::string {
    if (as_switch(text) == false || lower_case(text) == none) return "";
    if (as_switch(text) == true) throw BadValue("a path is needed");
    expand(text, surroundings);
    return std::string(text);
  };
  return {fmt::format("a path, or {}", none), parse,
          [none](const std::string& text) { return text.empty() ? none : text; }};
}

Form<std::string> report_path() {
  Form<std::string> plain = path("off");
  plain.parse = [parse = plain.parse](std::string_view text, const Surroundings& surroundings) {
    return parse(as_switch(text) == true ? default_report : text, surroundings);
  };
  return plain;
}

Form<Bytes> size_from(Bytes least, Bytes most) {
  const auto parse = [=](std::string_view text) {
    const Bytes size = parse_size(text);
    if (size < least || size > most) throw BadValue();
    return size;
  };
  return form<Bytes>(fmt::format("a size from {} to {}", show_size(least), show_size(most)), parse, show_size);
}

Form<Bytes> max_split() {
  const auto parse = [](std::string_view text) {
    const Bytes size = parse_size(text);
    if (size != 0 && (size < pool::page || size > TiB)) throw BadValue();
    return size;
  };
  return form<Bytes>("0, or a size from 2MiB to 1TiB", parse, show_size);
}

Form<unsigned> divisions() {
  const auto parse = [](std::string_view text) {
    const auto count = as_switch(text) == false ? 0U : parse_integer<unsigned>(text);
    if (!count || *count > 1024 || (*count & (*count - 1)) != 0) throw BadValue();
    return *count;
  };
  return form<unsigned>("off, or a power of two up to 1024", parse,
                        [](unsigned count) { return count == 0 ? "off" : std::to_string(count); }, {"off"});
}

Form<Bytes> alignment() {
  const auto parse = [](std::string_view text) {
    const Bytes size = parse_integer<Bytes>(text).value_or(0);
    if (size != 16 && size != 256 && size != 512) throw BadValue();
    return size;
  };
  return form<Bytes>("16, 256, 512", parse, [](Bytes size) { return std::to_string(size); }, {"16", "256", "512"});
}

Form<std::optional<Bytes>> idle_bytes() {
  return form<std::optional<Bytes>>(
      "a size, or auto",
      [](std::string_view text) { return lower_case(text) == "auto" ? std::nullopt : std::optional(parse_size(text)); },
      [](const std::optional<Bytes>& size) { return size ? show_size(*size) : "auto"; }, {"auto"});
}

Form<std::vector<int>> ordinals() {
  return {
      "ordinals such as 1, 0,2, 0-3 or %q{LOCAL_RANK}, or auto",
      [](std::string_view text, const Surroundings& surroundings) { return parse_devices(expand(text, surroundings)); },
      show_devices};
}

template <class Value, class Owner>
Setting row(std::string_view name, Value Owner::*member, Form<Value> form, std::string_view meaning) {
  const auto place = [member](auto& settings) -> auto& {
    if constexpr (std::is_same_v<Owner, Settings>) {
      return settings.*member;
    } else {
      return settings.policy.*member;
    }
  };
  return {name,
          meaning,
          form.allowed,
          form.words,
          [place, parse = form.parse](Settings& settings, std::string_view text, const Surroundings& surroundings) {
            place(settings) = parse(text, surroundings);
          },
          [place, show = form.show](const Settings& settings) { return show(place(settings)); }};
}

std::vector<Setting> make_table() {
  using pool::Policy;
  const auto on_off = choice<bool>({"off", "on"});
  const auto duration = form<Time>("seconds, such as 5, 0.5 or 200ms", parse_duration, show_duration);
  const auto optional_share =
      form<std::optional<Limit>>("a size, a percentage, or none", parse_limit, show_limit, {"none"});
  return {
      row("CORRAL_REPORT", &Settings::report, report_path(), "Where the report goes"),
      row("CORRAL_REPORT_SECONDS", &Settings::report_interval, duration,
          "How often a changed report is saved while the program runs; 0 for exit only"),
      row("CORRAL_RECORD_ARGS", &Settings::record_args, on_off,
          "Record the whole command line, which may hold secrets, and not only the program and script"),
      row("CORRAL_LOG", &Settings::log, choice<LogLevel>({"off", "error", "warn", "info", "debug", "trace"}),
          "How much is printed"),
      row("CORRAL_LOG_FILE", &Settings::log_file, path("stderr"), "The file that messages are appended to"),
      row("CORRAL_POOL", &Settings::pool, on_off, "Serve cudaMalloc from the pool; off only observes"),
      row("CORRAL_POOL_HOST", &Settings::pool_host, choice<HostPool>({"off", "on", "auto"}),
          "Pool pinned host memory: auto does so once churn has earned it, and on pools blocks up to 4MiB from the "
          "first"),
      row("CORRAL_FREE", &Settings::free, choice<FreeMode>({"sync", "fence"}),
          "Whether a free waits for the GPU, as the driver's does, or the block's next use does"),
      row("CORRAL_CHUNK_SIZE", &Policy::chunk_size, size_from(pool::page, TiB),
          "The most that a new chunk has, where blocks share one"),
      row("CORRAL_MAX_SPLIT", &Policy::max_split, max_split(),
          "Larger chunks are never shared; 0 gives every block its own driver allocation"),
      row("CORRAL_MAX_WASTE", &Settings::max_waste, form<Limit>("a size, or a percentage", parse_share, show_share),
          "The most that holes and slack can take on each device, whatever the program frees"),
      row("CORRAL_ROUNDUP_DIVISIONS", &Policy::roundup_divisions, divisions(),
          "Round sizes up to one of this many steps between powers of two"),
      row("CORRAL_MAX_IDLE", &Policy::max_idle, idle_bytes(), "The idle bytes kept for each context"),
      row("CORRAL_IDLE_SECONDS", &Policy::idle_time, duration, "How long an unused chunk is kept"),
      row("CORRAL_RELEASE_ON_MISS", &Policy::release_on_miss, on_off, "Give idle chunks back before growing"),
      row("CORRAL_LIMIT", &Settings::limit, optional_share, "The most that the pool reserves on each device"),
      row("CORRAL_FILL", &Settings::fill, choice<Fill>({"off", "zero", "poison"}),
          "Fill new blocks with zeros, or with 0xFF bytes, which read as NaN or -1"),
      row("CORRAL_OOM", &Settings::oom, choice<OomMode>({"fail", "reclaim", "spill"}),
          "Before a call fails for want of memory: reclaim empties other pools' caches, and spill also uses the host"),
      row("CORRAL_GPU_SIZE", &Settings::gpu_size, optional_share, "Make each GPU look and act as if it had this much"),
      row("CORRAL_GUARD", &Settings::guard, choice<GuardMode>({"off", "on", "strict"}),
          "Catch overruns and use after free; strict is slower, and rests the addresses of every freed block"),
      row("CORRAL_GUARD_BUDGET", &Settings::guard_budget,
          form<Limit>("a size, or a percentage", parse_share, show_share),
          "The most that guard pages add to the small blocks that are live on each device"),
      row("CORRAL_GUARD_ALIGN", &Settings::guard_align, alignment(),
          "The alignment of guarded blocks. Less catches shorter reads past the end, and may break textures"),
      row("CORRAL_DEVICES", &Settings::devices, ordinals(), "The devices that this process is meant to use"),
      row("CORRAL_STRAY", &Settings::stray, choice<StrayMode>({"warn", "abort", "fix", "off"}),
          "What is done about a thread on the wrong GPU"),
      row("CORRAL_GRACE_SECONDS", &Settings::grace, duration,
          "How long a context may lie unused, or a call wait, before a running program is warned"),
      row("CORRAL_SUPPRESS", &Settings::suppress, path("none"), "A file of findings to accept"),
      row("CORRAL_STACKS", &Settings::stacks, choice<StackMode>({"sampled", "all", "off"}),
          "Which allocations have a stack. sampled leaves out up to 64 small tensors or arrays of a long job"),
      row("CORRAL_TRACE", &Settings::trace, path("none"), "Where a trace of every call goes"),
      row("CORRAL_TRACE_LIMIT", &Settings::trace_limit, size_from(KiB, TiB), "The size at which the trace stops"),
      row("CORRAL_DUMP", &Settings::dump,
          form<DumpOn>("any of grow, oom, release, exit; or all, or none", parse_dump, show_dump,
                       {"grow", "oom", "release", "exit", "all", "none"}),
          "When the chunk map is printed"),
      row("CORRAL_SIGNAL", &Settings::signal,
          form<int>("USR1, USR2, HUP, QUIT, URG, WINCH, PWR, RTMIN+n, or none", parse_signal, show_signal,
                    {"USR1", "USR2", "HUP", "QUIT", "URG", "WINCH", "PWR", "none"}),
          "The signal that writes the report and the chunk map at once"),
  };
}

}  // namespace

std::span<const Setting> table() {
  // Never destroyed: the report is written after every destructor has run.
  static const auto* const rows = new std::vector<Setting>(make_table());
  return *rows;
}

std::optional<std::string> apply(const Setting& setting, std::string_view text, Settings& settings,
                                 const Surroundings& surroundings) {
  text = trim(text);
  // Docker's env files, unlike a shell, pass quotes on.
  if (text.size() >= 2 && (text[0] == '"' || text[0] == '\'') && text.back() == text[0]) {
    text = trim(text.substr(1, text.size() - 2));
  }
  try {
    if (!text.empty()) setting.parse(settings, text, surroundings);
    return std::nullopt;
  } catch (const BadValue& bad) {
    const std::string_view cause = bad.what();
    const auto meant = nearest(text, setting.words);
    return fmt::format("{}={} cannot be used{}{}{} Allowed: {}.{}", setting.name,
                       report::printable(first_bytes(text, 200)), cause.empty() ? "" : ": ", cause,
                       cause.ends_with('?') ? "" : ".", setting.allowed,
                       meant ? fmt::format(" Did you mean {}?", *meant) : "");
  }
}

std::vector<std::pair<std::string, std::string>> show(const Settings& settings) {
  std::vector<std::pair<std::string, std::string>> values;
  for (const Setting& setting : table()) values.emplace_back(setting.name, setting.show(settings));
  return values;
}

std::string markdown_table() {
  std::string text = "| Variable | Meaning | Values | Default |\n|---|---|---|---|\n";
  for (const Setting& setting : table()) {
    text +=
        fmt::format("| `{}` | {} | {} | `{}` |\n", setting.name, setting.meaning, setting.allowed, setting.show({}));
  }
  return text;
}

}  // namespace corral::settings
