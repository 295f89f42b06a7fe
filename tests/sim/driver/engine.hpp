// The simulated GPUs' execution: work runs in stream order, beside the program's threads.
#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "tests/sim/driver/context.hpp"

namespace sim {

using Clock = std::chrono::steady_clock;

struct Task {
  /// Runs last, under the driver's lock. A failure becomes the sticky error of every context on the device.
  std::function<CUresult()> effect;
  std::chrono::milliseconds duration{};
  const volatile int* until = nullptr;
  /// Runs on the callback thread, outside the lock.
  std::function<void()> callback;
};

struct Operation;

/// Submitted work. Null stands for work that was done at once.
using Work = std::shared_ptr<Operation>;

struct Operation {
  Stream stream;
  Task task;
  std::vector<Work> prerequisites;
  std::optional<Clock::time_point> started_at;
  std::optional<Clock::time_point> finished_at;
};

inline bool is_done(const Work& work) { return !work || work->finished_at; }

/// Every member needs the driver's lock held. Work that takes no time on an idle stream is done inside `submit`.
class Engine {
 public:
  explicit Engine(std::mutex& driver_lock) : lock_(driver_lock) {}

  Work submit(const Stream& stream, Task task, const Work& also_after = nullptr);

  /// The unfinished work that something submitted to `stream` now would follow.
  std::vector<Work> ahead_of(const Stream& stream) const;

  /// Lets go of the lock meanwhile.
  void wait(const std::vector<Work>& works);

  /// Ends a context's unfinished work without its effects.
  void abandon(const Context& context);

 private:
  void start_threads();
  [[noreturn]] void run_work();
  [[noreturn]] void run_callbacks();
  /// Takes one operation as far as it can go now.
  void advance(const Work& work);
  void finish(const Work& work);

  std::mutex& lock_;
  std::list<Work> unfinished_;
  std::map<Stream, Work> last_on_busy_streams_;
  std::deque<Work> callbacks_;
  std::condition_variable work_changed_;
  std::condition_variable callback_queued_;
  std::condition_variable work_finished_;
  bool threads_started_ = false;
};

}  // namespace sim
