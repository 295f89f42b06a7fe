// What one of the driver's own pools is told to keep.
#include "pool/release_threshold.hpp"

#include <set>

#include "tests/unit/fake_upstream.hpp"

namespace unit::thresholds {

struct Loop {
  explicit Loop(const pool::Policy& policy = {}) : threshold(policy) {}

  /// Rounds of 10 ms, each with `count` blocks live at once. Returns each threshold that followed a free.
  std::set<Bytes> run(int rounds, int count, Bytes size) {
    std::set<Bytes> seen;
    for (; rounds > 0; --rounds, now += std::chrono::milliseconds(10)) {
      for (int block = 0; block < count; ++block) threshold.note_allocation(size, now);
      for (int block = 0; block < count; ++block) {
        threshold.note_free(size, now);
        seen.insert(threshold.bytes());
      }
    }
    return seen;
  }

  pool::ReleaseThreshold threshold;
  Time now = std::chrono::seconds(1);
};

TEST_CASE("Through a steady loop, the release threshold stays at one value above the loop's peak") {
  Loop loop;
  loop.threshold.note_allocation(GiB, loop.now);
  CHECK(loop.run(2, 8, 64 * MiB) == std::set<Bytes>{0});
  loop.run(1, 8, 64 * MiB);
  CHECK(loop.run(500, 8, 64 * MiB) == std::set{GiB + (512 + 64 + 32) * MiB});
}

TEST_CASE("The release threshold falls at once by what a loop does not reuse") {
  Loop loop;
  loop.threshold.note_allocation(8 * GiB, loop.now);
  loop.run(5, 1, 256 * MiB);
  loop.threshold.note_free(8 * GiB, loop.now);
  CHECK(loop.threshold.bytes() == (256 + 32 + 32) * MiB);
}

TEST_CASE("The release threshold follows a loop that shrinks, and ends with it") {
  Loop loop;
  loop.run(5, 8, 256 * MiB);
  loop.run(110, 2, 128 * MiB);
  CHECK(loop.run(10, 2, 128 * MiB) == std::set{(256 + 32 + 32) * MiB});
  loop.threshold.pass_time(loop.now + pool::Policy{}.idle_time);
  CHECK(loop.threshold.bytes() == 0);
}

TEST_CASE("The release threshold leaves no more idle than a fixed limit") {
  Loop loop({.max_idle = 100 * MiB});
  loop.run(5, 4, 256 * MiB);
  CHECK(loop.threshold.bytes() == 96 * MiB);
}

}  // namespace unit::thresholds
