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
  for (const char* part : {"does not see inside <CuPy>", "1.6 GiB at the peak and 1.5 GiB at exit, as nvidia-smi",
                           "1000 MiB  ████████████  100 MiB  █▎", "unexplained", "<CuPy>'s row is its whole pool",
                           "load model.cpp:7", "No findings"}) {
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
  CHECK(page.find("<i class=tensors style='width:38.46%'") < page.find("<h2 id=findings class=findings>No findings"));
  CHECK(Text{page} == Containing{"&#60;CuPy&#62;"});
}

TEST_CASE("diff compares ledgers and tensors' lines") {
  const Workspace space;
  Report before = with_ledger(sample_report(0, false), 1000 * MiB),
         after = with_ledger(sample_report(0, false), 700 * MiB);
  before.stacks_sampled = after.stacks_sampled = false;
  const Text text{space.corral({"diff", space.save("a.json", before), space.save("b.json", after)}).out};
  CHECK(text == Containing{"GPU 0 live tensors, PyTorch  1000 MiB  700 MiB  -300 MiB"});
  CHECK(text == Containing{"load(), model.cpp  1000 MiB  700 MiB  -300 MiB"});
}

TEST_CASE("the summary and diff have each phase's peak") {
  const Workspace space;
  Report report = sample_report(0, false);
  report.phases = {{{}, "train", 5 * MiB}, {{}, "test", 9 * MiB}, {{}, "train", 7 * MiB}, {{}, "train", 6 * MiB}};
  const std::string text = space.corral({"summary", space.save("a.json", report)}).out;
  CHECK(Text{text} == Containing{"9 MiB\n  train                        7 MiB\n"});
  report.phases[1].peak_bytes = 12 * MiB;
  CHECK(Text{space.corral({"diff", "a.json", space.save("b.json", report)}).out} ==
        Containing{"9 MiB  12 MiB  +3 MiB"});
}

TEST_CASE("a large line is opened down to the frames that split it, past wrappers and common layers") {
  const Workspace space;
  Report report = sample_report(0, false);
  corral::report::Holdings& peak = report.devices[0].peak;
  report.stacks.clear();
  const auto add = [&](corral::Bytes mib, const Strings& outermost_first) {
    auto& stack =
        report.stacks.emplace_back(corral::report::Stack{static_cast<std::uint32_t>(report.stacks.size() + 1)});
    stack.python_frames = {{"<module>", "train.py", 9}};
    for (const std::string& name : outermost_first)
      stack.python_frames.insert(stack.python_frames.begin(), {name, "/site-packages/lib.py", 1});
    peak.holders.push_back({"tensor", "PyTorch", stack.id, 1, mib * MiB});
    peak.total_bytes += mib * MiB;
  };
  add(400, {"train", "model", "wrap", "feed", "linear"});
  add(200, {"train", "model", "wrap", "attend", "linear"});
  add(300, {"train", "step", "wrap", "adam"});
  add(5, {"train", "model", "wrap", "attend", "rotate"});
  add(1, {"train", "log"});
  const std::string text = space.corral({"summary", space.save("r.json", report)}).out;
  const std::size_t start = text.find("      906 MiB      0 B");
  CHECK(text.substr(start, text.find("\n\n", start) - start) ==
        "      906 MiB      0 B  live tensors  train.py:9\n"
        "      400 MiB      0 B                  feed lib.py:1 < model lib.py:1\n"
        "      300 MiB      0 B                  adam lib.py:1 < step lib.py:1\n"
        "      200 MiB      0 B                  attend lib.py:1 < model lib.py:1\n"
        "        6 MiB      0 B                  the rest");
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
