// What CORRAL_FREE=fence is estimated to gain.
#include "shim/contexts/wait_times.hpp"

#include "tests/unit/fake_upstream.hpp"

namespace unit::wait_times {

using std::chrono::milliseconds;

/// Ten rounds of the host's own work, and then a free that waits.
Time gain_of(milliseconds work, milliseconds wait, bool synchronizes) {
  corral::WaitTimes times;
  Time now{};
  for (int round = 0; round < 10; ++round) {
    const Time start = now += work;
    times.note_wait(start, now += wait);
    if (synchronizes) times.note_own_wait();
  }
  CHECK(times.waited() == 10 * wait);
  return times.to_gain();
}

TEST_CASE("Frees that did not wait would gain the lesser of the host's work and the wait before it") {
  CHECK(gain_of(milliseconds(1), milliseconds(5), false) == milliseconds(9));
  CHECK(gain_of(milliseconds(5), milliseconds(2), false) == milliseconds(18));
}

TEST_CASE("They would gain nothing in a program that waits after each anyway") {
  CHECK(gain_of(milliseconds(1), milliseconds(5), true) == Time{});
}

}  // namespace unit::wait_times
