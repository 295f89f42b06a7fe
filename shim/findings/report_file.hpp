// Keeping the report on disk.
#pragma once

#include "host/output_file.hpp"
#include "shim/strays/records.hpp"
#include "shim/system/signs.hpp"

namespace corral {

class ReportFile {
 public:
  struct Source {
    std::function<bool()> has_anything;
    std::function<report::Report(bool complete, std::size_t most_blocks)> assemble;
  };

  /// `path` is empty for no report.
  ReportFile(const Records& records, std::string path, const Signs& signs, Source source)
      : with_(records), path_(std::move(path)), signs_(signs), source_(std::move(source)) {}

  /// Writing out the blocks is most of a save's cost, so one that may come often lists only this many.
  static constexpr std::size_t few_blocks = 1024;

  /// Returns whether a report is now on disk. After the complete one, no other is written.
  bool save(bool complete, std::size_t most_blocks = 8192);

  /// Rises whenever something that a report would show has changed, but for the counts of calls.
  std::uint64_t changes() const { return changes_.load(); }
  void note_change() { ++changes_; }

 private:
  bool write(const report::Report& report);
  void note_saved(bool saved);

  const Records& with_;
  const std::string path_;
  const Signs& signs_;
  const Source source_;
  std::atomic<std::uint64_t> changes_{0};

  Mutex<Rank::report_file> mutex_;
  std::optional<host::OutputFile> file_;
  bool finished_ = false;
  bool complained_ = false;
  bool is_behind_ = false;  // The latest save failed.
};

}  // namespace corral
