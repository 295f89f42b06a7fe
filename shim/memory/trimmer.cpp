#include "shim/memory/trimmer.hpp"

#include <fmt/format.h>

#include "host/files.hpp"
#include "shim/door/thread_start.hpp"
#include "shim/process.hpp"
#include "shim/wait_until.hpp"

namespace corral {

void Trimmer::start() {
  if (const int error = door::start_own_thread("corral-trim", [this] { run(); })) {
    process_.log.warn(fmt::format("cannot start a thread: {}. Idle chunks go back only in the program's own calls.",
                                  host::error_text(error)));
  }
}

void Trimmer::await_driver_calls() const {
  wait_until([&] { return !in_driver_; }, std::chrono::seconds(2));
}

void Trimmer::run() {
  using std::chrono::milliseconds;
  const Time round = std::clamp<Time>(process_.settings.policy.idle_time / 10, milliseconds(2), milliseconds(50));
  for (;;) {
    std::this_thread::sleep_for(round);
    in_driver_ = true;
    if (process_.exiting()) break;
    for (Context& context : process_.contexts.live()) {
      if (!context.failed()) guarded([&] { context.memory.review(); });
    }
    in_driver_ = false;
  }
  in_driver_ = false;
}

}  // namespace corral
