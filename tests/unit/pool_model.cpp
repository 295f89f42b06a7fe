// Seeded random use of the pool, held against a plain model of what the program owns.
#include <random>
#include <thread>

#include "tests/unit/fake_upstream.hpp"

namespace unit::model {

using pool::BlockState;

/// Returns the first thing that is wrong, or nothing.
std::string audit(Rig& rig, const std::map<Address, Bytes>& owned) {
  pool::Statistics walked;
  std::map<Address, Bytes> live, chunks;
  std::string fault;
  rig.pool.walk([&](const pool::ChunkView& chunk) {
    const pool::SizeClass size_class = chunk.size_class;
    chunks[chunk.address] = chunk.size;
    walked.reserved_bytes.rise(size_class, chunk.size);
    walked.segment.rise(size_class, 1);
    Address next = chunk.address;
    BlockState before = BlockState::live;
    for (const pool::BlockView& block : chunk.blocks) {
      if (std::exchange(next, next + block.size) != block.address) fault = "blocks do not tile their chunk";
      if (std::exchange(before, block.state) == BlockState::free && before == BlockState::free)
        fault = "free blocks not merged";
      if (block.size < block.requested) fault = "a block is smaller than was asked for";
      if (block.state == BlockState::live) {
        live[block.address] = block.requested;
        walked.requested_bytes.rise(size_class, block.requested);
        walked.allocated_bytes.rise(size_class, block.size);
        walked.allocation.rise(size_class, 1);
      }
      const bool active = block.state == BlockState::live || block.state == BlockState::pending;
      if (!active && chunk.blocks.size() == 1) continue;
      (active ? walked.active_bytes : walked.inactive_split_bytes).rise(size_class, block.size);
      (active ? walked.active : walked.inactive_split).rise(size_class, 1);
    }
    if (next != chunk.address + chunk.size) fault = "blocks do not fill their chunk";
  });
  if (live != owned) return "the live blocks are not the program's";
  if (chunks != rig.chunks) return "the chunks are not the upstream's";

  std::map<std::string, std::array<std::uint64_t, 3>> expected;
  const auto currents = [](const pool::Stat& stat) {
    return std::array{stat.all.current, stat.by_class[0].current, stat.by_class[1].current};
  };
  pool::Statistics::for_each_stat(walked,
                                  [&](const char* name, const pool::Stat& stat) { expected[name] = currents(stat); });
  pool::Statistics::for_each_stat(rig.account.statistics, [&](const char* name, const pool::Stat& stat) {
    if (expected[name] != currents(stat)) fault = std::string(name) + " differs from a walk over the chunks";
  });
  return fault;
}

/// The size of the free block that should serve `size`, by looking at them all; 0 if there is none but for idle chunks
/// that would have to be split.
Bytes best_fit(Rig& rig, Bytes size) {
  Bytes best = 0;
  rig.pool.walk([&](const pool::ChunkView& chunk) {
    if (chunk.kind != (size <= pool::largest_small ? pool::ChunkKind::small : pool::ChunkKind::large)) return;
    if (chunk.kind == pool::ChunkKind::large && chunk.blocks.size() == 1 && chunk.size != size) return;
    for (const pool::BlockView& block : chunk.blocks) {
      if (block.state == BlockState::free && block.size >= size && (best == 0 || block.size < best)) best = block.size;
    }
  });
  return best;
}

class Player {
 public:
  Player(const pool::Policy& policy, unsigned seed) : rig_(policy), random_(seed) {
    rig_.capacity = 2 * GiB;
    rig_.headroom = 64 * MiB;
    rig_.churn_until_shared(512 * MiB);
    rig_.fail = [this] { return below(20) != 0 ? 0 : below(2) == 0 ? pool::out_of_memory : 700; };
  }

  void play(int moves) {
    for (int move = 0; move < moves; ++move) {
      rig_.now += std::chrono::milliseconds(below(10));
      const Bytes kind = below(100);
      if (kind < 48 || owned_.empty()) {
        allocate(kind < 3);
      } else if (kind < 90) {
        free(kind);
      } else if (kind < 97) {
        query();
      } else {
        rig_.pool.settle(rig_.pool.mark_deferred(), rig_.now);
        rig_.review(rig_.now);
      }
      REQUIRE(audit(rig_, owned_).empty());
    }
    while (!owned_.empty()) free(89);
    rig_.pool.settle(rig_.pool.mark_deferred(), rig_.now);
    rig_.pool.release_idle(rig_.now);
    CHECK(audit(rig_, owned_).empty());
    CHECK(rig_.held == 0);
  }

 private:
  Bytes below(Bytes bound) { return random_() % bound; }
  auto any_owned() { return std::next(owned_.begin(), static_cast<long>(below(owned_.size()))); }

  void allocate(bool direct) {
    Bytes size = 1 + below(Bytes{2} << below(28));
    if (direct) size = pool::driver_size(size);
    const pool::Grant grant = direct ? pool::Grant(rig_.pool.forward(size, {})) : rig_.try_allocate(size);
    if (grant.error != 0) return;
    CHECK(grant.address % (size > pool::largest_small ? pool::page : 512) == 0);
    const auto after = owned_.lower_bound(grant.address);
    CHECK((after == owned_.end() || grant.address + size <= after->first));
    CHECK((after == owned_.begin() || std::prev(after)->first + std::prev(after)->second <= grant.address));
    owned_[grant.address] = size;
  }

  void free(Bytes kind) {
    const Address address = any_owned()->first;
    if (kind < 51) rig_.pool.with_block(address, [](pool::Block& block) { block.exported = true; });
    if (kind < 62) {
      const pool::Freeing freeing = rig_.pool.begin_free(address);
      if (kind >= 58 || freeing.direct) return rig_.pool.cancel_free(freeing);
      rig_.pool.defer_free(freeing, {});
    } else {
      rig_.free(address);
    }
    owned_.erase(address);
    CHECK(rig_.pool.begin_free(address).ownership != pool::Ownership::block);
  }

  void query() {
    const auto [address, size] = *any_owned();
    Address found = 0;
    const auto ownership =
        rig_.pool.with_block(address + below(size), [&](pool::Block& block) { found = block.address; });
    const bool direct = rig_.chunks.contains(address) && rig_.chunks[address] <= pool::driver_size(size);
    CHECK((found == address || (direct && ownership == pool::Ownership::foreign)));
  }

  Rig rig_;
  std::mt19937_64 random_;
  std::map<Address, Bytes> owned_;
};

TEST_CASE("Under random use and upstream failures, blocks never overlap, merge fully and are counted right") {
  const std::array<pool::Policy, 5> policies{{{},
                                              {.max_split = 0},
                                              {.chunk_size = 8 * MiB, .max_split = GiB, .release_on_miss = true},
                                              {.roundup_divisions = 4, .max_idle = 0},
                                              {.max_split = 4 * MiB, .max_idle = GiB}}};
  for (unsigned seed = 0; seed < 15; ++seed) {
    INFO("seed " << seed);
    Player(policies[seed % policies.size()], seed).play(700);
  }
}

TEST_CASE("A block is cut from the smallest hole that fits, unless an idle chunk is just its size") {
  Rig rig;
  rig.churn_until_shared(4 * GiB);
  std::mt19937_64 random(7);
  std::vector<Address> owned;
  int large_holes_used = 0;
  for (int move = 0; move < 1500; ++move) {
    if (random() % 5 < 2 && !owned.empty()) {
      std::swap(owned[random() % owned.size()], owned.back());
      rig.free(owned.back());
      owned.pop_back();
      continue;
    }
    const Bytes size = pool::Policy{}.block_size(1 + random() % (Bytes{512} << random() % 16));
    const Bytes expected = best_fit(rig, size);
    std::map<Address, Bytes> holes;
    rig.pool.walk([&](const pool::ChunkView& chunk) {
      for (const pool::BlockView& block : chunk.blocks) holes[block.address] = block.size;
    });
    owned.push_back(rig.allocate(size));
    if (expected != 0) REQUIRE(holes[owned.back()] == expected);
    large_holes_used += size > pool::largest_small && expected > size ? 1 : 0;
  }
  CHECK(large_holes_used > 20);
}

TEST_CASE("Threads that share a pool never hold the same block") {
  Rig rig({.max_idle = GiB});
  std::vector<Address> warm(16);
  for (Address& address : warm) address = rig.allocate(MiB);
  for (const Address address : warm) rig.free(address);

  std::vector<std::atomic<int>> holders(16 * MiB / 512);
  std::atomic<int> clashes{0};
  std::vector<std::jthread> threads;
  while (threads.size() < 4) {
    threads.emplace_back([&] {
      for (int round = 0; round < 20000; ++round) {
        const Address address = rig.pool.reuse(Bytes{512} << round % 8, {});
        if (++holders.at((address - GiB) / 512) != 1) ++clashes;
        --holders.at((address - GiB) / 512);
        rig.pool.finish_free(rig.pool.begin_free(address), {});
      }
    });
  }
  threads.clear();
  CHECK(clashes == 0);
  CHECK(audit(rig, {}).empty());
}

}  // namespace unit::model
