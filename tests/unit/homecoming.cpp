// When spilled memory comes back.
#include "shim/allocator/homecoming.hpp"

#include <functional>
#include <vector>

#include "tests/support/catch.hpp"

namespace corral {
namespace {

using namespace std::chrono_literals;

constexpr Bytes gpu = 100 * GiB;

/// Plays a job for a while, with a look every 50 ms. Returns the times at which its memory came back.
std::vector<Time> returns_in(Time length, const std::function<Bytes(Time)>& in_use_at, Bytes beyond_use = 0) {
  Homecoming homecoming;
  std::vector<Time> returns;
  bool has_spilled = false;
  for (Time now{}; now < length; now += 50ms) {
    const Bytes in_use = in_use_at(now);
    homecoming.look(now, in_use);
    if (!has_spilled && in_use + beyond_use > gpu) {
      has_spilled = true;
      homecoming.note_spill(now, in_use, in_use + beyond_use);
    } else if (has_spilled && homecoming.need(now, false).value_or(SIZE_MAX) <= gpu) {
      has_spilled = false;
      returns.push_back(now);
      homecoming.note_try(now, true, returns.size() * Time(1s));
    }
  }
  return returns;
}

TEST_CASE("memory comes back soon after a spike, and not during it") {
  const auto returns = returns_in(60s, [](Time now) { return now >= 10s && now < 15s ? 120 * GiB : 90 * GiB; });
  REQUIRE(returns.size() == 1);
  CHECK(returns[0] > 15s);
  CHECK(returns[0] < 15500ms);
}

TEST_CASE("a job whose every step overflows stops moving memory to and fro") {
  const Time step = GENERATE(Time(200ms), Time(1s), Time(3s));
  const auto returns = returns_in(100 * step, [&](Time now) { return now % step < step / 4 ? 120 * GiB : 60 * GiB; });
  CHECK(returns.size() <= 2);
}

TEST_CASE("it comes back after each spike, if they are far apart beside what a return costs") {
  CHECK(returns_in(600s, [](Time now) { return now % 60s < 1s ? 120 * GiB : 60 * GiB; }).size() == 10);
}

TEST_CASE("a job whose pool needs more than it has in use stops that too") {
  CHECK(returns_in(
            60s, [](Time) { return 95 * GiB; }, 10 * GiB)
            .size() == 1);
}

}  // namespace
}  // namespace corral
