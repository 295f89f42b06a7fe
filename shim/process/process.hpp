// The one owner of corral's state in a process: made at the first CUDA call, and never destroyed. It makes the parts
// and joins them up; none of them knows it.
#pragma once

#include "shim/allocator/trimmer.hpp"
#include "shim/reporting/chunk_maps.hpp"
#include "shim/reporting/report_thread.hpp"

namespace corral {

class Process final : Contexts::Listener {
  std::vector<std::string> complaints_;  // About the settings, until there is a log to write them to.
  const settings::Surroundings surroundings_;
  const Signs signs_{surroundings_};

 public:
  /// `interposer` is the file name of a later preload that wraps the driver's calls, or empty.
  static Process& get(const std::string& interposer);

  /// In place of that: says that nothing is recorded, and why.
  static void stand_aside_for(const std::string& interposer, bool comes_first);

  /// Null until the first CUDA call, and again in a forked child, which starts afresh.
  static Process* existing() { return the_process_.load(std::memory_order_acquire); }

  /// As the library is loaded.
  static void prepare();

  /// The process is about to end, and no exit handler will run. With a `status` it
  /// ends of its own accord. Safe in a signal handler.
  void before_sudden_end(std::optional<int> status = {});

  const settings::Settings settings;
  const Driver driver;

 private:
  const host::Identity identity_;
  const std::optional<std::string> obstacle_to_pooling_;
  StackTable stacks_;

 public:
  Log log;
  Trace trace;
  AddressMap addresses;
  Ledger ledger{driver, settings, stacks_};
  Contexts contexts{driver, ledger, *this};
  StreamPools stream_pools{contexts, settings.policy};
  ThreadList threads{contexts, stacks_};
  Rest rest{contexts};
  Rescues rescues{contexts, rest, stacks_};
  Spill spill{settings.spills() && !obstacle_to_pooling_, contexts, ledger, rest, rescues, log};
  const Records records{settings, identity_, log,       stacks_,      trace,   ledger,
                        contexts, threads,   addresses, stream_pools, rescues, spill};
  ReportFile file;
  const std::unique_ptr<Guard> guard = make_guard();  ///< Null while it is off.
  StrayReview strays;
  Findings findings{records, strays, guard.get(), file};

 private:
  SiteSurvey sites_{stacks_};
  LeakSurvey leaks_{stacks_, sites_, threads, settings.grace};
  ChunkMaps chunk_maps_{records, file};

 public:
  Failures failures{records, sites_, leaks_, file, [this] { return report_thread_.wake(); }};
  Reporter reporter{records, findings, failures, sites_, leaks_, file};
  const Allocator allocator{settings,    settings.pool && !obstacle_to_pooling_,
                            addresses,   trace,
                            contexts,    stream_pools,
                            rescues,     spill,
                            stacks_,     log,
                            chunk_maps_, guard.get()};

 private:
  explicit Process(const std::string& interposer);
  static void begin_exit();
  static void finish(int status, void* argument);

  std::unique_ptr<Context::Attachment> attach_to(Context& context) override { return allocator.heaps_for(context); }
  void context_began(Context& context) override;
  void context_ended(Context& context) override;
  void facts_changed(const report::DefaultBinding* binding) override { findings.review(binding); }

  std::unique_ptr<Guard> make_guard();

  /// A path setting, with its placeholders filled in; empty if it is off.
  std::string path_for(const std::string& pattern) const;

  static constinit inline std::atomic<Process*> the_process_{nullptr};
  static constinit inline bool was_forked_ = false;
  ReportThread report_thread_{records, reporter, failures, strays, file};
  Trimmer trimmer_{allocator, log};
  std::atomic<bool> started_{false};
};

}  // namespace corral
