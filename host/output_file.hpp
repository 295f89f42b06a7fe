// A file that one process of a job writes, without taking another's, and without destroying any but corral's own.
#pragma once

#include <string>

#include "host/identity.hpp"

namespace corral::host {

/// The text must begin with its writer's "pid", "host" and "run" as JSON members: they tell a sibling's file from
/// an earlier run's. Where the name is taken, `report.json` becomes `report.4300.json`.
class OutputFile {
 public:
  /// Whether a file that starts with this is of the kind that is being written.
  using IsOfKind = bool (*)(std::string_view head);

  OutputFile(std::string path, IsOfKind is_of_kind, bool replace_earlier_run, Identity writer);

  /// A terminal, pipe or device: written in place, and so only once.
  static bool names_stream(const std::string& path);
  bool is_stream() const { return stream_; }

  // These return 0 or an errno.

  /// Puts `text` in the file's place all at once.
  int replace(std::string_view text);

  /// Adds to what `replace` wrote. Fails with EEXIST if the file is someone else's by now.
  int append(std::string_view text) const;

  /// The first bytes of the file, if it still holds what this wrote.
  std::optional<std::string> own_head() const;

  const std::string& path() const { return path_; }

  /// A file of another kind that had the name. Each is given once.
  std::optional<std::string> take_spared();

 private:
  int claim(const std::string& temporary);
  bool is_placeholder() const;
  bool is_earlier_runs() const;

  std::string path_;
  IsOfKind is_of_kind_;
  bool replace_earlier_run_;
  Identity writer_;
  bool stream_ = false;
  bool claimed_ = false;
  std::optional<std::string> spared_;
};

}  // namespace corral::host
