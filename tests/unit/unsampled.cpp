// Small blocks that are only added up.
#include "shim/ledger/unsampled.hpp"

#include <map>
#include <random>

#include "tests/support/catch.hpp"

namespace corral {
namespace {

struct Loop {
  Loop() { unsampled.offer(pool, 99); }

  bool make(Address key, Bytes size = 512) { return unsampled.add(pool, key, size); }

  /// Returns how many of these short-lived blocks went unsampled.
  std::uint64_t churn(std::uint64_t count) {
    std::uint64_t taken = 0;
    for (; count-- > 0; progress.advance()) taken += make(1) && unsampled.remove(1) ? 1 : 0;
    return taken;
  }

  const Library pool = Library::program;
  std::atomic<Bytes> bytes{0}, recorded{GiB};
  corral::pool::Progress progress;
  Unsampled unsampled{bytes, recorded, progress};
};

constexpr std::uint64_t pause = Unsampled::length_of_pause;

TEST_CASE("A loop's small blocks go unsampled, but for a while after it begins, grows or has roles") {
  Loop loop;
  CHECK(loop.churn(pause + 100) == 100);
  CHECK(!loop.make(2, Unsampled::largest + 1));
  CHECK(!loop.unsampled.add(Library::cuda, 2, 512));
  loop.recorded += GiB / 100;
  CHECK(loop.churn(100) == 100);
  loop.recorded += GiB / 100;
  CHECK(loop.churn(pause + 100) == 100);
  loop.unsampled.pause();
  CHECK(loop.churn(pause + 100) == 100);
  CHECK(!loop.make(2, GiB));
  CHECK(loop.churn(pause + 100) == 100);
}

TEST_CASE("The unsampled blocks are few, and their sum is exact, whatever comes and goes") {
  const Bytes largest = GENERATE(Bytes{4096}, 64 * KiB, MiB);
  Loop loop;
  loop.churn(pause);
  std::mt19937 random(1);
  std::map<Address, Bytes> model;
  for (int step = 0; step < 5000; ++step) {
    const Address key = (1 + random() % 300) * 512;
    const Bytes size = 1 + random() % largest;
    if (model.erase(key) > 0) {
      REQUIRE(loop.unsampled.remove(key));
    } else {
      REQUIRE(!loop.unsampled.remove(key));
      if (loop.make(key, size)) model[key] = size;
    }
    REQUIRE(model.size() <= Unsampled::most_blocks);
    REQUIRE(loop.bytes <= Unsampled::most_bytes);
  }
  std::map<Address, Bytes> listed;
  Bytes sum = 0;
  for (const pool::Event& block : loop.unsampled.live()) sum += listed[block.address] = block.size;
  CHECK(model.size() > 4);
  CHECK(listed == model);
  CHECK(loop.unsampled.sum().count == model.size());
  CHECK(loop.bytes == sum);
}

TEST_CASE("Blocks of one size that pile up leave room for other sizes") {
  Loop loop;
  loop.churn(pause);
  for (Address key = 1; key <= 1000; ++key) loop.make(key * 4096, 4096);
  CHECK(loop.unsampled.sum().count == Unsampled::most_of_a_size);
  CHECK(loop.churn(100) == 100);
}

TEST_CASE("A short rise is explained by old unsampled blocks that went during it, and not by temporaries") {
  Loop loop;
  const auto rise_from = [&](std::uint64_t start, std::uint64_t count, Bytes bytes = MiB) {
    return report::Rise{{.progress = start, .count = 6},
                        {.progress = start + 1000, .count = 6 + count, .bytes = bytes}};
  };
  loop.churn(pause);
  REQUIRE(loop.make(4096));
  loop.churn(1000);
  CHECK(!loop.unsampled.may_explain(rise_from(pause, 20)));
  loop.unsampled.remove(4096);
  CHECK(loop.unsampled.may_explain(rise_from(pause + 500, Unsampled::most_blocks)));
  CHECK(!loop.unsampled.may_explain(rise_from(pause + 500, Unsampled::most_blocks + 1)));
  CHECK(!loop.unsampled.may_explain(rise_from(pause + 500, 20, 20 * MiB)));
  loop.churn(2000);
  CHECK(!loop.unsampled.may_explain(rise_from(pause + 2000, 20)));
}

}  // namespace
}  // namespace corral
