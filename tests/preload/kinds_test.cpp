// Pinned, managed and stream-ordered memory is kept once churn has earned it, within bounds, and then given back.

#include "tests/preload/launch.hpp"

namespace preload {
namespace {

/// The summary of what was reused of one kind.
long long served(const Run& run, const std::string& kind) {
  const std::vector<Json> found = run.report().where("devices/0/health/other_kinds", "kind", kind);
  return found.empty() ? 0 : found.front().number("served");
}

long long pinned_at_end(const Run& run) { return run.report().number("host_memory/pinned"); }

const Environment unhurried{{"CORRAL_IDLE_SECONDS", "600"}};
const Environment logged = timely + Environment{{"CORRAL_LOG", "debug"}, {"CORRAL_LOG_FILE", "log"}};

Environment in_made_up_cgroup() {
  return logged + unhurried + Environment{{"LD_PRELOAD", shim() + " " + test_program("libmade-up-cgroup.so")}};
}

std::string in_order(int rounds, const std::string& size) {
  return " repeat=" + std::to_string(rounds) + " { malloc-async=" + size + " free-async sync-stream } ";
}

TEST_CASE("a loop's memory of each kind is reused from its fourth round, with no setting", "[kinds][gpu]") {
  if (skipped_without_gpu()) return;
  for (const auto& [kind, round] : {std::pair{"pinned", "pinned=4M free-pinned"},
                                    {"pinned", "pinned=100 free-pinned"},
                                    {"managed", "managed=4M fill=1 free"},
                                    {"stream-ordered", "malloc-async=4M free-async sync-stream"}}) {
    const Run run = succeed(steps(std::string("set=0 repeat=50 { ") + round + " }", unhurried));
    INFO(run.description);
    CHECK(served(run, kind) == 47);
    CHECK(Text{run.report().text("devices/0/health/summary")} ==
          Containing{std::string("Memory was kept for 47 of 50 ") + kind + " allocations"});
  }
}

TEST_CASE("nothing is kept of what a program frees once or twice", "[kinds]") {
  const Run run = succeed(steps("repeat=2 { pinned=100 pinned=64M free-pinned free-pinned managed=64M free }" +
                                    in_order(2, "64M") + "driver-pool dump",
                                unhurried));
  INFO(run.description);
  CHECK(pinned_at_end(run) == 0);
  CHECK(run.numbers("driver pool").at(0) == 0);
  CHECK(run.times_said("managed chunk map") == 0);
}

TEST_CASE("small managed blocks, and every kind under the guard or with its pool off, are the driver's", "[kinds]") {
  const std::string loops = "set=0 repeat=9 { pinned=4M free-pinned managed=4M free }" + in_order(9, "4M");
  for (const Run& run : launch_all({steps("repeat=9 { managed=1M free }"), steps(loops, {{"CORRAL_GUARD", "on"}}),
                                    steps(loops, {{"CORRAL_POOL", "off"}}), steps(loops, {{"CORRAL_MAX_IDLE", "0"}}),
                                    steps("repeat=9 { pinned=4M free-pinned }", {{"CORRAL_POOL_HOST", "off"}})})) {
    INFO(run.description);
    CHECK(run.report().list("devices/0/health/other_kinds").empty());
  }
}

TEST_CASE("pinned memory is listed outside the device's pool, unless CORRAL_POOL_HOST is on", "[kinds]") {
  const std::string script = "repeat=5 { pinned=4M free-pinned } pinned=4M pinned=100";
  for (const char* mode : {"auto", "off"}) {
    const Json report = succeed(steps(script, {{"CORRAL_POOL_HOST", mode}})).report();
    CHECK(report.only("devices/0/outside_pool", "kind", "pinned").number("bytes") == 4 * MiB + 100);
    CHECK(report.is_null("devices/0/pinned_stats") == (mode == std::string("off")));
  }
  CHECK(succeed(steps(script, {{"CORRAL_POOL_HOST", "on"}})).report().list("devices/0/outside_pool").empty());
}

TEST_CASE("idle pinned memory goes back with no call, beside a kernel that never ends", "[kinds][gpu]") {
  if (skipped_without_gpu() || skipped(sanitized, "a sanitizer's memory would be measured")) return;
  const Run run = succeed(
      steps("work resident repeat=5 { pinned=256M copy=1 free-pinned } endless-work await=log:released resident vanish",
            logged));
  CHECK(run.numbers("resident").at(1) - run.numbers("resident").at(0) < 128 * MiB);
}

TEST_CASE("idle managed memory goes back with no call, but only once the GPU is at rest", "[kinds][gpu]") {
  if (skipped_without_gpu()) return;
  succeed(steps("repeat=5 { managed=64M free } await=log:released", logged));
  const Run busy = succeed(steps("work repeat=5 { managed=64M free } endless-work sleep-ms=900 dump vanish", logged));
  CHECK(Text{busy.files.at("log")} == Containing{"managed chunk map"});
  CHECK(busy.files.at("log").find("released") == std::string::npos);
}

TEST_CASE("a pooled pinned block can be used by a GPU that came before it, and by one that comes after", "[kinds]") {
  const std::string pooled = "repeat=4 { pinned=4M free-pinned } pinned=4M ";
  for (const Run& run : launch_all({steps("set=1 work set=0 " + pooled + "set=1 fill=5 sync check=5"),
                                    steps("set=0 " + pooled + "set=1 fill=5 sync check=5"),
                                    steps(pooled + "fill=5 sync check=5", {{"CUDA_SIM_DRIVER_VERSION", "12050"}})})) {
    INFO(run.description);
    CHECK(run.printed("intact") == Strings{"yes"});
    CHECK(served(run, "pinned") == 2);
  }
}

TEST_CASE("where the driver cannot map the host's pages, pinned memory is its own", "[kinds]") {
  const Run run = succeed(steps("repeat=9 { pinned=4M fill=5 free-pinned }", {{"CUDA_SIM_HOST_PAGES", "0"}}));
  CHECK(served(run, "pinned") == 0);
  CHECK(run.err == nothing);
}

TEST_CASE("no kernel gets in between the look at an idle GPU and the release", "[kinds]") {
  for (const char* mode : {"sync", "fence"}) {
    const Environment slow{{"CORRAL_MAX_IDLE", "4M"}, {"CORRAL_FREE", mode}, {"CUDA_SIM_FREE_MS", "500"}};
    const Run run = succeed(steps(
        "work managed=2M free await=stderr:freeing busy=legacy { await=log:released waited vanish }", logged + slow));
    CHECK(run.out == "waited: no\n");
  }
}

TEST_CASE("idle pinned and managed memory gives way to a cgroup's limit", "[kinds]") {
  if (skipped(sanitized, "a sanitizer must be the first preload")) return;
  const Environment in_cgroup = in_made_up_cgroup();
  const auto after = [&](const std::string& left, const std::string& rest) {
    return pinned_at_end(
        succeed(steps("cgroup-has=" + left + " repeat=5 { pinned=256M free-pinned } " + rest, in_cgroup)));
  };
  CHECK(after("3G", "") == 256 * MiB);
  CHECK(after("2G", "") == 0);
  CHECK(after("3G", "cgroup-has=1100M await=log:released") == 0);
  CHECK(after("3G", "pinned=1500M") == 1500 * MiB);
  // The GPU is never seen to be idle, unless launches are held up.
  succeed(
      steps("cgroup-has=3G repeat=5 { managed=256M free } "
            "background { set=0 repeat=2 { work-ms=200 } touch=busy repeat=1000 { work-ms=200 sleep-ms=190 } } "
            "await=busy cgroup-has=1100M await=log:released vanish",
            in_cgroup));
}

TEST_CASE("beside a kernel that never ends, a short host does not keep calls waiting", "[kinds]") {
  if (skipped(sanitized, "a sanitizer must be the first preload")) return;
  // At a second each, these would outlast the alarm.
  const Run run =
      launch(steps("cgroup-has=3G repeat=5 { managed=256M free } endless-work cgroup-has=1100M sleep-ms=200 "
                   "alarm=40 repeat=100 { pinned=2M work } vanish",
                   in_made_up_cgroup()));
  CHECK(run.status == 0);
}

TEST_CASE("the driver's pool keeps a loop's memory, and gives it back when the loop ends", "[kinds][gpu]") {
  if (skipped_without_gpu()) return;
  CHECK(succeed(steps(in_order(5, "256M") + "driver-pool", unhurried)).numbers("driver pool").at(0) == 256 * MiB);
  CHECK(succeed(steps(in_order(5, "256M") + "busy { await-driver-pool=0 waited }", timely)).out == "waited: no\n");
  succeed(steps(in_order(5, "1G") + "await-driver-pool=64M {" + in_order(1, "4M") + "}", timely));
}

TEST_CASE("it keeps no more than the loop's own, and none for a program that sets its threshold", "[kinds][gpu]") {
  if (skipped_without_gpu()) return;
  const auto kept = [](const std::string& script, const Environment& settings = {}) {
    return succeed(steps(script + " driver-pool", unhurried + settings)).numbers("driver pool").at(0);
  };
  CHECK(kept("malloc-async=2G" + in_order(5, "4M") + "free-async sync-stream") <= 64 * MiB);
  CHECK(kept(in_order(5, "1G"), {{"CORRAL_MAX_IDLE", "128M"}}) == 128 * MiB);
  CHECK(kept("set=0 threshold=0" + in_order(5, "256M")) == 0);
  CHECK(kept(in_order(5, "256M") + "threshold=64M" + in_order(5, "256M")) == 64 * MiB);
  CHECK(kept(in_order(5, "256M") + "release-idle") == 0);
  CHECK(kept(in_order(5, "256M") + "reset set=0") == 0);
}

TEST_CASE("what the driver's pool keeps gives way to a full device", "[kinds]") {
  CHECK(succeed(steps(in_order(5, "8G") + "try-malloc=12G", unhurried)).printed("malloc") == Strings{"0"});
  succeed(steps(in_order(5, "4G") + "malloc=11G await-driver-pool=0", unhurried));
}

TEST_CASE("a saving on managed memory is estimated only where kernels ran", "[kinds]") {
  const auto saved = [](const std::string& use) {
    return succeed(steps("repeat=20 { managed=1G " + use + " free }"))
        .report()
        .real("devices/0/health/other_kinds/0/saved_time");
  };
  CHECK(saved("work") > 1);
  CHECK(std::min(saved(""), saved("")) < 1);  // It goes by the time of three calls, in which a machine may stall.
}

TEST_CASE("CORRAL_FILL leaves new managed blocks alone, and pinned ones with their pool off", "[kinds]") {
  const Run run =
      succeed(steps("pinned=4M check=0 managed=4M check=0", {{"CORRAL_FILL", "poison"}, {"CORRAL_POOL_HOST", "off"}}));
  CHECK(run.printed("intact") == Strings(2, "yes"));
}

TEST_CASE("CORRAL_FILL fills reused pinned and managed blocks", "[kinds][gpu]") {
  if (skipped_without_gpu()) return;
  const Run run = succeed(steps("repeat=5 { pinned=4M check=0 fill=7 free-pinned managed=4M check=0 fill=7 free }",
                                {{"CORRAL_FILL", "zero"}}));
  CHECK(run.printed("intact") == Strings(10, "yes"));
}

}  // namespace
}  // namespace preload
