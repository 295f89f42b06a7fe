// The thread that releases idle chunks, and tends the guard. It is not the report's, which a slow disk or a large
// library's symbols can stall.
#pragma once

#include <thread>

#include "host/files.hpp"
#include "shim/allocator/allocator.hpp"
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
    for (Time pause = std::min<Time>(round, milliseconds(2));;) {
      std::this_thread::sleep_for(pause);
      in_driver_ = true;
      if (allocator_.contexts.exiting) break;
      for (Context& context : allocator_.contexts.live()) {
        if (!context.failed()) guarded([&] { review(context); });
      }
      guarded([&] { allocator_.make_room_on_host(0); });
      guarded([&] { pause = allocator_.guard != nullptr ? std::min(round, allocator_.guard->tend()) : round; });
      in_driver_ = false;
    }
    in_driver_ = false;
  }

  void review(Context& context) const {
    const ContextHeaps& heaps = ContextHeaps::of(context);
    for (const auto& heap : heaps.all) heap->review();
    allocator_.spill.review(context.device);
    context.unless_ending([&] {
      allocator_.stream_pools.review(context.device, [&] {
        const CurrentContext current(allocator_.contexts.driver, context.handle);
        return heaps.device().backing->room() > 0;
      });
    });
  }

  const Allocator& allocator_;
  Log& log_;
  std::atomic<bool> in_driver_{false};
};

}  // namespace corral
