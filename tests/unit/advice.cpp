// What another setting would gain is said only where it is worth saying.
#include "report/advice.hpp"

#include "tests/support/catch.hpp"

namespace unit::advice {

using namespace corral;
using namespace std::chrono_literals;
using support::Containing;
using support::Text;

TEST_CASE("Fenced frees are advised for the time that they would save, and not for the time waited") {
  const auto advice = [](Time gain, bool fenced = false) {
    report::Device device;
    device.health.wait_time = 9s;
    device.health.fence_gain = gain;
    report::assess_health(device, {.policy = {.defers_frees = fenced}}, 10s);
    return device.health.advice;
  };
  CHECK(Text{advice(1s)} == Containing{"CORRAL_FREE=fence would let the program run ahead, and save an estimated 1"});
  CHECK(advice(100ms).empty());
  CHECK(advice(1s, true).empty());
}

TEST_CASE("A pool that reuses nothing is blamed on the sizes only where nothing else is in the way") {
  const auto told = [](std::uint64_t crowded, int contexts, bool shares) {
    report::Device device{.total_bytes = 16 * GiB, .contexts = {{.count = contexts}}};
    device.health.counts = {.misses = 1000, .puts = 1000, .evictions = 1000, .crowded = crowded};
    device.stats.reserved_bytes.all = {.peak = 8 * MiB, .allocated = 8000 * MiB};
    report::assess_health(device, {.policy = {.shares = shares}}, 1s);
    return Text{device.health.summary + ' ' + device.health.advice + '|'};
  };
  CHECK(told(0, 1, true) == Containing{"Sizes vary too much"});
  CHECK(told(990, 1, true) == Containing{"nearly full"});
  CHECK(told(0, 1000, true) == Containing{"keeps ending its contexts"});
  CHECK(told(0, 1, false) == Containing{"gives memory to other processes"});
  CHECK(told(0, 1, false) == Containing{". |"});
}

}  // namespace unit::advice
