// Whole-file reads and writes. No descriptor is kept open: a host program may close or reuse any that it finds.
#pragma once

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

std::string error_text(int error);

/// `path`, from `directory` unless it is absolute.
std::string absolute(const std::string& path, const std::string& directory);

/// Makes each directory that `path` names before a slash. A failure shows when the path is used.
void make_directories(const std::string& path);

}  // namespace corral::host
