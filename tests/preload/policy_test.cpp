// How much memory the pool takes and keeps, by default and as the settings say.

#include <sys/stat.h>

#include "tests/preload/launch.hpp"

namespace preload {
namespace {

Json device_after(const std::string& script, Environment settings = {}) {
  return succeed(steps(script, std::move(settings))).report().at("devices/0");
}

long long reserved_after(const std::string& script, Environment settings = {}) {
  return succeed(steps(script + " stat=reserved_bytes.all.current", std::move(settings))).numbers("stat").at(0);
}

TEST_CASE("gigabytes that a program gives up once go back to the driver at once", "[policy]") {
  for (const char* mode : {"sync", "fence"}) {
    for (const char* script : {"malloc=4G free", "repeat=200 { malloc=20M } repeat=200 { free }",
                               "repeat=2000 { malloc=1M } repeat=2000 { free }"}) {
      INFO(mode << ": " << script);
      CHECK(reserved_after(script, {{"CORRAL_FREE", mode}}) <= (mode == std::string("sync") ? 4 : 256) * MiB);
    }
  }
}

TEST_CASE("a second process can take the gigabytes that a program gave up", "[gpu]") {
  if (skipped_without_gpu()) return;
  const std::string look = " spawn { free-memory } ";
  const Run run = succeed(steps("work sync unset=LD_PRELOAD" + look + "repeat=200 { malloc=20M } malloc=4G" + look +
                                "repeat=201 { free }" + look));
  const std::vector<long long> seen = run.numbers("free memory");
  CHECK(seen.at(0) - seen.at(1) > 7 * GiB);
  CHECK(seen.at(0) - seen.at(2) <= 8 * MiB);
}

TEST_CASE("the pool learns to keep what a loop reuses, within a few rounds", "[policy]") {
  const Json health = device_after("repeat=50 { malloc=1G malloc=300M free free }").at("health");
  CHECK(health.number("misses") <= 8);
  CHECK(health.number("idle_limit") >= GiB + 300 * MiB);
  CHECK(!health.list("limit_rises").empty());
}

TEST_CASE("idle memory goes back beside a kernel that runs on, and beside a capture", "[policy][gpu]") {
  if (skipped_without_gpu()) return;
  const std::string loop = "repeat=5 { malloc=1G free } ", await = "await-zero=reserved_bytes.all.current";
  const std::string script = loop + "busy { " + await + " waited } " + loop + "capture { " + await + " }";
  for (const Run& run :
       launch_all({steps(script, timely), fenced(script, timely + Environment{{"CORRAL_REPORT", "off"}})})) {
    INFO(run.description);
    CHECK(run.out == "waited: no\ncaptured: yes\n");
  }
}

TEST_CASE("a second process gets idle memory while the first keeps the GPU busy", "[gpu]") {
  if (skipped_without_gpu()) return;
  const Run run =
      succeed(steps("unset=LD_PRELOAD repeat=5 { malloc=60% free } stat=reserved_bytes.all.current busy { "
                    "await-zero=reserved_bytes.all.current spawn { malloc=1K free-memory } free-memory waited }"));
  CHECK(run.numbers("stat").at(0) > GiB);
  CHECK(run.numbers("free memory").at(0) > run.numbers("free memory").at(1) - GiB);
  CHECK(run.printed("waited") == Strings{"no"});
}

TEST_CASE("idle memory goes back while the report's thread is stuck", "[policy]") {
  const Scratch scratch;
  REQUIRE(mkfifo((scratch.path() + "/log").c_str(), 0600) == 0);
  // The signal has that thread print the chunk map, and no one reads the pipe.
  const Run run =
      launch(steps("repeat=5 { malloc=1G free } signal=10 await-zero=reserved_bytes.all.current vanish",
                   timely + Environment{{"CORRAL_SIGNAL", "USR1"}, {"CORRAL_LOG_FILE", scratch.path() + "/log"}}));
  CHECK(run.status == 0);
}

TEST_CASE("a malloc that needs idle memory does not wait for a kernel", "[policy][gpu]") {
  if (skipped_without_gpu()) return;
  const Run run =
      succeed(steps("malloc=40M malloc=1K free free stat=reserved_bytes.all.current busy { malloc=70M waited }",
                    {{"CORRAL_LIMIT", "100M"}, {"CORRAL_MAX_IDLE", "1G"}, {"CORRAL_IDLE_SECONDS", "60"}}));
  CHECK(run.numbers("stat") == std::vector<long long>{42 * MiB});
  CHECK(run.printed("waited") == Strings{"no"});
}

TEST_CASE("a device that cannot free by stream is not pooled", "[policy]") {
  const Run run = succeed(steps("repeat=10 { malloc=1K free }", {{"CUDA_SIM_MEMORY_POOLS", "0"}}));
  CHECK(run.report().text("devices/0/health/verdict") == "off");
  CHECK(run.report().number("devices/0/health/hits") == 0);
  CHECK(run.times_said("no stream-ordered frees") == 1);
}

TEST_CASE("CORRAL_MAX_WASTE bounds what can be trapped, and is a share of CORRAL_LIMIT where there is one",
          "[policy]") {
  const auto trappable = [](Environment settings) {
    return device_after("churn-until-shared repeat=100 { malloc=4M }", std::move(settings))
        .number("stats/trappable_bytes/peak");
  };
  CHECK(trappable({}) > 200 * MiB);
  CHECK(trappable({{"CORRAL_MAX_WASTE", "0"}}) == 0);
  for (const Environment& settings : {Environment{{"CORRAL_MAX_WASTE", "64M"}}, {{"CORRAL_LIMIT", "1G"}}}) {
    const long long bytes = trappable(settings);
    CHECK(bytes > 0);
    CHECK(bytes <= 64 * MiB);
  }
}

TEST_CASE("CORRAL_LIMIT gives an ordinary out-of-memory error", "[policy][gpu]") {
  if (skipped_without_gpu()) return;
  // The last fits only once the first one's chunk has gone back.
  const Run run = succeed(steps("try-malloc=40M try-malloc=70M free try-malloc=70M fill=1 check=1",
                                {{"CORRAL_LIMIT", "100M"}, {"CORRAL_MAX_IDLE", "1G"}, {"CORRAL_IDLE_SECONDS", "60"}}));
  CHECK(run.out == "malloc: 0\nmalloc: 2\nmalloc: 0\nintact: yes\n");
  CHECK(run.report().number("devices/0/stats/reserved_bytes/all/peak") <= 100 * MiB);
}

TEST_CASE("under CORRAL_LIMIT, what is said to be free can be allocated", "[policy]") {
  const Run run = succeed(steps("free-memory try-malloc=100M", {{"CORRAL_LIMIT", "101M"}}));
  CHECK(run.numbers("free memory") == std::vector<long long>{100 * MiB});
  CHECK(run.printed("malloc") == Strings{"0"});
}

TEST_CASE("CORRAL_LIMIT holds for each device, over all its contexts, and may be a percentage", "[policy]") {
  const Run run = succeed(steps("set=0 try-malloc=3G create-context=0 try-malloc=3G set=1 try-malloc=3G",
                                {{"CORRAL_LIMIT", "25%"}, {"CUDA_SIM_MEMORY", "16G"}}));
  CHECK(run.printed("malloc") == Strings{"0", "2", "0"});
}

TEST_CASE("on an integrated GPU, the host's page cache does not keep the pool from serving", "[policy]") {
  CHECK(device_after("repeat=50 { malloc=4M free malloc=8M free }", {{"CUDA_SIM_INTEGRATED", "1"}})
            .number("health/hits") > 90);
}

TEST_CASE("a small block gets a small chunk, and shared chunks have CORRAL_CHUNK_SIZE", "[policy]") {
  CHECK(reserved_after("repeat=3 { malloc=1 free } malloc=1") == 2 * MiB);
  for (const long long size : {16, 64}) {
    long long largest = 0;
    const Json device = device_after("churn-until-shared release-idle repeat=100 { malloc=2M } write-report vanish",
                                     {{"CORRAL_CHUNK_SIZE", std::to_string(size) + "M"}});
    for (const Json& chunk : device.list("chunks")) largest = std::max(largest, chunk.number("size"));
    CHECK(largest == size * MiB);
  }
}

TEST_CASE("a chunk above CORRAL_MAX_SPLIT is never shared", "[policy]") {
  const auto holes = [](Environment settings) {
    return device_after("churn-until-shared malloc=4M", std::move(settings))
        .number("stats/inactive_split_bytes/all/current");
  };
  CHECK(holes({}) > 16 * MiB);
  CHECK(holes({{"CORRAL_MAX_SPLIT", "16M"}}) <= 12 * MiB);
  CHECK(reserved_after("malloc=1000 malloc=3000", {{"CORRAL_MAX_SPLIT", "0"}}) == 4000);
}

TEST_CASE("CORRAL_ROUNDUP_DIVISIONS rounds sizes up to steps between powers of two", "[policy]") {
  const Json stats =
      device_after("malloc=1100M free malloc=1150M free malloc=1200M", {{"CORRAL_ROUNDUP_DIVISIONS", "4"}}).at("stats");
  CHECK(stats.number("requested_bytes/all/peak") == 1200 * MiB);
  CHECK(stats.number("allocated_bytes/all/peak") == 1280 * MiB);
}

TEST_CASE("CORRAL_RELEASE_ON_MISS gives idle chunks back before growing", "[policy]") {
  const std::string script = "malloc=10M free malloc=20M";
  CHECK(reserved_after(script, {{"CORRAL_MAX_IDLE", "1G"}}) == 30 * MiB);
  CHECK(reserved_after(script, {{"CORRAL_MAX_IDLE", "1G"}, {"CORRAL_RELEASE_ON_MISS", "on"}}) == 20 * MiB);
}

TEST_CASE("with fenced frees too, chunks of the wrong size go back before the pool grows", "[policy]") {
  const Run run = succeed(steps("busy { malloc=60M free let-go-soon malloc=400M free malloc=500M }",
                                {{"CORRAL_FREE", "fence"}, {"CORRAL_MAX_IDLE", "4G"}}));
  CHECK(run.report().number("devices/0/stats/reserved_bytes/all/peak") == 500 * MiB);
}

TEST_CASE("a program below its peak gets no large chunk as a spare for fenced frees", "[policy]") {
  const Run run =
      succeed(steps("malloc=1G free repeat=63 { malloc=4M } repeat=200 { malloc=4M free } malloc=4M try-malloc=800M",
                    {{"CORRAL_FREE", "fence"}, {"CORRAL_LIMIT", "1100M"}}));
  CHECK(run.printed("malloc") == Strings{"0"});
}

TEST_CASE("the advice for a pool that thrashes names a setting that helps", "[policy]") {
  const auto health_with = [](Environment settings) {
    return device_after("repeat=300 { malloc=2G free malloc=1G free }", std::move(settings)).at("health");
  };
  const auto advises = [](const Json& health, const char* setting) {
    return health.text("verdict") == "thrashing" && health.text("advice").find(setting) != std::string::npos;
  };
  CHECK(advises(health_with({{"CORRAL_MAX_IDLE", "1G"}, {"CORRAL_MAX_SPLIT", "4G"}}), "CORRAL_MAX_IDLE"));
  CHECK(advises(health_with({{"CORRAL_MAX_IDLE", "8G"}}), "CORRAL_MAX_SPLIT"));
  CHECK(advises(health_with({{"CORRAL_MAX_SPLIT", "4G"}}), "CORRAL_MAX_WASTE"));
  CHECK(health_with({{"CORRAL_MAX_SPLIT", "4G"}, {"CORRAL_MAX_WASTE", "4G"}}).text("verdict") == "healthy");
}

TEST_CASE("sizes that only grow get no advice, since no setting would help", "[policy]") {
  std::string script;
  for (int size = 64; size <= 2048; size += 64)
    script += "repeat=2 { malloc=" + std::to_string(size) + "M } work free free ";
  const Json health = device_after(script, {}).at("health");
  CHECK(health.text("verdict") == "no-gain");
  CHECK(health.text("advice") == nothing);
}

TEST_CASE("CORRAL_MAX_IDLE is what is kept", "[policy]") {
  const std::string script = "repeat=5 { malloc=100M malloc=100M malloc=100M free free free }";
  CHECK(reserved_after(script, {{"CORRAL_MAX_IDLE", "0"}}) == 0);
  CHECK(reserved_after(script, {{"CORRAL_MAX_IDLE", "250M"}}) == 200 * MiB);
}

}  // namespace
}  // namespace preload
