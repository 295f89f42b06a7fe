// Under CORRAL_OOM=spill a job that does not fit finishes, with every byte right.

#include "tests/preload/stand_in.hpp"

namespace preload {
namespace {

/// About 400 MiB of it are left beside a context.
const Environment one_gib{{"CORRAL_GPU_SIZE", "1G"}};
const Environment spilling = one_gib + Environment{{"CORRAL_OOM", "spill"}};
const Strings twice_yes{"yes", "yes"};

Run spill(const std::string& script, const Environment& environment = {}) {
  return succeed(steps(script, spilling + environment));
}

TEST_CASE("threads that contend for the last room all get their blocks", "[spill][gpu]") {
  if (skipped_without_gpu()) return;
  const Run run = spill("work malloc=300M thread=8 { set=0 repeat=20 { malloc=64M sleep-ms=1 free } }");
  CHECK(run.report().list("devices/0/out_of_memory").empty());
  CHECK(run.report().number("devices/0/spill/peak_bytes") > 0);
}

TEST_CASE("threads do not spill past CORRAL_LIMIT, and what it refuses is not tried again and again", "[spill]") {
  const Json stats = spill("work thread=8 { set=0 repeat=20 { try-malloc=6M } }", {{"CORRAL_LIMIT", "60M"}})
                         .report()
                         .at("devices/0/stats");
  CHECK(stats.number("reserved_bytes/all/peak") == 60 * MiB);
  CHECK(stats.number("num_ooms") == 150);
  CHECK(stats.number("num_alloc_retries") <= 3 * 150);
}

TEST_CASE("the oldest block makes way, keeps its contents, and is still the device's", "[spill][gpu]") {
  if (skipped_without_gpu()) return;
  const std::string verb = GENERATE("malloc", "mapped");
  const Run run =
      spill(verb + "=300M fill=1 " + verb + "=300M fill=2 check=2 on-host oldest { check=1 on-host on-device }");
  INFO(run.description);
  CHECK(run.printed("intact") == twice_yes);
  CHECK(run.printed("on device") == Strings{"yes"});
  const long long on_host = run.numbers("on host").at(1);
  CHECK(run.numbers("on host").at(0) == 0);

  const Json device = run.report().at("devices/0");
  const long long needed = device.number("spill/needed_bytes");
  CHECK(needed == device.number("ledger/total_bytes"));
  CHECK(on_host >= needed - GiB);
  CHECK(on_host <= needed - GiB + 64 * MiB);
  for (const char* figure : {"spill/peak_bytes", "spill/moved_out_bytes", "ledger/spilled_bytes"})
    CHECK(device.number(figure) == on_host);
  CHECK(std::abs(device.number("ledger/unexplained_bytes")) < 20 * MiB);
  CHECK(findings_in(run.report()) == Strings{"warning spill 0"});
  CHECK(run.times_said("now lies on the host") == 1);
}

TEST_CASE("a failure says whether spilling would have survived it", "[spill][gpu]") {
  if (skipped_without_gpu()) return;
  CHECK(launch(steps("malloc=300M malloc=300M", one_gib)).times_said("With CORRAL_OOM=spill") == 1);
  CHECK(launch(steps("malloc=300M malloc=2G", one_gib)).times_said("CORRAL_OOM=spill") == 0);
}

TEST_CASE("a job that fits has nothing on the host, and no more on the GPU", "[spill][gpu]") {
  if (skipped_without_gpu()) return;
  const std::string script = "repeat=20 { malloc=5M malloc=1K } mapped=100M free-memory";
  const Run run = spill(script);
  CHECK(run.report().is_null("devices/0/spill"));
  CHECK(run.err == nothing);
  CHECK(run.numbers("free memory").at(0) >= succeed(steps(script, one_gib)).numbers("free memory").at(0) - 4 * MiB);
}

TEST_CASE("memory that cannot spill gets room from memory that can", "[spill][gpu]") {
  if (skipped_without_gpu()) return;
  const Run run =
      spill("malloc=95% fill=1 try-array=64M try-malloc-async=64M repeat=100 { malloc=1M } oldest { check=1 }");
  CHECK(run.printed("array") == Strings{"0"});
  CHECK(run.printed("malloc-async") == Strings{"0"});
  CHECK(run.printed("intact") == Strings{"yes"});
}

TEST_CASE("on a GPU that is really full, so do streams and launches", "[spill]") {
  const Run run = succeed(steps("malloc=100% fill=1 repeat=200 { stream work } check=1",
                                {{"CUDA_SIM_MEMORY", "768M"}, {"CORRAL_OOM", "spill"}}));
  CHECK(run.printed("intact") == Strings{"yes"});
  CHECK(run.report().number("devices/0/spill/moved_out_bytes") > 0);
  CHECK(run.report().number("devices/0/ledger/unexplained_bytes") == 0);
}

TEST_CASE("after a spike, everything comes back by itself", "[spill][gpu]") {
  if (skipped_without_gpu()) return;
  const std::string spike = GENERATE("malloc=300M free", "mapped=300M unmap");
  const Run run = spill("malloc=300M fill=1 " + spike + " await-return { malloc=20M work free } check=1");
  CHECK(run.printed("intact") == Strings{"yes"});
  CHECK(run.report().number("devices/0/spill/moved_back_bytes") > 0);
  CHECK(run.report().number("devices/0/spill/moved_back_bytes") ==
        run.report().number("devices/0/spill/moved_out_bytes"));
}

TEST_CASE("where nothing can move, the new block goes instead", "[spill][gpu]") {
  if (skipped_without_gpu()) return;
  const std::string second = GENERATE("capture { malloc=300M }", "busy { malloc=300M waited }", "register malloc=300M");
  const Run run = spill("malloc=300M fill=1 " + second + " fill=2 check=2 oldest { check=1 }");
  INFO(run.description);
  CHECK(run.printed("intact") == twice_yes);
  CHECK(run.printed("waited") != Strings{"yes"});
  CHECK(run.printed("captured") != Strings{"no"});
  CHECK(run.report().number("devices/0/spill/peak_bytes") > 0);
  CHECK(run.report().number("devices/0/spill/moved_out_bytes") == 0);
}

TEST_CASE("a block that is registered comes home first, and stays", "[spill][gpu]") {
  if (skipped_without_gpu()) return;
  const Run run = spill(
      "malloc=100M fill=1 malloc=200M malloc=250M oldest { on-host register on-host } malloc=100M oldest { on-host "
      "check=1 }");
  CHECK(run.numbers("on host").at(0) > 0);
  CHECK(run.numbers("on host").at(1) == 0);
  CHECK(run.numbers("on host").at(2) == 0);
  CHECK(run.printed("intact") == Strings{"yes"});
}

TEST_CASE("a block that may move has no IPC handle, and the way round is said", "[spill][gpu]") {
  if (skipped_without_gpu()) return;
  const Run run = spill("malloc=1M try-export malloc=64M try-export try-export");
  CHECK(run.printed("export").at(0) == "0");
  CHECK(run.printed("export").at(1) != "0");
  CHECK(run.times_said("Run this process without CORRAL_OOM=spill") == 1);
}

TEST_CASE("a search for the largest block finds what the GPU has", "[spill][gpu]") {
  if (skipped_without_gpu()) return;
  const Run run = spill("malloc=200M try-malloc=1G try-malloc=700M try-malloc=400M try-malloc=100M");
  CHECK(run.printed("malloc") == Strings{"2", "2", "2", "0"});
  CHECK(run.report().is_null("devices/0/spill"));
}

TEST_CASE("a request that was hopeless does not stop the next from spilling", "[spill][gpu]") {
  if (skipped_without_gpu()) return;
  CHECK(spill("malloc=300M try-malloc=1024G try-malloc=300M").printed("malloc") == Strings{"2", "0"});
}

TEST_CASE("nothing spills for a call that may lack the host's memory", "[spill]") {
  const Run run = launch(steps("malloc=450M managed=1000000000G", spilling));
  CHECK(run.status == 1);
  CHECK(run.report().is_null("devices/0/spill"));
}

TEST_CASE("small blocks that spill share their pages", "[spill]") {
  const Run run = spill("work try-array=500M repeat=1000 { malloc=512 } fill=1 check=1");
  CHECK(run.printed("intact") == Strings{"yes"});
  CHECK(run.report().number("devices/0/spill/peak_bytes") == 2 * MiB);
  CHECK(std::abs(run.report().number("devices/0/ledger/unexplained_bytes")) < 20 * MiB);
}

TEST_CASE("a handle that is larger than the host can spare stays on the GPU", "[spill]") {
  if (skipped(sanitized, "a sanitizer must be the first preload")) return;
  const Run run = spill("cgroup-has=1300M mapped-whole=480M try-malloc=40M",
                        {{"LD_PRELOAD", shim() + " " + test_program("libmade-up-cgroup.so")}});
  CHECK(run.printed("malloc") == Strings{"0"});
  CHECK(run.report().number("devices/0/spill/peak_bytes") <= 40 * MiB);
}

TEST_CASE("a program that takes all that it can is stopped at twice the GPU", "[spill][gpu]") {
  if (skipped_without_gpu()) return;
  const Run run = spill("repeat=40 { try-malloc=64M }");
  CHECK(run.printed("malloc").back() == "2");
  CHECK(run.report().number("devices/0/spill/peak_bytes") <= GiB + 32 * MiB);
  CHECK(run.report().number("devices/0/spill/peak_bytes") > 900 * MiB);
}

TEST_CASE("half of what a cgroup can spare stays the program's", "[spill]") {
  if (skipped(sanitized, "a sanitizer must be the first preload")) return;
  const auto second_block = [](const std::string& left) {
    return spill("cgroup-has=" + left + " malloc=100% try-malloc=200M",
                 {{"LD_PRELOAD", shim() + " " + test_program("libmade-up-cgroup.so")}})
        .printed("malloc");
  };
  CHECK(second_block("1300M") == Strings{"2"});
  CHECK(second_block("1600M") == Strings{"0"});
}

TEST_CASE("spilled memory goes with its context", "[spill][gpu]") {
  if (skipped_without_gpu()) return;
  const Run run = spill("free-memory malloc=300M malloc=300M reset work");
  CHECK(run.report().number("devices/0/spill/peak_bytes") > 0);
  CHECK(run.report().number("devices/0/ledger/spilled_bytes") == 0);
}

TEST_CASE("no byte is wrong while threads, streams and captures work on what moves", "[spill][gpu]") {
  if (skipped_without_gpu()) return;
  const char* steps = on_gpu() ? "2000" : sanitized ? "40" : "200";
  const Run run = succeed(preloaded({scenarios(), "overflow/stress", steps},
                                    spilling + Environment{{"CORRAL_GPU_SIZE", on_gpu() ? "1G" : "700M"}}));
  CHECK(run.printed("intact") == Strings{"yes"});
  CHECK(run.report().number("devices/0/spill/moved_out_bytes") > 0);
  CHECK(run.report().list("devices/0/out_of_memory").empty());
}

TEST_CASE("a bind that waits for other GPUs keeps no thread from joining", "[spill]") {
  for (const char* mode : {"reclaim", "spill"})
    CHECK(succeed(preloaded({scenarios(), "overflow/multicast"}, {{"CORRAL_OOM", mode}})).printed("bound") ==
          twice_yes);
}

TEST_CASE("settings that cannot go with spilling say which gives way", "[spill]") {
  CHECK(spill("work", {{"CORRAL_GUARD", "on"}}).report().text("config/CORRAL_OOM") == "reclaim");
  CHECK(spill("work", {{"CORRAL_POOL", "off"}}).report().text("config/CORRAL_OOM") == "fail");
  const Run fenced = spill("work", {{"CORRAL_FREE", "fence"}});
  CHECK(fenced.report().text("config/CORRAL_FREE") == "sync");
  CHECK(fenced.times_said("cannot be used with CORRAL_OOM=spill") == 1);
}

const char* const watching = R"(from stand_in import *
import os, time
libc = ctypes.CDLL("libc.so.6")
libc.dlvsym.restype = ctypes.c_void_p
find = ctypes.CFUNCTYPE(*[ctypes.c_void_p] * 3)(libc.dlvsym(ctypes.c_void_p(libc._handle), b"dlsym", b"GLIBC_2.34"))
ask = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)(
    find(ctypes.CDLL("libcuda.so.1")._handle, b"cuPointerGetAttribute"))
def is_away(tensor, kind=ctypes.c_uint()): return ask(ctypes.byref(kind), 2, tensor.block) != 0 or kind.value != 2
def away(tensors): return sum(map(is_away, tensors))
def until(condition, step=lambda: None, deadline=time.time() + 60):
    while not condition() and time.time() < deadline:
        step()
        time.sleep(0.02)
exec(compile("def _init_group(count): return [Tensor(20) for _ in range(count)]", "/site-packages/torch/optim/adam.py", "exec"))
)";

Run train(const std::string& script) {
  return run_python(watching + script, spilling + Environment{{"C10_CACHES", "1"}});
}

TEST_CASE("an optimizer's state goes before older tensors, and takes the place of those that went before it was made",
          "[spill]") {
  if (lacks_python()) return;
  const Run run = train(R"(weights = [Tensor(20) for _ in range(28)]
print("away:", away(weights))
state = _init_group(10)
until(lambda: away(state) == 10)
print("away:", away(state)))");
  INFO(run.description);
  CHECK(run.numbers("away").at(0) > 0);
  CHECK(run.numbers("away").at(1) == 10);

  const Run later = train(
      "weights = [Tensor(20) for _ in range(10)]\nstate = _init_group(10)\nbatch = Tensor(160)\n"
      "print('away:', away(weights + [batch]))\nprint('away:', away(state))");
  CHECK(later.numbers("away").at(0) == 0);
  CHECK(later.numbers("away").at(1) > 0);
}

TEST_CASE("PyTorch empties its own cache before anything spills", "[spill]") {
  if (lacks_python()) return;
  const Run run = train("Tensor(300)\nTensor(400)");
  CHECK(run.status == 0);
  CHECK(run.report().is_null("devices/0/spill"));
}

TEST_CASE("a cache that keeps a spike's segment does not keep the job slow", "[spill]") {
  if (lacks_python()) return;
  const Run run = train(R"(weights = [Tensor(20) for _ in range(15)]
Tensor(400)
print("away:", away(weights))
until(lambda: away(weights) == 0, lambda: Tensor(40))
print("away:", away(weights)))");
  INFO(run.description);
  CHECK(run.numbers("away").at(0) > 0);
  CHECK(run.numbers("away").at(1) == 0);
}

}  // namespace
}  // namespace preload
