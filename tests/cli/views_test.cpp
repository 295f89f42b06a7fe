// No view of a job loses a finding, however alike its findings are.

#include <fmt/format.h>

#include <random>
#include <set>

#include "tests/cli/command.hpp"

namespace cli_test {
namespace {

using corral::report::Finding;

/// All faults go through one wrapper, and differ only in who called it.
Finding fault_of(int caller) {
  namespace report = corral::report;
  return {
      .kind = report::kind::all[caller % 3 == 0 ? caller % report::kind::all.size() : 0],
      .severity = report::Severity(caller % 5 % 3),
      .culprit = {.tid = 1, .thread_name = "worker", .call = "cudaMalloc"},
      .message = fmt::format("fault {:03}.", caller),
      .stack = {{"get()", "/src/wrapper.cpp", 5}, {fmt::format("caller{:03}()", caller), "/src/app.cpp", caller + 1}}};
}

void check_views_of_a_job(std::mt19937& random) {
  const Workspace space;
  std::set<int> callers;
  std::string exported;
  for (int rank = 0, ranks = 1 + static_cast<int>(random() % 4); rank < ranks; ++rank) {
    Report report = sample_report(rank, false);
    for (int caller = 0; caller < 60; ++caller) {
      if (random() % 3 != 0) continue;
      report.findings.push_back(fault_of(caller));
      callers.insert(caller);
    }
    exported += space.corral({"export", "-f", "perfetto", space.save(fmt::format("job/{}.json", rank), report)}).out;
  }
  space.save("clean.json", sample_report(0, false));
  REQUIRE(space.corral({"html", "job", "-o", "job.html"}).status == 0);

  const std::map<std::string, std::string> views{{"summary", space.corral({"summary", "job"}).out},
                                                 {"summary --all", space.corral({"summary", "--all", "job"}).out},
                                                 {"summary --json", space.corral({"summary", "--json", "job"}).out},
                                                 {"check", space.corral({"check", "--severity", "note", "job"}).out},
                                                 {"diff", space.corral({"diff", "clean.json", "job"}).out},
                                                 {"html", space.read("job.html")},
                                                 {"export", exported}};
  for (const auto& [view, text] : views) {
    for (const int caller : callers) {
      INFO(view << " has no fault " << caller << ":\n" << text.substr(0, 3000));
      REQUIRE(text.find(fmt::format(fmt::runtime(view == "diff" ? "caller{:03}" : "fault {:03}"), caller)) !=
              std::string::npos);
    }
  }
}

}  // namespace

TEST_CASE("diff names a finding by the program's callers, or by a library's if there are no others") {
  const Workspace space;
  Report after = sample_report(0, false);
  after.findings = {fault_of(1), fault_of(2)};
  after.findings[0].stack.push_back({"invoke()", "/opt/gcc/include/c++/13/thread", 1});
  for (corral::report::Frame& frame : after.findings[1].stack) frame.file = "/env/site-packages/server.cpp";
  const std::string out =
      space.corral({"diff", space.save("before.json", sample_report(0, false)), space.save("after.json", after)}).out;
  CHECK(support::Text{out} == support::Containing{"get(), wrapper.cpp < caller001()  "});
  CHECK(support::Text{out} == support::Containing{"get(), server.cpp < caller002()  "});
}

TEST_CASE("every finding of every report is in summary, check, diff, the page and the export") {
  for (unsigned seed = 0; seed < 6; ++seed) {
    std::mt19937 random(seed);
    check_views_of_a_job(random);
  }
}

TEST_CASE("only the same fault on several ranks is merged") {
  const Workspace space;
  for (int rank = 0; rank < 3; ++rank) {
    Report report = sample_report(rank, false);
    report.findings = {fault_of(2), fault_of(7)};
    report.findings.push_back(fault_of(7));
    report.findings.back().device = 1;
    space.save(fmt::format("{}.json", rank), report);
  }
  CHECK(Text{space.corral({"summary", "."}).out} == Containing{"\n3 errors\n"});
}

TEST_CASE("a thread's bytes are what it allocated, and not also what it gave back") {
  Report report = sample_report(1, true);
  report.threads[0].calls = {{1, "cuMemCreate", true, 1, 77 * MiB}, {1, "cuMemRelease", true, 1, 77 * MiB}};
  const Workspace space;
  CHECK(Text{space.corral({"summary", "--all", space.save("r.json", report)}).out} == Containing{"2 calls, 77 MiB"});
}

}  // namespace cli_test
