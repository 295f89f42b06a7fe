// summary, check and diff.

#include "tests/cli/command.hpp"

namespace cli_test {
namespace {

void save_job(const Workspace& space, int ranks) {
  for (int rank = 0; rank < ranks; ++rank) space.save(std::to_string(rank) + ".json", sample_report(rank, rank > 0));
}

}  // namespace

TEST_CASE("a summary gives the ledger and the findings first, then cudaMalloc, threads and the pool's health") {
  const Workspace space;
  const Outcome outcome = space.corral({"summary", space.save("r.json", sample_report(1, true))});
  CHECK(outcome.status == 0);
  std::size_t at = 0;
  for (const char* part : {"load model.cpp:7", "1 error", "made a context on GPU 0: 523 MiB", "cudaMalloc\n", "164 MiB",
                           "<- stray", "700 MiB", "The pool is healthy."}) {
    INFO(part << " in " << outcome.out);
    REQUIRE((at = outcome.out.find(part, at)) != std::string::npos);
  }
}

TEST_CASE("many reports become one view of the job") {
  const Workspace space;
  save_job(space, 8);
  const Text text{space.corral({"summary", "."}).out};
  CHECK(text == Containing{"\n1 error\n"});
  CHECK(text ==
        Containing{"7 of 8 ranks hold a stray context on GPU-00000000 on node7, 3.6 GiB, all from timer.cpp:41"});
  CHECK(text == Containing{"GPU-00000000 on node7 is held by 7 ranks that work elsewhere (ranks 1-7).\n"});

  const Text json{space.corral({"summary", "--json", "."}).out};
  CHECK(json == Containing{"\"context_bytes\": " + std::to_string(7 * 523 * MiB)});
  CHECK(json == Containing{"\"processes\": 7"});
}

TEST_CASE("GPUs are matched by host and UUID, and not by ordinal") {
  const Workspace space;
  Report elsewhere = sample_report(2, true);
  elsewhere.process.host = "node8";
  Report renumbered = sample_report(3, true);
  renumbered.devices[1].ordinal = renumbered.findings[0].device = 5;
  space.save("1.json", sample_report(1, true));
  space.save("2.json", elsewhere);
  space.save("3.json", renumbered);
  const Text text{space.corral({"summary", "."}).out};
  CHECK(text == Containing{"2 of 2 ranks hold a stray context on GPU-00000000 on node7, 1 GiB"});
  CHECK(text == Containing{"1 of 1 rank holds a stray context on GPU-00000000 on node8, 523 MiB"});
  CHECK(text == Containing{"(ranks 1, 3), and none works there."});
}

TEST_CASE("names from a report cannot act on the terminal") {
  const Workspace space;
  Report report = sample_report(1, true);
  const std::string hostile = "\033[2J\r\xC2\x9B";
  report.process.command = report.process.host = report.threads[0].name = report.devices[0].name = hostile;
  report.findings[0].kind = report.findings[0].message = report.findings[0].stack[0].file = hostile;
  space.save("1.json", report);
  space.save("2.json", sample_report(2, false));
  const Outcome outcome = space.shell(
      "for verb in summary 'summary --all' 'summary --json' check 'diff 2.json' 'export -f folded'; do "
      "$CORRAL $verb 1.json; done; $CORRAL summary --all .");
  CHECK(Text{outcome.out} == Containing{"\\x1b[2J"});
  CHECK((outcome.out + outcome.err).find_first_of("\033\r\x9B") == std::string::npos);
}

TEST_CASE("check fails from the severity given, and not on suppressed findings") {
  const Workspace space;
  Report report = sample_report(1, true);
  report.findings[0].severity = corral::report::Severity::warning;
  space.save("r.json", report);
  CHECK(space.corral({"check", "r.json"}).status == 1);
  CHECK(space.corral({"check", "--severity", "NOTE", "r.json"}).status == 1);
  CHECK(space.corral({"check", "--severity", "error", "r.json"}).status == 0);
  CHECK(space.corral({"check", "--severity", "grave", "r.json"}).status == 2);
  CHECK(space.corral({"check", "r.json", "missing.json"}).status == 2);
  report.findings[0].suppressed = true;
  CHECK(space.corral({"check", space.save("r.json", report)}).status == 0);
}

TEST_CASE("check holds peaks to a budget, and can require that processes finished") {
  const Workspace space;
  Report report = sample_report(0, false);
  report.complete = false;
  space.save("r.json", report);
  CHECK(space.corral({"check", "--max-peak", "9M", "--max-reserved", "1 GiB", "r.json"}).status == 0);
  CHECK(Text{space.corral({"check", "--max-peak", "8M", "r.json"}).out} ==
        Containing{"1 MiB over the budget of 8 MiB"});
  CHECK(space.corral({"check", "--max-reserved", "100M", "r.json"}).status == 1);
  CHECK(space.corral({"check", "--max-peak", "lots", "r.json"}).status == 2);
  CHECK(Text{space.corral({"check", "r.json"}).err} == Containing{"killed, or still running"});
  CHECK(space.corral({"check", "--require-complete", "r.json"}).status == 1);
}

TEST_CASE("diff shows what changed, and a moved line is no change") {
  const Workspace space;
  Report later = sample_report(1, true);
  space.save("a.json", later);
  later.findings[0].stack[0].line += 5;
  CHECK(Text{space.corral({"diff", "a.json", space.save("b.json", later)}).out} == Containing{"Nothing changed."});

  later.findings.clear();
  later.devices[0].stats.requested_bytes.all.peak += 2 * MiB;
  later.config[0].second = "fence";
  const Text text{space.corral({"diff", "a.json", space.save("b.json", later)}).out};
  CHECK(text == Containing{"unset-device: cudaEventCreate in Timer::init(), timer.cpp  1 error   none    gone"});
  CHECK(text == Containing{"GPU 1 peak requested   9 MiB  11 MiB  +2 MiB"});
  CHECK(text == Containing{"CORRAL_FREE    sync  fence"});
  CHECK(space.corral({"diff", "a.json", "missing.json"}).status == 2);
}

TEST_CASE("diff compares call sites only where both runs recorded every stack") {
  const Workspace space;
  Report report = sample_report(1, false);
  space.save("sampled.json", report);
  report.stacks_sampled = false;
  space.save("a.json", report);
  report.devices[0].peak_holders[0].bytes -= MiB;
  space.save("b.json", report);
  const std::string text = space.corral({"diff", "a.json", "b.json"}).out;
  CHECK(Text{text.substr(text.find("GPU 1 load(), model.cpp"))} == Containing{"9 MiB  8 MiB  -1 MiB"});
  CHECK(Text{space.corral({"diff", "sampled.json", "b.json"}).out} == Containing{"Nothing changed."});
}

}  // namespace cli_test
