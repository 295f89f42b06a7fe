// A freed block is safe to reuse, however the free waits; and a shared block is never mistaken for its neighbour.

#include <algorithm>
#include <filesystem>

#include "tests/preload/launch.hpp"

namespace preload {
namespace {

void check_all_print(const std::string& name, const std::string& value, const std::vector<Run>& runs) {
  for (const Run& run : runs) {
    INFO(run.description);
    CHECK(run.status == 0);
    CHECK(run.printed(name) == Strings{value});
  }
}

TEST_CASE("a late write does spoil memory that is reused without a wait", "[reuse][gpu]") {
  if (skipped_without_gpu()) return;
  check_all_print("intact", "no", {launch(steps("malloc=4M busy { write-late fill=1 sync-stream } sync check=1"))});
}

TEST_CASE("a late write never reaches a block's next owner", "[reuse][gpu]") {
  if (skipped_without_gpu()) return;
  const auto reuse = [](const std::string& size, const std::string& if_it_waits) {
    return "malloc=" + size + " address busy { write-late " + if_it_waits + " free malloc=" + size +
           " address fill=1 sleep-ms=20 } sync check=1";
  };
  std::vector<Command> commands{steps(reuse("1000", "let-go-soon")),
                                steps(reuse("4M", "let-go-soon"), {{"CORRAL_MAX_IDLE", "1G"}}), fenced(reuse("4M", "")),
                                fenced("malloc=1M " + reuse("1M", ""))};
  if (!on_gpu()) commands.push_back(fenced(reuse("4M", "let-go-soon"), {{"CUDA_SIM_DRIVER_VERSION", "12040"}}));
  const std::vector<Run> runs = launch_all(commands);
  check_all_print("intact", "yes", runs);
  for (const Run& run : runs) {
    INFO(run.description);
    CHECK(run.numbers("address").at(0) == run.numbers("address").at(1));
  }
}

TEST_CASE("a fenced free and the block's reuse do not stall the host", "[reuse][gpu]") {
  if (skipped_without_gpu()) return;
  check_all_print("waited", "no", {launch(fenced("busy { repeat=100 { malloc=4M free malloc=1K free } waited }"))});
}

TEST_CASE("a finished fence holds nothing back behind later work", "[reuse][gpu]") {
  if (skipped_without_gpu()) return;
  // The sleep lets the timer's first round pass, which would set the fence in the launch's place.
  for (const std::string freed : {"malloc=4M fill=1 free sync", "stream malloc=4M fill=1 sleep-ms=20 free"}) {
    const Run run = succeed(fenced(freed + " busy { malloc=4M fill=2 sync-stream waited }"));
    INFO(run.description);
    CHECK(run.printed("waited") == Strings{"no"});
    CHECK(run.report().number("devices/0/health/hits") == 1);
  }
}

TEST_CASE("a fence takes in no later wait for another context's work", "[reuse][gpu]") {
  if (skipped_without_gpu()) return;
  const Run run = succeed(fenced(
      "set=0 malloc=4M create-context event busy { record-busy pop-context free wait-event malloc=4M push-context "
      "waited }"));
  CHECK(run.printed("waited") == Strings{"no"});
}

Run with_slow_fences(const std::string& script) {
  Command command = fenced("set=0 stream " + script + " vanish");
  command.environment["LD_PRELOAD"] += ':' + test_program("libslow-fence.so");
  return succeed(command);
}

TEST_CASE("frees in a row share a fence, which any work or wait after them sets", "[reuse]") {
  const auto fences_with = [](const std::string& step) {
    return with_slow_fences("event repeat=11 { malloc=1M } repeat=10 { free " + step + " }").printed("fence").size();
  };
  CHECK(fences_with("") == 0);
  for (const std::string step : {"work", "clear", "sync", "sync-stream", "wait-event", "green-wait-event"}) {
    INFO(step);
    CHECK(fences_with(step) >= 5);  // The timer may come first.
  }
}

TEST_CASE("a launch does not pass a fence that another thread is setting", "[reuse]") {
  const Run run = with_slow_fences(
      "malloc=4M work sleep-ms=20 free background { set=0 work touch=done } sleep-ms=10 work say=launched await=done");
  INFO(run.description);
  CHECK(run.out.ends_with("launched\n"));
}

TEST_CASE("a loop of fenced frees gets a few spare blocks, and none is reused too early", "[reuse][gpu]") {
  if (skipped_without_gpu()) return;
  const Run run =
      succeed(fenced("stream repeat=6000 { malloc=4M free } malloc=4M fill=0 free sync "
                     "busy { repeat=20 { malloc=4M write-late free } repeat=8 { malloc=4M fill=1 } waited } "
                     "sync repeat=8 { check=1 free }"));
  CHECK(run.printed("waited") == Strings{"no"});
  CHECK(run.printed("intact") == Strings(8, "yes"));
  CHECK(run.report().number("devices/0/stats/reserved_bytes/all/peak") == 32 * MiB);
  CHECK(run.report().number("devices/0/health/misses") == 8);
}

TEST_CASE("fenced blocks that another thread is waiting for are neither counted as lost nor replaced", "[reuse]") {
  // With a second context, the background thread waits for the fence on the host.
  const auto meanwhile = [](const std::string& step, Environment environment) {
    environment["CUDA_SIM_WAKE_MS"] = "200";
    environment["CORRAL_IDLE_SECONDS"] = "60";
    const std::string waiting = "busy { free background { set=0 malloc=1K touch=done } sleep-ms=50 let-go-soon ";
    return succeed(fenced("create-context pop-context set=0 malloc=60M " + waiting + step + " } await=done",
                          std::move(environment)));
  };
  CHECK(meanwhile("try-malloc=90M", {{"CORRAL_LIMIT", "100M"}}).printed("malloc") == Strings{"0"});
  CHECK(meanwhile("malloc=60M", {}).report().number("devices/0/stats/reserved_bytes/large_pool/peak") == 60 * MiB);
}

TEST_CASE("fenced blocks go back with the idle chunks, even if their fence is still pending", "[reuse]") {
  const Run run = succeed(fenced("malloc=60M busy { free let-go-soon release-idle } write-report vanish"));
  CHECK(run.report().number("devices/0/stats/reserved_bytes/all/current") == 0);
}

TEST_CASE("a fence gives way to a real wait where it would not be enough", "[reuse][gpu]") {
  if (skipped_without_gpu()) return;
  std::vector<Command> commands{
      fenced("malloc=4M export busy { let-go-soon free waited }"),
      fenced("malloc=4M busy { write-late free malloc=4M let-go-soon export waited }"),
      fenced("pinned=4M busy { let-go-soon free-pinned waited }", {{"CORRAL_POOL_HOST", "on"}}),
  };
  if (!on_gpu()) commands.push_back(fenced("set=0 malloc=4M set=1 enable-peer=0 busy { let-go-soon free waited }"));
  check_all_print("waited", "yes", launch_all(commands));
}

TEST_CASE("a fenced block is safe from another context and around a capture", "[reuse][gpu]") {
  if (skipped_without_gpu()) return;
  const std::string late_free = "set=0 malloc=4M busy { write-late free ";
  const std::vector<Run> runs = launch_all({
      fenced("create-context pop-context " + late_free +
             "let-go-soon malloc=4M push-context copy=1 pop-context } sync check=1"),
      fenced(late_free + "malloc=4M let-go-soon create-context copy=1 pop-context } sync check=1"),
      fenced("set=0 malloc=4M busy { write-late capture { let-go-soon free } malloc=4M fill=1 } sync check=1"),
      fenced(late_free + "capture { let-go-soon malloc=4M } fill=1 } sync check=1"),
  });
  check_all_print("intact", "yes", runs);
  check_all_print("captured", "yes", {runs[2], runs[3]});
}

const std::string small_blocks_share = "repeat=3 { malloc=1000 free } ";

TEST_CASE("a process without corral opens any block, wherever it lies in a chunk", "[reuse][gpu]") {
  if (skipped_without_gpu()) return;
  const std::string import = " export unset=LD_PRELOAD spawn { import { check=2 } sync } export";
  const std::string neighbours = "malloc=1000 copy=1 malloc=1000 copy=2";
  const std::vector<Run> runs =
      launch_all({steps(small_blocks_share + neighbours + import),
                  steps("churn-until-shared malloc=3M copy=1 malloc=3M copy=2" + import), steps(neighbours + import),
                  steps("malloc=100M copy=2" + import), fenced(neighbours + import)});
  check_all_print("intact", "yes", runs);
  check_all_print("own range", "yes", runs);
  for (const Run& run : runs) CHECK(run.err == nothing);
  CHECK(runs[0].report().number("devices/0/stats/inactive_split/small_pool/current") > 0);
  CHECK(runs[1].report().number("devices/0/stats/inactive_split/large_pool/current") > 0);
}

TEST_CASE("exported small blocks take no more than they do under the driver", "[reuse][gpu]") {
  if (skipped_without_gpu()) return;
  const std::string script = small_blocks_share + "export-frames=3200 { malloc=64K } release-idle";
  for (const Run& run : launch_all({steps(script), fenced(script)})) {
    INFO(run.description);
    CHECK(run.report().number("devices/0/stats/reserved_bytes/all/peak") <= 100 * 64 * KiB + 4 * MiB);
    CHECK(entry_of(run.report().at("devices/0/ledger"), "page-slack") <= 4 * MiB);
  }
}

TEST_CASE("where a driver's IPC handles are laid out otherwise, a shared block's export fails and says why",
          "[reuse]") {
  const Environment other{{"CUDA_SIM_OTHER_IPC", "1"}};
  succeed(steps("malloc=1000 malloc=1000 export", other));
  succeed(steps(small_blocks_share + "malloc=1000 export malloc=1000 export", other));
  const Run run = launch(steps(small_blocks_share + "malloc=1000 malloc=1000 export", other));
  CHECK(run.times_said("a form that corral does not know") == 1);
  CHECK(run.times_said("status 801") == 1);
}

TEST_CASE("pooling is off when the driver has a free that corral does not know", "[reuse]") {
  const Run run =
      succeed(steps("malloc=1000 copy=1 malloc=1000 free-newest-variant repeat=3 { malloc=4M free } check=1",
                    {{"CUDA_SIM_UNKNOWN_FREE", "1"}}));
  INFO(run.description);
  CHECK(run.printed("intact") == Strings{"yes"});
  CHECK(run.report().number("devices/0/health/hits") == 0);
  CHECK(run.times_said("cuMemFree") == 1);
}

TEST_CASE("CORRAL_FILL fills new and reused blocks", "[reuse][gpu]") {
  if (skipped_without_gpu()) return;
  const auto script = [](const std::string& check) {
    return "repeat=2 { malloc=1001 " + check + " fill=7 free malloc=3M " + check + " fill=7 free }";
  };
  for (const Run& run : launch_all({
           steps(script("check=0"), {{"CORRAL_FILL", "zero"}}),
           steps(script("check=255"), {{"CORRAL_FILL", "poison"}}),
           fenced(script("check=255"), {{"CORRAL_FILL", "poison"}}),
           steps(script("check=255"), {{"CORRAL_FILL", "poison"}, {"CORRAL_POOL", "off"}}),
       })) {
    INFO(run.description);
    CHECK(run.printed("intact") == Strings(4, "yes"));
  }
}

}  // namespace
}  // namespace preload
