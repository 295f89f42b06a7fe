// Programs that try to trap memory in a pool. After every call, they cannot have trapped more than the bound.
#include <random>

#include "tests/unit/fake_upstream.hpp"

namespace unit::waste {

/// What would be wasted if the program now freed all but the smallest block of each chunk.
Bytes worst_case(const Rig& rig) {
  Bytes waste = 0;
  rig.pool.walk([&](const pool::ChunkView& chunk) {
    Bytes smallest = chunk.size;
    for (const pool::BlockView& block : chunk.blocks) {
      if (block.requested > 0) smallest = std::min(smallest, pool::driver_size(block.requested));
    }
    waste += chunk.size - smallest;
  });
  return waste;
}

class Adversary {
 public:
  Adversary(const pool::Policy& policy, Bytes bound, unsigned seed, bool exports)
      : rig_(policy), bound_(bound), exports_(exports), random_(seed) {
    rig_.capacity = 4 * GiB;
    rig_.headroom = 256 * MiB;
    rig_.account.max_waste = bound;
  }

  /// Returns the worst case that it reached.
  Bytes play() {
    for (int move = 0; move < 8; ++move) {
      churn();
      (this->*std::array{&Adversary::keep_crumbs, &Adversary::shrink_to_fit, &Adversary::pin_chunks,
                         &Adversary::run_full, &Adversary::export_frames}[below(exports_ ? 5 : 4)])();
      keep_one_in(2 + below(30));
    }
    return worst_;
  }

 private:
  struct Block {
    Address address;
    Bytes size;
  };

  Bytes below(Bytes bound) { return random_() % bound; }
  Bytes up_to(Bytes most) { return pool::largest_small + 1 + below(most - pool::largest_small); }

  void check() {
    const Bytes waste = worst_case(rig_);
    const Bytes counted = rig_.account.statistics.trappable_bytes.current;
    if (waste > counted || counted > bound_) FAIL("could waste " << waste << ", counted " << counted);
    worst_ = std::max(worst_, waste);
  }

  bool take(Bytes size) {
    const pool::Grant grant = rig_.try_allocate(size);
    check();
    if (grant.error != 0) {
      CHECK(live_ + round_up(size, pool::page) + bound_ > rig_.capacity);
      return false;
    }
    blocks_.push_back({grant.address, pool::driver_size(size)});
    live_ += blocks_.back().size;
    return true;
  }

  void give(std::size_t index) {
    std::swap(blocks_[index], blocks_.back());
    rig_.free(blocks_.back().address);
    live_ -= blocks_.back().size;
    blocks_.pop_back();
    check();
  }

  void keep_one_in(Bytes count) {
    for (std::size_t index = blocks_.size(); index-- > 0;) {
      if (below(count) != 0) give(index);
    }
  }

  /// Earns the pool's trust.
  void churn() {
    const std::size_t kept = blocks_.size();
    for (int round = 0; round < 16; ++round) {
      for (const Bytes goal = live_ + GiB; live_ < goal && take(up_to(300 * MiB));) continue;
      while (blocks_.size() > kept) give(blocks_.size() - 1);
    }
  }

  void keep_crumbs() {
    for (int count = 0; count < 150; ++count) take(up_to(8 * MiB));
  }

  void shrink_to_fit() {
    for (Bytes size = up_to(600 * MiB); take(size); size = up_to(600 * MiB)) {
      give(blocks_.size() - 1);
      if (!take(std::max(size / 100 * (50 + below(50)), pool::page))) return;
    }
  }

  /// A page beside each large block, which then goes.
  void pin_chunks() {
    for (int count = 0; count < 20 && take(up_to(250 * MiB)) && take(pool::page); ++count) give(blocks_.size() - 2);
  }

  /// Small blocks that have earned their chunks, and then frames of any size. Most are exported and freed.
  void export_frames() {
    for (int round = 0; round < 4; ++round) {
      const std::size_t kept = blocks_.size();
      for (int count = 0; count < 40; ++count) take(1 + below(pool::largest_small));
      while (round < 3 && blocks_.size() > kept) give(blocks_.size() - 1);
    }
    for (int count = 0; count < 300 && take(below(2) == 0 ? 64 * KiB : up_to(8 * MiB)); ++count) {
      const std::size_t index = below(4) == 0 ? below(blocks_.size()) : blocks_.size() - 1;
      rig_.pool.with_block(blocks_[index].address, [](pool::Block& block) { block.exported = true; });
      rig_.pool.stop_sharing();
      if (below(8) != 0) give(index);
    }
  }

  void run_full() {
    for (int count = 0; count < 150; ++count) {
      if (!take(up_to(200 * MiB))) give(below(blocks_.size()));
    }
  }

  Rig rig_;
  Bytes bound_;
  bool exports_;
  std::mt19937_64 random_;
  std::vector<Block> blocks_;
  Bytes live_ = 0;
  Bytes worst_ = 0;
};

TEST_CASE(
    "Whatever a program exports or frees next, its waste stays within the bound, and nothing fails that had that to "
    "spare") {
  const std::array<pool::Policy, 4> policies{{{},
                                              {.chunk_size = GiB, .max_split = GiB},
                                              {.roundup_divisions = 2},
                                              {.max_split = 16 * MiB, .max_idle = TiB, .defers_frees = true}}};
  for (const Bytes bound : {Bytes{0}, 64 * MiB, 512 * MiB}) {
    Bytes worst = 0;
    for (unsigned seed = 0; seed < 16; ++seed) {
      INFO("bound " << bound << ", seed " << seed);
      worst = std::max(worst, Adversary(policies[seed % policies.size()], bound, seed, seed >= 8).play());
    }
    CHECK(worst >= bound / 10 * 9);  // Or the bound was never put to the test.
  }
}

}  // namespace unit::waste
