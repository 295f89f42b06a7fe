// Whole-file reads and writes. No descriptor is kept open: a host program may close or reuse any that it finds.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/units.hpp"

namespace corral::host {

/// Up to `most` bytes from the start. None, with errno set, on failure. A FIFO without a writer reads as empty.
std::optional<std::string> read_file(const std::string& path, Bytes most = MiB);

// These return 0, or the errno of the failure. A closed pipe or a file size limit raises no signal.
int write_all(int descriptor, std::string_view text);
int write_file(const std::string& path, std::string_view text);
int append_to_file(const std::string& path, std::string_view text);
/// Writes over the first bytes of a file, which takes no new space.
int overwrite_start(const std::string& path, std::string_view text);

/// Renames `from` onto `to`. A file that it replaces passes on its mode and, where that is allowed, its owner.
int move_over(const std::string& from, const std::string& to);

/// The first bytes of a file, by which corral knows the kinds that it writes. None if it cannot be read.
inline std::optional<std::string> head_of(const std::string& path) { return read_file(path, KiB); }

/// Whether `path` is a regular file with something in it, and `is_ours` does not know its head.
bool holds_other_data(const std::string& path, const std::function<bool(std::string_view)>& is_ours);

std::string error_text(int error);

/// `path`, from `directory` unless it is absolute.
std::string absolute(const std::string& path, const std::string& directory);

/// Makes each directory that `path` names before a slash. A failure shows when the path is used.
void make_directories(const std::string& path);

}  // namespace corral::host
