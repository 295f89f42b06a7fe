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

TEST_CASE("PyTorch's cache is advised against only where it holds far more than its tensors ever took") {
  const auto advice = [](Bytes most_tensors, const char* other = "context") {
    report::Device device;
    device.ledger = report::Ledger{.entries = {{.kind = "tensor", .bytes_at_peak = GiB, .peak_bytes = most_tensors},
                                               {.kind = "framework-cache", .bytes_at_peak = 19 * GiB},
                                               {.kind = other}}};
    report::advise_on_cache(device);
    return device.health.advice;
  };
  CHECK(Text{advice(6 * GiB)} == Containing{"an estimated 13"});
  CHECK(advice(16 * GiB).empty());
  CHECK(advice(6 * GiB, "graph").empty());
}

}  // namespace unit::advice
