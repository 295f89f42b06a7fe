// A leak of any resource is named by the site that grows, and growth that ends is none.

#include <cmath>

#include "tests/preload/stand_in.hpp"

namespace preload {
namespace {

std::vector<Json> leaks_in(const Run& run) { return run.report().where("findings", "kind", "steady-growth"); }

TEST_CASE("a leak of each resource is named by its function, and is gone once mended", "[leaks][gpu]") {
  if (skipped_without_gpu()) return;
  struct Leak {
    std::string name, function;
    long long count;
    const char* severity;
  };
  const std::vector<Leak> leaks{{"block", "lose_block", 120, "warning"},
                                {"pinned", "lose_pinned", 120, "warning"},
                                {"managed", "lose_managed", 120, "warning"},
                                {"stream_ordered", "lose_stream_ordered", 120, "warning"},
                                {"event", "lose_event", 1200, "warning"},
                                {"stream", "lose_stream", 1200, "warning"},
                                {"graph", "lose_from_capture", 120, "note"},
                                {"executable", "lose_from_capture", 120, nullptr},
                                {"captured", "lose_from_capture", 120, "warning"},
                                {"context", "lose_context", 13, "warning"},
                                {"module", "lose_module", 120, nullptr},
                                {"registered", "lose_registration", 120, "warning"},
                                {"texture", "lose_object", 120, "note"},
                                {"surface", "lose_object", 120, "note"},
                                {"pool", "lose_pool", 120, "note"},
                                {"imported", "lose_import", 40, "note"},
                                {"in_callback", "lose_in_callback", 1, "warning"}};
  std::vector<Command> commands;
  for (const Leak& leak : leaks) {
    for (const char* form : {"", "mended"}) commands.push_back(preloaded({scenarios(), "leak/" + leak.name, form}));
  }
  const std::vector<Run> runs = launch_all(commands);
  for (std::size_t index = 0; index < leaks.size(); ++index) {
    const Run &leaking = runs[2 * index], &mended = runs[2 * index + 1];
    INFO(leaking.description << mended.description);
    REQUIRE(leaking.status == 0);
    REQUIRE(leaks_in(leaking).size() == 1);
    const Json finding = leaks_in(leaking).front();
    CHECK(Text{functions_in(finding.list("stack"))} == Containing{leaks[index].function});
    CHECK(finding.number("count") == leaks[index].count);
    if (leaks[index].severity != nullptr) CHECK(finding.text("severity") == leaks[index].severity);
    CHECK(leaking.times_said("warning: a leak") == (finding.text("severity") == "warning" ? 1 : 0));
    CHECK(mended.status == 0);
    CHECK(leaks_in(mended).empty());
    CHECK(mended.report().where("findings", "kind", "live-at-exit").empty());
    CHECK(mended.err == nothing);
  }
  CHECK(runs[runs.size() - 2].printed("free") == Strings{"800"});
}

TEST_CASE("memory that its owner has freed is explained in the process that keeps it open", "[leaks][gpu]") {
  if (skipped_without_gpu()) return;
  const Json ledger = succeed(preloaded({scenarios(), "leak/imported"})).report().at("devices/0/ledger");
  CHECK(ledger.only("entries", "kind", "kept-alive").number("bytes") == 40 * 8 * MiB);
  CHECK(ledger.number("unexplained_bytes") == 0);
}

TEST_CASE("a registration that makes the next one fail is named", "[leaks][gpu]") {
  if (skipped_without_gpu()) return;
  const Run run = succeed(preloaded({scenarios(), "leak/registered-again"}));
  CHECK(run.printed("register") == Strings{"0", "712"});
  CHECK(Text{functions_in(run.report().only("findings", "kind", "still-registered").list("stack"))} ==
        Containing{"register_again"});
  CHECK(succeed(preloaded({scenarios(), "leak/registered-again", "mended"})).report().list("findings").empty());
}

TEST_CASE("growth that no call explains is a leak, and has its line where a handle may be another kernel's",
          "[leaks]") {
  const Run unseen = succeed(preloaded({scenarios(), "leak/creep"}));
  INFO(unseen.description);
  REQUIRE(leaks_in(unseen).size() == 1);
  CHECK(leaks_in(unseen)[0].text("trend/resource") == "unexplained");
  CHECK(unseen.report().only("devices/0/peak/holders", "kind", "unexplained").number("bytes") >= 200 * MiB);

  const Run reloaded = succeed(preloaded({scenarios(), "leak/creep", "reloaded"}));
  INFO(reloaded.description);
  CHECK(reloaded.report().number("devices/0/ledger/unexplained_bytes") == 0);
  REQUIRE(leaks_in(reloaded).size() == 1);
  CHECK(Text{functions_in(leaks_in(reloaded)[0].list("stack"))} == Containing{"creep"});
}

TEST_CASE("code that is loaded before its first launch has its line", "[leaks]") {
  const Run run = succeed(preloaded({scenarios(), "leak/lazy-code"}));
  INFO(run.description);
  CHECK(run.report().number("devices/0/ledger/unexplained_bytes") == 0);
  REQUIRE(leaks_in(run).size() == 1);
  CHECK(Text{functions_in(leaks_in(run)[0].list("stack"))} == Containing{"prepare_kernel"});
}

TEST_CASE("code that takes no memory is no leak where a library of NVIDIA's loads it", "[leaks]") {
  if (lacks_python()) return;
  const std::string name = GENERATE("libcublas.so.13", "libmine.so");
  const Run run = run_python(R"(from stand_in import *
import os, shutil
loader = ctypes.CDLL(shutil.copy(os.environ["LOADER"], os.path.join(sys.path[0], os.environ["NAME"])))
for step in range(120): use_scratch(), loader.load_more())",
                             {{"LOADER", test_program("libcode-loader.so")}, {"NAME", name}});
  INFO(run.description);
  REQUIRE(run.status == 0);
  CHECK(leaks_in(run).size() == (name == "libmine.so" ? 1 : 0));
}

TEST_CASE("a model that is kept, a cache that levels off, and results that are freed are no leak", "[leaks]") {
  for (const std::string name : {"kept-model", "loaded-and-unused", "cache-that-levels-off", "freed-in-the-end",
                                 "saved-in-the-end", "ring-that-fills", "staged-model"}) {
    const Run run = succeed(preloaded({scenarios(), "no-leak/" + name}));
    INFO(run.description);
    CHECK(leaks_in(run).empty());
  }
}

TEST_CASE("a leak is found though a last stage or a reset follows it", "[leaks]") {
  for (const std::string ending : {"repeat=30 { work }", "reset"}) {
    CHECK(leaks_in(succeed(steps("repeat=200 { malloc=1M work work } " + ending))).at(0).text("severity") == "warning");
  }
}

TEST_CASE("what may be a model that is being loaded is at most a note", "[leaks]") {
  CHECK(succeed(steps("repeat=200 { malloc=1M work work } repeat=100 { work }")).err == nothing);
  CHECK(succeed(steps("repeat=64 { malloc=8M fill=0 } work")).err == nothing);
}

TEST_CASE("a leak has its rate, and the time that is left at that rate", "[leaks]") {
  const Json trend = leaks_in(succeed(steps("repeat=40 { malloc=4M work sleep-ms=5 }"))).at(0).at("trend");
  CHECK(trend.number("bytes_per_round") == 4 * MiB);
  CHECK(std::llround(trend.real("bytes_per_second") / trend.real("count_per_second")) == 4 * MiB);
  CHECK(std::llround(trend.real("seconds_left") * trend.real("bytes_per_second") / MiB) == 16 * 1024 - 523 - 160);
}

TEST_CASE("a service hears of a leak while it runs, unless that is suppressed", "[leaks]") {
  const Environment quick{{"CORRAL_REPORT_SECONDS", "0.02"}, {"CORRAL_GRACE_SECONDS", "0.02"}};
  CHECK(succeed(steps("await=stderr:leak { malloc=1M repeat=50 { work } } vanish", quick)).times_said("a leak on") ==
        1);

  const Scratch scratch;
  const Run run = succeed(preloaded({scenarios(), "leak/block"},
                                    {{"CORRAL_SUPPRESS", scratch.write("known", "steady-growth:lose_block")}}));
  CHECK(leaks_in(run).at(0).flag("suppressed"));
  CHECK(run.err == nothing);
}

}  // namespace
}  // namespace preload
