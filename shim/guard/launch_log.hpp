// A context's unfinished launches.
//
// A fault names no address and no kernel, and ends the context. So each launch is described beforehand, and its stream
// writes a mark to pinned memory after it: the first one on a stream that lacks its mark was running.
#pragma once

#include "shim/guard/pattern.hpp"

namespace corral {

struct LoggedLaunch {
  LaunchSite site;
  const char* call = nullptr;
  Time time{};
  std::pair<CUstream, int> stream;  ///< With its thread, for a handle that is the same in all.
  std::vector<PassedBlock> blocks;
  bool is_stale = false;  ///< It has a stale-device finding.
};

class LaunchLog {
 public:
  explicit LaunchLog(const Driver& driver) : driver_(driver) {}

  /// With the context current.
  CUresult start();

  /// Logs the launch that `driver_call` makes.
  CUresult run(LoggedLaunch launch, const std::function<CUresult()>& driver_call);

  // The marks go with the context, so it must be kept from ending during these.

  bool has_unfinished();

  /// After a fault: those that may have been running.
  std::vector<LoggedLaunch> running();

  /// The context has ended.
  void stop();

  std::atomic<bool> fault_explained{false};

 private:
  static constexpr std::size_t capacity = 4096;  // A stream holds about 1,000 launches.

  enum class State : std::uint8_t { unused, launched, refused };

  struct Entry {
    LoggedLaunch launch;
    State state = State::unused;
    std::uint64_t begun = 0;  // When its call began, and when its mark had been queued.
    std::uint64_t ended = 0;
  };

  bool is_unfinished(std::size_t index) const;

  const Driver& driver_;
  Signal* marks_ = nullptr;
  Mutex<> mutex_;
  std::vector<Entry> entries_;
  std::size_t next_ = 0;
  std::uint64_t clock_ = 0;
};

}  // namespace corral
