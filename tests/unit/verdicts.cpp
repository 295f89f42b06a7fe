// The rules for why memory ran out.
#include "report/leaks.hpp"
#include "report/out_of_memory.hpp"
#include "tests/support/catch.hpp"

namespace unit::verdicts {

using namespace corral;
using namespace corral::report;

TEST_CASE("The cause of running out follows from where the memory is") {
  const auto cause = [](OutOfMemory event, const char* kind = "tensor", Bytes bytes = 0, const Background& past = {}) {
    event.requested = event.requested != 0 ? event.requested : 2 * GiB;
    event.device_total = 16 * GiB;
    event.ledger = Ledger{.total_bytes = 15 * GiB, .entries = {{kind, "", bytes}}};
    assess(event, 0, past);
    return event.cause + ' ' + event.verdict;
  };
  CHECK(cause({.device_free = GiB}) == "live-data full");
  CHECK(cause({.requested = ~Bytes{}, .device_free = GiB}) == "too-large full");
  CHECK(cause({.holes = 3 * GiB, .device_free = GiB}) == "fragmentation fragmented");
  CHECK(cause({.live = 3 * GiB, .device_free = 13 * GiB, .limit = 4 * GiB}) == "limit limit");
  CHECK(cause({.device_free = 13 * GiB}) == "limit limit");
  CHECK(cause({.other_processes = 14 * GiB, .device_free = GiB}) == "other-process other-processes");
  CHECK(cause({.requested = 16 * MiB, .other_processes = 14 * GiB, .device_free = 600 * MiB}) ==
        "other-process other-processes");
  CHECK(cause({.other_processes = 3 * GiB, .device_free = GiB, .leaked = 9 * GiB}) == "leak full");
  CHECK(cause({.device_free = GiB}, "framework-cache", 4 * GiB) == "framework-cache full");
  CHECK(cause({.device_free = GiB}, "stream-ordered-cache", 4 * GiB) == "framework-cache full");
  CHECK(cause({.device_free = GiB, .releasable = 3 * GiB}, "framework-cache", 9 * GiB) == "starved full");
  CHECK(cause({.device_free = GiB, .releasable = 100 * MiB}, "framework-cache", 9 * GiB) == "framework-cache full");
  CHECK(cause({.device_free = GiB, .leaked = 9 * GiB, .releasable = GiB}) == "leak full");
  CHECK(cause({.device_free = GiB, .page_cache = 9 * GiB}) == "other-process other-processes");
  const auto with = [&](OutOfMemory event, const Background& past) {
    return cause(std::move(event), "tensor", 0, past);
  };
  CHECK(with({.requested = 2 * MiB, .holes = 2 * MiB}, {.small_holes = 2 * MiB}) == "live-data full");
  CHECK(with({.requested = 2 * MiB, .holes = 4 * MiB, .leaked = 14 * GiB}, {}) == "leak full");
  CHECK(with({}, {.spike = {9 * GiB}}) == "spike full");
  CHECK(with({}, {.failed_attempt = {9 * GiB}, .spike = {12 * GiB}}) == "failed-attempt full");
  CHECK(with({.leaked = 9 * GiB}, {.garbage = {9 * GiB}}) == "garbage full");
  CHECK(with({.other_processes = 12 * GiB}, {.spike = {3 * GiB}}) == "other-process other-processes");
  CHECK(with({.requested = 20 * MiB}, {.garbage = {GiB}}) == "live-data full");
  // Each would have made room, but is not why there was none.
  CHECK(cause({.requested = 20 * MiB, .other_processes = 500 * MiB}, "framework-cache", 100 * MiB) == "live-data full");
}

TEST_CASE("Blocks with roles are tensors or arrays, as their library calls them") {
  for (const auto& [kind, noun] : {std::pair{"tensor", "The tensors: "}, {"block", "The arrays: "}}) {
    const Holdings moment{.total_bytes = GiB, .holders = {{kind, "", 0, 1, GiB, "workspace"}}};
    CHECK(roles_sentence(moment) == noun + std::string("1 GiB workspaces."));
  }
}

TEST_CASE("The advice for a GPU that is simply full goes by what its tensors are for") {
  const auto advice = [](const char* role, Bytes requested = 64 * MiB) {
    OutOfMemory event{.requested = requested, .device_total = 16 * GiB};
    event.ledger.total_bytes = 16 * GiB;
    event.moment = {.total_bytes = 16 * GiB, .holders = {{"tensor", "PyTorch", 0, 1, 15 * GiB, role}}};
    assess(event, 0, {});
    return event.advice;
  };
  CHECK(advice("activation").find("torch.no_grad()") != std::string::npos);
  CHECK(advice("optimizer-state").find("earlier models") != std::string::npos);
  CHECK(advice("optimizer-state", 8 * GiB).starts_with("Keep less alive"));
  CHECK(advice("other").starts_with("Keep less alive"));
}

}  // namespace unit::verdicts
