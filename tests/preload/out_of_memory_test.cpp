// A program that dies for lack of memory has a finding with the true cause. One that gets over it has none.

#include "tests/preload/launch.hpp"

namespace preload {
namespace {

/// Checks that the run has one finding of the kind, from `call`, and returns its record.
Json fatal_in(const Run& run, const std::string& call = "cudaMalloc") {
  INFO(run.description);
  CHECK(run.status != 0);
  const Json finding = run.report().only("findings", "kind", "out-of-memory");
  Json record = run.report().list("devices/0/out_of_memory").back();
  CHECK(finding.text("severity") == "error");
  CHECK(finding.text("call") == call);
  CHECK(finding.text("message") == record.text("message"));
  CHECK(!finding.list("stack").empty());
  CHECK(!record.flag("recovered"));
  CHECK(Text{run.err} == Containing{record.text("advice")});
  return record;
}

Run exhaust(const std::string& how) { return launch(preloaded({scenarios(), "exhaustion/" + how})); }

TEST_CASE("each cause of running out is told from the others", "[out_of_memory][gpu]") {
  if (skipped_without_gpu()) return;
  const Run full = exhaust("live-data");
  const Json record = fatal_in(full);
  CHECK(record.text("cause") == "live-data");
  CHECK(entry_of(record.at("ledger"), "cudaMalloc") > record.number("device_total") / 10 * 7);
  CHECK(Text{functions_in(full.report(), record.number("sites/0/stack"))} == Containing{"load_weights"});

  const Run leaking = exhaust("leak");
  CHECK(fatal_in(leaking).text("cause") == "leak");
  CHECK(Text{functions_in(leaking.report().only("findings", "kind", "steady-growth").list("stack"))} ==
        Containing{"take_frame"});

  CHECK(fatal_in(exhaust("too-large")).text("cause") == "too-large");
  CHECK(fatal_in(launch(steps("malloc=60M malloc=60M", {{"CORRAL_LIMIT", "100M"}}))).text("cause") == "limit");
  CHECK(fatal_in(exhaust("stream-ordered"), "cudaMallocAsync").text("cause") == "live-data");
}

TEST_CASE("a process that holds the GPU is named as the cause", "[out_of_memory][gpu]") {
  if (skipped_without_gpu()) return;
  const Scratch scratch;
  std::vector<Command> commands{
      without_corral(steps("malloc=50% touch=held await=done")),
      preloaded({"sh", "-c", "until [ -e held ]; do sleep .05; done; \"$0\" exhaustion/other-process; touch done",
                 scenarios()},
                {{"CUDA_SIM_NEIGHBOUR", "8G"}, {"CORRAL_REPORT", "victim.json"}})};
  for (Command& command : commands) command.directory = scratch.path();
  const Json report(launch_all(commands).back().files.at("victim.json"));
  CHECK(report.text("devices/0/out_of_memory/0/cause") == "other-process");
  CHECK(report.where("findings", "kind", "out-of-memory").size() == 1);
}

TEST_CASE("a context or a launch that does not fit has a finding too", "[out_of_memory]") {
  const Run no_context = launch(steps("set=0", {{"CUDA_SIM_NEIGHBOUR", "16000M"}}));
  CHECK(fatal_in(no_context, "cudaSetDevice").text("cause") == "other-process");
  const Run no_stream = launch(steps("repeat=100000 { stream work }", {{"CUDA_SIM_MEMORY", "1G"}}));
  CHECK(fatal_in(no_stream, "cudaStreamCreate").text("cause") == "leak");
}

TEST_CASE("one pass through a deep model is no leak, and cleaning up is no recovery", "[out_of_memory]") {
  CHECK(fatal_in(launch(steps("repeat=30 { malloc=1G repeat=20 { work } }"))).text("cause") == "live-data");
  CHECK(fatal_in(launch(steps("try-malloc=16G malloc=512 exit=1"))).number("requested") == 16 * GiB);
}

TEST_CASE("a probe is no finding, however the program goes on to end", "[out_of_memory]") {
  for (const char* script : {"try-malloc=1000G", "try-malloc=17G try-malloc=16G malloc=1G exit=1",
                             "try-malloc=17G malloc=1G _exit=1", "try-malloc=17G malloc-async=1M abort"}) {
    const Run run = launch(steps(script));
    INFO(run.description);
    CHECK(run.report().where("findings", "kind", "out-of-memory").empty());
    CHECK(run.report().flag("devices/0/out_of_memory/0/recovered"));
  }
}

TEST_CASE("the failure that ends a program is found after any number that did not", "[out_of_memory]") {
  const Run run = launch(steps("repeat=50 { try-malloc=16G malloc=1M } malloc=10G malloc=7G"));
  CHECK(fatal_in(run).number("requested") == 7 * GiB);
}

}  // namespace
}  // namespace preload
