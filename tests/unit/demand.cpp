// The rule for what is kept, as one of the driver's own pools is told it.
#include "pool/demand.hpp"

#include <set>

#include "tests/unit/fake_upstream.hpp"

namespace unit::thresholds {

struct Loop {
  Bytes threshold() {
    demand.pass_time(now);
    return demand.release_threshold(max_idle);
  }

  /// Rounds of 10 ms, each with `count` blocks live at once. Returns each threshold that followed a free.
  std::set<Bytes> run(int rounds, int count, Bytes size) {
    std::set<Bytes> seen;
    for (; rounds > 0; --rounds, now += std::chrono::milliseconds(10)) {
      for (int block = 0; block < count; ++block) demand.note_allocation(size);
      for (int block = 0; block < count; ++block) {
        demand.note_free(size);
        seen.insert(threshold());
      }
    }
    return seen;
  }

  std::optional<Bytes> max_idle;
  pool::Demand demand{pool::Policy{}.idle_time};
  Time now = std::chrono::seconds(1);
};

TEST_CASE("Through a steady loop, the release threshold stays at one value above the loop's peak") {
  Loop loop;
  loop.demand.note_allocation(GiB);
  CHECK(loop.run(2, 8, 64 * MiB) == std::set<Bytes>{0});
  loop.run(1, 8, 64 * MiB);
  CHECK(loop.run(500, 8, 64 * MiB) == std::set{GiB + (512 + 64 + 32) * MiB});
}

TEST_CASE("The release threshold falls at once by what a loop does not reuse") {
  Loop loop;
  loop.demand.note_allocation(8 * GiB);
  loop.run(5, 1, 256 * MiB);
  loop.demand.note_free(8 * GiB);
  CHECK(loop.threshold() == (256 + 32 + 32) * MiB);
}

TEST_CASE("The release threshold follows a loop that shrinks, and ends with it") {
  Loop loop;
  loop.run(5, 8, 256 * MiB);
  loop.run(110, 2, 128 * MiB);
  CHECK(loop.run(10, 2, 128 * MiB) == std::set{(256 + 32 + 32) * MiB});
  for (int look = 0; look < 20; ++look) loop.demand.pass_time(loop.now += std::chrono::milliseconds(50));
  CHECK(loop.threshold() == 0);
}

TEST_CASE("The release threshold leaves no more idle than a fixed limit") {
  Loop loop{.max_idle = 100 * MiB};
  loop.run(5, 4, 256 * MiB);
  CHECK(loop.threshold() == 96 * MiB);
}

}  // namespace unit::thresholds
