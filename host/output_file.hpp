// A file that one process of a job writes, without taking another's.
#pragma once

#include <string>

#include "host/identity.hpp"

namespace corral::host {

/// The text must begin with its writer's "pid", "host" and "run" as JSON members: they tell a sibling's file from
/// an earlier run's. Where the name is taken, `report.json` becomes `report.4300.json`.
class OutputFile {
 public:
  OutputFile(std::string path, bool replace_earlier_run, Identity writer);

  /// A terminal, pipe or device: written in place, and so only once.
  bool is_stream() const { return stream_; }

  /// Puts `text` in the file's place all at once. Returns 0 or an errno.
  int replace(std::string_view text);

  const std::string& path() const { return path_; }

 private:
  int claim(const std::string& temporary);
  bool is_earlier_runs() const;

  std::string path_;
  bool replace_earlier_run_;
  Identity writer_;
  bool stream_ = false;
  bool claimed_ = false;
};

}  // namespace corral::host
