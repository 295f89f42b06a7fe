// The kinds of value that settings have. Each parser takes trimmed text and throws BadValue.
#pragma once

#include "settings/table.hpp"

namespace corral::settings {

/// on, 1, true, yes, and their opposites.
std::optional<bool> as_switch(std::string_view text);

/// "64M", "64MiB", "1.5 GB": every unit is a power of 1024.
Bytes parse_size(std::string_view text);
std::string show_size(Bytes size);

/// Seconds, or a number with ms, s, min or h.
Time parse_duration(std::string_view text);
std::string show_duration(Time duration);

/// A size, or a percentage.
Limit parse_share(std::string_view text);
std::string show_share(const Limit& share);

std::optional<Limit> parse_limit(std::string_view text);
std::string show_limit(const std::optional<Limit>& limit);

/// "1", "0,2", "0-3".
std::vector<int> parse_devices(std::string_view text);
std::string show_devices(const std::vector<int>& devices);

DumpOn parse_dump(std::string_view text);
std::string show_dump(const DumpOn& dump);

/// "USR1", "SIGUSR2", "RTMIN+3", "10".
int parse_signal(std::string_view text);
std::string show_signal(int signal);

/// Replaces %p, %h, %q{VAR} and %%.
std::string expand(std::string_view pattern, const Surroundings& surroundings);

/// The candidate that takes fewest edits to reach, in any letter case, if one is near enough to have been meant.
std::optional<std::string_view> nearest(std::string_view text, std::span<const std::string_view> candidates);

}  // namespace corral::settings
