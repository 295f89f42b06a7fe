// The command with a real driver, torchrun, and PyTorch's own reader of snapshots.

#include "tests/cli/command.hpp"

namespace cli_test {
namespace {

constexpr const char* torch_job = R"(
import torch
kept = [torch.ones(size << 20, dtype=torch.uint8, device="cuda") for size in (1, 30, 50)]
for size in (24, 40, 24):
    torch.ones(size << 20, dtype=torch.uint8, device="cuda").max().item()
    torch.cuda.empty_cache()
)";

bool lacks_gpu() {
  if (cannot_preload_into_other_programs()) return true;
  if (support::has_gpu()) return false;
  support::skip("no GPU");
  return true;
}

bool lacks_pytorch() {
  if (lacks_gpu()) return true;
  if (support::run({{"sh", "-c", "python3 -c 'import torch'"}}).status == 0) return false;
  support::skip("PyTorch is not installed");
  return true;
}

}  // namespace

TEST_CASE("doctor finds that interception works on a real driver") {
  if (lacks_gpu()) return;
  const Outcome outcome = Workspace().corral({"doctor"});
  INFO(outcome.err);
  CHECK(Text{outcome.out} == Containing{"Interception works"});
  CHECK(outcome.out.find("simulated") == std::string::npos);
}

TEST_CASE("torchrun's ranks become one job") {
  if (lacks_pytorch()) return;
  const Workspace space;
  const Outcome outcome =
      space.corral({"run", "--error-exitcode", "9", "--", "python3", "-m", "torch.distributed.run",
                    "--master-addr=127.0.0.1", "--nproc-per-node=2", space.write("job.py", torch_job)});
  INFO(outcome.err);
  CHECK(outcome.status == 0);
  CHECK(Text{outcome.err} == Containing{"2 ranks on "});
  CHECK(Text{space.corral({"summary", "."}).out} == Containing{"ranks 0-1"});
}

TEST_CASE("PyTorch's _memory_viz.py reads the snapshots of a report and of a trace") {
  if (lacks_pytorch()) return;
  const Workspace space;
  const std::string job = space.write("job.py", torch_job);
  REQUIRE(space.corral({"run", "--report", "r.json", "--trace", "t.csv", "--stacks", "all", "python3", job}).status ==
          0);
  for (const auto& [file, line] :
       {std::pair{"r.json", "total_allocated: 81.0MiB"}, {"t.csv", "# free completed for"}}) {
    REQUIRE(space.corral({"export", "--format", "pytorch", file, "-o", "s.pickle"}).status == 0);
    const Outcome outcome = space.shell(R"sh(set -e
        viz=$(python3 -c 'import torch.cuda._memory_viz as script; print(script.__file__)'); cp "$viz" viz.py
        python3 viz.py stats s.pickle; python3 viz.py trace s.pickle; python3 viz.py trace_plot s.pickle -o plot.html)sh");
    INFO(outcome.err);
    CHECK(outcome.status == 0);
    CHECK(Text{outcome.out} == Containing{"total_reserved"});
    CHECK(Text{outcome.out} == Containing{line});
    CHECK(outcome.out.find("= MEM[") == std::string::npos);  // An allocation in no segment.
  }
}

}  // namespace cli_test
