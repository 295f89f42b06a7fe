// What corral does about a stray: stop there, mend it, or accept it.

#include <csignal>
#include <iostream>

#include "tests/preload/launch.hpp"

namespace preload {
namespace {

struct Repair {
  std::string script;
  std::string devices;   ///< CORRAL_DEVICES.
  std::string contexts;  ///< The devices that have a primary context at the end.
  Strings findings;
};

void check_repairs(const std::vector<Repair>& repairs) {
  for (const Repair& repair : repairs) {
    const Environment settings{{"CORRAL_STRAY", "fix"}, {"CORRAL_DEVICES", repair.devices}, {"CUDA_SIM_DEVICES", "8"}};
    const std::string script = repair.script + " primary-contexts";
    for (const Run& run : launch_all({steps(script, settings, "static"), steps(script, settings, "shared")})) {
      INFO(run.description);
      CHECK(run.printed("primary contexts") == Strings{repair.contexts});
      CHECK(findings_in(run.report()) == repair.findings);
    }
  }
}

Run with_suppressions(const std::string& text, Environment settings = {}) {
  const Scratch scratch;
  settings["CORRAL_SUPPRESS"] = scratch.write("accepted", text);
  return launch(steps("set=1 work thread=prefetch { event }", settings));
}

TEST_CASE("abort writes the report and stops at the stray call", "[remedies]") {
  for (const char* script :
       {"set=1 work thread { say=before event say=after }", "thread { event } set=1 say=before work say=after",
        "pinned=1K set=1 say=before work say=after"}) {
    const Run run = launch(steps(script, {{"CORRAL_STRAY", "abort"}}));
    INFO(run.description);
    CHECK(run.status == 128 + SIGABRT);
    CHECK(run.times_said("error: thread") == 1);
    CHECK_FALSE(Text{run.out} == Containing{"after"});
    CHECK(run.report().text("findings/0/severity") == "error");
    CHECK(run.report().text("findings/0/call") != nothing);
  }
}

TEST_CASE("abort lets warnings and notes pass, and off looks for nothing", "[remedies]") {
  for (const char* script : {"guard=1 { work }", "set=0 work thread { event }", "malloc=1K work set=1 work"}) {
    CHECK(launch(steps(script, {{"CORRAL_STRAY", "abort"}})).status == 0);
  }
  const Run run = succeed(steps("set=1 work thread { event }", {{"CORRAL_STRAY", "off"}}));
  CHECK(findings_in(run.report()) == none);
  CHECK(run.err == nothing);
}

TEST_CASE("fix gives a worker the device that the process means", "[remedies]") {
  check_repairs({
      {"set=1 work thread { event }", "", "1", {"note unset-device 0 fixed"}},
      {"set=5 work thread=8 { malloc=1K work free }", "", "5", {"note unset-device 0 fixed"}},
      {"set=1 malloc=1K thread { free }", "", "1", {"note unset-device 0 fixed"}},
      {"set=1 pinned=1K thread { free-pinned }", "", "1", {"note unset-device 0 fixed"}},
      {"set=1 work set=2 work thread { event }", "", "1 2", {"note unset-device 0 fixed"}},
      {"set=1 work set=2 work thread { thread { event } }", "", "1 2", {"note unset-device 0 fixed"}},
      {"set=2 work set=3 work thread { event }", "2,3", "2 3", {"note unset-device 0 fixed"}},
  });
}

TEST_CASE("fix with CORRAL_DEVICES mends what comes before the program's choice", "[remedies]") {
  check_repairs({
      {"thread { event } set=1 work", "1", "1", {"note unset-device 0 fixed"}},
      {"pinned=1M set=1 work", "1", "1", {"note late-set-device 0 fixed"}},
      {"malloc=1K free set=1 work", "1", "1", {"note late-set-device 0 fixed"}},
  });
}

TEST_CASE("with fix, cudaGetDevice agrees, which mends a guard", "[remedies]") {
  for (const char* linkage : {"static", "shared"}) {
    const Run guarded = succeed(steps("get guard=1 { work } get primary-contexts",
                                      {{"CORRAL_STRAY", "fix"}, {"CORRAL_DEVICES", "1"}}, linkage));
    CHECK(guarded.out == "device: 1\ndevice: 1\nprimary contexts: 1\n");
    CHECK(guarded.err == nothing);
    const Run worker =
        succeed(steps("set=1 work thread { get event get } primary-contexts", {{"CORRAL_STRAY", "fix"}}, linkage));
    CHECK(worker.out == "device: 1\ndevice: 1\nprimary contexts: 1\n");
  }
}

TEST_CASE("fix never overrides a choice, and does nothing when it cannot tell", "[remedies]") {
  check_repairs({
      {"set=1 work thread { set=0 work }", "", "0 1", {}},
      {"set=1 work thread { ask-context set=0 work }", "", "0 1", {}},
      {"set=1 work retain=0 thread { ask-context set-context work }", "", "0 1", {}},
      {"set=0 work", "1", "0", {"error unexpected-device 0"}},
      {"work thread { event }", "", "0", {}},
      {"thread { event } set=1 work", "", "0 1", {"error unset-device 0"}},
      {"work set=1 work thread { event }", "", "0 1", {"warning unset-device 0"}},
  });
}

TEST_CASE("with fix, a reset on an unbound thread spares the device that the process works on", "[remedies]") {
  for (const char* linkage : {"static", "shared"}) {
    const Run run = succeed(steps("set=1 malloc=1K fill=1 thread { reset } thread { event reset } check=1",
                                  {{"CORRAL_STRAY", "fix"}}, linkage));
    CHECK(run.printed("intact") == Strings{"yes"});
  }
  const Run alone = succeed(steps("work reset primary-contexts", {{"CORRAL_STRAY", "fix"}, {"CORRAL_DEVICES", "1"}}));
  CHECK(alone.printed("primary contexts") == Strings{"none"});
}

TEST_CASE("a device in CORRAL_DEVICES that the process cannot see gets one warning, and no finding", "[remedies]") {
  const Run run = succeed(steps("set=0 work", {{"CORRAL_DEVICES", "1"}, {"CUDA_VISIBLE_DEVICES", "1"}}));
  CHECK(run.times_said("CORRAL_DEVICES=1 goes beyond the 1 GPU that this process sees. Using auto.") == 1);
  CHECK(findings_in(run.report()) == none);
}

TEST_CASE("fix saves the memory of a second context", "[remedies][gpu]") {
  if (skipped_without_gpu()) return;
  const auto cost_with = [](const char* mode, const char* contexts, const char* finding) {
    const Run run = succeed(steps("create-context work sync free-memory thread { event } free-memory primary-contexts",
                                  {{"CORRAL_STRAY", mode}}));
    INFO(run.description);
    CHECK(run.printed("primary contexts") == Strings{contexts});
    CHECK(findings_in(run.report()) == Strings{finding});
    return run.numbers("free memory").at(0) - run.numbers("free memory").at(1);
  };
  const long long stray = cost_with("warn", "0", "error unset-device 0");
  const long long mended = cost_with("fix", "none", "note unset-device 0 fixed");
  std::cerr << "the worker cost " << stray / MiB << " MiB, and " << mended / MiB << " MiB with CORRAL_STRAY=fix\n";
  CHECK(stray > 100 * MiB);
  CHECK(mended < 16 * MiB);
}

TEST_CASE("a suppressed finding stays in the report, marked, and is neither printed nor fatal", "[remedies]") {
  for (const char* rules : {"unset-device:create_event", "*:prefetch", "unset-device:work.cpp",
                            "\xef\xbb\xbf# known\r\n\r\nunset-device:start_*ead\r\n"}) {
    const Run run = with_suppressions(rules, {{"CORRAL_STRAY", "abort"}});
    INFO(rules << '\n' << run.description);
    CHECK(run.status == 0);
    CHECK(run.err == nothing);
    CHECK(findings_in(run.report()) == Strings{"error unset-device 0 suppressed"});
  }
}

TEST_CASE("suppressions hold for threads that start together", "[remedies]") {
  const Scratch scratch;
  std::string rules;
  for (int line = 0; line < 20'000; ++line) rules += "idle-context:elsewhere\n";
  const Environment settings{{"CORRAL_SUPPRESS", scratch.write("accepted", rules + "*:create_event")},
                             {"CORRAL_DEVICES", "1"}};
  CHECK(succeed(steps("thread=16 { event }", settings)).err == nothing);
}

TEST_CASE("suppressions that do not apply hide nothing, and a bad line is named", "[remedies]") {
  const Run run = with_suppressions("idle-context:prefetch\nunset-device:elsewhere\nnonsense\n");
  CHECK(findings_in(run.report()) == Strings{"error unset-device 0"});
  CHECK(run.times_said("line 3") == 1);
  CHECK(succeed(steps("work", {{"CORRAL_SUPPRESS", "no-such-file"}})).times_said("no-such-file") == 1);
}

}  // namespace
}  // namespace preload
