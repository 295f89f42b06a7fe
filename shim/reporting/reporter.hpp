// The report: putting it together, and keeping it on disk.
#pragma once

#include "host/output_file.hpp"
#include "shim/allocator/context_pool.hpp"
#include "shim/reporting/site_survey.hpp"
#include "shim/strays/review.hpp"
#include "shim/system/signs.hpp"

namespace corral {

class Reporter final : public Allocator::Listener {
 public:
  struct Parts {
    const settings::Settings& settings;
    const host::Identity& identity;
    const std::string path;  ///< Empty for no report.
    const bool pooling;
    Log& log;
    StackTable& stacks;
    Trace& trace;
    const AddressMap& addresses;
    Ledger& ledger;
    Contexts& contexts;
    const StreamPools& stream_pools;
    ThreadList& threads;
    Review& review;
    const Signs& signs;
  };
  explicit Reporter(Parts parts) : with_(std::move(parts)) {}
  const Parts& parts() const { return with_; }

  /// Returns whether a report is now on disk. After the complete one, no other is written.
  bool save(bool complete, std::size_t most_blocks = 8192);

  /// The report as a periodic save would write it now.
  report::Report snapshot() { return assemble(false, most_periodic_blocks); }

  /// A timer's round: watches for leaks and a lack of host memory, and saves a changed report when it is due.
  void refresh();

  /// At exit.
  void finish(int exit_status);

  void note_phase(std::string_view name);
  void before_context_ends(Device& device) { sites_.before_context_ends(device); }

  // In chunk_maps.cpp.
  void dump(std::string_view occasion);
  void pool_grows(const ContextPool& pool, Bytes size, bool after) override;
  void pool_released(const ContextPool& pool, Bytes size) override;

  // In out_of_memory.cpp.
  void ran_out_of_memory(Thread& thread, Device& device, std::string_view call, Bytes size) override;
  void note_allocated(Thread& thread, Bytes size) {
    if (thread.to_recover > 0) [[unlikely]] {
      recover(thread, size);
    }
  }

 private:
  static constexpr std::size_t most_periodic_blocks = 1024;  // Writing them out is most of the cost.

  /// A thread's latest lack of memory.
  struct Failure {
    report::OutOfMemory event;
    report::Culprit culprit;
    const Device* device = nullptr;
    std::uint64_t progress = 0;
    bool printed = false;
    bool saved = false;
  };

  // In survey.cpp, which copies a device's records into the report's form.

  /// What can be had without a walk over the blocks.
  report::Device survey_totals(Device& device);

  /// Everything but its stacks' frames, its holders' names and its out-of-memory records. Chunks are listed while
  /// `room_for_blocks` lasts, and it is lowered by those listed.
  report::Device survey(Device& device, std::size_t& room_for_blocks, report::Omitted& omitted);

  /// Sorts by size, keeps the first `most`, and names their threads. Returns how many were left out.
  static std::size_t keep_largest(std::vector<report::Holder>& holders, std::size_t most,
                                  const std::vector<report::Thread>& threads);

  // In assemble.cpp.
  report::Report assemble(bool complete, std::size_t room_for_blocks);
  report::HostMemory host_memory();

  // In out_of_memory.cpp.
  report::OutOfMemory examine(const report::Culprit& culprit, Device& device, Bytes size);
  void recover(Thread& thread, Bytes size);
  void print(const report::OutOfMemory& event, spdlog::level::level_enum level);
  /// Those that the program has not recovered from, as far as is known now.
  std::vector<Failure> unrecovered();
  static report::Finding finding_for(const Failure& failure);

  /// Takes a reading of each device, and prints the leaks that are new.
  void look_at_devices(bool final);
  bool has_anything() const;
  bool write(const report::Report& report);
  void note_saved(bool saved);

  const Parts with_;
  SiteSurvey sites_{with_.stacks, with_.threads, with_.settings.grace};

  Mutex<> notes_mutex_;
  std::map<int, std::vector<report::OutOfMemory>> out_of_memory_;  // By device.
  std::map<int, Failure> failures_;                                // By thread.
  Time next_urgent_save_ = Time::min();
  bool succeeded_ = false;
  std::set<std::tuple<int, std::string, report::StackId>> printed_leaks_;
  std::map<int, std::pair<Bytes, std::size_t>>
      seen_;  // By device: what changes with its ledger, and with its findings.
  std::vector<report::Phase> phases_;
  std::uint64_t phases_omitted_ = 0;

  Mutex<Rank::report_file> file_mutex_;
  std::optional<host::OutputFile> file_;
  bool finished_ = false;
  bool complained_ = false;
  bool is_behind_ = false;  // The latest save failed.

  // Only `refresh` touches these.
  std::optional<Time> last_look_;
  Time last_tick_{};
  std::uint64_t saved_state_ = 0;
  Bytes saved_resident_ = 0;
  bool warned_of_limit_ = false;
};

}  // namespace corral
