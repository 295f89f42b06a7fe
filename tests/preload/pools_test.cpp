// Pools that tell of their blocks through corral.h.

#include <sys/stat.h>

#include "tests/preload/launch.hpp"

namespace preload {
namespace {

long long bytes_of(const Json& ledger, const std::string& kind, const std::string& library) {
  long long bytes = 0;
  for (const Json& entry : ledger.where("entries", "kind", kind))
    bytes += entry.text("library") == library ? entry.number("bytes") : 0;
  return bytes;
}

TEST_CASE("the memory around a pool's blocks is that pool's, however it was allocated", "[pools][gpu]") {
  if (skipped_without_gpu()) return;
  for (const std::string memory : {"malloc=64M", "malloc-async=64M", "repeat=3 { malloc=64M free } malloc=64M"}) {
    const Run run = succeed(steps("thread { malloc=8M } " + memory + " pool=tiles repeat=5 { tell=4M } untell"));
    INFO(run.description);
    const Json ledger = run.report().at("devices/0/ledger");
    CHECK(bytes_of(ledger, "block", "tiles") == 16 * MiB);
    CHECK(bytes_of(ledger, "block-cache", "tiles") == 48 * MiB);
    CHECK(bytes_of(ledger, "cudaMalloc", "program") == 8 * MiB);
    CHECK(entry_of(ledger, "block", "bytes_at_peak") == 20 * MiB);
    CHECK(run.report().only("devices/0/sites", "kind", "block").text("library") == "tiles");
  }
}

TEST_CASE("a pool owns only the allocations that its blocks lie in", "[pools]") {
  const Run run = succeed(steps("repeat=3 { malloc=64M } pool=tiles tell=4M"));
  const Json ledger = run.report().at("devices/0/ledger");
  CHECK(bytes_of(ledger, "block-cache", "tiles") == 60 * MiB);
  CHECK(bytes_of(ledger, "cudaMalloc", "program") == 128 * MiB);
  CHECK(run.report().only("devices/0/sites", "kind", "cudaMalloc").number("bytes_at_peak") == 128 * MiB);
}

TEST_CASE("a pool's refusal beside free memory is blamed on that pool", "[pools]") {
  const auto message = [](const std::string& told) {
    return Text{succeed(steps("malloc=1G pool=tiles " + told)).report().text("devices/0/out_of_memory/0/message")};
  };
  CHECK(message("tell=1G refuse=4M") == Containing{"tiles's pool is full at 1 GiB"});
  CHECK(message("tell=512M refuse=4M") == Containing{"tiles's pool has 512 MiB unused, but found no piece"});
}

TEST_CASE("two pools are kept apart, with stacks and without", "[pools]") {
  for (const char* stacks : {"sampled", "off"}) {
    const Run run = succeed(
        steps("malloc=64M pool=one tell=4M repeat=1 { malloc=32M } pool=two tell=6M", {{"CORRAL_STACKS", stacks}}));
    INFO(run.description);
    const Json ledger = run.report().at("devices/0/ledger");
    CHECK(bytes_of(ledger, "block", "one") == 4 * MiB);
    CHECK(bytes_of(ledger, "block", "two") == 6 * MiB);
    CHECK(ledger.number("unexplained_bytes") == 0);
  }
}

TEST_CASE("a pool inside another's block is not counted twice, and does not end that block", "[pools]") {
  const Run run = succeed(steps("malloc=64M pool=outer tell=32M pool=inner tell=4M untell tell=4M"));
  const Json ledger = run.report().at("devices/0/ledger");
  CHECK(bytes_of(ledger, "block", "outer") == 32 * MiB);
  CHECK(entry_of(ledger, "block") + entry_of(ledger, "block-cache") == 64 * MiB);
}

TEST_CASE("a leak of a pool's blocks is found, and is not called one of tensors", "[pools]") {
  const Run run = succeed(steps("malloc=4G pool=tiles repeat=600 { tell=4M work }"));
  const Json leak = run.report().only("findings", "kind", "steady-growth");
  CHECK(Text{leak.text("message")} == Containing{"2.3 GiB in 600 blocks"});
  CHECK(leak.text("call") == "tiles's allocator");
}

TEST_CASE("a pool that keeps most of the GPU unused is the cause of another's failure", "[pools]") {
  const Run run = succeed(steps("malloc=14G pool=tiles tell=1G try-malloc=4G"));
  CHECK(Text{run.report().text("devices/0/out_of_memory/0/message")} == Containing{"tiles's pool keeps 13 GiB unused"});
}

TEST_CASE("a pool's refusal is in the report, however soon the program then ends", "[pools]") {
  for (const std::string ending : {"abort", "_exit=1", "exit=1", "signal=11"}) {
    const Run run = launch(steps("malloc=1G pool=tiles tell=1G refuse=2G " + ending));
    INFO(run.description);
    CHECK(run.report().only("findings", "kind", "out-of-memory").number("bytes") == 2 * GiB);
    CHECK(run.times_said("out of memory on GPU 0") == 1);
  }
}

TEST_CASE("a program that gets over a failure leaves no finding, however soon it then ends", "[pools]") {
  for (const std::string script : {"pool=tiles refuse=2G tell=4M _exit", "pool=tiles refuse=2G tell=4M signal=9",
                                   "try-malloc=15G malloc=1G signal=9"}) {
    const Run run = launch(steps("malloc=1G " + script));
    INFO(run.description);
    CHECK(run.report().list("findings").empty());
    CHECK(run.report().list("devices/0/out_of_memory").size() == 1);
  }
}

TEST_CASE("a pool is not heard on a GPU that has no context", "[pools]") {
  CHECK(launch(steps("count pool=tiles refuse=1G abort")).printed("corral") == Strings{"-1"});
}

TEST_CASE("a pool is not held up for ever while its refusal is printed", "[pools]") {
  const Scratch scratch;
  REQUIRE(mkfifo((scratch.path() + "/log").c_str(), 0600) == 0);
  // No one reads the pipe, so whoever prints to it waits for ever.
  const Run run =
      launch(steps("malloc=1G pool=tiles refuse=2G tell=4M signal=9", {{"CORRAL_LOG_FILE", scratch.path() + "/log"}}));
  CHECK(run.printed("corral") == Strings{"0", "0"});
}

TEST_CASE("what a pool tells wrongly is refused, and changes nothing", "[pools]") {
  std::string script = "malloc=64M pool= tell=1K pool=unknown tell=1K pool=a untell";
  for (char name = 'b'; name <= 'i'; ++name) script += std::string(" pool=") + name + " tell=1K";
  const Run run = succeed(steps(script));
  CHECK(run.printed("corral") == Strings{"-1", "-1", "-1", "0", "0", "0", "0", "0", "0", "0", "-1"});
}

}  // namespace
}  // namespace preload
