// What the pool keeps, gives back and refuses.
#include <array>
#include <set>

#include "tests/unit/fake_upstream.hpp"

namespace unit::policy {

using namespace std::chrono_literals;

constexpr pool::Policy fenced{.unearned = 128 * MiB, .defers_frees = true};

TEST_CASE("A program that keeps what it allocates holds what it would hold alone") {
  Rig rig;
  Bytes live = 0;
  for (Bytes size = 2 * MiB; size < 200 * MiB; size += 2 * MiB) {
    rig.allocate(size);
    REQUIRE(rig.held == (live += size));
  }
}

TEST_CASE("So does one that empties its own cache once, and fills it again") {
  Rig rig;
  for (int round = 0; round < 2; ++round) {
    rig.use(200, 20 * MiB);
    CHECK(rig.held == 0);
  }
}

TEST_CASE("Sizes that only grow are never kept") {
  Rig rig;
  for (Bytes size = 2 * MiB; size < GiB; size += 2 * MiB) {
    rig.use(1, size);
    REQUIRE(rig.held == 0);
  }
}

TEST_CASE("With four divisions, 1200 MiB rounds to 1280 MiB") {
  const pool::Policy policy{.roundup_divisions = 4};
  CHECK(policy.block_size(1200 * MiB) == 1280 * MiB);
  CHECK(policy.block_size(GiB) == GiB);
  CHECK(policy.block_size(1) == 512);
}

TEST_CASE("A mark settles the blocks deferred before it and no others, whichever mark is settled first") {
  using Mark = pool::DeferredList::Mark;
  constexpr Bytes size = 200 * MiB;
  Rig rig(fenced);
  pool::Pool& blocks = rig.pool;
  const auto defer = [&](Address address) {
    blocks.defer_free(blocks.begin_free(address), {});
    return blocks.mark_deferred();
  };
  const auto reusable = [&] {
    std::set<Address> addresses;
    while (const Address address = blocks.reuse(size, {})) addresses.insert(address);
    return addresses;
  };
  const std::array addresses{rig.allocate(size), rig.allocate(size), rig.allocate(size)};
  CHECK(blocks.mark_deferred() == Mark::nothing);
  const std::array marks{defer(addresses[0]), defer(addresses[1]), defer(addresses[2])};

  blocks.settle(Mark::nothing, rig.now);
  CHECK(reusable().empty());
  blocks.settle(marks[1], rig.now);
  CHECK(reusable() == std::set{addresses[0], addresses[1]});

  defer(addresses[0]);
  for (const Mark stale : {marks[0], marks[1]}) blocks.settle(stale, rig.now);
  CHECK(reusable().empty());
  blocks.settle(marks[2], rig.now);
  CHECK(reusable() == std::set{addresses[2]});
  blocks.settle(blocks.mark_deferred(), rig.now);
  CHECK(reusable() == std::set{addresses[0]});
  CHECK(blocks.mark_deferred() == Mark::nothing);
}

TEST_CASE("A loop over sizes that share no chunk settles, if keeping them all adds no more than a sixteenth") {
  const auto misses_in_last_rounds = [](const std::vector<Bytes>& sizes) {
    Rig rig;
    for (int round = -10; round < 10; ++round) {
      if (round == 0) rig.acquisitions = 0;
      for (const Bytes size : sizes) rig.free(rig.allocate(size));
    }
    return rig.acquisitions;
  };
  CHECK(misses_in_last_rounds({2 * GiB, 160 * MiB}) == 0);
  CHECK(misses_in_last_rounds({12 * GiB, 300 * MiB, 500 * MiB}) == 0);
  CHECK(misses_in_last_rounds({2 * GiB, GiB}) == 20);
}

TEST_CASE("Of the idle chunks too large to share, the smallest that fits is taken, whichever was freed last") {
  std::array<Bytes, 3> sizes{300 * MiB, 304 * MiB, 308 * MiB};
  do {
    Rig rig({.max_idle = GiB});
    rig.churn_until_shared();
    std::map<Bytes, Address> blocks;
    for (const Bytes size : sizes) blocks[size] = rig.allocate(size);
    for (const Bytes size : sizes) rig.free(blocks[size]);
    CHECK(rig.pool.slack().largest_free_block == 308 * MiB);
    CHECK(rig.allocate(302 * MiB) == blocks[304 * MiB]);
    CHECK(rig.allocate(298 * MiB) == blocks[300 * MiB]);
    CHECK(rig.allocate(298 * MiB) == blocks[308 * MiB]);
  } while (std::next_permutation(sizes.begin(), sizes.end()));
}

TEST_CASE("A loop settles in its third round, and its memory expires half a second after it stops") {
  Rig rig;
  for (int round = 0; round < 10; ++round) rig.use(4, GiB);
  CHECK(rig.acquisitions == 12);
  CHECK(rig.account.health.limit_rise_count == 1);

  rig.review(499ms);
  CHECK(rig.held == 4 * GiB);
  rig.review(500ms);
  CHECK(rig.held == 0);
  rig.review(1s);
  CHECK(rig.pool.slack().idle_limit == 0);

  rig.now = 2s;
  rig.use(4, GiB);
  CHECK(rig.held == 4 * GiB);
}

TEST_CASE("A miss long after a free teaches nothing") {
  Rig rig;
  for (int round = 0; round < 10; ++round) {
    rig.now += 1min;
    rig.use(1, GiB);
  }
  CHECK(rig.held == 0);
}

TEST_CASE("Idle chunks go back as soon as someone else fills the device") {
  Rig rig;
  rig.headroom = GiB;
  for (int round = 0; round < 3; ++round) rig.use(1, GiB);
  rig.review(rig.now);
  CHECK(rig.held == GiB);
  rig.capacity = 2 * GiB;
  rig.review(rig.now);
  CHECK(rig.held == 0);
}

TEST_CASE("Where a release would wait, chunks go back by themselves only in a free") {
  Rig rig({.max_idle = TiB, .release_waits = true});
  rig.use(1, GiB);
  CHECK(rig.pool.review(1min));
  const Address other = rig.allocate(512 * MiB);
  CHECK(rig.held == GiB + 512 * MiB);
  rig.free(other);
  CHECK(rig.held == 512 * MiB);
}

TEST_CASE("A loop on a full device seldom asks for the room, and is pooled again once there is some") {
  Rig rig;
  rig.headroom = rig.capacity;
  for (int round = 0; round < 320; ++round) rig.use(1, 64 * MiB);
  CHECK(rig.held == 0);
  CHECK(rig.looks <= 12);
  rig.headroom = 0;
  for (int round = 0; round < 32; ++round) rig.use(1, 64 * MiB);
  CHECK(rig.held == 64 * MiB);
}

TEST_CASE("A fixed idle limit evicts the least recently used chunk") {
  Rig rig({.max_split = 0, .max_idle = 5 * MiB});
  const Address first = rig.allocate(4 * MiB), second = rig.allocate(4 * MiB);
  rig.free(first);
  rig.free(second);
  CHECK(rig.chunks == std::map<Address, Bytes>{{second, 4 * MiB}});
}

TEST_CASE("A release names the latest free in any of its chunks, in whichever order the frees were booked") {
  using std::chrono::milliseconds;
  Rig rig({.max_idle = GiB});
  const Address first = rig.allocate(KiB), second = rig.allocate(KiB), large = rig.allocate(8 * MiB);
  for (const auto& [address, time] : {std::pair{first, 30}, {second, 10}, {large, 20}}) {
    rig.now = milliseconds(time);
    rig.free(address);
  }
  rig.pool.release_idle(milliseconds(40));
  CHECK(rig.held == 0);
  CHECK(rig.released_after == milliseconds(30));
}

TEST_CASE("A small block never pins a huge chunk") {
  Rig rig({.max_idle = TiB});
  rig.use(1, rig.capacity / 10 * 6);
  for (const Bytes crumb : {Bytes{256}, 3 * MiB, 100 * MiB}) rig.allocate(crumb);
  CHECK(rig.try_allocate(rig.capacity / 10 * 9).error == 0);
}

TEST_CASE("Out of memory, idle chunks go back and the request is tried again, but not if there were none") {
  Rig full({.unearned = 4 * MiB});
  full.use(1, 512);
  full.capacity = 16 * MiB;
  CHECK(full.try_allocate(16 * MiB).error == 0);
  CHECK(full.account.statistics.num_alloc_retries == 1);
  CHECK(full.account.statistics.num_ooms == 0);

  full.acquisitions = 0;
  CHECK(full.try_allocate(2 * MiB).error == pool::out_of_memory);
  CHECK(full.acquisitions == 1);
  CHECK(full.account.statistics.num_ooms == 1);
}

TEST_CASE("A small block that the upstream still has room for does not fail for want of a whole chunk") {
  Rig rig;
  rig.capacity = MiB;
  CHECK(rig.try_allocate(1000).error == 0);
}

TEST_CASE("Any other upstream error is passed on without a retry") {
  Rig rig;
  rig.fail = [] { return 700; };
  CHECK(rig.try_allocate(1).error == 700);
  CHECK(rig.acquisitions == 1);
}

TEST_CASE("The upstream hears of a chunk once the account has it, and never of one that it refused") {
  Rig rig;
  std::vector<Bytes> heard;
  rig.on_counted = [&] { heard.push_back(rig.account.paged); };
  rig.allocate(GiB);
  CHECK(rig.try_allocate(rig.capacity).error == pool::out_of_memory);
  CHECK(heard == std::vector{GiB});
}

TEST_CASE("The limit is an ordinary out-of-memory error") {
  Rig rig;
  rig.account.limit.bytes = 100 * MiB;
  const Address first = rig.allocate(80 * MiB);
  CHECK(rig.try_allocate(30 * MiB).error == pool::out_of_memory);
  rig.free(first);
  CHECK(rig.try_allocate(100 * MiB).error == 0);
}

TEST_CASE("On a nearly full device no idle chunk is kept") {
  Rig rig;
  rig.headroom = GiB;
  rig.allocate(rig.capacity - 512 * MiB);
  for (int round = 0; round < 5; ++round) rig.use(3, 4 * MiB);
  rig.use(1, 512);
  CHECK(rig.chunks.size() == 1);
}

TEST_CASE("Inside a chunk, only the start of a live block can be freed") {
  Rig rig({.unearned = 4 * MiB});
  const Address first = rig.allocate(1000), second = rig.allocate(1000);
  rig.free(first);
  CHECK(rig.pool.begin_free(first).ownership == pool::Ownership::invalid);
  CHECK(rig.pool.begin_free(second + 8).ownership == pool::Ownership::invalid);
  CHECK(rig.pool.with_block(second + 1000, [](pool::Block&) {}) == pool::Ownership::invalid);
  CHECK(rig.pool.begin_free(first + pool::page).ownership == pool::Ownership::foreign);
}

TEST_CASE("A dropped pool counts nothing and owns nothing") {
  Rig rig;
  const Address address = rig.allocate(1000);
  const pool::Freeing under_way = rig.pool.begin_free(rig.allocate(100 * MiB));
  rig.pool.drop();
  CHECK(!rig.pool.finish_free(under_way, {}));
  CHECK(rig.pool.begin_free(address).ownership == pool::Ownership::foreign);
  pool::Statistics::for_each_stat(rig.account.statistics,
                                  [](const char*, const pool::Stat& stat) { CHECK(stat.all.current == 0); });
}

TEST_CASE("What was under way when a pool was dropped does not touch its next life") {
  Rig rig({.max_idle = GiB});
  const auto begin_again = [&] {
    rig.pool.drop();
    rig.chunks.clear();
    rig.held = 0;
    rig.pool.reopen();
    return rig.allocate(4 * MiB);
  };
  const pool::Freeing late = rig.pool.begin_free(rig.allocate(4 * MiB));
  rig.pool.begin_async_free(late, {});
  const Address live = begin_again();
  REQUIRE(live == late.address);
  rig.pool.finish_async_free(late, {});
  CHECK(rig.pool.reuse(4 * MiB, {}) == 0);

  rig.free(live);
  rig.before_release = begin_again;
  rig.pool.release_idle({});
  CHECK(rig.held == 4 * MiB);
}

TEST_CASE("The timeline stays bounded and keeps a brief peak") {
  pool::Timeline timeline;
  for (int tick = 0; tick < 100'000; ++tick) timeline.note(tick * 1ms, tick == 777 ? GiB : MiB, 2 * GiB);
  CHECK(timeline.points().size() <= pool::Timeline::capacity);
  CHECK(std::count_if(timeline.points().begin(), timeline.points().end(),
                      [](auto& point) { return point.peak_requested == GiB; }) == 1);
}

}  // namespace unit::policy
