// Rounds that are booked late leave the same books as rounds that are booked at once.
#include <random>

#include "tests/unit/fake_upstream.hpp"

namespace unit::repeats {

/// All but the totals of holes, which the late rounds never made.
std::vector<std::uint64_t> books(Rig& rig) {
  const std::lock_guard lock(rig.account.lock);
  const pool::Health& health = rig.account.health;
  const pool::Statistics& statistics = rig.account.statistics;
  std::vector<std::uint64_t> figures{health.hits,      health.misses,
                                     health.puts,      health.large_hits,
                                     health.hit_bytes, rig.account.sites.progress->now(),
                                     rig.held,         statistics.oversize_allocations.allocated};
  pool::Statistics::for_each_stat(statistics, [&](std::string_view name, const pool::Stat& stat) {
    for (const pool::Gauge& gauge : {stat.all, stat.by_class[0], stat.by_class[1]})
      figures.insert(figures.end(), {gauge.current, gauge.peak, name.starts_with("inactive") ? 0 : gauge.allocated});
  });
  for (const pool::Event& call : rig.account.recent_calls.list())
    figures.insert(figures.end(), {static_cast<std::uint64_t>(call.time.count()), call.size, call.is_free});
  for (const pool::Site& site : rig.account.sites.all()) figures.insert(figures.end(), {site.count, site.bytes});
  for (const auto& point : rig.account.timeline.points())
    figures.insert(figures.end(), {point.peak_requested, point.requested});
  return figures;
}

TEST_CASE("A pair that is repeated is counted as if each round had been booked") {
  Rig plain, late;
  late.at_once = true;
  std::mt19937 random(1);
  std::vector<std::pair<Address, Address>> live;
  for (int step = 0; step < 3000; ++step) {
    const Bytes size = std::array{Bytes{100}, Bytes{101}, 64 * KiB, 4 * MiB, 300 * MiB}[random() % 5];
    for (auto rounds = random() % 3 == 0 ? random() % 100 : 1; rounds > 0; --rounds) {
      if (random() % 40 == 0) plain.now = late.now += std::chrono::milliseconds(1);
      plain.use(1, size);
      late.use(1, size);
    }
    if (random() % 4 == 0 && size < MiB) live.emplace_back(plain.allocate(size), late.allocate(size));
    if (random() % 5 == 0 && !live.empty()) {
      plain.free(live.back().first);
      late.free(live.back().second);
      live.pop_back();
    }
    if (random() % 3 == 0) REQUIRE(books(late) == books(plain));
  }
}

TEST_CASE("A block in such a round is freed once, is gone meanwhile, and comes back as a new one") {
  Rig rig;
  rig.at_once = true;
  rig.use(1, 100);
  const auto serial_of = [&](Address address) {
    std::uint64_t serial = 0;
    rig.pool.with_block(address, [&](const pool::Block& block) { serial = block.serial; });
    return serial;
  };
  const Address address = rig.allocate(100);
  const std::uint64_t first = serial_of(address);
  rig.free(address);
  rig.use(1, 100);
  CHECK(rig.pool.free_at_once(address, {}, [] { return true; }).requested == 0);
  rig.use(1, 100);
  CHECK(serial_of(address) == 0);
  rig.use(1, 100);
  CHECK(serial_of(rig.allocate(100)) > first);
}

}  // namespace unit::repeats
