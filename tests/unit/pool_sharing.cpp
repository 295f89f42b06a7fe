// When blocks share a chunk: once that is earned, and no longer after an export.
#include <array>
#include <random>

#include "tests/unit/fake_upstream.hpp"

namespace unit::sharing {

using namespace std::chrono_literals;

Bytes holes(const Rig& rig) { return rig.account.statistics.inactive_split_bytes.by_class[1].current; }

TEST_CASE("Chunks are shared once a loop has kept missing for want of that, and have the chunk size") {
  Rig rig;
  rig.churn_until_shared(2 * GiB);
  rig.pool.release_idle(rig.now);
  rig.acquisitions = 0;
  for (int block = 0; block < 256; ++block) rig.allocate(4 * MiB);
  CHECK(rig.chunks.rbegin()->second == 128 * MiB);
  CHECK(rig.acquisitions == 8);
}

TEST_CASE("A loop that is too slow to gain by it shares nothing") {
  Rig rig;
  for (Bytes size = 256 * MiB; size > 0; size -= 2 * MiB) {
    rig.now += 100ms;
    rig.use(1, size);
  }
  CHECK(rig.account.statistics.trappable_bytes.peak == 0);
}

TEST_CASE("Sharing ends with the loop") {
  Rig rig;
  rig.churn_until_shared();
  rig.review(rig.now += 11s);
  for (int block = 0; block < 100; ++block) rig.allocate(4 * MiB);
  CHECK(rig.held == 400 * MiB);
  CHECK(rig.account.statistics.trappable_bytes.current == 0);
}

TEST_CASE("Sharing stops when holes pile up") {
  Rig rig;
  rig.churn_until_shared(4 * GiB);
  rig.use(16, 256 * MiB);
  for (int block = 0; block < 16; ++block) rig.allocate(130 * MiB);
  CHECK(holes(rig) > 128 * MiB);
  CHECK(holes(rig) <= 384 * MiB);
}

TEST_CASE("No more is put at risk than the loop frees, nor than half of what the device has left") {
  Rig small_loop, full_device;
  small_loop.churn_until_shared(512 * MiB);
  full_device.churn_until_shared(4 * GiB);
  full_device.capacity = 5 * GiB;
  for (Rig* rig : {&small_loop, &full_device}) {
    rig->review(rig->now);
    for (int block = 0; block < 1000; ++block) rig->allocate(4 * MiB);
    CHECK(rig->account.statistics.trappable_bytes.current > 0);
    CHECK(rig->account.statistics.trappable_bytes.current <= 512 * MiB);
  }
}

TEST_CASE("A run of equal requests leaves no tail in a new chunk") {
  CHECK(pool::Policy{}.chunk_size_for(66 * MiB, GiB) == 66 * MiB);
  CHECK(pool::Policy{}.chunk_size_for(40 * MiB, GiB) == 120 * MiB);
}

TEST_CASE("An exported block's bytes are not reused, and its chunk goes back once it is idle") {
  Rig rig({.unearned = 4 * MiB});
  const Address neighbour = rig.allocate(512), exported = rig.allocate(512);
  rig.pool.with_block(exported, [](pool::Block& block) { block.exported = true; });
  rig.free(exported);
  const Address next = rig.allocate(512);
  CHECK(next != exported);
  rig.free(next);
  rig.free(neighbour);
  CHECK(rig.held == 0);
}

TEST_CASE("Small blocks are the driver's own until churn, or their number, has earned a chunk") {
  Rig churning;
  for (int round = 0; round < 10; ++round) churning.use(1, 1000);
  CHECK(churning.acquisitions == 3);

  Rig growing;
  for (int count = 0; count < 1024; ++count) growing.allocate(512);
  CHECK(growing.held == 1024 * 512);
  for (int count = 0; count < 1024; ++count) growing.allocate(512);
  CHECK(growing.acquisitions == 1025);
}

TEST_CASE("After an export no new block shares a chunk, and large ones are still reused") {
  for (const bool defers : {false, true}) {
    Rig rig({.unearned = 4 * MiB, .defers_frees = defers});
    rig.churn_until_shared();
    rig.allocate(512);
    rig.pool.stop_sharing();
    for (const Bytes size : {Bytes{512}, 4 * MiB, 4 * MiB, Bytes{512}})
      CHECK(rig.chunks.at(rig.allocate(size)) == size);

    for (int round = 0; round < 3; ++round) rig.use(1, 64 * MiB);
    rig.acquisitions = 0;
    rig.use(1, 64 * MiB);
    CHECK(rig.acquisitions == 0);
  }
}

TEST_CASE("Small blocks that last do not keep large ones from sharing chunks") {
  const auto misses_beside = [](int small_blocks) {
    Rig rig;
    rig.account.max_waste = GiB;
    for (int count = 0; count < small_blocks; ++count) rig.allocate(256 * KiB);
    const int before = rig.acquisitions;
    std::mt19937 random(1);
    std::array<Address, 8> held{};
    for (int round = 0; round < 20'000; ++round) {
      Address& address = held[random() % held.size()];
      if (address != 0) rig.free(address);
      address = rig.allocate((2 + random() % 62) * MiB);
    }
    return rig.acquisitions - before;
  };
  const int alone = misses_beside(0);
  CHECK(misses_beside(3000) <= alone + alone / 4);
  CHECK(misses_beside(8000) <= alone + alone / 4);
}

}  // namespace unit::sharing
