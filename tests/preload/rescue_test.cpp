// A call that would fail beside another pool's unused cache goes through, and a GPU can be made to look smaller.

#include "tests/preload/stand_in.hpp"

namespace preload {
namespace {

const char* const starving = R"(from stand_in import *
import time
runtime = ctypes.CDLL("libcudart.so.13")
def malloc(mib): print("malloc:", runtime.cudaMalloc(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(mib << 20)))
def free_mib(free=ctypes.c_size_t()): return runtime.cudaMemGetInfo(ctypes.byref(free), ctypes.byref(ctypes.c_size_t())) or free.value >> 20
kept = Tensor(1024)
Tensor(free_mib() // 2 * 2)
)";

Run starve(const std::string& then, const Environment& environment = {}) {
  return run_python(starving + then, environment + Environment{{"C10_CACHES", "1"}});
}

TEST_CASE("PyTorch's cache is emptied for another caller, and a note says so", "[rescue]") {
  if (lacks_python()) return;
  const Run run = starve("worker = threading.Thread(target=malloc, args=(2048,))\nworker.start(), worker.join()");
  INFO(run.description);
  CHECK(run.printed("malloc") == Strings{"0"});
  const Json note = run.report().only("findings", "kind", "rescue");
  CHECK(note.text("severity") == "note");
  CHECK(note.text("call") == "cudaMalloc");
  CHECK(note.number("bytes") > 14 * GiB);
  CHECK(Text{note.text("message")} == Containing{"corral had PyTorch release 14."});
  CHECK(entry_of(run.report().at("devices/0/ledger"), "framework-cache", "peak_bytes") > 14 * GiB);
  CHECK(run.report().list("devices/0/out_of_memory").empty());
}

TEST_CASE("the threads that empty a cache have one row, however often they do", "[rescue]") {
  if (lacks_python()) return;
  const Run run = starve("for _ in range(3): malloc(2048), Tensor(free_mib() // 2 * 2)\nmalloc(2048)");
  INFO(run.description);
  CHECK(run.printed("malloc") == Strings{"0", "0", "0", "0"});
  CHECK(run.report().only("threads", "name", "corral-rescue").number("count") >= 3);
}

TEST_CASE("of threads that fail at once, all gain from the one that empties the cache", "[rescue]") {
  if (lacks_python()) return;
  const Run run = starve(R"(together, failures = threading.Barrier(8), []
def work(index, block):
    for _ in range(100):
        if index == 0: Tensor(free_mib() // 2 * 2)
        together.wait()
        failures.append(runtime.cudaMalloc(ctypes.byref(block), ctypes.c_size_t(40 << 20)))
        together.wait(), runtime.cudaFree(block), together.wait()
threads = [threading.Thread(target=work, args=(index, ctypes.c_void_p())) for index in range(8)]
malloc(64), [thread.start() for thread in threads], [thread.join() for thread in threads]
print("failures:", len(failures) - failures.count(0), "of", len(failures)))");
  INFO(run.description);
  CHECK(run.printed("failures") == Strings{"0 of 800"});
}

TEST_CASE("it is emptied for streams, launches and other kinds of memory", "[rescue]") {
  if (lacks_python()) return;
  const auto [call, name] =
      GENERATE(std::pair{"max(runtime.cudaStreamCreate(ctypes.byref(ctypes.c_void_p())) for _ in range(200))",
                         "cudaStreamCreate"},
               std::pair{"runtime.cudaMallocAsync(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(1 << 30), None)",
                         "cudaMallocAsync"});
  const Run run = starve(std::string("print('status:', ") + call + ')');
  INFO(run.description);
  CHECK(run.printed("status") == Strings{"0"});
  CHECK(run.report().only("findings", "kind", "rescue").text("call") == name);
}

TEST_CASE("no cache is emptied where that is turned off, not known to be safe, or of no use", "[rescue]") {
  if (lacks_python()) return;
  const std::string capture = R"(stream = ctypes.c_void_p()
assert runtime.cudaStreamCreate(ctypes.byref(stream)) == 0 and runtime.cudaStreamBeginCapture(stream, 2) == 0
)";
  for (const Run& run :
       {starve("malloc(2048)", {{"CORRAL_OOM", "fail"}}), starve("malloc(2048)", {{"CORRAL_POOL", "off"}}),
        starve("malloc(2048)", {{"C10_UNKNOWN", "1"}}), starve("malloc(15500)"),
        run_python("from stand_in import *\nruntime = ctypes.CDLL('libcudart.so.13')\nruntime.cudaFree(None)\n" +
                       capture + starving + "malloc(2048)",
                   {{"C10_CACHES", "1"}})}) {
    INFO(run.description);
    CHECK(run.status == 0);
    CHECK(run.printed("malloc") == Strings{"2"});
    CHECK(run.report().where("findings", "kind", "rescue").empty());
  }
}

TEST_CASE("a pool that is growing is left to empty its own cache", "[rescue]") {
  if (lacks_python()) return;
  const Run run = starve("del kept\nlarger = Tensor(15000)");
  INFO(run.description);
  CHECK(run.status == 0);
  CHECK(run.report().where("findings", "kind", "rescue").empty());
}

TEST_CASE("a release that cannot go on is given up, and the call fails as it would have", "[rescue]") {
  if (lacks_python()) return;
  const Run run = starve(
      "library.lock_allocator()\nmalloc(2048), malloc(2048)\nlibrary.unlock_allocator()\n"
      "while free_mib() < 2048: time.sleep(0.01)\nmalloc(2048)");
  INFO(run.description);
  CHECK(run.printed("malloc") == Strings{"2", "2", "0"});
}

TEST_CASE("a release that needs the caller's GIL is not waited for twice", "[rescue]") {
  if (lacks_python()) return;
  const Run run = starve(R"(runtime = ctypes.PyDLL("libcudart.so.13")
releases = []
before_release = ctypes.CFUNCTYPE(None)(lambda: releases.append(1))
library.call_before_release(before_release)
malloc(2048)
while free_mib() < 2048: time.sleep(0.01)
Tensor(free_mib() // 2 * 2)
malloc(2048), time.sleep(0.2)
print("releases:", len(releases)))");
  INFO(run.description);
  CHECK(run.printed("malloc") == Strings{"2", "2"});
  CHECK(run.printed("releases") == Strings{"1"});
}

TEST_CASE("a kernel that spins until the caller goes on does not hang a rescue", "[rescue]") {
  if (skipped(sanitized, "a sanitizer must be the first preload")) return;
  const Run run = succeed(steps("tensor=14G delete-tensor busy { repeat=20 { try-malloc=4G } waited } try-malloc=4G",
                                {{"C10_CACHES", "1"}, {"LD_PRELOAD", shim() + " " + test_program("libc10_cuda.so")}}));
  CHECK(run.printed("waited") == Strings{"no"});
  CHECK(run.printed("malloc").front() == "2");
  CHECK(run.printed("malloc").back() == "0");
}

const Environment two_gib{{"CORRAL_GPU_SIZE", "2G"}};

TEST_CASE("what the driver's own pool keeps is released too", "[rescue][gpu]") {
  if (skipped_without_gpu()) return;
  const std::string script = "threshold=4G malloc-async=1G free-async sync try-malloc=1G";
  const Run run = succeed(steps(script, two_gib));
  CHECK(run.printed("malloc") == Strings{"0"});
  CHECK(run.report().only("findings", "kind", "rescue").number("bytes") == GiB);
  CHECK(succeed(steps(script, two_gib + Environment{{"CORRAL_OOM", "fail"}})).printed("malloc") == Strings{"2"});
  const Run hopeless = succeed(steps("threshold=4G malloc-async=1G free-async sync try-malloc=1024G", two_gib));
  CHECK(entry_of(hopeless.report().at("devices/0/ledger"), "stream-ordered-cache", "bytes") == GiB);
}

TEST_CASE("a GPU of a set size says so in every call", "[rescue][gpu]") {
  if (skipped_without_gpu()) return;
  const Run run = succeed(steps("sizes free-memory malloc=512M free-memory", two_gib));
  CHECK(run.numbers("size") == std::vector(3, 2 * GiB));
  CHECK(run.numbers("free memory").at(0) < 2 * GiB - 100 * MiB);  // The context counts.
  CHECK(run.numbers("free memory").at(0) - run.numbers("free memory").at(1) == 512 * MiB);
  CHECK(run.report().number("devices/0/total_bytes") == 2 * GiB);
  CHECK(succeed(steps("sizes", {{"CORRAL_GPU_SIZE", "100T"}})).numbers("size") ==
        succeed(steps("sizes")).numbers("size"));
}

TEST_CASE("every kind of memory counts against that size, and is refused at it", "[rescue][gpu]") {
  if (skipped_without_gpu()) return;
  const std::string pool = GENERATE("on", "off");
  for (const auto& [verb, name] : {std::pair{"try-malloc", "malloc"},
                                   {"try-malloc-async", "malloc-async"},
                                   {"mapped", "mapped"},
                                   {"try-array", "array"}}) {
    const Run run = succeed(
        steps(std::string("work repeat=2 { ") + verb + "=800M }", two_gib + Environment{{"CORRAL_POOL", pool}}));
    INFO(run.description);
    CHECK(run.printed(name) == Strings{"0", "2"});
    CHECK(run.report().text("devices/0/out_of_memory/0/cause") == "live-data");
    CHECK(run.times_said("That size is CORRAL_GPU_SIZE.") == 1);
  }
}

TEST_CASE("threads together fill that size, and do not pass it", "[rescue][gpu]") {
  if (skipped_without_gpu()) return;
  const std::string verb = GENERATE("try-malloc", "try-malloc-async", "try-array");
  const Run run = succeed(steps("work thread=8 { set=0 repeat=20 { " + verb + "=32M } }", two_gib));
  const long long total = run.report().number("devices/0/ledger/peak_total_bytes");
  INFO(verb);
  CHECK(total <= 2 * GiB);
  CHECK(total > 2 * GiB - 64 * MiB);
}

TEST_CASE("no thread is refused while all of them fit that size", "[rescue][gpu]") {
  if (skipped_without_gpu()) return;
  const Run run = succeed(steps("work thread=4 { set=0 repeat=100 { malloc=300M free } }",
                                two_gib + Environment{{"CORRAL_GUARD", GENERATE("off", "on")}}));
  CHECK(run.report().list("devices/0/out_of_memory").empty());
}

TEST_CASE("what one of the driver's pools keeps unused is no room in another", "[rescue][gpu]") {
  if (skipped_without_gpu()) return;
  const Run run = succeed(preloaded({scenarios(), "overflow/pools"}, two_gib));
  CHECK(run.printed("held") == Strings{"0", "2", "2"});
  CHECK(run.report().number("devices/0/ledger/peak_total_bytes") <= 2 * GiB);
}

TEST_CASE("the holes in corral's pool fail no call that the driver would serve", "[rescue][gpu]") {
  if (skipped_without_gpu()) return;
  const Run run = succeed(preloaded({scenarios(), "overflow/holes"}));
  CHECK(run.printed("has holes") == Strings{"yes"});
  CHECK(run.printed("intact") == Strings{"yes", "yes", "yes", "yes"});
  CHECK(run.times_said("but for the holes in corral's pool") == 1);
  CHECK(run.printed("has come back") == Strings{"yes"});

  const Run failing = launch(preloaded({scenarios(), "overflow/holes"}, {{"CORRAL_OOM", "fail"}}));
  CHECK(failing.status == 1);
  CHECK(failing.report().list("devices/0/out_of_memory").back().number("would_spill") > 0);
}

}  // namespace
}  // namespace preload
