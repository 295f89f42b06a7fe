// Programs that fork, exit, load libraries and replace allocators in awkward ways.

#include <sys/utsname.h>

#include <filesystem>
#include <set>

#include "tests/preload/launch.hpp"

namespace preload {
namespace {

Environment preloading(const std::string& first, const std::string& second) {
  return {{"LD_PRELOAD", first + ':' + second}};
}

std::string cuda_plugin() { return test_program(on_gpu() ? "libcuda-plugin-gpu.so" : "libcuda-plugin-sim.so"); }

void check_pooled_and_watched(const Run& run) {
  INFO(run.description);
  CHECK(run.status == 0);
  CHECK(run.report().number("devices/0/health/hits") >= 7);
  CHECK(findings_in(run.report()) == Strings{"error unset-device 0"});
}

bool cannot_fork_while_busy() {
  return skipped(emulated(), "qemu is too slow at forking a busy process") ||
         skipped(sanitized, "a sanitizer's own locks do not survive the fork of a busy process");
}

const std::string loop_and_stray = "create-context repeat=10 { malloc=4M work free } thread { event }";

TEST_CASE("a fork while other threads are in the pool does not hang the parent, nor add to the parent's report",
          "[hosts][gpu]") {
  if (skipped_without_gpu() || cannot_fork_while_busy()) return;
  const Run run =
      succeed(steps("set=0 work background=4 { set=0 churn } repeat=30 { fork { say=child } } write-report vanish",
                    {{"CORRAL_REPORT_SECONDS", "0.001"}}));
  CHECK(run.reports().size() == 1);
  CHECK(run.err == nothing);
}

TEST_CASE("a forked child gets the driver's error for its parent's block, and has none of its parent's records",
          "[hosts]") {
  if (cannot_fork_while_busy()) return;
  const Run run =
      succeed(steps("set=0 background=4 { set=0 churn } malloc=1K repeat=30 { fork { alarm=10 try-driver-free "
                    "stat=allocation.all.current } } _exit"));
  CHECK(run.printed("free") == Strings(30, "3"));
  CHECK(run.printed("stat") == Strings(30, "-1"));
}

TEST_CASE("a child that is forked while corral walks the loaded modules can load a library", "[hosts]") {
  if (skipped(sanitized, "a sanitizer walks them too")) return;
  const std::string load = "alarm=10 load=" + test_program("liblocal-plugin.so");
  const Run run = launch(steps("set=0 work set=1 work await=walking fork { " + load + " say=loaded }",
                               preloading(shim(), test_program("libslow-module-walk.so"))));
  CHECK(run.out == "loaded\n");
}

TEST_CASE("a forked child that exits normally leaves the parent's report and trace alone", "[hosts]") {
  // In the child, whatever another thread had in hand at the fork looks leaked.
  const Run run =
      succeed(steps("set=1 work thread { malloc=1K } await=stderr:never fork { exit } free",
                    {{"CORRAL_REPORT", "report.json"}, {"CORRAL_TRACE", "calls"}, {"LSAN_OPTIONS", "detect_leaks=0"}}));
  INFO(run.description);
  CHECK(run.files.size() == 2);
  CHECK(run.times_said("never chose") == 1);
  const std::string& trace = run.files.at("calls");
  CHECK(trace.find("cudaMalloc") == trace.rfind("cudaMalloc"));
  CHECK(run.report().flag("complete"));
}

TEST_CASE("children that are forked before CUDA starts, spawned or exec'd have reports of their own", "[hosts][gpu]") {
  if (skipped_without_gpu()) return;
  const std::string two = " { malloc=1K free malloc=1K exit } ";
  for (const Run& run : launch_all({steps("fork" + two + "malloc=1K"), steps("malloc=1K spawn" + two),
                                    steps("malloc=1K write-report exec" + two)})) {
    INFO(run.description);
    CHECK(run.status == 0);
    std::multiset<long long> counts;
    for (const Json& report : run.reports()) counts.insert(count_of(report, "cudaMalloc"));
    CHECK(counts == std::multiset<long long>{1, 2});
  }
}

TEST_CASE("CUDA calls from exit handlers and ending threads are served and counted", "[hosts][gpu]") {
  if (skipped_without_gpu()) return;
  const Run run =
      succeed(steps("set=0 at-exit { malloc=1K free } thread=4 { set=0 malloc=1K "
                    "at-thread-exit { free malloc=1K free } } thread { at-thread-exit { malloc=1K free } }"));
  CHECK(count_of(run.report(), "cudaMalloc") == 10);
  CHECK(count_of(run.report(), "cudaFree") == 10);
  CHECK(run.report().flag("complete"));
}

// Not on a GPU: NVIDIA's libraries do not survive this, with or without corral.
TEST_CASE("exit while threads allocate ends with the program's status and a whole report", "[hosts]") {
  const Command command = steps("set=0 work background=4 { churn } sleep-ms=20 exit=7");
  for (const Run& run : launch_all(std::vector(12, command))) {
    INFO(run.description);
    CHECK(run.status == 7);
    CHECK(run.err == nothing);
    CHECK(run.report().flag("complete"));
  }
}

TEST_CASE("a signal handler that interrupts the pool may call exit, and exit handlers CUDA", "[hosts]") {
  if (skipped(sanitized, "a sanitizer has its own malloc")) return;
  Environment environment = preloading(shim(), test_program("libinterrupting-malloc.so"));
  environment.insert({{"CORRAL_STACKS", "off"}, {"CORRAL_MAX_IDLE", "4M"}});
  const Run run = launch(steps("malloc=1 exit-inside-malloc", environment));
  INFO(run.description);
  CHECK(run.status == 7);
  CHECK(run.numbers("free at exit") == std::vector<long long>{4});  // cudaErrorCudartUnloading
}

TEST_CASE("a signal handler may call exit at any moment of a traced loop", "[hosts]") {
  if (skipped(sanitized, "a sanitizer reports calls from a signal handler") || skipped_under_emulator()) return;
  Command command = fenced("work malloc=1K exit-inside-loop", {{"CORRAL_TRACE", "calls"}});
  command.patience_seconds = 30;
  for (const Run& run : launch_all(std::vector(12, command))) CHECK(run.status == 7);
}

TEST_CASE("a thread with the smallest stack may be the one to start CUDA, stray, run out of memory and exit",
          "[hosts]") {
  if (skipped(sanitized, "a sanitizer needs more stack itself")) return;
  const Run run =
      succeed(steps("small-stack=16K { set=1 work malloc=1M try-malloc=100G small-stack=16K { event } "
                    "try-free=8 repeat=3 { malloc=4M free } write-report exit }",
                    {{"CORRAL_TRACE", "calls"}}));
  INFO(run.description);
  CHECK(findings_in(run.report()) == Strings{"error unset-device 0", "warning invalid-free 1"});
  CHECK(run.report().flag("complete"));
  CHECK(Text{functions_in(run.report().only("findings", "kind", "unset-device").list("stack"))} ==
        Containing{"create_event"});
}

TEST_CASE("a thread with a small stack has its places told apart, and may be cancelled", "[hosts]") {
  if (skipped(sanitized, "a sanitizer needs more stack itself")) return;
  const Json report = succeed(steps("small-stack=16K { repeat=3 { malloc=2M repeat=2 { malloc=4M } pitched=8M } "
                                    "cancel-self malloc=1 free sleep-ms=1 }"))
                          .report();
  std::multiset<long long> held;
  for (const Json& holder : report.list("devices/0/holders")) held.insert(holder.number("bytes"));
  CHECK(held == std::multiset<long long>{6 * MiB, 24 * MiB, 24 * MiB});
}

TEST_CASE("contexts that have ended take no more room, and each new one is served afresh", "[hosts][gpu]") {
  if (skipped_without_gpu()) return;
  const std::string life = "repeat=8 { malloc=1K fill=3 check=3 free pinned=4M fill=3 check=3 free-pinned } ";
  const long long lives = on_gpu() || sanitized ? 36 : 200;
  const auto repeated = [&](const std::string& begin, const std::string& end) {
    return "repeat=" + std::to_string(lives) + " { " + begin + life + end + " }";
  };
  std::vector<Command> commands{fenced(repeated("", "reset"))};
  // A real context takes a good part of a second to make.
  if (!on_gpu()) {
    commands.push_back(steps(repeated("set=0 ", "reset")));
    commands.push_back(steps(repeated("create-context ", "destroy-context")));
  }
  for (const Run& run : launch_all(commands)) {
    INFO(run.description);
    CHECK(run.printed("intact") == Strings(16 * lives, "yes"));
    const std::vector<Json> contexts = run.report().list("devices/0/contexts");
    REQUIRE(contexts.size() == 33);
    CHECK(contexts.back().number("count") == lives - 32);
    // Five in each life, but for a few that a slow GPU stretches. The first 32 alone would not do.
    CHECK(run.report().number("devices/0/health/hits") >= lives * 9 / 2);
    CHECK(run.report().number("host_memory/pinned") == 0);
    CHECK(findings_in(run.report()) == none);
  }
}

TEST_CASE("a cancelled thread leaves no lock held", "[hosts]") {
  const Run run =
      succeed(steps("set=1 work thread=4 { cancel-self malloc=4M event free try-malloc=1000G sleep-ms=1 } "
                    "malloc=4M free thread { malloc=4M free }",
                    {{"CORRAL_LOG", "trace"}, {"CORRAL_TRACE", "calls"}, {"CORRAL_DUMP", "all"}}));
  CHECK(run.report().flag("complete"));
}

TEST_CASE("a CUDA plugin may be loaded and unloaded again and again", "[hosts][gpu]") {
  if (skipped_without_gpu() || skipped(sanitized, "sanitizers reject an unloaded runtime, even without corral")) return;
  const Command reloading = preloaded({test_program("scenarios-plain"), "cuda-plugin", cuda_plugin()});
  const std::vector<Run> runs = launch_all({reloading, without_corral(reloading)});
  INFO(runs[0].description);
  CHECK(runs[0].status == 0);
  CHECK(runs[0].out == runs[1].out);
  CHECK(count_of(runs[0].report(), "cudaMalloc") == 3 + std::ssize(runs[0].printed("constructor")));
}

TEST_CASE("NVML is not left half open when a plugin's constructor returns", "[hosts]") {
  if (skipped(sanitized, "sanitizers reject an unloaded runtime, even without corral")) return;
  const Run run =
      succeed(preloaded({test_program("scenarios-plain"), "cuda-plugin", cuda_plugin()}, {{"CUDA_SIM_NVML", "2"}}));
  CHECK(run.out.starts_with("nvml: opened\nconstructor: 0\n"));
}

TEST_CASE("a library may use CUDA before corral's constructor and after its destructor", "[hosts][gpu]") {
  if (skipped_without_gpu()) return;
  // The later of two preloads is constructed first, and destroyed last.
  const Run run = succeed(preloaded({test_program("scenarios-plain"), "nothing"}, preloading(shim(), cuda_plugin())));
  CHECK(run.printed("constructor") == Strings{"0"});
  CHECK(count_of(run.report(), "cudaMalloc") == 1);
}

TEST_CASE("a file that takes the place of a closed descriptor is never written to", "[hosts]") {
  const Environment settings{{"CORRAL_TRACE", "calls"}};
  const std::string started = "set=1 malloc=1K await=calls sleep-ms=300 ";  // corral then has no file open for a while.
  for (const std::string& closing : {std::string("close=2"), started + "close=2", started + "close-from=2"}) {
    const Run run = succeed(steps(closing + " repeat=8 { open=data } set=1 work thread { malloc=1K }", settings));
    INFO(run.description);
    const std::vector<long long> descriptors = run.numbers("descriptor");
    CHECK(std::count(descriptors.begin(), descriptors.end(), 2) == 1);
    CHECK(run.files.at("data") == nothing);
    CHECK(findings_in(run.report()) == Strings{"error unset-device 0"});
  }
}

TEST_CASE("a reader of stderr that has gone does not kill the program", "[hosts]") {
  if (skipped_under_emulator()) return;
  const char* const with_broken_pipe =
      "mkfifo pipe; (true < pipe; touch gone) & LD_PRELOAD=$1 exec \"$0\" steps \"$2\" 2> pipe";
  const char* const script = "await=gone set=1 work thread { event } say=alive";
  CHECK(succeed({{"sh", "-c", with_broken_pipe, scenarios(), shim(), script}}).out == "alive\n");
}

TEST_CASE("the report goes where the program started, wherever it moves to", "[hosts]") {
  const Scratch elsewhere;
  for (const std::string before : {"", "work "}) {
    CHECK(succeed(steps(before + "chdir=" + elsewhere.path() + " work")).reports().size() == 1);
  }
  CHECK(elsewhere.files().empty());
}

TEST_CASE("another preload that uses RTLD_NEXT works before corral and after it", "[hosts]") {
  const std::string other = test_program("libother-preload.so");
  for (const Environment& order : {preloading(other, shim()), preloading(shim(), other)}) {
    const Run run = launch(steps("chdir=. " + loop_and_stray + " door=link", order));
    const bool is_before = order.at("LD_PRELOAD").starts_with(other);
    if (is_before) check_pooled_and_watched(run);
    const Strings passed = run.printed("passed on");
    CHECK(std::count(passed.begin(), passed.end(), "cuMemFree_v2") == (is_before ? 1 : 11));
    CHECK(passed.at(0) == "chdir");
    CHECK(Text{run.out} == Containing{"pthread_create"});
    CHECK(run.report().number("devices/0/stats/requested_bytes/all/current") == 0);
  }
}

TEST_CASE("jemalloc works before corral and after it", "[hosts][gpu]") {
  if (skipped_under_emulator()) return;
  utsname system{};
  uname(&system);
  const std::string jemalloc = std::string("/usr/lib/") + system.machine + "-linux-gnu/libjemalloc.so.2";
  if (skipped_without_gpu() || skipped(sanitized, "a sanitizer has its own allocator")) return;
  if (skipped(!std::filesystem::exists(jemalloc), "no jemalloc")) return;
  std::vector<Command> commands;
  for (Environment order : {preloading(jemalloc, shim()), preloading(shim(), jemalloc)}) {
    order["MALLOC_CONF"] = "background_thread:true";
    commands.push_back(steps(loop_and_stray, order));
  }
  for (const Run& run : launch_all(commands)) check_pooled_and_watched(run);
}

TEST_CASE("a program built with AddressSanitizer runs under corral", "[hosts]") {
  if (skipped_under_emulator()) return;
  const std::string program = test_program("scenarios-sim-asan");
  if (skipped(!std::filesystem::exists(program), "it is built only beside an unsanitized corral")) return;
  check_pooled_and_watched(launch(preloaded({program, "steps", loop_and_stray})));
}

TEST_CASE("compute-sanitizer finds nothing wrong with a program under corral", "[gpu]") {
  if (skipped_without_gpu() || skipped(!support::on_path("compute-sanitizer"), "no compute-sanitizer")) return;
  const Run run = succeed(preloaded(
      {"compute-sanitizer", "--error-exitcode=1", scenarios(), "steps", "repeat=10 { malloc=1000 fill=1 free }"}));
  CHECK(Text{run.out} == Containing{"0 errors"});
  CHECK(count_of(run.reports().at(0), "cudaMalloc") >= 10);
}

TEST_CASE("a runtime that is loaded at run time is pooled, watched and mended", "[hosts][gpu]") {
  if (skipped_without_gpu()) return;
  const Strings runtimes = on_gpu() ? paths_in("TEST_RUNTIMES") : Strings{"libcudart.so.13"};
  if (skipped(runtimes.empty(), "TEST_RUNTIMES names none")) return;
  for (const std::string& runtime : runtimes) {
    const Strings arguments{test_program("scenarios-plain"), "runtime", runtime};
    const std::vector<Run> runs = launch_all({preloaded(arguments), preloaded(arguments, {{"CORRAL_STRAY", "fix"}})});
    check_pooled_and_watched(runs[0]);
    INFO(runs[0].description << runs[1].description);
    CHECK(runs[0].report().text("findings/0/call") == "cudaEventCreate");
    CHECK(runs[1].printed("primary contexts") == Strings{"none"});
    CHECK(findings_in(runs[1].report()) == Strings{"note unset-device 0 fixed"});
  }
}

}  // namespace
}  // namespace preload
