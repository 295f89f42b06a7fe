// The report explains memory: its statistics add up, and it says whether the pool helps and why memory ran out.

#include <algorithm>
#include <sstream>
#include <utility>

#include "tests/preload/launch.hpp"

namespace preload {
namespace {

using Figures = std::map<std::string, long long>;

/// The current value of each statistic, keyed as "segment/all", from the chunks and blocks alone.
Figures derived_from_chunks(const Json& device) {
  Figures figures;
  for (const Json& chunk : device.list("chunks")) {
    const auto add = [&](const std::string& name, long long amount) {
      figures[name + "/all"] += amount;
      figures[name + '/' + chunk.text("size_class")] += amount;
    };
    add("segment", 1);
    add("reserved_bytes", chunk.number("size"));
    const std::vector<Json> blocks = chunk.list("blocks");
    long long end = chunk.number("address");
    for (const Json& block : blocks) {
      CHECK(block.number("address") == std::exchange(end, end + block.number("size")));
      const bool live = block.text("state") == "live";
      const bool active = live || block.text("state") == "pending";
      const bool split = !active && blocks.size() > 1;
      add("allocation", live);
      add("requested_bytes", live * block.number("requested"));
      add("allocated_bytes", live * block.number("size"));
      add("active", active);
      add("active_bytes", active * block.number("size"));
      add("inactive_split", split);
      add("inactive_split_bytes", split * block.number("size"));
    }
    CHECK(end == chunk.number("address") + chunk.number("size"));
  }
  return figures;
}

Json out_of_memory_in(const Run& run) { return run.report().at("devices/0/out_of_memory/0"); }

TEST_CASE("the statistics are those that the chunks and blocks give", "[statistics]") {
  const std::string script =
      "churn-until-shared repeat=30 { malloc=1000 malloc=300K malloc=3M } malloc=200M repeat=31 { hole } malloc=70M "
      "free pitched=700 "
      "busy=legacy { malloc=5M free-async write-report vanish }";
  for (const char* mode : {"sync", "fence"}) {
    // The two are read one after the other, so nothing may move meanwhile.
    const Environment settings{{"CORRAL_FREE", mode}, {"CORRAL_IDLE_SECONDS", "600"}};
    const Json device = succeed(steps(script, settings)).report().at("devices/0");
    const Figures figures = derived_from_chunks(device);
    CHECK(figures.size() == 27);
    CHECK(figures.at("inactive_split/all") > 0);
    CHECK(figures.at("active/all") == figures.at("allocation/all") + 1);
    for (const auto& [name, value] : figures) {
      INFO(name);
      const Json gauge = device.at("stats/" + name);
      CHECK(gauge.number("current") == value);
      CHECK(gauge.number("allocated") - gauge.number("freed") == value);
      CHECK(gauge.number("peak") >= value);
    }
  }
}

TEST_CASE("the timeline keeps a brief peak, and the latest calls are listed", "[statistics]") {
  const std::string loop = " repeat=20000 { malloc=1K free } ";
  const Run run = succeed(steps(loop + "malloc=1G free" + loop + "malloc=777 address free"));
  const Json device = run.report().at("devices/0");
  long long peak = 0;
  for (const Json& point : device.list("timeline")) peak = std::max(peak, point.number("peak_requested"));
  CHECK(peak == GiB);
  const Json last = device.list("recent_calls").back();
  CHECK(last.text("call") == "cudaFree");
  CHECK(last.number("size") == 777);
  CHECK(last.number("tid") == run.pid);
  CHECK(last.number("address") == run.numbers("address").at(0));
}

TEST_CASE("with all stacks, the holders of memory at its peak are named by call site", "[statistics]") {
  const Json report = succeed(steps("thread=model { repeat=3 { malloc=100M } } pitched=50M repeat=4 { free } malloc=1M",
                                    {{"CORRAL_STACKS", "all"}}))
                          .report();
  CHECK(!report.flag("stacks_sampled"));
  Figures by_function;
  for (const Json& holder : report.list("devices/0/peak_holders")) {
    for (const Json& stack : report.list("stacks")) {
      if (stack.number("id") != holder.number("stack")) continue;
      const bool pitched = stack.text("frames/0/function").find("allocate_pitched") != std::string::npos;
      by_function[pitched ? "pitched" : holder.text("thread_name")] += holder.number("bytes");
    }
  }
  CHECK(by_function == Figures{{"model", 300 * MiB}, {"pitched", 50 * MiB}});
}

TEST_CASE("the pool's health is told in a sentence, and a healthy run prints nothing", "[statistics]") {
  const std::string loop = "repeat=100 { malloc=4M free }";
  const std::map<std::string, Command> cases{
      {"healthy", steps(loop)},
      {"thrashing", steps(loop, {{"CORRAL_MAX_IDLE", "0"}})},
      {"warming-up", steps("repeat=5 { malloc=4M free }")},
      {"no-gain", steps("repeat=2 { repeat=100 { malloc=20M } repeat=100 { free } }")},
      {"unused", steps("work")},
      {"off", steps(loop, {{"CORRAL_POOL", "off"}})},
  };
  for (const auto& [verdict, command] : cases) {
    const Run run = succeed(command);
    const Json health = run.report().at("devices/0/health");
    CHECK(health.text("verdict") == verdict);
    CHECK(health.text("summary").ends_with('.'));
    CHECK(health.number("gets") == health.number("hits") + health.number("misses"));
    if (verdict != "thrashing") CHECK(run.err == nothing);
  }
  const Json thrashing = succeed(cases.at("thrashing")).report().at("devices/0/health");
  CHECK(thrashing.real("eviction_rate") == 1);
  CHECK(thrashing.real("unsatisfied_rate") == 1);
  CHECK(Text{thrashing.text("advice")} == Containing{"CORRAL_MAX_IDLE"});
}

TEST_CASE("a device that is really full is called so, with the biggest holders", "[statistics][gpu]") {
  if (skipped_without_gpu()) return;
  const Run run = succeed(steps("thread=model { malloc=70% } malloc=1K thread=batch { try-malloc=200% } malloc=50%"));
  INFO(run.description);
  CHECK(run.printed("malloc") == Strings{"2"});
  const Json event = out_of_memory_in(run);
  CHECK(event.text("verdict") == "full");
  CHECK(event.text("thread_name") == "batch");
  CHECK(event.number("requested") > event.number("device_free"));
  CHECK(event.text("holders/0/thread_name") == "model");
  CHECK(event.number("live") >= event.number("holders/0/bytes"));
  CHECK(event.number("live") <= event.number("holders/0/bytes") + 3 * MiB);
  CHECK(run.report().number("devices/0/stats/num_ooms") == 1);
  for (const char* part : {"out of memory", "in use leaves too little", "allocate_block memory.cpp:", "memory.cpp:"}) {
    CHECK(Text{run.err} == Containing{part});
  }
}

TEST_CASE("memory that another process holds is blamed on it", "[gpu]") {
  if (skipped_without_gpu()) return;
  const Run run = succeed(steps("malloc=70% spawn { try-malloc=150% }"));
  INFO(run.description);
  CHECK(run.times_said("that other processes hold") == 1);
}

TEST_CASE("running out because of holes, of the limit, or of memory outside the pool is told apart", "[statistics]") {
  const Environment small_gpu{{"CUDA_SIM_MEMORY", "1G"}};
  const std::string with_holes = "repeat=400 { malloc=1M } repeat=200 { hole } try-malloc=200M";
  const Json in_drivers_pages = out_of_memory_in(succeed(steps(with_holes, small_gpu)));
  CHECK(in_drivers_pages.text("verdict") == "fragmented");
  CHECK(Text{in_drivers_pages.text("message")} == Containing{"200 MiB lies unused in pages"});

  const Json holes = out_of_memory_in(
      succeed(steps(with_holes, {{"CUDA_SIM_MEMORY", "1G"}, {"CORRAL_MAX_IDLE", "4M"}, {"CORRAL_MAX_WASTE", "50%"}})));
  CHECK(holes.text("verdict") == "fragmented");
  CHECK(holes.number("live") == 200 * MiB);
  CHECK(holes.number("holes") > 100 * MiB);
  CHECK(holes.number("largest_free_block") < 200 * MiB);

  const Json limited = out_of_memory_in(succeed(steps("malloc=60M try-malloc=60M", {{"CORRAL_LIMIT", "100M"}})));
  CHECK(limited.text("verdict") == "limit");
  CHECK(limited.number("limit") == 100 * MiB);

  const Json outside = out_of_memory_in(succeed(steps("malloc-async=400M try-malloc=200M", small_gpu)));
  CHECK(outside.text("verdict") == "full");
  CHECK(outside.number("outside_pool") >= 400 * MiB);
}

TEST_CASE("a program that probes for memory by failing is not buried in messages", "[statistics]") {
  const Run run = succeed(steps("repeat=1000 { try-malloc=1000G }"));
  CHECK(run.report().number("devices/0/stats/num_ooms") == 1000);
  CHECK(run.times_said("out of memory") >= 1);
  CHECK(run.times_said("out of memory") <= 20);
}

TEST_CASE("of a probe that asks for less and less, only the first failure that could have fitted is examined",
          "[statistics]") {
  const Run run = succeed(steps("malloc=8G try-malloc=40G try-malloc=20G try-malloc=15G try-malloc=10G try-malloc=5G"));
  const std::vector<Json> events = run.report().list("devices/0/out_of_memory");
  REQUIRE(events.size() == 2);
  CHECK(events[0].list("holders").empty());
  CHECK(events[1].number("requested") == 15 * GiB);
  CHECK(events[1].number("holders/0/bytes") == 8 * GiB);
  CHECK(run.report().number("devices/0/stats/num_ooms") == 4);
}

TEST_CASE("the chunk map is printed when CORRAL_DUMP says", "[statistics]") {
  const auto dumped = [](const char* when, const std::string& script) {
    return succeed(steps(script, {{"CORRAL_DUMP", when}, {"CORRAL_MAX_IDLE", "16M"}}));
  };
  const Run at_exit = dumped("exit", "malloc=512K address");
  CHECK(at_exit.times_said("2 MiB total, 512 KiB used, 1.5 MiB free") == 1);
  std::ostringstream used;
  used << "used: 512 KiB at 0x" << std::hex << at_exit.numbers("address").at(0);
  CHECK(Text{at_exit.err} == Containing{used.str()});

  const Run growth = dumped("grow", "malloc=6M malloc=9M free malloc=9M");
  CHECK(growth.times_said("6 MiB total") == 3);
  CHECK(growth.times_said("10 MiB total") == 1);
  CHECK(Text{growth.err} == Containing{"9 MiB"});

  CHECK(dumped("oom", "malloc=6M try-malloc=1000G").times_said("6 MiB total") == 1);
  CHECK(dumped("release", "malloc=6M malloc=10M malloc=12M free free").times_said("6 MiB total") >= 1);
  CHECK(dumped("oom,release", "malloc=6M free").err == nothing);
}

TEST_CASE("the report has the host's memory", "[statistics]") {
  const Run run = succeed(steps("pinned=64M copy=1 pinned=1M free-pinned write-report vanish"));
  const Json host = run.report().at("host_memory");
  CHECK(host.number("pinned") == 64 * MiB);
  CHECK(host.number("resident") > 64 * MiB);
  CHECK(host.number("peak_resident") >= host.number("resident"));
  CHECK(host.number("virtual_size") >= host.number("resident"));
  if (const std::string mode = support::read_text("/proc/sys/vm/overcommit_memory"); !mode.empty()) {
    CHECK(host.number("overcommit_mode") == std::stoi(mode));
  }
}

}  // namespace
}  // namespace preload
