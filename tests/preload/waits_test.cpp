// Frees that cost time, and calls that do not return.

#include <csignal>

#include "tests/preload/launch.hpp"

namespace preload {
namespace {

TEST_CASE("the line whose frees wait longest is named, with the time lost", "[waits][gpu]") {
  if (skipped_without_gpu()) return;
  for (const char* pool : {"on", "off"}) {
    const Run run = succeed(steps("repeat=40 { malloc=4M work-ms=50 free }", {{"CORRAL_POOL", pool}}));
    INFO(run.description);
    const Json finding = run.report().only("findings", "kind", "slow-free");
    CHECK(finding.text("severity") == "note");
    CHECK(Text{functions_in(finding.list("stack"))} == Containing{"free_block"});
    CHECK(Text{finding.text("message")} == Containing{"frees from one place waited"});
  }
  CHECK(findings_in(succeed(steps("repeat=40 { malloc-async=4M work-ms=5 free-async } sync")).report()) == none);
}

TEST_CASE("a free that may be waiting for a long kernel is only a note", "[waits]") {
  const Run run = launch(steps("background { await=r.json:stuck-call signal=9 } malloc=64M endless-work free",
                               {{"CORRAL_REPORT", "r.json"}, {"CORRAL_GRACE_SECONDS", "100"}}));
  CHECK(run.reports().at(0).only("findings", "kind", "stuck-call").text("severity") == "note");
  CHECK(run.err == nothing);
}

TEST_CASE("a free that hangs is told of while it does, and is in the report after a kill", "[waits][gpu]") {
  if (skipped_without_gpu()) return;
  const std::string killer = "background { await=r.json:stuck-call signal=9 } ";
  const Environment impatient{{"CORRAL_REPORT", "r.json"}, {"CORRAL_GRACE_SECONDS", "2"}};
  for (const Run& run : launch_all({steps(killer + "malloc=64M endless-work free", impatient),
                                    steps(killer + "malloc=1K endless-work free", impatient)})) {
    INFO(run.description);
    CHECK(run.status == 128 + SIGKILL);
    CHECK(run.times_said("waiting for all earlier work, on every stream, on GPU 0") == 1);
    const Json finding = run.reports().at(0).only("findings", "kind", "stuck-call");
    CHECK(finding.text("call") == "cudaFree");
    CHECK(Text{functions_in(finding.list("stack"))} == Containing{"free_block"});
  }
}

TEST_CASE("a call that is there to wait gets the grace period, and its finding ends when it returns", "[waits]") {
  const auto runs = launch_all(
      {steps("work-ms=3500 sync"), steps("busy { background { await=stderr:cudaDeviceSynchronize let-go-soon } sync }",
                                         {{"CORRAL_GRACE_SECONDS", "1"}})});
  CHECK(runs[0].err == nothing);
  CHECK(runs[1].times_said("has been in cudaDeviceSynchronize") == 1);
  CHECK(findings_in(runs[1].report()) == none);
}

}  // namespace
}  // namespace preload
