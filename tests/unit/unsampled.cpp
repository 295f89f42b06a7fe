// Small blocks that are only added up.
#include "shim/ledger/unsampled.hpp"

#include <map>
#include <random>

#include "tests/support/catch.hpp"

namespace corral {
namespace {

struct Loop {
  Loop() { unsampled.offer(pool, 99); }

  bool make(Address key, Bytes size = 512) { return unsampled.add(pool, key, size, 64 * GiB); }

  /// Returns how many of these short-lived blocks went unsampled.
  std::uint64_t churn(std::uint64_t count) {
    std::uint64_t taken = 0;
    while (count-- > 0) taken += make(1) && unsampled.remove(1) ? 1 : 0;
    return taken;
  }

  const Library pool = library_named("PyTorch").value_or(Library::unknown);
  std::atomic<Bytes> bytes{0};
  Unsampled unsampled{bytes};
};

TEST_CASE("After its warm-up, a loop's small blocks go unsampled, within their share") {
  Loop loop;
  CHECK(loop.churn(Unsampled::warm_up) == 0);
  CHECK(loop.churn(10 * Unsampled::window) == 10 * Unsampled::window);
  CHECK(!loop.make(2, Unsampled::largest + 1));
  CHECK(!loop.unsampled.add(Library::cuda, 2, 512, 64 * GiB));
  CHECK(loop.unsampled.add(loop.pool, 2, MiB, 64 * MiB));
  CHECK(!loop.unsampled.add(loop.pool, 3, 512, 64 * MiB));
  loop.unsampled.is_leaking = true;
  CHECK(loop.churn(10) == 0);
  CHECK(loop.unsampled.remove(2));
  loop.unsampled.is_leaking = false;
  CHECK(loop.churn(10) == 10);
}

TEST_CASE("The sum of the unsampled blocks is exact, whatever comes and goes") {
  Loop loop;
  loop.churn(Unsampled::warm_up);
  std::mt19937 random(1);
  std::map<Address, Bytes> model;
  for (int step = 0; step < 20'000; ++step) {
    const Address key = (1 + random() % 12'000) * 512;
    const Bytes size = 1 + random() % 4096;
    if (model.erase(key) > 0) {
      REQUIRE(loop.unsampled.remove(key));
    } else {
      REQUIRE(!loop.unsampled.remove(key));
      if (loop.make(key, size)) model[key] = size;
    }
  }
  std::map<Address, Bytes> listed;
  Bytes sum = 0;
  for (const pool::Event& block : loop.unsampled.live()) sum += listed[block.address] = block.size;
  CHECK(model.size() > 100);
  CHECK(listed == model);
  CHECK(loop.unsampled.sum().count == model.size());
  CHECK(loop.bytes == sum);
}

TEST_CASE("A leak loses few of its blocks to sampling, however slow it is") {
  const std::uint64_t between = GENERATE(100, 3'000, 30'000);
  const std::uint64_t leaked = 6'000'000 / between;
  Loop loop;
  for (Address key = 2; key < 2 + leaked; ++key) {
    loop.churn(between);
    loop.make(key);
  }
  CHECK(loop.unsampled.sum().count > 0);
  CHECK(loop.unsampled.sum().count <= 36 + leaked / 100);
}

}  // namespace
}  // namespace corral
