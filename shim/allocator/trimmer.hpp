// The thread that releases idle chunks. It is not the report's, which a slow disk or a large library's symbols can
// stall.
#pragma once

#include <thread>

#include "host/files.hpp"
#include "shim/allocator/context_pool.hpp"
#include "shim/system/own_thread.hpp"

namespace corral {

class Trimmer {
 public:
  Trimmer(const Allocator& allocator, Log& log) : allocator_(allocator), log_(log) {}

  void start() {
    if (const int error = start_own_thread("corral-trim", [this] { run(); })) {
      log_.warn("cannot start a thread: {}. Idle chunks go back only in the program's own calls.",
                host::error_text(error));
    }
  }
  bool in_driver() const { return in_driver_; }

 private:
  void run() {
    using std::chrono::milliseconds;
    const Time round = std::clamp<Time>(allocator_.settings.policy.idle_time / 10, milliseconds(2), milliseconds(50));
    for (;;) {
      std::this_thread::sleep_for(round);
      in_driver_ = true;
      if (allocator_.contexts.exiting) break;
      for (Context& context : allocator_.contexts.live()) {
        if (!context.failed()) guarded([&] { ContextPools::of(context).device.review(); });
      }
      in_driver_ = false;
    }
    in_driver_ = false;
  }

  const Allocator& allocator_;
  Log& log_;
  std::atomic<bool> in_driver_{false};
};

}  // namespace corral
