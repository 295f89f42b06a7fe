// A device's history.
#include <set>

#include "tests/unit/recording.hpp"

namespace unit::chronicle {

TEST_CASE("The history stays bounded, and keeps a brief peak, a brief dip and the largest sites") {
  const auto rig = std::make_unique<Recording>();
  Device& device = rig->ledger.device(0);
  const auto add = [&](Address key, Bytes size) {
    const report::StackId stack = rig->stacks.named(std::to_string(key), {Library::program});
    rig->ledger.add({Kind::physical, &device, 0, {{}, key, size, {0, stack}}});
  };
  Chronicle chronicle({});
  add(1, 100 * MiB);
  for (int tick = 1; tick <= 5000; ++tick) {
    if (tick == 777) add(2, GiB), rig->ledger.take(Kind::physical, 2);
    if (tick == 3000) rig->ledger.take(Kind::physical, 1), add(1, 100 * MiB);
    if (tick > 4000 && tick <= 4020) add(tick, (tick - 4000) * KiB);
    chronicle.note(std::chrono::milliseconds(10 * tick), device.accounts, device.meter.roles, {}, device.attribution,
                   {});
  }

  const report::History history = chronicle.history();
  REQUIRE(history.is_whole());
  CHECK(history.times.size() > Chronicle::most_intervals / 2);
  CHECK(history.times.size() <= Chronicle::most_intervals + 1);
  CHECK(history.times.back() == std::chrono::seconds(50));
  const report::History::Series& row = history.rows.at(0);
  const auto peak = std::max_element(row.most.begin(), row.most.end()) - row.most.begin();
  CHECK(row.most[peak] == GiB + 100 * MiB);
  CHECK(history.times[peak] < std::chrono::milliseconds(7770));
  CHECK(history.times[peak + 1] >= std::chrono::milliseconds(7770));
  CHECK(std::count(row.least.begin(), row.least.end(), 0) == 2);  // At the start too.

  std::set<Bytes> sizes;
  for (const report::History::Series& site : history.sites)
    sizes.insert(*std::max_element(site.most.begin(), site.most.end()));
  CHECK(sizes == std::set<Bytes>{15 * KiB, 16 * KiB, 17 * KiB, 18 * KiB, 19 * KiB, 20 * KiB, 100 * MiB, GiB});
}

TEST_CASE("What a pool took before its first block is cache in the history too") {
  const auto rig = std::make_unique<Recording>();
  Device& device = rig->ledger.device(0);
  const Library jax = library_named("JAX").value_or(Library::unknown);
  rig->ledger.add({Kind::physical, &device, 0, {{}, 1, GiB, {0, rig->stacks.of_pool(jax)}}});
  REQUIRE(device.meter.history().rows.at(0).kind == "cuMemCreate");
  device.meter.hear_from(jax);
  const report::History history = device.meter.history();
  REQUIRE(history.is_whole());
  REQUIRE(history.rows.size() == 1);
  CHECK(history.rows[0].kind == "block-cache");
  CHECK(history.rows[0].most.front() == GiB);
}

}  // namespace unit::chronicle
