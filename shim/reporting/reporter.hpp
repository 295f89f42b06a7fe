// Putting the report together, and deciding when it is saved.
#pragma once

#include "shim/findings/findings.hpp"
#include "shim/reporting/failures.hpp"

namespace corral {

class Reporter {
 public:
  Reporter(const Records& records, Findings& findings, Failures& failures, SiteSurvey& sites, LeakSurvey& leaks,
           ReportFile& file)
      : with_(records), findings_(findings), failures_(failures), sites_(sites), leaks_(leaks), file_(file) {}

  bool has_anything() const;

  /// In assemble.cpp. Chunks are listed while `room_for_blocks` lasts.
  report::Report assemble(bool complete, std::size_t room_for_blocks);

  /// A timer's round: watches for leaks and a lack of host memory, and saves a changed report when it is due.
  void refresh();

  /// Adds to each device's history, if that is due. Returns when it is next.
  Time keep_history();

  /// At exit. Only the first call does anything.
  void finish(int exit_status);

  void note_phase(std::string_view name);

 private:
  report::HostMemory host_memory();

  /// Adds what was spilled to `copy`, which has the device's peak.
  std::optional<report::Finding> judge_spill(Device& device, report::Device& copy) const;

  /// Takes a reading of each device, and prints the leaks that are new.
  void look_at_devices(bool final);

  const Records& with_;
  Findings& findings_;
  Failures& failures_;
  SiteSurvey& sites_;
  LeakSurvey& leaks_;
  ReportFile& file_;

  std::atomic<bool> finished_{false};
  Mutex<> mutex_;
  std::set<std::tuple<int, std::string, report::StackId>> printed_leaks_;
  std::map<int, std::pair<Bytes, std::size_t>> seen_;  // By device: what changes with its ledger and its findings.
  std::deque<report::Phase> phases_;
  std::uint64_t phases_omitted_ = 0;

  // Only `refresh` touches these.
  std::optional<Time> last_look_;
  Time last_tick_{};
  std::uint64_t saved_state_ = 0;
  Bytes saved_resident_ = 0;
  bool warned_of_limit_ = false;
};

/// In survey.cpp: a device's records in the report's form, but for its ledger, sites, failures and holders' names.
/// Chunks are listed while `room_for_blocks` lasts, and it is lowered by those listed.
report::Device survey(const Records& with, Device& device, std::size_t& room_for_blocks, report::Omitted& omitted);
void list_chunk(const pool::ChunkView& chunk, std::vector<pool::ChunkView>& list, std::size_t& room_for_blocks,
                report::Omitted& omitted);

}  // namespace corral
