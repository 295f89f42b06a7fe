// What the pool keeps, gives back and refuses.
#include <array>
#include <set>

#include "tests/unit/fake_upstream.hpp"

namespace unit::policy {

using namespace std::chrono_literals;

void churn(Rig& rig, int count, Bytes size) {
  std::vector<Address> blocks(count);
  for (Address& address : blocks) address = rig.allocate(size);
  for (const Address address : blocks) rig.free(address);
}

TEST_CASE("Chunks start small and level off at the chunk size") {
  Rig rig;
  rig.allocate(4 * MiB);
  CHECK(rig.held == 4 * MiB);
  for (Bytes live = 8 * MiB; live <= 4 * GiB; live += 4 * MiB) {
    rig.allocate(4 * MiB);
    REQUIRE(rig.held <= live + live / 20 + 48 * MiB);
  }
  CHECK(rig.chunks.rbegin()->second == 128 * MiB);
  CHECK(rig.acquisitions < 50);
}

TEST_CASE("A pool that is full of holes grows by no more than the block") {
  Rig rig;
  std::vector<Address> blocks(1024);
  for (Address& address : blocks) address = rig.allocate(4 * MiB);
  for (std::size_t index = 0; index < blocks.size(); index += 2) rig.free(blocks[index]);
  for (int block = 0; block < 100; ++block) rig.allocate(6 * MiB);
  const Bytes before = rig.held;
  rig.allocate(6 * MiB);
  CHECK(rig.held - before == 6 * MiB);
}

TEST_CASE("A run of equal requests leaves no tail in each chunk") {
  Rig rig;
  for (int block = 0; block < 50; ++block) rig.allocate(66 * MiB);
  CHECK(rig.held == 50 * 66 * MiB);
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
  Rig rig;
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

/// Allocates and frees as a fenced program does. Returns how often the last thousand rounds had to settle.
int settlings(Rig& rig, Bytes size) {
  int count = 0;
  for (int round = -20000; round < 1000; ++round) {
    Address address = rig.pool.reuse(size, {});
    if (address == 0 && !rig.pool.would_rather_grow(size)) {
      rig.pool.settle(rig.pool.mark_deferred(), rig.now);
      count += round >= 0 ? 1 : 0;
    }
    if (address == 0) address = rig.try_allocate(size).address;
    rig.pool.defer_free(rig.pool.begin_free(address), {});
  }
  return count;
}

TEST_CASE("A loop of deferred frees gets up to 32 MiB more, so that it settles many at a time") {
  struct Case {
    Bytes size, held;
  };
  for (const auto [size, held] :
       {Case{512, 2 * MiB}, {MiB, 16 * MiB}, {4 * MiB, 32 * MiB}, {20 * MiB, 40 * MiB}, {40 * MiB, 40 * MiB}}) {
    INFO(size);
    Rig rig;
    const int count = settlings(rig, size);
    CHECK(rig.held == held);
    CHECK(count <= 1 + static_cast<int>(1000 * size / held));
  }
}

TEST_CASE("Spare chunks do not make the next chunk larger") {
  Rig rig;
  settlings(rig, 4 * MiB);
  rig.allocate(6 * MiB);
  CHECK(rig.held == 38 * MiB);
}

TEST_CASE("A pool that is well above the program's peak already gets no spare chunks") {
  Rig rig({.chunk_size = 4 * MiB});
  churn(rig, 40, MiB);
  rig.allocate(36 * MiB);
  CHECK(settlings(rig, 4 * MiB) == 1000);
  CHECK(rig.held == 80 * MiB);
}

TEST_CASE("A loop over sizes that share no chunk settles, if keeping them all adds no more than a tenth") {
  const auto misses_in_last_rounds = [](const std::vector<Bytes>& sizes) {
    Rig rig;
    for (int round = -10; round < 10; ++round) {
      if (round == 0) rig.acquisitions = 0;
      for (const Bytes size : sizes) rig.free(rig.allocate(size));
    }
    return rig.acquisitions;
  };
  CHECK(misses_in_last_rounds({2 * GiB, 200 * MiB}) == 0);
  CHECK(misses_in_last_rounds({8 * GiB, 300 * MiB, 500 * MiB}) == 0);
  CHECK(misses_in_last_rounds({2 * GiB, GiB}) == 20);
}

TEST_CASE("Deferred frees get no more memory where that is short, or the settings say to keep little") {
  Rig limited, nearly_full, keeps_little({.max_idle = 8 * MiB}), releases({.release_on_miss = true});
  limited.account.limit = 7 * MiB;
  nearly_full.headroom = nearly_full.capacity - 7 * MiB;
  for (Rig* rig : {&limited, &nearly_full, &keeps_little, &releases}) {
    CHECK(settlings(*rig, 4 * MiB) == 1000);
    CHECK(rig->acquisitions == 1);
    CHECK(rig->account.statistics.num_alloc_retries == 0);
  }
}

TEST_CASE("Of the idle chunks too large to share, the smallest that fits is taken, whichever was freed last") {
  std::array<Bytes, 3> sizes{300 * MiB, 304 * MiB, 308 * MiB};
  do {
    Rig rig({.max_idle = GiB});
    std::map<Bytes, Address> blocks;
    for (const Bytes size : sizes) blocks[size] = rig.allocate(size);
    for (const Bytes size : sizes) rig.free(blocks[size]);
    CHECK(rig.pool.slack().largest_free_block == 308 * MiB);
    CHECK(rig.allocate(302 * MiB) == blocks[304 * MiB]);
    CHECK(rig.allocate(298 * MiB) == blocks[300 * MiB]);
    CHECK(rig.allocate(298 * MiB) == blocks[308 * MiB]);
  } while (std::next_permutation(sizes.begin(), sizes.end()));
}

TEST_CASE("Memory that is given up once goes back at once") {
  Rig rig;
  churn(rig, 200, 20 * MiB);
  CHECK(rig.held <= pool::IdleLimit::floor);
}

TEST_CASE("A loop settles in its second round, and its memory expires once it stops") {
  Rig rig;
  churn(rig, 4, GiB);
  churn(rig, 4, GiB);
  const int acquisitions = rig.acquisitions;
  churn(rig, 4, GiB);
  CHECK(rig.acquisitions == acquisitions);
  CHECK(rig.account.health.limit_rise_count == 4);

  CHECK(rig.pool.expire(4s) == 0);
  CHECK(rig.pool.expire(5s) == 4 * GiB);
  CHECK(rig.pool.slack().idle_limit == pool::IdleLimit::floor);
}

TEST_CASE("A miss long after an eviction teaches nothing") {
  Rig rig;
  churn(rig, 1, GiB);
  rig.now = 1min;
  churn(rig, 1, GiB);
  CHECK(rig.held == 0);
}

TEST_CASE("A fixed idle limit evicts the least recently used chunk") {
  Rig rig({.max_split = 0, .max_idle = 5 * MiB});
  const Address first = rig.allocate(4 * MiB), second = rig.allocate(4 * MiB);
  rig.free(first);
  rig.free(second);
  CHECK(rig.chunks == std::map<Address, Bytes>{{second, 4 * MiB}});
}

TEST_CASE("A small block never pins a huge chunk") {
  Rig rig({.max_idle = TiB});
  churn(rig, 1, rig.capacity / 10 * 6);
  for (const Bytes crumb : {Bytes{256}, 3 * MiB, 100 * MiB}) rig.allocate(crumb);
  CHECK(rig.try_allocate(rig.capacity / 10 * 9).error == 0);
}

TEST_CASE("Out of memory, idle chunks go back and the exact size is tried before failing") {
  Rig rig;
  for (int block = 0; block < 16; ++block) rig.allocate(4 * MiB);
  churn(rig, 1, 512);
  int attempts = 0;
  rig.fail = [&] { return ++attempts == 1 ? pool::out_of_memory : 0; };
  rig.allocate(4 * MiB);
  CHECK(rig.held == 68 * MiB);
  CHECK(rig.account.statistics.num_alloc_retries == 1);
  CHECK(rig.account.statistics.num_ooms == 0);

  CHECK(rig.try_allocate(rig.capacity).error == pool::out_of_memory);
  CHECK(rig.account.statistics.num_ooms == 1);
}

TEST_CASE("Any other upstream error is passed on without a retry") {
  Rig rig;
  rig.fail = [] { return 700; };
  CHECK(rig.try_allocate(1).error == 700);
  CHECK(rig.acquisitions == 1);
}

TEST_CASE("The limit is an ordinary out-of-memory error") {
  Rig rig;
  rig.account.limit = 100 * MiB;
  const Address first = rig.allocate(80 * MiB);
  CHECK(rig.try_allocate(30 * MiB).error == pool::out_of_memory);
  rig.free(first);
  CHECK(rig.try_allocate(100 * MiB).error == 0);
}

TEST_CASE("On a nearly full device no idle chunk is kept") {
  Rig rig;
  rig.headroom = GiB;
  rig.allocate(rig.capacity - 512 * MiB);
  churn(rig, 3, 4 * MiB);
  CHECK(rig.chunks.size() == 1);
}

TEST_CASE("An exported block's bytes are not reused, and its chunk goes back once it is idle") {
  Rig rig;
  const Address neighbour = rig.allocate(512), exported = rig.allocate(512);
  rig.pool.with_block(exported, [](pool::Block& block) { block.exported = pool::Export::as_block; });
  rig.free(exported);
  const Address next = rig.allocate(512);
  CHECK(next != exported);
  rig.free(next);
  rig.free(neighbour);
  CHECK(rig.held == 0);
}

TEST_CASE("Inside a chunk, only the start of a live block can be freed") {
  Rig rig;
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

TEST_CASE("The timeline stays bounded and keeps a brief peak") {
  pool::Timeline timeline;
  for (int tick = 0; tick < 100'000; ++tick) timeline.note(tick * 1ms, tick == 777 ? GiB : MiB, 2 * GiB);
  CHECK(timeline.points().size() <= pool::Timeline::capacity);
  CHECK(std::count_if(timeline.points().begin(), timeline.points().end(),
                      [](auto& point) { return point.peak_requested == GiB; }) == 1);
}

}  // namespace unit::policy
