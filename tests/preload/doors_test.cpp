// Others who stand between a program and the driver: UCX, WSL 2's loader, and other interposers.

#include <filesystem>

#include "tests/preload/launch.hpp"

namespace preload {
namespace {

TEST_CASE("UCX starts with its registration cache, and sees every free of a pooled block", "[doors][gpu]") {
  if (skipped_without_gpu() || skipped(sanitized, "UCX patches what a sanitizer intercepts")) return;
  if (skipped_under_emulator()) return;
  Strings prefixes = paths_in("TEST_UCX");
  if (prefixes.empty()) prefixes = {support::in_source(".deps/ucx")};
  for (const std::string& prefix : prefixes) {
    if (skipped(!std::filesystem::exists(prefix + "/lib/ucx/libucm_cuda.so.0"), "no UCX with CUDA")) return;
    const Run run =
        succeed(steps("work ucx=" + prefix +
                          " repeat=5 { malloc=1000 free malloc=4M free } door=link door=dlsym door=proc-address vanish",
                      {{"UCX_RCACHE_ENABLE", "yes"},
                       {"UCX_TLS", on_gpu() ? "self,cuda_copy" : "self"},
                       {"UCX_WARN_UNUSED_ENV_VARS", "n"}}));
    INFO(run.description);
    CHECK(run.printed("ucp_init") == Strings{"0"});
    CHECK(run.printed("listening") == Strings{"0"});
    std::vector<long long> freed;
    for (int round = 0; round < 5; ++round) freed.insert(freed.end(), {1000, 4 * MiB});
    freed.insert(freed.end(), 3, 4 * MiB);
    CHECK(run.numbers("ucx saw a free") == freed);
  }
}

TEST_CASE("behind a loader like WSL 2's, each call is hooked once, through whichever file", "[doors]") {
  const Scratch wsl;
  const std::string loader = wsl.path() + "/libcuda.so.1", copy = wsl.path() + "/libcuda.so";
  const std::string driver = support::in_build("tests/sim/libcuda.so.1");
  for (const std::string& path : {loader, copy}) std::filesystem::copy_file(test_program("libdriver-loader.so"), path);

  for (const Strings& order : {Strings{loader, copy, driver}, {copy, driver, loader}, {driver, loader, copy}}) {
    const Run run = succeed(preloaded({test_program("scenarios-plain"), "drivers", order[0], order[1], order[2]}));
    INFO(run.description);
    CHECK(run.out == "free: 0\nfree: 0\nfree: 0\nneighbour: 0\n");
    CHECK(count_of(run.report(), "cudaMalloc") == 6);
    CHECK(count_of(run.report(), "cudaFree") == 3);
  }

  const Run run = succeed(steps("repeat=12 { malloc=1K free } door=link door=dlsym door=proc-address",
                                {{"LD_PRELOAD", shim() + ':' + loader}}));
  CHECK(count_of(run.report(), "cudaFree") == 15);
  CHECK(run.report().number("devices/0/health/hits") >= 9);
}

TEST_CASE("a call to a second, separate driver does not go to the first", "[doors]") {
  const Scratch other;
  const std::string first = support::in_build("tests/sim/libcuda.so.1"), second = other.path() + "/libcuda.so.1";
  std::filesystem::copy_file(first, second);
  const Run run = succeed(preloaded({test_program("scenarios-plain"), "drivers", first, second}));
  CHECK(run.printed("free") == Strings{"0", "3"});  // The second has not been initialised.
}

const std::string against_quota =
    "work repeat=5 { malloc=600M free } door=link door=dlsym door=proc-address malloc=600M try-malloc=600M";

bool cannot_preload_dlsym() {
  return skipped(sanitized, "a sanitizer looks its functions up before a preload is ready");
}

TEST_CASE("a tool that stands before corral sees corral's threads start", "[doors]") {
  if (skipped(sanitized, "the sanitizer is such a tool")) return;
  const Run run = succeed(steps("malloc=4M", {{"LD_PRELOAD", test_program("libthread-tracker.so") + ':' + shim()}}));
  const Strings seen = run.printed("detached");
  CHECK(std::set(seen.begin(), seen.end()) == std::set<std::string>{"1"});
}

TEST_CASE("an interposer after corral sees every allocation, and corral records them all", "[doors]") {
  if (cannot_preload_dlsym()) return;
  const std::string quota = test_program("libquota-preload.so");
  for (Environment environment : {Environment{}, Environment{{"QUOTA_PRIVATE", "1"}}}) {
    environment["LD_PRELOAD"] = quota;
    const Run alone = succeed(steps(against_quota, environment));
    CHECK(alone.printed("malloc") == Strings{"2"});
    environment["LD_PRELOAD"] = shim() + ':' + quota;
    const Run run = succeed(steps(against_quota, environment));
    INFO(run.description);
    CHECK(run.out == alone.out);
    CHECK(count_of(run.report(), "cudaMalloc") == 9);
    CHECK(run.report().text("devices/0/out_of_memory/0/cause") == "limit");
    CHECK(run.times_said("libquota-preload.so wraps the driver too") == 1);
  }
}

TEST_CASE("corral stands aside for an interposer that leads calls past it, and names that", "[doors]") {
  if (cannot_preload_dlsym()) return;
  const std::string quota = test_program("libquota-preload.so");
  const Environment first{{"LD_PRELOAD", quota + ':' + shim()}};
  const Strings loading{test_program("scenarios-plain"), "runtime", "libcudart.so.13"};
  for (const Command& command : {steps(against_quota, first), preloaded(loading, first)}) {
    Command alone = command;
    alone.environment["LD_PRELOAD"] = quota;
    const Run run = succeed(command);
    INFO(run.description);
    CHECK(run.out == succeed(alone).out);
    CHECK(run.reports().empty());
    CHECK(run.times_said("libquota-preload.so wraps the driver too, and leads calls past corral") == 1);
  }
}

TEST_CASE("beside a wrapper that cannot find the driver corral stands aside, and its advice ends that", "[doors]") {
  const std::string both = shim() + ':' + test_program("libother-preload.so");
  const Strings loading{test_program("scenarios-plain"), "runtime", "libcudart.so.13"};
  const Run aside = succeed(preloaded(loading, {{"LD_PRELOAD", both}}));
  CHECK(aside.reports().empty());
  CHECK(aside.times_said("Add libcuda.so.1 to the end of LD_PRELOAD") == 1);
  const Run through = succeed(preloaded(loading, {{"LD_PRELOAD", both + ":libcuda.so.1"}}));
  CHECK(count_of(through.report(), "cudaFree") > 0);
  CHECK(Text{through.out} == Containing{"passed on: cuMemFree_v2"});
}

TEST_CASE("the newer variant of cuLaunchHostFunc has a hook", "[doors]") {
  CHECK(succeed(steps("work newer-host-function sync", {{"CUDA_SIM_DRIVER_VERSION", "13020"}})).out ==
        "hooked: yes\nran\n");
}

TEST_CASE("a capture that a newer driver's call begins survives a free", "[doors]") {
  const Run run = succeed(steps("malloc=1K recapture { free }", {{"CUDA_SIM_DRIVER_VERSION", "13030"}}));
  CHECK(run.printed("captured") == Strings{"yes"});
  CHECK(run.report().text("devices/0/health/verdict") != "off");
}

}  // namespace
}  // namespace preload
