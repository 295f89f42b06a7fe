// Waiting for a context's work.
#include <future>

#include "base/wait_until.hpp"
#include "host/startup.hpp"
#include "tests/unit/recording.hpp"

namespace unit::waiter {

using namespace std::chrono_literals;
using Fence = Waiter::Fence;
using pool::Clearance;

struct Busy {
  /// Queues work that lasts until `may_end`.
  void start_work() {
    CUstream stream = nullptr;
    rig->driver.stream_create(&stream, CU_STREAM_NON_BLOCKING);
    const auto work = [](void* flag) {
      wait_until([&] { return static_cast<std::atomic<bool>*>(flag)->load(); }, 1min);
    };
    REQUIRE(rig->driver.launch_host_function(stream, work, &may_end) == CUDA_SUCCESS);
  }
  void finish_work() {
    may_end = true;
    CHECK(waiter.wait() == CUDA_SUCCESS);
  }

  std::atomic<bool> may_end{false};
  std::unique_ptr<Recording> rig = std::make_unique<Recording>();
  Captures captures;
  Waiter waiter{rig->driver, captures, rig->enter(0)};
};

TEST_CASE("A wait lasts as long as the work on any of the context's streams") {
  Busy gpu;
  CHECK(gpu.waiter.is_at_rest());
  gpu.start_work();
  CHECK(!gpu.waiter.is_at_rest());
  auto waiting = std::async(std::launch::async, [&] { return gpu.waiter.wait() == CUDA_SUCCESS && gpu.may_end; });
  waiting.wait_for(20ms);
  gpu.finish_work();
  CHECK(waiting.get());
}

TEST_CASE("A fence is behind the work before it, and not the work after") {
  Busy gpu;
  REQUIRE(gpu.waiter.set_fence());
  gpu.start_work();
  CHECK(gpu.waiter.pass_fence(Fence::on_host));
  REQUIRE(gpu.waiter.set_fence());
  CHECK(!gpu.waiter.pass_fence(Fence::if_finished));
  CHECK(gpu.waiter.pass_fence(Fence::on_gpu));
  gpu.finish_work();
  CHECK(gpu.waiter.pass_fence(Fence::if_finished));
}

TEST_CASE("An owed fence is enough for reuse only until a second stream comes") {
  Busy gpu;
  CHECK(gpu.waiter.owe_fence() == Clearance::none);
  gpu.waiter.assume_single_stream();
  CHECK(gpu.waiter.owe_fence() == Clearance::at_once);
  gpu.waiter.leave_single_stream();
  CHECK(gpu.waiter.owe_fence() == Clearance::deferred);
}

TEST_CASE("A fence that is owed is set before a capture, and none is owed during it") {
  Busy gpu;
  gpu.waiter.assume_single_stream();
  gpu.waiter.leave_single_stream();
  gpu.captures.add({});
  REQUIRE(gpu.waiter.owe_fence() == Clearance::deferred);
  gpu.waiter.before_capture();
  CHECK(gpu.waiter.owe_fence() == Clearance::none);
  CHECK(!gpu.waiter.set_fence());
  gpu.start_work();
  CHECK(gpu.waiter.pass_fence(Fence::on_host));

  gpu.captures.remove(nullptr, 0);
  CHECK(!gpu.waiter.is_at_rest());
  CHECK(gpu.waiter.set_fence());
  CHECK(gpu.waiter.owe_fence() == Clearance::deferred);
  CHECK(!gpu.waiter.pass_fence(Fence::if_finished));
  gpu.finish_work();
  CHECK(gpu.waiter.pass_fence(Fence::if_finished));
}

TEST_CASE("During a capture no call is made on the whole context") {
  Busy gpu;
  CUevent event = nullptr;
  gpu.captures.add({});
  CHECK(!gpu.waiter.set_fence());
  CHECK(!gpu.waiter.is_idle(event));
  gpu.captures.remove(nullptr, 0);
  CHECK(gpu.waiter.is_idle(event));
}

TEST_CASE("Work is known to have finished only once the GPU has reached a later milestone") {
  Busy gpu;
  const Time queued = now() - 1ms;
  gpu.start_work();
  CHECK(gpu.waiter.renew_milestone());
  CHECK(!gpu.waiter.renew_milestone());
  CHECK(!gpu.waiter.has_finished(queued));
  gpu.finish_work();
  CHECK(wait_until([&] { return gpu.waiter.has_finished(queued); }, 1min));
}

}  // namespace unit::waiter
