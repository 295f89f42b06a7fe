// Each way to end up on the wrong GPU is found, and no correct program is accused.

#include <algorithm>

#include "tests/preload/launch.hpp"

namespace preload {
namespace {

struct Pattern {
  std::string script;
  Strings findings;
  Environment environment;
};

bool is_printed(const std::string& finding) { return !finding.starts_with("note"); }

/// Runs each pattern through both runtimes, on eight GPUs if they are simulated.
void for_each_run(const std::vector<Pattern>& patterns, const std::function<void(const Pattern&, const Run&)>& check) {
  std::vector<Command> commands;
  for (const Pattern& pattern : patterns) {
    Environment environment = pattern.environment;
    environment["CUDA_SIM_DEVICES"] = "8";
    for (const char* linkage : {"static", "shared"}) commands.push_back(steps(pattern.script, environment, linkage));
  }
  const std::vector<Run> runs = launch_all(commands);
  for (std::size_t index = 0; index < runs.size(); ++index) {
    INFO(runs[index].description);
    CHECK(runs[index].status == 0);
    check(patterns[index / 2], runs[index]);
  }
}

void check_found(const std::vector<Pattern>& patterns) {
  for_each_run(patterns, [](const Pattern& pattern, const Run& run) {
    CHECK(findings_in(run.report()) == pattern.findings);
    CHECK(run.times_said("error: ") + run.times_said("warning: ") ==
          std::count_if(pattern.findings.begin(), pattern.findings.end(), is_printed));
  });
}

/// Notes are allowed.
void check_innocent(const std::vector<Pattern>& patterns) {
  for_each_run(patterns, [](const Pattern&, const Run& run) {
    Strings findings = findings_in(run.report());
    std::erase_if(findings, std::not_fn(is_printed));
    CHECK(findings == none);
    CHECK(run.err == nothing);
  });
}

TEST_CASE("a worker that never sets a device is found at whichever call binds it", "[strays]") {
  const std::map<std::string, std::string> calls{
      {"event", "cudaEventCreate"},
      {"malloc=1K", "cudaMalloc"},
      {"pitched=1K", "cudaMallocPitch"},
      {"pinned=1K", "cudaMallocHost"},
      {"managed=1K", "cudaMallocManaged"},
      {"malloc-async=1K", "cudaMallocAsync"},
      {"free-null", "cudaFree"},
      {"stream", "cudaStreamCreate"},
      {"free-memory", "cudaMemGetInfo"},
      {"work", "cudaLaunchKernel"},
      {"sync", "cudaDeviceSynchronize"},
      {"flags", "cudaSetDeviceFlags"},
      {"relax", "cudaThreadExchangeStreamCaptureMode"},
  };
  std::vector<Pattern> patterns;
  patterns.reserve(calls.size());
  for (const auto& [step, call] : calls) patterns.push_back({"set=1 work thread { " + step + " }", {call}});
  for_each_run(patterns, [](const Pattern& pattern, const Run& run) {
    CHECK(findings_in(run.report()) == Strings{"error unset-device 0"});
    CHECK(run.report().text("findings/0/call") == pattern.findings[0]);
  });
}

TEST_CASE("a worker is found if it runs before the main thread chooses, or only frees", "[strays]") {
  check_found({
      {"thread { event } set=1 work", {"error unset-device 0"}},
      {"thread { malloc=1K work } set=5 work", {"error unset-device 0"}},
      {"set=1 malloc=1K thread { free }", {"error unset-device 0"}},
      {"set=1 pinned=1K thread { free-pinned }", {"error unset-device 0"}},
      {"thread { set=1 work } thread { event }", {"error unset-device 0"}},
      {"set=1 work thread { get event }", {"error unset-device 0"}},
  });
}

TEST_CASE("a thread that allocates before it sets its device is found", "[strays]") {
  check_found({
      {"pinned=1M set=1 work", {"error late-set-device 0"}},
      {"malloc=1K free set=1 work", {"error late-set-device 0"}},
      {"free-null set=7 work", {"error late-set-device 0"}},
      {"set=1 work thread { pinned=1M set=1 work }", {"error late-set-device 0"}},
  });
}

TEST_CASE("a context that is made and never used is found", "[strays]") {
  check_found({
      {"guard=1 { work }", {"warning idle-context 0"}},
      {"set=1 work thread { guard=1 { work } }", {"warning idle-context 0"}},
      {"set=0 free-memory set=1 free-memory set=2 free-memory set=3 free-memory set=2 work",
       {"warning idle-context 0", "warning idle-context 1", "warning idle-context 3"}},
      {"set=1 work retain=0", {"warning idle-context 0"}},
      {"set=1 work thread { set=0 malloc=1M copy }", {"note idle-context 0"}},
  });
}

TEST_CASE("any context outside CORRAL_DEVICES is an error", "[strays]") {
  const Environment only_one{{"CORRAL_DEVICES", "1"}};
  check_found({
      {"set=1 work set=2 work", {"error unexpected-device 2"}, only_one},
      {"work", {"error unexpected-device 0"}, only_one},
      {"create-context=0 destroy-context set=1 work", {"error unexpected-device 0"}, only_one},
      {"set=1 work thread { event }", {"error unset-device 0"}, only_one},
      {"guard=1 { work }", {"error idle-context 0"}, only_one},
      {"set=1 work thread { set=0 malloc=1M copy }", {"error idle-context 0"}, only_one},
      {"set=3 work set=2 work", {"error unexpected-device 2"}, {{"CORRAL_DEVICES", "%q{SLOT}"}, {"SLOT", "3"}}},
      {"set=1 work set=2 work", {}, {{"CORRAL_DEVICES", "1,2"}}},
  });
}

TEST_CASE("a worker that wakes the primary context beside the program's own is found", "[strays][gpu]") {
  if (skipped_without_gpu()) return;
  check_found({
      {"create-context work thread { event }", {"error unset-device 0"}},
      {"create-context work thread { work }", {"warning unset-device 0"}},
      {"create-context work thread { set-context event }", {}},
  });
}

TEST_CASE("a worker on the default is a warning where the process works on several GPUs", "[strays]") {
  check_found({
      {"set=0 work set=1 work thread { event }", {"warning unset-device 0"}},
      {"set=0 work set=1 work thread { get event }", {"note unset-device 0"}},
  });
}

TEST_CASE("a worker on the default is only a note where the process works there", "[strays][gpu]") {
  if (skipped_without_gpu()) return;
  check_found({{"set=0 work thread { event }", {"note unset-device 0"}}});
}

TEST_CASE("a later rank that also uses GPU 0 is found", "[strays]") {
  check_found({
      {"set=2 work set=0 work", {"warning unexpected-device 0"}, {{"LOCAL_RANK", "2"}}},
      {"set=2 work set=0 work", {"warning unexpected-device 0"}, {{"OMPI_COMM_WORLD_LOCAL_RANK", "2"}}},
      {"set=2 work thread { event }", {"error unset-device 0"}, {{"LOCAL_RANK", "2"}}},
      {"set=0 work set=1 work", {}, {{"LOCAL_RANK", "0"}}},
      {"set=0 work", {}, {{"LOCAL_RANK", "3"}, {"CUDA_VISIBLE_DEVICES", "3"}}},
  });
}

TEST_CASE("a GPU that was opened without CUDA is found, with the library that may have done it", "[strays]") {
  const std::string script = "load=" + test_program("libnvidia-opencl.so") + " set=1 work";
  check_found({
      {script, {"warning foreign-context 0"}, {{"CUDA_SIM_FOREIGN", "0"}}},
      {script, {"warning foreign-context -1"}, {{"CUDA_SIM_FOREIGN", "0"}, {"CUDA_VISIBLE_DEVICES", "2,3"}}},
      {script, {}, {{"CUDA_SIM_FOREIGN", "1"}}},
      {script, {}},
      {"set=1 work await=stderr:NVML",
       {"warning foreign-context 0"},
       {{"CUDA_SIM_FOREIGN", "0"}, {"CORRAL_GRACE_SECONDS", "0.1"}}},
  });
  CHECK(Text{succeed(steps(script, {{"CUDA_SIM_FOREIGN", "0"}})).err} == Containing{"libnvidia-opencl"});
}

TEST_CASE("a context that only opens a handle, enables peers or reserves memory is found", "[strays]") {
  const auto check = [](const std::string& script, const Strings& findings, const char* excuse) {
    check_found({{script, findings}});
    CHECK(Text{succeed(steps(script)).err} == Containing{excuse});
  };
  check("set=0 malloc=64M set=1 work", {"warning idle-context 0"}, "memory was reserved there");
  check("set=0 enable-peer=1 set=1 enable-peer=0 work", {"warning idle-context 0"}, "only to enable peer access");
  check("set=0 malloc=64M enable-peer=1 set=1 enable-peer=0 work", {"warning idle-context 0"}, "and enable peers");
  check("set=1 work thread { set=0 pinned=1M free-pinned }", {"warning idle-context 0"}, "only to pin host memory");

  const std::string sender = "set=0 malloc=1M fill=1 export spawn ";
  CHECK(succeed(steps(sender + "{ set=1 work set=0 import { set=1 work set=0 } }")).times_said("an IPC handle") == 1);
  CHECK(succeed(steps(sender + "{ set=1 work import { work } }")).err == nothing);
}

TEST_CASE("a process that makes a context and never uses it is found", "[strays][gpu]") {
  if (skipped_without_gpu()) return;
  check_found({{"set=0", {"note idle-context 0"}}, {"set=0", {"warning idle-context 0"}, {{"RANK", "0"}}}});
  for (const std::string start : {"fork", "spawn"}) {
    const Run run = succeed(steps("repeat=2 { " + start + " { set=0 exit } } set=0 work"));
    CHECK(run.times_said("warning: ") == 2);
    CHECK(run.times_said("and never used it") == 2);
    CHECK(findings_in(run.report()) == none);
  }
}

TEST_CASE("a default that is read and then selected is blamed on the read", "[strays]") {
  const std::vector<Pattern> chosen_defaults{
      {"set=3 work thread { read set-read event }", {"error unset-device 0"}},
      {"set=3 work thread { read } thread { set-read event }", {"error unset-device 0"}}};
  for_each_run(chosen_defaults, [](const Pattern& pattern, const Run& run) {
    CHECK(findings_in(run.report()) == pattern.findings);
    CHECK(run.report().text("findings/0/call") == "cudaGetDevice");
    CHECK(Text{functions_in(run.report().list("findings/0/stack"))} == Containing{"read_device"});
  });
  check_innocent({{"set=3 work read thread { set-read work }"}, {"read thread { set-read work } set=1 work"}});
}

TEST_CASE("CUDA_VISIBLE_DEVICES that is set too late is found, with the call that started CUDA", "[strays][gpu]") {
  if (skipped_without_gpu()) return;
  check_found({{"count visible=3 work", {"error late-visible-devices 0"}},
               {"work visible=3", {"note late-visible-devices -1"}},
               {"visible=0 count work", {}}});
  const Json finding = succeed(steps("count visible=3 work")).report().at("findings/0");
  CHECK(finding.text("call") == "cudaGetDeviceCount");
  CHECK(Text{functions_in(finding.list("stack"))} == Containing{"device_count"});
}

TEST_CASE("a child that was forked after CUDA had started is told of the parent's first call", "[strays][gpu]") {
  if (skipped_without_gpu()) return;
  for (const char* linkage : {"static", "shared"}) {
    const Run run = succeed(steps("count work fork { try-set=0 try-set=0 }", {}, linkage));
    INFO(run.description);
    CHECK(run.printed("set") == Strings{"3", "3"});
    CHECK(run.times_said("error: cudaSetDevice failed with error 3") == 1);
    CHECK(run.times_said("device_count") == 1);
    Strings findings;
    for (const Json& report : run.reports()) std::ranges::copy(findings_in(report), std::back_inserter(findings));
    CHECK(findings == Strings{"error fork-after-init -1"});
  }
  for (const char* script : {"fork { work } work", "work fork { say=nothing }", "work spawn { work }"})
    CHECK(succeed(steps(script)).err == nothing);
}

TEST_CASE("a finding is judged again at exit", "[strays]") {
  const Run run = succeed(steps("set=1 work thread { event } await=stderr:never set=0 work"));
  CHECK(findings_in(run.report()) == Strings{"warning unset-device 0"});
}

TEST_CASE("a program that never sets a device gets not even a note", "[strays][gpu]") {
  if (skipped_without_gpu()) return;
  check_found({{"work thread=8 { malloc=1K work event destroy-event free }", {}}, {"thread { event } work", {}}});
}

TEST_CASE("threads that choose their device or context are not accused", "[strays]") {
  check_found({
      {"set=1 work thread=4 { set=1 malloc=1K work free }", {}},
      {"thread { set=0 work } thread { set=1 work } thread { set=7 work }", {}},
      {"retain=1 set-context work thread { set-context event }", {}},
      {"retain=1 set-context work thread { ask-context set-context event }", {}},
      {"retain=1 set-context work thread { push-context event pop-context }", {}},
      {"retain=1 set-context work thread { ask-context push-context work pop-context }", {}},
      {"set=1 work retain=0 thread { ask-context set-context work }", {}},
      {"set=1 work thread { ask-context set=1 event }", {}},
      {"set=1 work thread { ask-context set=0 work }", {}},
      {"set=1 work reset set=1 work", {}},
  });
}

TEST_CASE("deliberate use of several GPUs is not accused", "[strays]") {
  check_innocent({
      {"malloc=1K work set=1 work"},
      {"work guard=1 { work }"},
      {"set=0 guard=1 { work } work"},
      {"set=2 work guard=1 { work } work"},
      {"set=0 malloc=1M set=1 enable-peer=0 fill=1"},
      {"set=0 malloc=1M copy set=1 copy-from-peer=0"},
      {"malloc=1M set=1 copy-from-peer=0 work"},
      {"set=0 malloc=1M copy set=1 malloc=1M copy"},
      {"set=1 work set=0 malloc=1M export spawn { set=0 import { work } }"},
  });
}

TEST_CASE("questions, initialisation and probes are not accused", "[strays]") {
  check_innocent({
      {"set=1 malloc=1K work thread { count get properties=0 attributes }"},
      {"count get properties=0 properties=1 set=1 work"},
      {"set=1 free-null set=2 free-null work set=1 work"},
      {"create-context=0 free-memory destroy-context set=1 work"},
      {"set=0 free-memory reset set=1 work"},
      {"free-null reset set=1 work"},
      {"set=0 work thread { event }", {}, {{"CUDA_VISIBLE_DEVICES", "3"}}},
  });
}

}  // namespace
}  // namespace preload
