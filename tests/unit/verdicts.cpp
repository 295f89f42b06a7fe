// The rules for leaks, and for why memory ran out.
#include "report/leaks.hpp"
#include "report/out_of_memory.hpp"
#include "tests/support/catch.hpp"

namespace unit::verdicts {

using namespace corral;
using namespace corral::report;

/// A site that grows whenever `grows(progress)`, until `end`.
bool leaks(std::uint64_t end, auto grows) {
  pool::Growth growth;
  for (std::uint64_t progress = 0, count = 0; progress < end; ++progress) {
    if (grows(progress)) growth.note({progress, {}, ++count, MiB});
  }
  return keeps_growing(growth, end);
}

TEST_CASE("Growth is a leak if it goes on to the end, however slow or late") {
  CHECK(leaks(100, [](auto) { return true; }));
  CHECK(leaks(1'000'000, [](auto progress) { return progress % 50'000 == 0; }));
  CHECK(leaks(100'000, [](auto progress) { return progress > 98'000; }));
  CHECK(!leaks(10, [](auto) { return true; }));
  CHECK(!leaks(1000, [](auto progress) { return progress < 700; }));
  CHECK(leaks(1000, [](auto progress) { return progress < 800; }));
  CHECK(!leaks(1000, [](auto progress) { return progress > 900; }));
  CHECK(!leaks(1000, [](auto progress) { return progress < 200 || progress % 100 == 99; }));
}

TEST_CASE("The peak's figures are each site's at the peak of all") {
  pool::Sites sites;
  for (const std::uint32_t stack : {3, 7}) sites.make_room(stack);
  sites.note({.size = 10, .tag = {.stack = 3}});
  sites.note({.size = 20, .tag = {.stack = 7}});
  sites.mark_peak();
  sites.note({.size = 20, .tag = {.stack = 7}, .is_free = true});
  sites.note({.size = 15, .tag = {.stack = 3}});
  CHECK(sites.with_peak(sites.all()[0]).bytes_at_peak == 10);
  CHECK(sites.with_peak(sites.all()[1]).bytes_at_peak == 20);
  CHECK(sites.all()[0].bytes == 25);
}

TEST_CASE("The cause of running out follows from where the memory is") {
  const auto cause = [](OutOfMemory event, const char* kind = "tensor", Bytes bytes = 0) {
    event.requested = event.requested != 0 ? event.requested : 2 * GiB;
    event.device_total = 16 * GiB;
    event.ledger = Ledger{.total_bytes = 15 * GiB, .entries = {{kind, "", bytes}}};
    assess(event, 0, {});
    return event.cause + ' ' + event.verdict;
  };
  CHECK(cause({.device_free = GiB}) == "live-data full");
  CHECK(cause({.requested = ~Bytes{}, .device_free = GiB}) == "too-large full");
  CHECK(cause({.holes = 3 * GiB, .device_free = GiB}) == "fragmentation fragmented");
  CHECK(cause({.live = 3 * GiB, .device_free = 13 * GiB, .limit = 4 * GiB}) == "limit limit");
  CHECK(cause({.device_free = 13 * GiB}) == "limit limit");
  CHECK(cause({.other_processes = 14 * GiB, .device_free = GiB}) == "other-process other-processes");
  CHECK(cause({.other_processes = 3 * GiB, .device_free = GiB, .leaked = 9 * GiB}) == "leak full");
  CHECK(cause({.device_free = GiB}, "framework-cache", 4 * GiB) == "framework-cache full");
  CHECK(cause({.device_free = GiB}, "stream-ordered-cache", 4 * GiB) == "framework-cache full");
  CHECK(cause({.device_free = GiB, .releasable = 3 * GiB}, "framework-cache", 9 * GiB) == "starved full");
  CHECK(cause({.device_free = GiB, .releasable = 100 * MiB}, "framework-cache", 9 * GiB) == "framework-cache full");
  CHECK(cause({.device_free = GiB, .leaked = 9 * GiB, .releasable = GiB}) == "leak full");
  CHECK(cause({.device_free = GiB, .page_cache = 9 * GiB}) == "other-process other-processes");
  // Each would have made room, but is not why there was none.
  CHECK(cause({.requested = 20 * MiB, .other_processes = 500 * MiB}, "framework-cache", 100 * MiB) == "live-data full");
}

}  // namespace unit::verdicts
