// A finding names the culprit: thread, call, source line, who started the thread, and what it cost.

#include <filesystem>
#include <sstream>

#include "tests/preload/launch.hpp"

namespace preload {
namespace {

/// The line of tests/programs/steps/ that a frame points at.
std::string source_of(const Json& frame) {
  const std::string name = std::filesystem::path(frame.text("file")).filename();
  std::istringstream lines(support::read_text(support::in_source("tests/programs/steps/" + name)));
  std::string line;
  for (long long number = frame.number("line"); number > 0; --number) std::getline(lines, line);
  return line;
}

Json stray_in(const Run& run) { return run.report().only("findings", "kind", "unset-device"); }

const std::string prefetch_strays = "create-context work thread=prefetch { tid event malloc=3M }";

TEST_CASE("a finding has the thread, the call, its source line and the line that started the thread",
          "[findings][gpu]") {
  if (skipped_without_gpu()) return;
  for (const Run& run : launch_all({steps(prefetch_strays, {}, "static"), steps(prefetch_strays, {}, "shared")})) {
    INFO(run.description);
    const Json finding = stray_in(run);
    CHECK(finding.number("tid") == run.numbers("tid").at(0));
    CHECK(finding.text("thread_name") == "prefetch");
    CHECK(finding.text("call") == "cudaEventCreate");
    CHECK(finding.number("bytes") == 3 * MiB);
    CHECK(finding.real("time") > 0);
    CHECK(finding.flag("context/made_here"));
    CHECK(Text{finding.text("stack/0/function")} == Containing{"create_event"});
    CHECK(Text{source_of(finding.at("stack/0"))} == Containing{"cudaEventCreate("});
    CHECK(Text{finding.text("started_by/0/function")} == Containing{"start_thread"});
    CHECK(Text{source_of(finding.at("started_by/0"))} == Containing{"pthread_create("});
    CHECK(finding.where("stack", "module", shim()).empty());

    CHECK(Text{run.err} == Containing{"work.cpp:" + std::to_string(finding.number("stack/0/line"))});
    for (const char* part : {"\"prefetch\"", "cudaEventCreate", "MiB", "started by", "CORRAL_STRAY=fix"}) {
      CHECK(Text{run.err} == Containing{part});
    }
  }
}

TEST_CASE("in a stripped program a finding has the call, module, offset and build id", "[findings][gpu]") {
  if (skipped_without_gpu() || skipped(!support::on_path("strip"), "no strip")) return;
  const Scratch scratch;
  std::vector<Command> commands;
  for (const char* linkage : {"static", "shared"}) {
    const std::string program = scratch.path() + '/' + linkage;
    succeed({{"strip", "-o", program, scenarios(linkage)}});
    commands.push_back(preloaded({program, "steps", prefetch_strays}));
    commands.push_back(preloaded({program, "steps", "create-context work thread { stream }"}));
  }
  const std::vector<Run> runs = launch_all(commands);
  for (std::size_t index = 0; index < runs.size(); ++index) {
    INFO(runs[index].description);
    const Json finding = stray_in(runs[index]);
    CHECK(finding.text("call") == (index % 2 == 0 ? "cudaEventCreate" : "cudaStreamCreate"));
    CHECK(finding.text("stack/0/module") == commands[index].arguments[0]);
    CHECK(finding.text("stack/0/file") == nothing);
    CHECK(finding.number("stack/0/offset") > 0);
    CHECK(finding.text("stack/0/build_id").size() >= 16);
  }
}

TEST_CASE("a thousand threads with the same fault make one finding", "[findings][gpu]") {
  if (skipped_without_gpu()) return;
  const Run run = succeed(steps("create-context work repeat=20 { thread=50 { malloc=1K free } }"));
  INFO(run.description);
  CHECK(stray_in(run).number("count") == 1000);
  CHECK(stray_in(run).number("bytes") == 1000 * KiB);
  CHECK(run.times_said("never chose") == 1);
  CHECK(count_of(run.report(), "cudaMalloc") == 1000);
}

TEST_CASE("faults at two places make two findings", "[findings]") {
  const Run run = succeed(steps("set=1 work thread { event } thread { stream }"));
  CHECK(findings_in(run.report()) == Strings(2, "error unset-device 0"));
}

TEST_CASE("a context's cost is measured, or else marked as an estimate", "[findings]") {
  const std::string script = "set=1 malloc=64M work thread { event malloc=64M }";
  const Run measured = succeed(steps(script));
  CHECK(stray_in(measured).flag("context/measured"));
  CHECK(stray_in(measured).number("context/bytes") == 523 * MiB);
  CHECK(measured.times_said("estimate") == 0);

  // NVML's pids are then not ours. A figure is right, or says that it may not be.
  const Run contained = succeed(steps(script, {{"CUDA_SIM_NVML_PID_OFFSET", "100000"}}));
  INFO(contained.description);
  CHECK(findings_in(contained.report()) == Strings{"error unset-device 0"});
  const Json context = stray_in(contained).at("context");
  CHECK((context.flag("measured") ? context.number("bytes") == 523 * MiB : contained.times_said("estimate") == 1));
}

TEST_CASE("an error is printed once, while the program runs, with host, pid and rank", "[findings]") {
  const Run run = succeed(steps("set=1 work repeat=2 { thread { event } await=stderr:never }", {{"RANK", "5"}}));
  const std::string host = run.report().text("process/host");
  CHECK(run.err.starts_with("corral[" + host + ':' + std::to_string(run.pid) + " rank 5] error: thread "));
  CHECK(run.times_said("never chose") == 1);
  CHECK(run.report().number("process/rank") == 5);
}

TEST_CASE("a stray thread is told of at once, even where a guard has selected its GPU", "[findings]") {
  const Run run = succeed(steps("guard=1 { work } thread { event } await=stderr:never vanish"));
  CHECK(run.times_said("error") == 1);
}

TEST_CASE("a service hears of an idle context after the grace period", "[findings]") {
  const Run run = succeed(steps("guard=1 { work } await=stderr:nothing vanish", {{"CORRAL_GRACE_SECONDS", "0.1"}}));
  CHECK(run.times_said("warning") == 1);
}

TEST_CASE("double and invalid frees are refused and reported, and harm no neighbour", "[findings][gpu]") {
  if (skipped_without_gpu()) return;
  const std::string neighbour = "malloc=1K ";
  const std::vector<Run> runs = launch_all({steps(neighbour + "malloc=1K try-free repeat=3 { try-free }"),
                                            steps(neighbour + "malloc=1K copy=1 try-free=512 check=1")});
  CHECK(runs[0].printed("free") == Strings{"0", "1", "1", "1"});
  CHECK(findings_in(runs[0].report()) == Strings{"warning double-free 0"});
  CHECK(runs[0].report().only("findings", "kind", "double-free").number("count") == 3);
  CHECK(runs[0].times_said("warning") == 1);

  CHECK(runs[1].out == "free: 1\nintact: yes\n");
  CHECK(findings_in(runs[1].report()) == Strings{"warning invalid-free 0"});
  CHECK(Text{source_of(runs[1].report().only("findings", "kind", "invalid-free").at("stack/0"))} ==
        Containing{"cudaFree("});
}

TEST_CASE("an invalid free inside one of NVIDIA's own libraries is a note", "[findings]") {
  const Scratch scratch;
  for (const auto& [name, expected] :
       {std::pair{"/libcufile.so", "note invalid-free 0"}, {"/libother.so", "warning invalid-free 0"}}) {
    std::filesystem::copy_file(test_program("libcuda-plugin-sim.so"), scratch.path() + name);
    const Run run = succeed(steps("work load=" + scratch.path() + name + " call=plugin_free_nothing"));
    CHECK(findings_in(run.report()) == Strings{expected});
  }
}

TEST_CASE("what is still alive at exit is noted, with its thread and call site", "[findings]") {
  const Run run = succeed(steps("thread=leaky { repeat=3 { malloc=1M event } } malloc=1K free event destroy-event",
                                {{"CORRAL_STACKS", "all"}}));
  CHECK(run.err == nothing);
  CHECK(run.report().where("findings", "kind", "live-at-exit").size() == 2);
  for (const std::string call : {"cudaMalloc", "cudaEventCreate"}) {
    const Json finding = run.report().only("findings", "call", call);
    CHECK(finding.text("severity") == "note");
    CHECK(finding.text("thread_name") == "leaky");
    CHECK(finding.number("count") == 3);
    CHECK(Text{source_of(finding.at("stack/0"))} == Containing{call + '('});
  }
  CHECK(succeed(steps("malloc=1K at-exit { free }")).report().list("findings").empty());
}

TEST_CASE("steady growth is noted while the program runs, and a steady level is not", "[findings]") {
  const Environment quick{
      {"CORRAL_REPORT", "report.json"}, {"CORRAL_REPORT_SECONDS", "0.02"}, {"CORRAL_GRACE_SECONDS", "0.05"}};
  const std::vector<Run> runs = launch_all({steps("await=report.json:steady-growth { malloc=1K } vanish", quick),
                                            steps("await=report.json:steady-growth { event } vanish", quick),
                                            steps("repeat=100 { malloc=1K sleep-ms=5 free }", quick)});
  for (const Run& run : {runs[0], runs[1]}) {
    INFO(run.description);
    CHECK(run.status == 0);
    CHECK(run.err == nothing);
  }
  CHECK(findings_in(runs[2].report()) == none);
}

const char* const python_trainer = R"(import ctypes, sys, threading
runtime = (ctypes.PyDLL if sys.argv[1] == "holding" else ctypes.CDLL)("libcudart.so.13")
def prefetch():
    runtime.cudaEventCreate(ctypes.byref(ctypes.c_void_p()))
def größer():
    prefetch()
runtime.cudaSetDevice(1)
runtime.cudaMalloc(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(1000))
worker = threading.Thread(target=größer)
worker.start()
worker.join()
)";

TEST_CASE("in Python a finding has the Python file, line and function, with or without the GIL", "[findings]") {
  if (skipped(sanitized, "Python is not built with the sanitizer")) return;
  if (skipped(!support::on_path("python3"), "no python3")) return;
  const Scratch scratch;
  const std::string script = scratch.write("train.py", python_trainer);
  Strings interpreters = paths_in("TEST_PYTHONS");
  interpreters.emplace_back("python3");
  for (const std::string& python : interpreters) {
    for (const char* lock : {"released", "holding"}) {
      const Run run = succeed(preloaded({python, script, lock}));
      INFO(run.description);
      const Json finding = stray_in(run);
      CHECK(finding.text("python_stack/0/file") == script);
      CHECK(finding.text("python_stack/0/function") == "prefetch");
      CHECK(finding.number("python_stack/0/line") == 4);
      CHECK(finding.text("python_stack/1/function") == "größer");
      CHECK(finding.number("python_stack/1/line") == 6);
      CHECK(finding.only("python_started_by", "file", script).number("line") == 10);
      CHECK(Text{run.err} == Containing{"train.py:4"});
    }
  }
}

TEST_CASE("the interpreter's own frames around a constructor are left out", "[findings]") {
  if (skipped(sanitized, "Python is not built with the sanitizer")) return;
  if (skipped(!support::on_path("python3"), "no python3")) return;
  const Scratch scratch;
  const std::string script = scratch.write("layers.py", R"(import ctypes
runtime = ctypes.CDLL("libcudart.so.13")
class Layer:
    def __init__(self, last):
        last and runtime.cudaMalloc(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(1000))
for index in range(100):
    Layer(index == 99)
)");
  Strings interpreters = paths_in("TEST_PYTHONS");
  interpreters.emplace_back("python3");
  for (const std::string& python : interpreters) {
    const Json finding = succeed(preloaded({python, script})).report().only("findings", "kind", "live-at-exit");
    CHECK(functions_in(finding.list("python_stack")) == "__init__ <module> ");
  }
}

}  // namespace
}  // namespace preload
