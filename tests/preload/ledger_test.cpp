// Every byte that NVML shows for a process has an owner, and every large owner has a call site.

#include "tests/preload/launch.hpp"

namespace preload {
namespace {

Json ledger_in(const Run& run, int device = 0) {
  return run.report().at("devices/" + std::to_string(device) + "/ledger");
}

Run every_kind(const Environment& environment = {}) {
  return succeed(preloaded({scenarios(), "ledger/every-kind"}, environment));
}

void check_sums(const Json& ledger) {
  long long now = ledger.number("unexplained_bytes"), at_peak = ledger.number("unexplained_at_peak");
  for (const Json& entry : ledger.list("entries")) {
    now += entry.number("bytes");
    at_peak += entry.number("bytes_at_peak");
    CHECK(entry.number("peak_bytes") >= std::max(entry.number("bytes"), entry.number("bytes_at_peak")));
  }
  CHECK(now == ledger.number("total_bytes"));
  CHECK(at_peak == ledger.number("peak_total_bytes"));
}

/// What the sites of a kind have whose stacks go through `function`.
long long bytes_from(const Json& report, const std::string& kind, const std::string& function) {
  long long bytes = 0;
  for (const Json& site : report.where("devices/0/sites", "kind", kind)) {
    if (functions_in(report, site.number("stack")).find(function) != std::string::npos) bytes += site.number("bytes");
  }
  return bytes;
}

TEST_CASE("a program with every kind of memory has a ledger that adds up to NVML's figure", "[ledger][gpu]") {
  if (skipped_without_gpu()) return;
  for (const char* pool : {"on", "off"}) {
    const Run run = every_kind({{"CORRAL_POOL", pool}});
    INFO(run.description);
    const Json ledger = ledger_in(run);
    check_sums(ledger);
    CHECK(ledger.flag("measured"));
    CHECK(ledger.number("total_bytes") == run.numbers("nvml").at(0));
    CHECK(std::abs(ledger.number("unexplained_bytes")) < ledger.number("total_bytes") / 200);
    CHECK(ledger.number("peak_total_bytes") / MiB == ledger.number("total_bytes") / MiB + 1024);

    CHECK(entry_of(ledger, "cudaMalloc") == 100 * MiB + KiB);
    CHECK(entry_of(ledger, "cudaMalloc", "bytes_at_peak") == 1124 * MiB + KiB);
    CHECK(entry_of(ledger, "stream-ordered") == (33 + 96) * MiB);
    CHECK(entry_of(ledger, "stream-ordered-cache") > 0);
    CHECK(entry_of(ledger, "cuMemCreate") == 48 * MiB);
    CHECK(entry_of(ledger, "array") == 16 * MiB);
    CHECK(entry_of(ledger, "managed") == 0);
    CHECK(entry_of(ledger, "managed", "count") == 1);
    CHECK(entry_of(ledger, "context") > 200 * MiB);
    CHECK(entry_of(ledger, "stream", "count") == 101);
    CHECK(entry_of(ledger, "graph") > 0);
    CHECK(bytes_from(run.report(), "stream", "independent_stream") > 20 * MiB);
    CHECK(bytes_from(run.report(), "local-memory", "launch_with_stack") > 200 * MiB);
    CHECK(bytes_from(run.report(), "pinned", "every_kind") == 8 * MiB);
  }
}

TEST_CASE("the ledger is the same beside a restless neighbour, in a container, and without NVML", "[ledger]") {
  const Json alone = ledger_in(every_kind());
  const std::pair<std::string, std::string> neighbour{"CUDA_SIM_NEIGHBOUR", "3G"},
      container{"CUDA_SIM_NVML_PID_OFFSET", "100000"};
  for (const Environment& environment : std::vector<Environment>{
           {neighbour, {"CUDA_SIM_RESTLESS", "1"}}, {container}, {container, neighbour}, {{"CUDA_SIM_NVML", "0"}}}) {
    const Run run = every_kind(environment);
    INFO(run.description);
    const Json ledger = ledger_in(run);
    check_sums(ledger);
    CHECK(ledger.flag("measured") == !environment.contains("CUDA_SIM_NVML"));
    CHECK(ledger.number("total_bytes") == alone.number("total_bytes"));
    for (const char* kind : {"context", "stream", "graph", "local-memory"})
      CHECK(entry_of(ledger, kind) == entry_of(alone, kind));
    if (environment.contains(neighbour.first)) CHECK(ledger.number("other_processes") == 3 * GiB);
  }
}

TEST_CASE("a reading during the first cudaMallocAsync takes nothing from the next call's charge", "[ledger]") {
  const Command hasty =
      steps("set=0 work sleep-ms=3 malloc-async=33M repeat=12 { stream }", {{"CORRAL_REPORT_SECONDS", "0.0002"}});
  for (const Run& run : launch_all(std::vector(sanitized ? 5 : 150, hasty)))
    CHECK(entry_of(ledger_in(run), "stream") == 2 * MiB);
}

TEST_CASE("where NVML's rows cannot be told apart, the figure is an estimate and not another process's", "[ledger]") {
  const Json ledger =
      ledger_in(succeed(steps("work", {{"CUDA_SIM_NEIGHBOUR", "3G"}, {"CUDA_SIM_NVML_PID_OFFSET", "100000"}})));
  CHECK(!ledger.flag("measured"));
  CHECK(ledger.number("total_bytes") == 523 * MiB);
}

TEST_CASE("stream-ordered pools and pages on the host, and managed pools, take none of the GPU", "[ledger][gpu]") {
  if (skipped_without_gpu()) return;
  const Run run = succeed(steps("work from-pool=host free-async from-pool=host from-pool=managed host-pages=32M sync"));
  INFO(run.description);
  const Json report = run.report();
  CHECK(entry_of(ledger_in(run), "stream-ordered", "peak_bytes") == 0);
  CHECK(std::abs(ledger_in(run).number("unexplained_bytes")) <= 8 * MiB);
  CHECK(report.number("host_memory/pinned") == 96 * MiB);
  CHECK(report.only("devices/0/outside_pool", "kind", "pinned").number("bytes") == 96 * MiB);
  CHECK(report.only("devices/0/outside_pool", "kind", "managed").number("bytes") == 64 * MiB);
}

TEST_CASE("corral's own memory is in the ledger, and a reset takes the driver's out", "[ledger]") {
  const Json ledger =
      ledger_in(succeed(steps("malloc=1K repeat=3 { malloc=2K free } malloc=2K repeat=8 { malloc=64M free }",
                              {{"CORRAL_IDLE_SECONDS", "60"}})));
  CHECK(entry_of(ledger, "pool-idle") == 64 * MiB);
  CHECK(entry_of(ledger, "pool-waste") == 2 * MiB - 2 * KiB);
  CHECK(entry_of(ledger, "page-slack") == 2 * MiB - KiB);
  CHECK(ledger.number("unexplained_bytes") == 0);

  const Json after_reset = ledger_in(succeed(steps("malloc=64M repeat=40 { stream } write-report reset")));
  CHECK(after_reset.flag("measured"));
  CHECK(after_reset.number("total_bytes") == 0);
  CHECK(entry_of(after_reset, "stream", "bytes_at_peak") == 16 * MiB);
}

TEST_CASE("cuMemCreate's memory is on the GPU that it names, until it is both released and unmapped", "[ledger][gpu]") {
  if (skipped_without_gpu()) return;
  const std::map<std::string, long long> left_after{{"r", 32}, {"u", 32},   {"ru", 0},
                                                    {"ur", 0}, {"rku", 32}, {"rkur", 0}};
  std::vector<Command> commands;
  commands.reserve(left_after.size());
  for (const auto& [life, left] : left_after) commands.push_back(preloaded({scenarios(), "ledger/physical", life}));
  const std::vector<Run> runs = launch_all(commands);
  for (std::size_t index = 0; const auto& [life, left] : left_after) {
    const Run& run = runs[index++];
    INFO(run.description);
    const Json device = run.report().list("devices").back();
    CHECK(entry_of(device.at("ledger"), "cuMemCreate") == left * MiB);
    CHECK(device.only("outside_pool", "kind", "cuMemCreate").number("bytes") == left * MiB);
    if (!on_gpu()) CHECK(device.number("ordinal") == 1);
  }
}

TEST_CASE("stream-ordered memory is on its stream's GPU", "[ledger]") {
  const Run run = succeed(preloaded({scenarios(), "ledger/another-gpus-stream"}));
  CHECK(entry_of(ledger_in(run, 0), "stream-ordered") == 0);
  CHECK(entry_of(ledger_in(run, 1), "stream-ordered") == 64 * MiB);
}

TEST_CASE("each site has its own bytes, however many stacks lead there and whatever passes between", "[ledger]") {
  const Json report = succeed(preloaded({scenarios(), "ledger/many-sites"})).report();
  CHECK(bytes_from(report, "cudaMalloc", "keep_small") == 4000 * (4 * KiB));
  CHECK(bytes_from(report, "cudaMalloc", "keep_medium") == 100 * (64 * KiB));
  CHECK(bytes_from(report, "cudaMalloc", "pass_through") == 0);
  CHECK(!report.flag("stacks_sampled"));
}

TEST_CASE("a new site is named after more stacks than the table has room for", "[ledger]") {
  const Json report = succeed(preloaded({scenarios(), "ledger/more-stacks-than-fit"})).report();
  CHECK(bytes_from(report, "cudaMalloc", "keep_last") == 256 * MiB);
  CHECK(!report.flag("stacks_sampled"));
}

}  // namespace
}  // namespace preload
