// The ledger in each view.
#include "tests/cli/command.hpp"

namespace cli_test {
namespace {

using corral::GiB;

TEST_CASE("a summary begins with the ledger, at the peak and at the end, and says what it cannot know") {
  const Workspace space;
  const std::string text =
      space.corral({"summary", space.save("r.json", with_ledger(sample_report(0, false), 1000 * MiB))}).out;
  std::size_t at = 0;
  for (const char* part :
       {"1.6 GiB at the peak and 1.5 GiB at exit, as nvidia-smi", "1000 MiB  ████████████  100 MiB  █▎", "unexplained",
        "does not see inside <CuPy>", "load model.cpp:7", "No findings"}) {
    INFO(part << " in " << text);
    REQUIRE((at = text.find(part, at)) != std::string::npos);
  }
  CHECK(Text{space.corral({"summary", space.save("r.json", with_ledger(sample_report(0, false), GiB, false))}).out} ==
        Containing{"an estimate"});
}

TEST_CASE("a job's ranks are side by side, in the summary and on the page") {
  const Workspace space;
  for (const int rank : {0, 1})
    space.save(std::to_string(rank) + ".json", with_ledger(sample_report(rank, false), (rank + 1) * (1000 * MiB)));
  const Text text{space.corral({"summary", "."}).out};
  CHECK(text == Containing{"rank 0     0  1.6 GiB  █████████▉        1000 MiB  100 MiB  500 MiB"});
  CHECK(text == Containing{"The largest, rank 1, GPU 1"});

  const std::string page = space.corral({"html", ".", "-o", "-"}).out;
  CHECK(page.find("<i class=tensors style='width:38.46%'") < page.find("<h2 id=findings>No findings"));
  CHECK(Text{page} == Containing{"&#60;CuPy&#62;"});
}

TEST_CASE("diff compares ledgers and tensors' lines") {
  const Workspace space;
  Report before = with_ledger(sample_report(0, false), 1000 * MiB),
         after = with_ledger(sample_report(0, false), 700 * MiB);
  before.stacks_sampled = after.stacks_sampled = false;
  const Text text{space.corral({"diff", space.save("a.json", before), space.save("b.json", after)}).out};
  CHECK(text == Containing{"GPU 0 live tensors, PyTorch  1000 MiB  700 MiB  -300 MiB"});
  CHECK(text == Containing{"load(), model.cpp  1009 MiB  709 MiB  -300 MiB"});
}

TEST_CASE("check bounds the ledger's peak, and says where that is an estimate") {
  const Workspace space;
  space.save("r.json", with_ledger(sample_report(0, false), 1000 * MiB));
  CHECK(space.corral({"check", "--max-total", "1600M", "r.json"}).status == 0);
  const Outcome over = space.corral({"check", "--max-total", "1.5G", "r.json"});
  CHECK(over.status == 1);
  CHECK(Text{over.out} == Containing{"64 MiB over the budget of 1.5 GiB: 1000 MiB in tensors, 500 MiB for the driver"});
  const Outcome old = space.corral({"check", "--max-total", "1M", space.save("old.json", sample_report(0, false))});
  CHECK(old.status == 1);
  CHECK(Text{old.out} == Containing{"held an estimated"});
}

}  // namespace
}  // namespace cli_test
