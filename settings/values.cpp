#include "settings/values.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <clocale>
#include <csignal>
#include <cstdlib>
#include <numeric>

#include "base/typed_text.hpp"
#include "report/text.hpp"

namespace corral::settings {
namespace {

struct Quantity {
  double number;
  std::string unit;
};

Quantity parse_quantity(std::string_view text) {
  if (text.find(',') != std::string_view::npos) throw BadValue("a comma could mean thousands or decimals");
  // Not from_chars, which would make every process load libm; nor strtod, which follows the program's locale.
  static const locale_t plain = newlocale(LC_ALL_MASK, "C", nullptr);
  const std::string terminated(text);
  char* end = nullptr;
  const double number = strtod_l(terminated.c_str(), &end, plain);
  if (end == terminated.c_str() || !(number >= 0 && number < 1e19)) throw BadValue();
  return {number, lower_case(trim(text.substr(end - terminated.c_str())))};
}

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::find(words.begin(), words.end(), word) != words.end();
}

/// Items separated by commas, semicolons or spaces.
std::vector<std::string> list_items(std::string_view text) {
  std::string lower = lower_case(text);
  std::replace_if(
      lower.begin(), lower.end(), [](char letter) { return letter == ';' || letter == ' '; }, ',');
  std::vector<std::string> items;
  for (const std::string_view item : split(lower, ',')) {
    if (!trim(item).empty()) items.emplace_back(trim(item));
  }
  if (items.empty()) throw BadValue();
  return items;
}

constexpr std::array<std::pair<std::string_view, bool DumpOn::*>, 4> dump_events{
    {{"grow", &DumpOn::grow}, {"oom", &DumpOn::oom}, {"release", &DumpOn::release}, {"exit", &DumpOn::exit}}};

constexpr std::array<std::pair<std::string_view, int>, 7> signal_names{{{"USR1", SIGUSR1},
                                                                        {"USR2", SIGUSR2},
                                                                        {"HUP", SIGHUP},
                                                                        {"QUIT", SIGQUIT},
                                                                        {"URG", SIGURG},
                                                                        {"WINCH", SIGWINCH},
                                                                        {"PWR", SIGPWR}}};

std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = row[0]++;
    for (std::size_t i = 1; i <= to.size(); ++i) {
      const std::size_t replaced = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = std::exchange(row[i], std::min({replaced, row[i] + 1, row[i - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

std::optional<bool> as_switch(std::string_view text) {
  const std::string word = lower_case(text);
  if (is_one_of(word, {"on", "1", "true", "yes", "y"})) return true;
  if (is_one_of(word, {"off", "0", "false", "no", "n", "none"})) return false;
  return std::nullopt;
}

Bytes parse_size(std::string_view text) {
  auto [number, unit] = parse_quantity(text);
  if (!is_one_of(unit, {"", "b", "byte", "bytes"})) {
    const std::size_t power = std::string_view("kmgt").find(unit[0]);
    if (power == std::string_view::npos || !is_one_of(unit.substr(1), {"", "b", "i", "ib"})) throw BadValue();
    number *= static_cast<double>(KiB << 10 * power);
  } else if (number != static_cast<double>(static_cast<Bytes>(number))) {
    throw BadValue("there is no part of a byte; is a unit missing?");
  }
  if (number > static_cast<double>(pool::largest_request)) throw BadValue("that is more than 64 TiB");
  return static_cast<Bytes>(number);
}

std::string show_size(Bytes size) {
  constexpr std::array units{"", "KiB", "MiB", "GiB", "TiB"};
  std::size_t unit = 0;
  for (; size != 0 && size % 1024 == 0 && unit + 1 < units.size(); ++unit) size /= 1024;
  return fmt::format("{}{}", size, units[unit]);
}

Time parse_duration(std::string_view text) {
  auto [number, unit] = parse_quantity(text);
  if (unit == "ms") {
    number /= 1000;
  } else if (is_one_of(unit, {"m", "min"})) {
    number *= 60;
  } else if (unit == "h") {
    number *= 3600;
  } else if (!is_one_of(unit, {"", "s", "sec", "second", "seconds"})) {
    throw BadValue();
  }
  if (number > 1e9) throw BadValue("that is more than 30 years");
  return std::chrono::round<std::chrono::microseconds>(std::chrono::duration<double>(number));
}

std::string show_duration(Time duration) { return fmt::format("{}", seconds(duration)); }

Limit parse_share(std::string_view text) {
  const auto [number, unit] = parse_quantity(text);
  if (unit == "%") {
    if (number < 0 || number > 100) throw BadValue("a percentage must be from 0 to 100");
    return Limit{.percent = number};
  }
  const Bytes bytes = parse_size(text);
  if (bytes > 0 && bytes < pool::page) throw BadValue("no chunk is smaller than 2 MiB; is a unit or % missing?");
  return Limit{.bytes = bytes};
}

std::string show_share(const Limit& share) {
  return share.percent > 0 ? fmt::format("{}%", share.percent) : show_size(share.bytes);
}

std::optional<Limit> parse_limit(std::string_view text) {
  if (as_switch(text) == false) return std::nullopt;
  const Limit limit = parse_share(text);
  if (limit.percent == 0 && limit.bytes == 0) throw BadValue("a limit must be above 0");
  return limit;
}

std::string show_limit(const std::optional<Limit>& limit) { return limit ? show_share(*limit) : "none"; }

std::vector<int> parse_devices(std::string_view text) {
  constexpr int highest = 1023;
  std::vector<int> devices;
  if (lower_case(text) == "auto") return devices;
  for (const std::string_view item : list_items(text)) {
    const std::size_t dash = item.find('-');
    const auto first = parse_integer<int>(item.substr(0, dash));
    const auto last = dash == std::string_view::npos ? first : parse_integer<int>(item.substr(dash + 1));
    if (!first || !last || *first > *last || *last > highest) throw BadValue();
    for (int device = *first; device <= *last; ++device) {
      if (std::find(devices.begin(), devices.end(), device) == devices.end()) devices.push_back(device);
    }
  }
  return devices;
}

std::string show_devices(const std::vector<int>& devices) {
  return devices.empty() ? "auto" : fmt::format("{}", fmt::join(devices, ","));
}

DumpOn parse_dump(std::string_view text) {
  DumpOn dump;
  if (as_switch(text) == false) return dump;
  for (const std::string& item : list_items(text)) {
    bool known = false;
    for (const auto& [name, member] : dump_events) {
      if (item == name || item == "all") known = dump.*member = true;
    }
    if (!known) throw BadValue();
  }
  return dump;
}

std::string show_dump(const DumpOn& dump) {
  std::vector<std::string_view> names;
  for (const auto& [name, member] : dump_events) {
    if (dump.*member) names.push_back(name);
  }
  return names.empty() ? "none" : fmt::format("{}", fmt::join(names, ","));
}

int parse_signal(std::string_view text) {
  if (as_switch(text) == false) return 0;
  std::string name = lower_case(text);
  if (name.starts_with("sig")) name.erase(0, 3);
  for (const auto& [known, signal] : signal_names) {
    if (name == lower_case(known) || name == std::to_string(signal)) return signal;
  }
  if (name == "rtmin") return SIGRTMIN;
  const bool relative = name.starts_with("rtmin+");
  const auto number = parse_integer<std::uint8_t>(relative ? name.substr(6) : name);
  const int signal = number ? *number + (relative ? SIGRTMIN : 0) : 0;
  if (signal < SIGRTMIN || signal > SIGRTMAX) throw BadValue();
  return signal;
}

std::string show_signal(int signal) {
  for (const auto& [name, known] : signal_names) {
    if (signal == known) return std::string(name);
  }
  return signal == 0 ? "none" : fmt::format("RTMIN+{}", signal - SIGRTMIN);
}

std::string expand(std::string_view pattern, const Surroundings& surroundings) {
  std::string text;
  for (std::size_t at = 0; (at = pattern.find('%')) != std::string_view::npos;) {
    text += pattern.substr(0, at);
    pattern.remove_prefix(at);
    std::size_t length = 2;
    if (pattern.starts_with("%p")) {
      text += std::to_string(surroundings.pid);
    } else if (pattern.starts_with("%h")) {
      text += surroundings.host;
    } else if (pattern.starts_with("%%")) {
      text += '%';
    } else if (pattern.starts_with("%q{") && (length = pattern.find('}') + 1) != 0) {
      const std::string_view name = pattern.substr(3, length - 4);
      const auto value = surroundings.variable(name);
      if (!value) throw BadValue(fmt::format("{} is not set", report::printable(name)));
      text += *value;
    } else {
      throw BadValue(fmt::format("{} is none of %p, %h, %q{{VAR}} and %%", report::printable(pattern.substr(0, 2))));
    }
    pattern.remove_prefix(length);
  }
  return text.append(pattern);
}

std::optional<std::string_view> nearest(std::string_view text, std::span<const std::string_view> candidates) {
  const std::string lower = lower_case(text.substr(0, 64));
  std::optional<std::string_view> best;
  std::size_t fewest = (lower.size() + 1) / 2 + 1;
  for (const std::string_view candidate : candidates) {
    if (const std::size_t edits = edit_distance(lower, lower_case(candidate)); edits < fewest) {
      fewest = edits;
      best = candidate;
    }
  }
  return best;
}

}  // namespace corral::settings
