// The peak, the history, and the causes that follow from what happened.

#include "tests/preload/stand_in.hpp"

namespace preload {
namespace {

long long held_in(const Json& moment, const std::string& kind = "") {
  long long bytes = 0;
  for (const Json& holder : moment.list("holders"))
    bytes += kind.empty() || holder.text("kind") == kind ? holder.number("bytes") : 0;
  return bytes;
}

long long highest_of(const Json& series) {
  long long highest = 0;
  for (const Json& figure : series.list("most")) highest = std::max(highest, figure.number(""));
  return highest;
}

Run run_job(const std::string& script) { return run_python("from stand_in import *\n" + script, {{"C10_EXACT", "1"}}); }

TEST_CASE("the peak is one moment of all kinds together, and its holders add up", "[history][gpu]") {
  if (skipped_without_gpu()) return;
  const Json device = succeed(steps("malloc=900M free malloc=600M malloc-async=512M malloc=1K free free-async sync"))
                          .report()
                          .at("devices/0");
  const Json peak = device.at("peak");
  CHECK(held_in(peak, "cudaMalloc") == 600 * MiB + KiB);
  CHECK(held_in(peak, "stream-ordered") == 512 * MiB);
  CHECK(held_in(peak) == peak.number("total_bytes"));
  CHECK(held_in(device.at("end")) == device.number("ledger/total_bytes"));
  std::vector<long long> sizes;
  for (const Json& block : peak.list("largest_blocks")) sizes.push_back(block.number("bytes"));
  CHECK(sizes == std::vector{600 * MiB, 512 * MiB, KiB});
}

TEST_CASE("memory that proves to be a pool's own neither hides an earlier peak nor stands in for one", "[history]") {
  for (const std::string arena : {"1G", "8G"}) {
    const Json report =
        succeed(steps("work mark=all malloc=6G free malloc=" + arena + " pool=tiles tell=512M")).report();
    CHECK(held_in(report.at("devices/0/peak"), "cudaMalloc") == 6 * GiB);
    CHECK(report.number("phases/0/peak_bytes") == 6 * GiB + 523 * MiB);
  }
  const Json later = succeed(steps("malloc=1G free malloc=8G pool=tiles tell=2G untell tell=1M")).report();
  CHECK(held_in(later.at("devices/0/peak"), "block") == 2 * GiB);
}

TEST_CASE("without stacks, a tensor still counts once", "[history]") {
  if (lacks_python()) return;
  const Run run = run_python("from stand_in import *\nTensor(3000)\nkept = Tensor(2000)", {{"CORRAL_STACKS", "off"}});
  CHECK(held_in(run.report().at("devices/0/peak"), "tensor") == 3000 * MiB);
  CHECK(run.report().only("devices/0/peak/largest_blocks", "kind", "tensor").number("bytes") == 3000 * MiB);
  CHECK(run.report().list("devices/0/peak/largest_blocks").size() == 1);
}

TEST_CASE("the history has every kind of memory, and each phase has its own peak", "[history][gpu]") {
  if (skipped_without_gpu()) return;
  const Json report = succeed(steps("work mark=load malloc=100M pinned=8M mark=train malloc-async=256M sleep-ms=30 "
                                    "free-async mark=test managed=4M malloc=10M"))
                          .report();
  const std::map<std::string, long long> sizes{
      {"cudaMalloc", 110 * MiB}, {"stream-ordered", 256 * MiB}, {"pinned", 8 * MiB}, {"managed", 4 * MiB}};
  for (const auto& [kind, size] : sizes) CHECK(highest_of(report.only("devices/0/history/rows", "kind", kind)) == size);
  CHECK(highest_of(report.at("devices/0/history/total")) >= report.number("devices/0/peak/total_bytes"));
  CHECK(report.number("phases/1/peak_bytes") - report.number("phases/0/peak_bytes") == 256 * MiB);
  CHECK(report.number("phases/2/peak_bytes") - report.number("phases/0/peak_bytes") == 10 * MiB);
}

TEST_CASE("a process that ends by _exit is judged as one that returns", "[history]") {
  const Run run = succeed(steps("repeat=600 { malloc=8M work work } try-malloc=1000G _exit"));
  CHECK(run.report().flag("complete"));
  CHECK(run.report().only("findings", "kind", "steady-growth").text("severity") == "warning");
  CHECK(run.report().where("findings", "kind", "out-of-memory").empty());
}

TEST_CASE("each stack through a library is a holder, with the classes of its methods", "[history]") {
  if (lacks_python()) return;
  const Run run = run_job("fit(Model(24), 8, 4, Optimizer())");
  INFO(run.description);
  const Json report = run.report();
  std::vector<long long> sizes;
  for (const Json& holder : report.where("devices/0/peak/holders", "kind", "tensor"))
    sizes.push_back(holder.number("bytes"));
  REQUIRE(sizes == std::vector{576 * MiB, 192 * MiB, 192 * MiB, 96 * MiB});
  CHECK(report.list("findings").empty());
  for (const Json& stack : report.list("stacks")) {
    if (stack.number("id") == report.where("devices/0/peak/holders", "kind", "tensor")[0].number("stack"))
      CHECK(stack.text("python_frames/2/scope") == "Feed");
  }
}

TEST_CASE("each way of running out has its own cause, and none once it is mended", "[history]") {
  if (lacks_python()) return;
  const std::map<std::string, std::string> jobs{{"spike", R"(model = Model(4)
for step in range(30): model.forward(8 + step % 5 if mended or step != 20 else 1200))"},
                                                {"failed-attempt", R"(def step(mib):
    batch = Tensor(3 * mib)
    return model.forward(mib)
model = Model(8)
try:
    step(600)
except MemoryError:
    if not mended: step(300)
step(300))"},
                                                {"garbage", R"(class Job:
    def __init__(self, mib): self.features, self.owner = Tensor(mib), None if mended else self
def more(sizes):
    for mib in sizes: Job(mib)
more([1] * 2000 + [4000] * 10))"},
                                                {"leak", R"(model, losses = Model(12), []
fit(model, 16, 200)
for batch in range(60): losses.append(0 if model.forward(16) and mended else model.forward(16)))"}};
  for (const auto& [cause, job] : jobs) {
    const Run failing = run_job("mended = False\n" + job), mended = run_job("mended = True\n" + job);
    INFO(failing.description << mended.description);
    const Json event = failing.report().list("devices/0/out_of_memory").back();
    CHECK(event.text("cause") == cause);
    CHECK(Text{event.text("message")} == Containing{"train.py:"});
    CHECK(held_in(event.at("moment")) == event.number("ledger/total_bytes"));
    CHECK(mended.status == 0);
    CHECK(mended.report().list("findings").empty());
  }
}

TEST_CASE("a spike has both figures; and neither a probe nor a second try from scratch is a failed attempt",
          "[history]") {
  const auto last_of = [](const std::string& script) {
    return launch(steps(script)).report().list("devices/0/out_of_memory").back();
  };
  CHECK(last_of("repeat=20 { try-malloc=1G } repeat=20 { try-malloc=256M }").text("cause") == "live-data");
  if (lacks_python()) return;
  const Run spike = run_job("kept = Tensor(8000)\nfor mib in [100] * 10 + [9000]: Tensor(mib)");
  CHECK(spike.times_said("have jumped to 8.8 GiB, from at most 100 MiB") == 1);
  const Run beyond_the_gpu = run_job("for mib in [100] * 10 + [90000]: Tensor(mib)");
  CHECK(beyond_the_gpu.times_said("have jumped to 87.9 GiB, from at most 100 MiB") == 1);
  CHECK(beyond_the_gpu.times_said("CORRAL_OOM=spill") == 0);
  const Run at_once = run_job(R"(def step(mib):
    batch = Tensor(mib)
    return model.forward(mib)
model = Model(8)
try: step(1500)
except MemoryError: step(1400))");
  CHECK(at_once.report().list("devices/0/out_of_memory").back().text("cause") == "failed-attempt");
  for (const std::string usual : {"kept = [Tensor(mib) for mib in [10] * 10 + [4000] * 4]",
                                  "for mib in [100] * 10 + [5000] * 10: kept = None; kept = Tensor(mib)\n"
                                  "more = Tensor(9000), Tensor(4000)"})
    CHECK(run_job(usual).report().text("devices/0/out_of_memory/0/cause") == "live-data");
  const Run again = run_job(R"(model = Model(8)
for mib in 900, 700:
    try: model.forward(mib)
    except MemoryError: pass)");
  CHECK(again.times_said("that an attempt allocated") == 0);
}

TEST_CASE("each long input that is skipped is a spike, until one has fitted", "[history]") {
  if (lacks_python()) return;
  const Run run = run_job(R"(model = Model(8)
for step in range(30):
    try: model.forward(1000 if step % 10 == 9 else 50)
    except MemoryError: import time; time.sleep(1.1))");
  INFO(run.description);
  CHECK(run.times_said("have jumped to 2.9 GiB, from at most 150 MiB") == 3);
  const Run fitted = run_job(R"(model, kept = Model(8), None
for mib in [50] * 9 + [400, 50, 400]:
    model.forward(mib)
    if mib == 400: kept = Tensor(8000))");
  CHECK(fitted.report().list("devices/0/out_of_memory").back().text("cause") == "live-data");
}

TEST_CASE("weights that come through the same helper are no part of a failed attempt", "[history]") {
  if (lacks_python()) return;
  const auto last_of = [](const std::string& attempts) {
    const Run run = run_job(R"(def buffer(mib): return Tensor(mib)
def infer(mib):
    first = buffer(mib)
    second = buffer(mib)
    third = buffer(mib)
weights = buffer(8000)
cache = buffer(3000)
)" + attempts);
    return run.report().list("devices/0/out_of_memory").back();
  };
  CHECK(last_of("for mib in 2200, 1800:\n    try: infer(mib)\n    except MemoryError: pass").text("cause") ==
        "live-data");
  for (const char* attempts :
       {"try: infer(2200)\nexcept MemoryError: infer(1000)",
        "def whole(): infer(2200)\ndef tiled(): infer(1000)\ntry: whole()\nexcept MemoryError: tiled()",
        "errors = []\nfor mib in 2200, 1000:\n    try: infer(mib)\n"
        "    except MemoryError as error: errors.append(error)",
        "def halve(mib):\n    try: infer(mib)\n"
        "    except MemoryError: halve(mib // 2) if mib > 1000 else infer(mib + 2000)\nhalve(2200)"}) {
    INFO(attempts);
    CHECK(Text{last_of(attempts).text("message")} == Containing{"4.3 GiB that an attempt allocated"});
  }
}

TEST_CASE("tensors that wait for the collector are found without a failure, and are no leak", "[history]") {
  if (lacks_python()) return;
  const std::string job = R"(class Job:
    def __init__(self): self.features, self.owner = Tensor(2), self
for job in range(3000):
    Job(), use_scratch()
)";
  const Run run = run_job(job);
  INFO(run.description);
  REQUIRE(run.report().list("findings").size() == 1);
  const Json finding = run.report().only("findings", "kind", "garbage");
  CHECK(finding.number("python_stack/1/line") == 3);
  CHECK(finding.number("bytes") >= 200 * MiB);
  CHECK(run_job(job + "    if job % 60 == 0: gc.collect(1)").report().list("findings").empty());
}

TEST_CASE("much garbage is warned of once, however often the job is looked at", "[history]") {
  if (lacks_python()) return;
  const Run run = run_python(R"(from stand_in import *
import time
class Job:
    def __init__(self): self.features, self.owner = Tensor(12), self
for job in range(5000):
    Job(), use_scratch()
    if job % 500 == 0: time.sleep(0.03))",
                             {{"C10_EXACT", "1"}, {"CORRAL_REPORT_SECONDS", "10ms"}});
  INFO(run.description);
  CHECK(run.times_said("for Python's garbage collector") == 1);
}

TEST_CASE("a buffer that is regrown is a leak, and a sequence's cache is none", "[history]") {
  if (lacks_python()) return;
  const Run gathered = run_job("for batch in range(1, 400): use_scratch(); logits = Tensor(200 * batch)");
  const Json event = gathered.report().at("devices/0/out_of_memory/0");
  CHECK(event.text("cause") == "leak");
  CHECK(Text{event.text("advice")} == Containing{"No setting of an allocator helps"});

  const Run generated = run_job(R"(def generate(tokens):
    cache = [None] * 4
    for token in range(1, tokens):
        for layer in range(4): use_scratch(); cache[layer] = Tensor(token)
generate(200))");
  CHECK(generated.report().list("findings").empty());
}

TEST_CASE("the lines of one function that leak together are one finding", "[history]") {
  if (lacks_python()) return;
  const Run run = run_job(R"(def loss_of():
    batch = Tensor(2)
    return batch, model.forward(1)
model, losses = Model(2), []
for step in range(150): losses.append(loss_of()))");
  const Json leak = run.report().only("findings", "kind", "steady-growth");
  CHECK(leak.number("bytes") == 150 * 10 * MiB);
  CHECK(Text{leak.text("message")} == Containing{"from 2 lines of one function"});
}

TEST_CASE("a line that was given up while it held nothing is named when it leaks", "[history]") {
  if (lacks_python()) return;
  const Run run = run_job(R"(def serve(): return Tensor(1)
Tensor(900)
for requests, cells in (1, 17000), (250, 0):
    kept = [(use_scratch(), serve()) for request in range(requests)]
    if cells: del kept
    for cell in range(cells): exec(compile('Tensor(2)', f'cell{cell}.py', 'exec')))");
  INFO(run.description);
  CHECK(run.report().only("findings", "kind", "steady-growth").text("python_stack/1/function") == "serve");
}

TEST_CASE("a framework's own thread on the process's one GPU gets no note", "[history]") {
  CHECK(findings_in(succeed(steps("set=0 work thread=pt_autograd_0 { get work }")).report()) == none);
  CHECK(findings_in(succeed(steps("set=0 work thread=loader { get work }")).report()) ==
        Strings{"note unset-device 0"});
}

}  // namespace
}  // namespace preload
