// PyTorch's tensors, through a stand-in for its allocator. tests/gpu has the same with PyTorch itself.

#include "tests/preload/stand_in.hpp"

namespace preload {
namespace {

const char* const training = R"(from stand_in import *
def load(): return [Tensor(8) for layer in range(20)]
def forward(): return Tensor(2)
def score(): return Tensor(1)
def train():
    model, scores = load(), []
    for step in range(120):
        forward()
        scores.append(score())
    return model
model = train()
worker = threading.Thread(target=lambda: model.append(Tensor(4)))
worker.start(), worker.join()
print("profiled:", library.profiled())
)";

TEST_CASE("PyTorch's segments are split into tensors and cache, and its profiler still hears of each", "[tensors]") {
  if (lacks_python()) return;
  for (const char* stacks : {"sampled", "off"}) {
    const Run run = run_python(training, {{"CORRAL_STACKS", stacks}});
    INFO(run.description);
    const Json ledger = run.report().at("devices/0/ledger");
    CHECK(run.numbers("profiled").at(0) == 21 + 4 * 120);
    CHECK(entry_of(ledger, "tensor") == 164 * MiB);
    CHECK(entry_of(ledger, "tensor", "peak_bytes") == 281 * MiB);
    CHECK(entry_of(ledger, stacks == std::string("off") ? "cudaMalloc" : "framework-cache") == (9 * 64 - 164) * MiB);
    CHECK(ledger.number("unexplained_bytes") == 0);
    CHECK(ledger.list("unseen").empty());
  }
}

const char* const long_loop = R"(from stand_in import *
def churn(count):
    for _ in range(count): Tensor(1)
weights = Tensor(4096)
[Tensor(1) for _ in range(5)]
churn(70000)
)";

TEST_CASE("small tensors that are not sampled count in every total", "[tensors]") {
  if (lacks_python()) return;
  const std::string stacks = GENERATE("sampled", "all");
  const Run run = run_python(long_loop + std::string("kept = [Tensor(1) for _ in range(4)]\nTensor(100)"),
                             {{"CORRAL_STACKS", stacks}, {"C10_CACHES", "1"}});
  INFO(run.description);
  const Json device = run.report().at("devices/0");
  CHECK(entry_of(device.at("ledger"), "tensor") == 4100 * MiB);
  CHECK(entry_of(device.at("ledger"), "tensor", "count") == 5);
  CHECK(entry_of(device.at("ledger"), "tensor", "peak_bytes") == 4200 * MiB);
  std::vector<Json> four = device.where("peak/holders", "kind", "tensor");
  std::erase_if(four, [](const Json& holder) { return holder.number("count") != 4; });
  REQUIRE(four.size() == 1);
  CHECK(four[0].number("bytes") == 4 * MiB);
  std::vector<Json> stack = run.report().list("stacks");
  std::erase_if(stack, [&](const Json& each) { return each.number("id") != four[0].number("stack"); });
  CHECK(stack.at(0).list("python_frames").empty() == (stacks == "sampled"));
}

TEST_CASE("a small leak that begins while tensors are not sampled is found with its line", "[tensors]") {
  if (lacks_python()) return;
  const Run run = run_python(long_loop + std::string(R"(def score(): return Tensor(1)
len([Tensor(1) for _ in range(3000)]), churn(70000)
kept = [(churn(1000), score()) for _ in range(200)])"),
                             {{"C10_CACHES", "1"}});
  INFO(run.description);
  const Json leak = run.report().only("findings", "kind", "steady-growth");
  CHECK(leak.text("python_stack/1/function") == "score");
  CHECK(leak.number("count") == 200 - 4);
  CHECK(entry_of(run.report().at("devices/0/ledger"), "tensor") == (4096 + 200) * MiB);
}

const char* const small_tensors = R"(from stand_in import *
import collections
def small(size):
    tensor = Tensor.__new__(Tensor)
    tensor.size, tensor.delete = ctypes.c_long(size), library.tensor_delete
    tensor.block = ctypes.c_void_p(library.tensor_new(tensor.size))
    return tensor
def churn(count): return [small(512) and None for _ in range(count)]
weights, pile = Tensor(4096), len([small(1024 + index % 5 * 512) for index in range(15000)])
churn(70000)
)";

TEST_CASE("a buffer of small tensors that fills late in a long job is no leak", "[tensors]") {
  if (lacks_python()) return;
  const std::string steps = GENERATE("1000", "1500", "6000");
  const Run run = run_python(small_tensors + ("steps = " + steps) + R"(
ring = collections.deque(maxlen=2000)
for step in range(2000 + steps): ring.append(small(1024)), churn(40 if step >= 2000 else 0))",
                             {{"C10_CACHES", "1"}});
  INFO(run.description);
  CHECK(run.report().where("findings", "kind", "steady-growth").empty());
}

TEST_CASE("nor is a buffer whose unsampled tensors are replaced by recorded ones", "[tensors]") {
  if (lacks_python()) return;
  const Run run = run_python(small_tensors + std::string(R"(ring = collections.deque(maxlen=50)
for step in range(250):
    if step == 200: more = Tensor(1024)
    ring.append(small(1024 + step % 5 * 512)), churn(300))"),
                             {{"C10_CACHES", "1"}});
  INFO(run.description);
  CHECK(run.report().where("findings", "kind", "steady-growth").empty());
}

TEST_CASE("a leak of large tensors is found where all other work is with unsampled ones", "[tensors]") {
  if (lacks_python()) return;
  const Run run = run_python(long_loop + std::string("kept = [(churn(500), Tensor(8)) for _ in range(100)]"),
                             {{"C10_CACHES", "1"}, {"CORRAL_REPORT_SECONDS", "60"}});
  INFO(run.description);
  CHECK(run.report().only("findings", "kind", "steady-growth").number("bytes") == 800 * MiB);
}

TEST_CASE("a list of tensors is blamed on the line that made them, and not on one that made the cache grow",
          "[tensors]") {
  if (lacks_python()) return;
  const Run run = run_python(training);
  INFO(run.description);
  const Json leak = run.report().only("findings", "kind", "steady-growth");
  CHECK(leak.text("severity") == "note");  // The list was freed, as one of results would be.
  CHECK(leak.number("bytes") == 120 * MiB);
  CHECK(leak.text("python_stack/1/function") == "score");
  CHECK(leak.number("python_stack/2/line") == 9);
  const Json largest = run.report().where("devices/0/sites", "kind", "tensor").at(0);
  CHECK(largest.number("bytes") == 160 * MiB);
  CHECK(Text{functions_in(run.report(), largest.number("stack"))} == Containing{"load"});
}

TEST_CASE("whether the cache is on is learnt from what PyTorch does", "[tensors]") {
  if (lacks_python()) return;
  const Run run = run_python(R"(from stand_in import *
import os
cached = [Tensor(64)]
os.environ["PYTORCH_NO_CUDA_MEMORY_CACHING"] = "1"
alone = [Tensor(2) for _ in range(10)]
del os.environ["PYTORCH_NO_CUDA_MEMORY_CACHING"]
cached += [Tensor(8), Tensor(64)]
os._exit(0))",
                             {{"PYTORCH_NO_CUDA_MEMORY_CACHING", "ignored"}});
  INFO(run.description);
  const Json ledger = run.report().at("devices/0/ledger");
  CHECK(entry_of(ledger, "tensor") == 136 * MiB);
  CHECK(entry_of(ledger, "cudaMalloc") == 18 * MiB);
  CHECK(entry_of(ledger, "framework-cache") == (56 + 2) * MiB);  // The first without a block looks like a segment.
}

TEST_CASE("each of a notebook's cells has its own tensors", "[tensors]") {
  if (lacks_python()) return;
  const Run run = run_python(
      "from stand_in import *\nkept = []\n"
      "for cell in range(6): exec(compile('kept.append(Tensor(1))', f'cell{cell}.py', 'exec'))");
  CHECK(run.report().where("devices/0/sites", "kind", "tensor").size() == 6);
}

TEST_CASE("where PyTorch tells nothing, its inside is said to be unseen, and no line is blamed", "[tensors]") {
  if (lacks_python()) return;
  const Run run =
      run_python("from stand_in import *\nfor step in range(200): Tensor(64), use_scratch()", {{"C10_SILENT", "1"}});
  INFO(run.description);
  const Json report = run.report();
  CHECK(report.text("devices/0/ledger/unseen/0") == "PyTorch");
  CHECK(entry_of(report.at("devices/0/ledger"), "tensor") == 0);
  CHECK(functions_in(report, report.number("devices/0/holders/0/stack")) == "PyTorch's own pool ");
  const Json leak = report.only("findings", "kind", "steady-growth");
  CHECK(leak.list("python_stack").empty());
  CHECK(Text{leak.text("advice")} == Containing{"does not see inside PyTorch"});
}

TEST_CASE("a cache in pieces is told from tensors that fill the GPU", "[tensors]") {
  if (lacks_python()) return;
  const std::map<std::string, std::string> scripts{{"framework-cache", "for step in range(20): Tensor(1024)"},
                                                   {"live-data", "kept = [Tensor(4096) for layer in range(4)]"}};
  for (const auto& [cause, script] : scripts) {
    const Run run = run_python("from stand_in import *\n" + script);
    INFO(run.description);
    CHECK(run.report().list("devices/0/out_of_memory").size() == 1);
    CHECK(run.report().text("devices/0/out_of_memory/0/cause") == cause);
    CHECK(run.report().only("findings", "kind", "out-of-memory").number("python_stack/1/line") == 2);
  }
}

TEST_CASE("where another caller fails beside segments that hold no tensor, the advice is to empty the cache",
          "[tensors]") {
  if (lacks_python()) return;
  const Run run = run_python(
      "from stand_in import *\nkept = Tensor(4096)\nfor step in range(11): Tensor(1024)\n"
      "ctypes.CDLL('libcudart.so.13').cudaMalloc(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(2 << 30))",
      {{"CORRAL_OOM", "fail"}});
  INFO(run.description);
  const Json event = run.report().at("devices/0/out_of_memory/0");
  CHECK(event.text("cause") == "starved");
  CHECK(event.number("releasable") == 11 * GiB);
  CHECK(Text{event.text("advice")} == Containing{"torch.cuda.empty_cache()"});
}

TEST_CASE("a failure that PyTorch will not try again is reported", "[tensors]") {
  if (lacks_python()) return;
  const Run run =
      run_python("from stand_in import *\nkept = Tensor(1024)\nlibrary.tensor_in_order(ctypes.c_long(15 << 30))");
  CHECK(run.report().text("devices/0/out_of_memory/0/call") == "cudaMallocAsync");
}

TEST_CASE("threads that fail faster than that can be judged each get over it", "[tensors]") {
  if (lacks_python()) return;
  const Run run = run_python(R"(from stand_in import *
kept = Tensor(1024)
def probe():
    for step in range(100): library.tensor_new(ctypes.c_long(15 << 30)), library.tensor_new(ctypes.c_long(1 << 20))
workers = [threading.Thread(target=probe) for index in range(8)]
for worker in workers: worker.start()
for worker in workers: worker.join()
raise SystemExit(1))");
  CHECK(!run.report().list("devices/0/out_of_memory").empty());
  CHECK(run.report().where("findings", "kind", "out-of-memory").empty());
}

TEST_CASE("advice on a cache in pieces names the variable that is in force, with its options", "[tensors]") {
  if (lacks_python()) return;
  const auto advice = [](const Environment& environment) {
    return run_python("from stand_in import *\nfor step in range(20): Tensor(1024)", environment)
        .report()
        .text("devices/0/out_of_memory/0/advice");
  };
  CHECK(advice({}) == "Set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True.");
  CHECK(advice({{"PYTORCH_ALLOC_CONF", "a:1"}}) == "Set PYTORCH_ALLOC_CONF=a:1,expandable_segments:True.");
  CHECK(advice({{"PYTORCH_ALLOC_CONF", "a:1"}, {"PYTORCH_CUDA_ALLOC_CONF", "b:2"}}) ==
        "Set PYTORCH_CUDA_ALLOC_CONF=b:2,expandable_segments:True.");
  CHECK(advice({{"PYTORCH_ALLOC_CONF", "expandable_segments:True"}}).starts_with("Look for"));
}

TEST_CASE("the guard says that it covers no tensor of the cudaMallocAsync back end", "[tensors]") {
  if (lacks_python()) return;
  const Run run = run_python("from stand_in import *\nlibrary.tensor_in_order(ctypes.c_long(4 << 20))",
                             {{"CORRAL_GUARD", "on"}, {"PYTORCH_ALLOC_CONF", "backend:cudaMallocAsync,a:1"}});
  CHECK(run.times_said("covers none of them. Set PYTORCH_ALLOC_CONF=a:1,backend:native.") == 1);
  CHECK(Text{run.report().text("devices/0/health/summary")} ==
        Containing{"did not cover up to 4 MiB from cudaMallocAsync"});
}

}  // namespace
}  // namespace preload
