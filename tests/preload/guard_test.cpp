// The guard: what it catches, whom it names, and what it must leave alone.

#include <csignal>

#include "tests/preload/launch.hpp"

namespace preload {
namespace {

Command guarded(const std::string& script, Environment environment = {}) {
  environment.try_emplace("CORRAL_GUARD", "on");
  return steps(script, std::move(environment));
}

Command with_pytorch(const std::string& script, Environment environment = {}) {
  environment.try_emplace("CORRAL_GUARD", "on");
  environment["LD_PRELOAD"] = shim() + ':' + test_program("libc10_cuda.so");
  return steps(script, std::move(environment), "shared");
}

/// Checks that it is the only one, and that it was printed.
Json the_finding(const Run& run, const std::string& kind, int device = 0) {
  const Json report = run.reports().at(0);
  REQUIRE(findings_in(report) == Strings{"error " + kind + ' ' + std::to_string(device)});
  Json finding = report.only("findings", "kind", kind);
  CHECK(run.times_said(finding.text("message")) == 1);
  return finding;
}

TEST_CASE("an access past the end faults, and its kernel, line and block are named", "[guard][gpu]") {
  if (skipped_without_gpu()) return;
  const std::vector<std::pair<long long, std::string>> bugs{{512, "read-at=512"},
                                                            {4 * KiB, "write-at=4K"},
                                                            {MiB, "read-at=2M"},
                                                            {5 * MiB, "write-at=6M"},
                                                            {4 * MiB, "read-at=-1"}};
  std::vector<Command> commands;
  commands.reserve(bugs.size());
  for (const auto& [size, access] : bugs) {
    commands.push_back(guarded("malloc=" + std::to_string(size) + " repeat=320 { innocent } " + access +
                               " repeat=179 { innocent } try-sync"));
  }
  const std::vector<Run> runs = launch_all(commands);
  for (std::size_t index = 0; index < bugs.size(); ++index) {
    INFO(runs[index].description);
    CHECK(runs[index].printed("sync") == Strings{"700"});
    const Json finding = the_finding(runs[index], "out-of-bounds");
    const char* verb = bugs[index].second.starts_with("read") ? "read_at" : "write_at";
    CHECK(Text{functions_in(finding.list("stack"))} == Containing{verb});
    CHECK(finding.flag("access/certain"));
    CHECK(finding.number("access/error") == 700);
    CHECK(Text{finding.text("access/launches/0/kernel")} == Containing{"touch("});
    CHECK(finding.number("access/launches/0/blocks/0/size") == bugs[index].first);
    CHECK(Text{finding.text("access/launches/0/blocks/0/allocated_at")} == Containing{"memory.cpp:"});
  }
}

TEST_CASE("a write into the pattern is found at the free, at a reset and at exit", "[guard][gpu]") {
  if (skipped_without_gpu()) return;
  std::vector<Command> commands;
  std::vector<long long> offsets;
  for (const char* budget : {"5%", "0"}) {
    for (const auto& [offset, ending] :
         {std::pair{1000, "free"}, {-1, "free-async sync"}, {1023, "reset"}, {-500, ""}}) {
      commands.push_back(
          guarded("malloc=1000 write-at=" + std::to_string(offset) + ' ' + ending, {{"CORRAL_GUARD_BUDGET", budget}}));
      offsets.push_back(offset);
    }
  }
  const std::vector<Run> runs = launch_all(commands);
  for (std::size_t index = 0; index < runs.size(); ++index) {
    INFO(runs[index].description);
    CHECK(runs[index].status == 0);
    const Json finding = the_finding(runs[index], "out-of-bounds");
    CHECK(finding.number("access/block/offset") == offsets[index]);
    CHECK(finding.number("access/block/size") == 1000);
    const bool could_be_a_neighbours = offsets[index] < 0 && index >= runs.size() / 2;
    CHECK(finding.flag("access/certain") == !could_be_a_neighbours);
    CHECK(Text{finding.text("access/launches/0/launched_at")} == Containing{on_gpu() ? "write_at" : "launch_touch"});
    CHECK(Text{functions_in(finding.list("stack"))} ==
          Containing{could_be_a_neighbours ? "allocate_block" : "write_at"});
  }
}

TEST_CASE("pages that are used again have their whole pattern, whatever the last block wrote", "[guard][gpu]") {
  if (skipped_without_gpu()) return;
  const std::string earlier = "malloc=2M fill=1 free malloc=4M fill=1 free malloc=2097000 fill=1 free ";
  const auto runs = launch_all({guarded(earlier + "malloc=7 fill=2 free malloc=3000001 fill=2 free malloc=7"),
                                guarded(earlier + "malloc=7 innocent write-at=-1M free")});
  CHECK(runs[0].err == nothing);
  const Json finding = the_finding(runs[1], "out-of-bounds");
  CHECK(finding.number("access/block/offset") == -MiB);
  CHECK(!finding.flag("access/certain"));
  CHECK(finding.list("access/launches").size() == 2);
}

TEST_CASE("a smaller alignment turns a short read past the end into a fault", "[guard][gpu]") {
  if (skipped_without_gpu()) return;
  const std::string script = "malloc=1008 read-at=1008 try-sync";
  const auto runs = launch_all({guarded(script), guarded(script, {{"CORRAL_GUARD_ALIGN", "16"}})});
  CHECK(findings_in(runs[0].report()) == none);
  the_finding(runs[1], "out-of-bounds");
}

TEST_CASE("a use after free faults, though other blocks have come and gone, and the free is named", "[guard][gpu]") {
  if (skipped_without_gpu()) return;
  for (const Run& run :
       launch_all({guarded("malloc=1K dangle free repeat=200 { malloc=1K free } malloc=1K read-at=8 try-sync"),
                   guarded("malloc=64M dangle free-async write-at=8 try-sync"),
                   guarded("malloc=4M dangle free read-at=0 try-sync", {{"CORRAL_FREE", "fence"}})})) {
    INFO(run.description);
    const Json block = the_finding(run, "use-after-free").at("access/launches/0/blocks/0");
    CHECK(block.flag("freed"));
    CHECK(Text{block.text("freed_at")} == Containing{"memory.cpp:"});
  }
}

TEST_CASE("a block stays mapped until the work before its free is done", "[guard][gpu]") {
  if (skipped_without_gpu()) return;
  const Run run =
      succeed(guarded("own-stream access-ms=200 malloc=1K write-at=0 free-async malloc=1K write-at=0 free sync"));
  CHECK(run.err == nothing);
}

TEST_CASE("of launches on several streams, only those that were running are candidates", "[guard][gpu]") {
  if (skipped_without_gpu()) return;
  const auto runs =
      launch_all({guarded("malloc=1K thread=other { set=0 own-stream innocent } sync own-stream read-at=1K try-sync"),
                  guarded("malloc=1K innocent sync thread=other { set=0 own-stream access-ms=20000 innocent innocent } "
                          "own-stream read-at=1K try-sync")});
  CHECK(the_finding(runs[0], "out-of-bounds").flag("access/certain"));
  const Json unsure = the_finding(runs[1], "out-of-bounds");
  CHECK(!unsure.flag("access/certain"));
  CHECK(unsure.list("access/launches").size() == 2);
  CHECK(Text{unsure.text("message")} == Containing{"one of 2 launches"});
}

TEST_CASE("a fault in a graph names its launch, and one with no block in sight is a device fault", "[guard][gpu]") {
  if (skipped_without_gpu()) return;
  const auto runs = launch_all({guarded("malloc=1K innocent in-graph { innocent read-at=1K } try-sync"),
                                guarded("pinned=1K read-at=-1099511627776 try-sync")});
  const Json graph = the_finding(runs[0], "device-fault");
  CHECK(graph.text("call") == "cudaGraphLaunch");
  CHECK(Text{functions_in(graph.list("stack"))} == Containing{"in_graph"});
  CHECK(Text{the_finding(runs[1], "device-fault").text("message")} == Containing{"touch was stopped by"});
}

TEST_CASE("the finding is saved however the program dies, and though it never asks for the error", "[guard][gpu]") {
  if (skipped_without_gpu()) return;
  const Environment settings{{"CORRAL_REPORT", "r.json"}, {"CORRAL_REPORT_SECONDS", "0"}};
  for (const auto& [ending, status] :
       {std::pair{"try-sync abort", 128 + SIGABRT}, {"await=r.json:out-of-bounds signal=9", 128 + SIGKILL}, {"", 0}}) {
    const Run run = launch(guarded(std::string("malloc=1K access-ms=50 read-at=1K ") + ending, settings));
    INFO(run.description);
    CHECK(run.status == status);
    the_finding(run, "out-of-bounds");
  }
}

TEST_CASE("a memset that is refused is a finding too", "[guard][gpu]") {
  if (skipped_without_gpu()) return;
  const auto runs =
      launch_all({guarded("malloc=1000 try-memset=1001"), guarded("malloc=1000 dangle free try-memset=8")});
  CHECK(runs[0].printed("memset") == Strings{"1"});
  CHECK(runs[1].printed("memset") == Strings{"1"});
  CHECK(the_finding(runs[0], "out-of-bounds").text("call") == "cudaMemset");
  the_finding(runs[1], "use-after-free");
}

TEST_CASE("a launch with another GPU's memory is a stale device, unless the two are peers", "[guard]") {
  const std::string start = "set=0 work malloc=1K set=1 work ";
  const auto runs = launch_all({guarded(start + "write-at=0 try-sync"),
                                guarded(start + "enable-peer=0 write-at=0 set=0 malloc=4M set=1 write-at=0 sync")});
  const Json finding = the_finding(runs[0], "stale-device", 1);
  CHECK(Text{finding.text("advice")} == Containing{"cudaSetDevice(0)"});
  CHECK(Text{functions_in(finding.list("stack"))} == Containing{"write_at"});
  CHECK(runs[1].status == 0);
  CHECK(runs[1].err == nothing);
}

TEST_CASE("blocks beyond the budget get margins, the report says how many, and the ledger adds up", "[guard][gpu]") {
  if (skipped_without_gpu()) return;
  const Run run = succeed(guarded("repeat=50 { malloc=1K } malloc=64M work sync", {{"CORRAL_GUARD_BUDGET", "20M"}}));
  const Json device = run.report().at("devices/0");
  CHECK(device.number("guard/guarded") == 11);
  CHECK(device.number("guard/margins_only") == 40);
  CHECK(Text{device.text("health/summary")} == Containing{"40 had patterned margins only"});
  CHECK(entry_of(device.at("ledger"), "guard") == 10 * (2 * MiB - KiB) + 40 * KiB);
  CHECK(std::abs(device.number("ledger/unexplained_bytes")) < 2 * MiB);  // The rest of the margins' page.
}

TEST_CASE("on a full device the guard gives up its spare pages, and then its protection", "[guard]") {
  const Environment small{{"CUDA_SIM_MEMORY", "2G"}};
  const long long free = succeed(without_corral(steps("work free-memory", small))).numbers("free memory").at(0);
  const std::string most = std::to_string(free - 10 * MiB);
  const Run run = succeed(
      guarded("repeat=40 { malloc=1K } repeat=40 { free } malloc=" + most + " repeat=1000 { malloc=512 }", small));
  CHECK(findings_in(run.report()) == none);
  CHECK(run.report().number("devices/0/guard/margins_only") == 1000);
}

TEST_CASE("an export fails with the way round it, and that way works", "[guard][gpu]") {
  if (skipped_without_gpu()) return;
  const Run refused = succeed(guarded("malloc=4M try-export"));
  CHECK(refused.printed("export") == Strings{"801"});
  CHECK(refused.times_said("With CORRAL_GUARD_BUDGET=0") == 1);
  const Run shared =
      succeed(guarded("malloc=4M fill=7 sync export spawn { import { check=7 } }", {{"CORRAL_GUARD_BUDGET", "0"}}));
  CHECK(shared.printed("intact") == Strings{"yes"});
}

TEST_CASE("PyTorch's cache is turned off, unless the user has set that, and either is said", "[guard]") {
  const std::string script = "tensor=1K tensor=1K read-at=1K try-sync";
  const auto runs = launch_all({with_pytorch(script), with_pytorch(script, {{"PYTORCH_NO_CUDA_MEMORY_CACHING", "0"}})});
  CHECK(runs[0].times_said("PyTorch's cache is off for this run") == 1);
  the_finding(runs[0], "out-of-bounds");
  CHECK(runs[1].times_said("PyTorch's own pool hides its blocks") == 1);
  CHECK(findings_in(runs[1].report()) == none);
}

TEST_CASE("a tensor's free does not wait, and a graph keeps the tensors that it was captured with", "[guard]") {
  const Run run =
      succeed(with_pytorch("busy { tensor=4M write-late delete-tensor waited } "
                           "in-graph { tensor=1K write-at=0 dangle delete-tensor } sleep-ms=50 try-memset=8 sync"));
  CHECK(run.printed("waited") == Strings{"no"});
  CHECK(findings_in(run.report()) == none);
}

TEST_CASE("a tensor that a graph keeps ends once in the trace, with its context", "[guard]") {
  const Run run = succeed(
      with_pytorch("work in-graph { tensor=1K write-at=0 delete-tensor } sync reset", {{"CORRAL_TRACE", "calls"}}));
  CHECK(Text{run.files.at("calls")} == Containing{",contextDestroy,"});
  CHECK(run.files.at("calls").find(",cudaFree,") == std::string::npos);
}

TEST_CASE("a kernel that is given a freed tensor faults; under strict, however soon its pages are reused", "[guard]") {
  const std::string churn = " repeat=300 { tensor=1K innocent delete-tensor } tensor=1K";
  for (const Run& run : launch_all({with_pytorch("tensor=1K dangle delete-tensor read-at=0 try-sync"),
                                    with_pytorch("tensor=1K dangle delete-tensor" + churn + " read-at=0 try-sync",
                                                 {{"CORRAL_GUARD", "strict"}})})) {
    INFO(run.description);
    the_finding(run, "use-after-free");
    CHECK(run.report().number("devices/0/guard/reused_early") == 0);
  }
}

TEST_CASE("a malloc waits for freed tensors rather than fail, though the GPU is seconds behind", "[guard]") {
  const Run run = succeed(
      with_pytorch("tensor=1000M access-ms=2500 innocent delete-tensor tensor=1000M", {{"CUDA_SIM_MEMORY", "2G"}}));
  CHECK(findings_in(run.report()) == none);
}

TEST_CASE("a freed block's pattern is checked at exit, though a kernel never ends", "[guard]") {
  the_finding(succeed(with_pytorch("tensor=1000 write-at=1000 endless-work delete-tensor")), "out-of-bounds");
}

TEST_CASE("a free leaves a block mapped for another GPU's work, and its addresses still rest", "[guard]") {
  const Run run = succeed(guarded("set=1 work busy { set=0 malloc=1K address free malloc=1K address waited }"));
  CHECK(run.printed("waited") == Strings{"no"});
  CHECK(run.printed("address").at(0) != run.printed("address").at(1));

  const Run looping = succeed(guarded("set=1 work set=0 repeat=200 { malloc=1K free }"));
  CHECK(looping.report().number("devices/0/guard/reused_early") == 0);
}

TEST_CASE("another context's late write to a freed block is no fault", "[guard]") {
  const Run run = succeed(guarded("malloc=1K create-context=0 busy { write-late free sleep-ms=20 } try-sync"));
  CHECK(run.printed("sync") == Strings{"0"});
}

TEST_CASE("a stale device does not hide another launch's fault", "[guard]") {
  const Run run =
      succeed(guarded("set=0 work malloc=1K set=1 work own-stream access-ms=20000 innocent thread=other { set=1 "
                      "malloc=2K own-stream read-at=2K try-sync }"));
  CHECK(findings_in(run.report()) == Strings{"error out-of-bounds 1", "error stale-device 1"});
}

TEST_CASE("on a driver without context events the guard says that it is off", "[guard]") {
  const Run run = succeed(with_pytorch("repeat=40 { tensor=100M delete-tensor }",
                                       {{"CUDA_SIM_DRIVER_VERSION", "12040"}, {"CUDA_SIM_MEMORY", "2G"}}));
  CHECK(run.times_said("so the pool and the guard are off") == 1);
}

TEST_CASE("with the guard off there is none of it", "[guard]") {
  const Json device = succeed(steps("malloc=1000 write-at=1000 sync free")).report().at("devices/0");
  CHECK(device.is_null("guard"));
}

}  // namespace
}  // namespace preload
