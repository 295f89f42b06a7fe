// What is kept of each call site, and the rule for leaks on that.
#include <deque>
#include <random>

#include "pool/sites.hpp"
#include "report/rise.hpp"
#include "tests/support/catch.hpp"

namespace unit::sites {

using namespace corral;

/// One call site, and the program's work around it.
struct Line {
  Line() { sites.make_room(0); }

  void get(Bytes size = MiB) { sites.note({.size = held.emplace_back(size)}); }
  void free_latest() { sites.note({.size = held.back(), .is_free = true}), held.pop_back(); }
  void free_oldest() { sites.note({.size = held.front(), .is_free = true}), held.pop_front(); }
  void work(std::uint64_t launches) const {
    while (launches-- > 0) sites.course->progress.advance();
  }
  void repeat(int rounds, auto step, std::uint64_t launches = 10) {
    for (int round = 0; round < rounds; ++round) step(round), work(launches);
  }
  /// Through the layers of a model, and back.
  void pass(int layers, Bytes size = MiB) {
    repeat(
        layers, [&](int) { get(size); }, 3);
    repeat(
        layers, [&](int) { free_latest(); }, 6);
  }

  std::optional<report::Rise> rise() const {
    const pool::Site& site = sites.all()[0];
    return report::rise_of(sites.past_of(site).floor, sites.course->progress.now(), site.made);
  }
  /// In bytes a round; 0 for no leak.
  Bytes pace() const {
    const report::Rise found = rise().value_or(report::Rise{});
    return (found.last.bytes - found.first.bytes) / std::max<Bytes>(found.rounds(), 1);
  }

  pool::Sites sites;
  std::deque<Bytes> held;
};

/// A site that grows whenever `grows(progress)`, until `end`.
bool leaks(int end, auto grows) {
  Line line;
  line.repeat(
      end, [&](int progress) { grows(progress) ? line.get() : void(); }, 1);
  return line.rise().has_value();
}

TEST_CASE("Growth is a leak if it goes on to the end, however slow or late") {
  CHECK(leaks(100, [](int) { return true; }));
  CHECK(leaks(1'000'000, [](int progress) { return progress % 50'000 == 0; }));
  CHECK(leaks(1'000'000, [](int progress) { return progress > 999'700; }));
  CHECK(leaks(1'000'000, [](int progress) { return progress > 990'000 && progress % 200 == 0; }));
  CHECK(!leaks(10, [](int) { return true; }));
  CHECK(!leaks(1000, [](int progress) { return progress < 700; }));
  CHECK(leaks(1000, [](int progress) { return progress < 800; }));
  CHECK(!leaks(1000, [](int progress) { return progress > 900; }));
  CHECK(!leaks(1000, [](int progress) { return progress < 200 || progress % 100 == 99; }));
}

TEST_CASE("A leak's rate is that since it began, whatever its site did before") {
  Line line;
  line.repeat(
      5000, [&](int) { line.get(64 * MiB); }, 1);
  line.repeat(20'000, [&](int) { line.get(GiB), line.free_latest(); });
  CHECK(!line.rise());
  const std::uint64_t began = line.sites.course->progress.now();
  line.repeat(500, [&](int) { line.get(4 * KiB); });
  CHECK(line.pace() == 4 * KiB);
  CHECK(line.rise().value_or(report::Rise{}).first.progress >= began);
}

TEST_CASE("One buffer that is regrown is a leak, and a workspace that follows the largest request is none") {
  Line gathered, workspace;
  gathered.get();
  gathered.repeat(40, [&](int round) { gathered.get((round + 2) * MiB), gathered.free_oldest(); });
  CHECK(gathered.pace() == MiB);
  CHECK(gathered.rise().value_or(report::Rise{}).is_regrown);

  std::mt19937 random(1);
  workspace.get(1);
  workspace.repeat(100'000, [&](int) {
    if (const Bytes size = random() % GiB; size > workspace.held.back()) workspace.get(size), workspace.free_oldest();
  });
  CHECK(!workspace.rise());
}

TEST_CASE("A pass through a deep model is no leak once one has ended, and a leak under the passes is found") {
  for (const int stop_at : {0, 1, 40, 80}) {
    Line healthy, leaking;
    healthy.repeat(3, [&](int) { healthy.pass(80); });
    leaking.repeat(30, [&](int) { leaking.get(), leaking.pass(80); });
    for (Line* line : {&healthy, &leaking})
      line->repeat(
          stop_at, [&](int) { line->get(); }, 3);
    CHECK(!healthy.rise());
    CHECK(leaking.pace() == MiB);
  }
}

TEST_CASE("Nor is a pass a leak where each layer has temporaries from the same site") {
  Line line;
  for (const bool ends : {true, false}) {
    line.repeat(16, [&](int) { line.get(), line.get(), line.get(), line.free_latest(), line.free_latest(); });
    while (ends && !line.held.empty()) line.free_latest();
  }
  CHECK(!line.rise());
}

TEST_CASE("What levels off, fills or is emptied is no leak, and a leak at random moments or of random sizes is one") {
  int wrong = 0;
  for (unsigned seed = 0; seed < 100; ++seed) {
    INFO("seed " << seed);
    std::mt19937 random(seed);
    const auto size = [&] { return 1 + random() % (8 * MiB); };
    Line ring, cache, window, emptied, rare, varied;
    const std::size_t length = 20 + random() % 2000;
    ring.repeat(static_cast<int>(length * 3 / 2 + 40), [&](int) {
      if (ring.held.size() == length) ring.free_oldest();
      ring.get(size());
    });
    std::vector<bool> seen(length);
    cache.repeat(static_cast<int>(length * 5), [&](int) {
      if (auto shape = seen[random() % length]; !shape) shape = true, cache.get(size());
    });
    window.repeat(5000, [&](int) { random() % 64 < window.held.size() ? window.free_oldest() : window.get(size()); });
    emptied.repeat(static_cast<int>(1000 + random() % 1000), [&](int round) {
      while (round % 300 == 0 && !emptied.held.empty()) emptied.free_latest();
      emptied.get(size());
    });
    CHECK(!ring.rise());
    CHECK(!cache.rise());
    CHECK(!emptied.rise());

    rare.repeat(5000, [&](int) { rare.get(), random() % 50 != 0 ? rare.free_latest() : void(); });
    varied.repeat(100, [&](int) { varied.get(size()); });
    wrong += window.rise() ? 1 : 0;
    wrong += (rare.rise() ? 0 : 1) + (varied.rise() ? 0 : 1);
  }
  CHECK(wrong <= 6);  // Of 300. By chance, a short queue may have drifted up, or a leak have paused.
}

TEST_CASE("A leak is found though its pace has changed, its site has been emptied before, or much else passes there") {
  for (int change = 100; change < 2000; change += 100) {
    Line line;
    line.repeat(
        change, [&](int) { line.get(); }, 10);
    line.repeat(
        2200 - change, [&](int) { line.get(); }, 20);
    CHECK(line.pace() == MiB);
  }
  Line emptied, busy, soaring;
  emptied.repeat(2, [&](int) { emptied.pass(180); });
  emptied.repeat(
      240, [&](int) { emptied.get(); }, 3);
  CHECK(emptied.pace() == MiB);

  busy.repeat(
      1000, [&](int) { busy.get(); }, 0);
  busy.repeat(2000, [&](int round) { busy.get(), round % 5 != 0 ? busy.free_oldest() : void(); });
  CHECK(busy.pace() == MiB);

  soaring.get(KiB);
  soaring.repeat(30, [&](int) { soaring.get(soaring.held.back() * 3 / 2), soaring.free_oldest(); });
  CHECK(soaring.rise().has_value());

  Line vector;
  vector.get(1);
  vector.repeat(50'000, [&](Bytes length) {
    if (length > vector.held.back()) vector.get(2 * length), vector.free_oldest();
  });
  CHECK(vector.rise().has_value());
}

TEST_CASE("Inputs that come sorted by size hide no leak, and a short queue of them has not grown longer") {
  Line kept, queue;
  kept.repeat(600, [&](int round) { kept.get((620 - round) * KiB); });
  CHECK(kept.rise().value_or(report::Rise{}).rounds() >= 100);
  queue.repeat(5000, [&](int round) { queue.get((20 + round) * MiB), round >= 8 ? queue.free_oldest() : void(); });
  CHECK(queue.rise().value_or(report::Rise{}).is_regrown);
  // With temporaries from the same site, and in the middle of a step.
  queue.repeat(9, [&](int round) {
    queue.repeat(5, [&](int) { queue.get((5020 + round) * MiB); });
    queue.repeat(4, [&](int) { queue.free_latest(); });
    queue.free_oldest();
  });
  queue.repeat(5, [&](int) { queue.get(5029 * MiB); });
  CHECK(queue.rise().value_or(report::Rise{}).is_regrown);
}

TEST_CASE("A pause like those that a leak has gone on from is not its end") {
  for (const int epochs : {1, 2, 3}) {
    Line line;
    line.repeat(
        epochs, [&](int) { line.repeat(200, [&](int) { line.get(); }); }, 640);
    REQUIRE(line.rise().has_value());
    CHECK(line.rise().value_or(report::Rise{}).has_paused == (epochs == 1));
  }
}

TEST_CASE("Buffers that pile up are no regrown one, though each was regrown") {
  Line chats;
  chats.repeat(4000, [&](int round) {
    const Bytes tokens = round % 20 + 1;
    chats.get(tokens * KiB);
    if (tokens == 1) return;
    std::swap(chats.held.back(), chats.held[chats.held.size() - 2]);
    chats.free_latest();
  });
  CHECK(!chats.rise().value_or(report::Rise{.is_regrown = true}).is_regrown);
}

TEST_CASE("A ring that is filled in bursts is no leak once it is full") {
  Line ring;
  for (int burst = 0; burst < 6; ++burst) {
    ring.work(5000);
    ring.repeat(200, [&](int) { ring.get(), ring.held.size() > 1000 ? ring.free_oldest() : void(); });
  }
  CHECK(!ring.rise());
}

TEST_CASE("A leak in bursts is found between them") {
  Line line;
  line.repeat(6000, [&](int round) { line.get(), round % 1000 / 100 != 5 ? line.free_latest() : void(); });
  CHECK(line.pace() == MiB);
}

TEST_CASE("A ring that has just filled is no leak, even if temporaries come from its site") {
  for (const int temporaries : {0, 4}) {
    Line ring;
    ring.repeat(560, [&](int round) {
      ring.pass(temporaries);
      ring.get(), round >= 500 ? ring.free_oldest() : void();
    });
    ring.repeat(temporaries, [&](int) { ring.get(); });
    CHECK(!ring.rise());
  }
}

TEST_CASE("A floor stays small however long it rises") {
  Line line;
  line.repeat(
      1'000'000, [&](int) { line.get(512); }, 1);
  CHECK(line.sites.past_of(line.sites.all()[0]).floor.steps().size() <= 64);
  CHECK(line.rise().value_or(report::Rise{}).rounds() == 999'998);
}

TEST_CASE("Each site has its figures at its kind's peak and at the device's, with the largest blocks of that") {
  pool::Sites sites;
  for (const std::uint32_t stack : {3, 7}) sites.make_room(stack);
  sites.note({.size = 10, .tag = {.stack = 3}});
  sites.note({.size = 20, .tag = {.stack = 7}});
  sites.mark_peak();
  sites.note({.size = 20, .tag = {.stack = 7}, .is_free = true});
  sites.note({.size = 15, .tag = {.stack = 3}});
  ++sites.course->peaks;
  sites.note({.size = 99, .tag = {.stack = 7}, .born = 1});
  sites.note({.size = 99, .tag = {.stack = 7}, .is_free = true, .born = 1});
  sites.note({.size = 15, .tag = {.stack = 3}, .is_free = true});
  const pool::Site first = sites.with_peaks(sites.all()[0]), second = sites.with_peaks(sites.all()[1]);
  CHECK(first.at_own_peak.bytes == 10);
  CHECK(second.at_own_peak.bytes == 20);
  CHECK(first.at_peak.bytes == 25);
  CHECK(second.at_peak.bytes == 0);
  REQUIRE(sites.freed_since_peak().size() == 1);
  CHECK(sites.freed_since_peak()[0].size == 15);
}

}  // namespace unit::sites
