// PyTorch, CuPy, JAX and Numba on a real GPU, each with and without the shim.
#include <future>
#include <iostream>
#include <sstream>

#include "tests/gpu/observed.hpp"

namespace {

using support::Containing;
using support::Text;

constexpr std::array allocator_modes{"backend:native", "expandable_segments:True", "backend:cudaMallocAsync"};
constexpr std::array guarded_jobs{"pytorch",        "graphs", "compiled", "compiled_with_graphs", "nccl", "mixture",
                                  "cupy_libraries", "jax",    "numba"};

struct Job {
  std::shared_future<support::Outcome> plain;
  std::shared_future<gpu::Observed> preloaded;
};

/// Most of a job's time goes on importing, so the first that is asked for starts them all.
const Job& job(const char* name) {
  static const auto jobs = [] {
    std::map<std::string, Job> started;
    for (const char* each :
         {"compiled", "pytorch", "pytorch_uncached", "graphs", "nccl", "profiler", "shared_tensors", "cupy_libraries",
          "jax", "numba", "stray_thread", "accounting", "mixture", "compiled_with_graphs"}) {
      const support::Command command{{"python3", support::in_source("tests/gpu/jobs.py"), each}};
      started[each].preloaded = std::async(std::launch::async, gpu::observe, command);
      started[each].plain = std::async(each == std::string("accounting") ? std::launch::deferred : std::launch::async,
                                       support::run, command);
    }
    return started;
  }();
  return jobs.at(name);
}

/// Those that are not compared with a run of their own, also started together.
const gpu::Observed& ledger_job(const char* name) {
  static const auto jobs = [] {
    const std::string file = support::in_source("tests/gpu/jobs.py"),
                      example = support::in_source("examples/finetune.py");
    std::map<std::string, std::shared_future<gpu::Observed>> started;
    const auto start = [&](const char* key, const support::Command& command) {
      started[key] = std::async(std::launch::async, gpu::observe, command);
    };
    for (const char* mode : allocator_modes)
      start(mode, {{"python3", file, "tensors"}, {{"PYTORCH_CUDA_ALLOC_CONF", mode}}});
    start("graph_nodes", {{"python3", file, "graph_nodes"}});
    start("peak_by_line", {{"python3", file, "peak_by_line"}});
    start("over_fraction", {{"python3", file, "over_fraction"}});
    start("leaking", {{"python3", example, "--steps", "40", "--keep-outputs"}});
    return started;
  }();
  return jobs.at(name).get();
}

/// Jobs and planted bugs under the guard, also started together.
const gpu::Observed& guarded_job(const char* name) {
  static const auto jobs = [] {
    std::map<std::string, std::shared_future<gpu::Observed>> started;
    const auto start = [&](const char* file, const char* each) {
      const support::Command command{{"python3", support::in_source(file), each}, {{"CORRAL_GUARD", "on"}}};
      started[each] = std::async(std::launch::async, gpu::observe, command);
    };
    for (const char* each : guarded_jobs) start("tests/gpu/jobs.py", each);
    for (const char* each : {"cublas_output", "torch_shrunk_storage", "torch_kept_pointer"})
      start("tests/gpu/bugs.py", each);
    return started;
  }();
  return jobs.at(name).get();
}

/// Returns the bytes of the entries of one kind.
long check_ledger(const gpu::Observed& observed, const std::string& kind = "") {
  const auto& ledger = observed.report.at("devices").at(0).at("ledger");
  INFO(ledger.dump(1));
  CHECK(ledger.at("measured") == true);
  CHECK(std::abs(ledger.at("unexplained_bytes").get<long>()) <= ledger.at("total_bytes").get<long>() / 50);
  long bytes = 0;
  for (const auto& entry : ledger.at("entries")) bytes += entry.at("kind") == kind ? entry.at("bytes").get<long>() : 0;
  return bytes;
}

bool can_run(const std::string& module) {
  if (!gpu::present()) return false;
  const std::string look = "import importlib.util, sys; sys.exit(not importlib.util.find_spec('" + module + "'))";
  if (support::run({{"python3", "-c", look}}).status == 0) return true;
  support::skip("python3 has no " + module);
  return false;
}

const gpu::Observed& check_unchanged(const char* name) {
  const support::Outcome& plain = job(name).plain.get();
  const gpu::Observed& preloaded = job(name).preloaded.get();
  INFO(plain.err << "\nunder corral:\n" << preloaded.outcome.err);
  REQUIRE(plain.status == 0);
  REQUIRE(preloaded.outcome.status == 0);
  CHECK(!plain.out.empty());
  CHECK(preloaded.outcome.out == plain.out);
  CHECK(preloaded.report.at("complete") == true);
  CHECK(preloaded.calls("cudaMalloc") > 0);
  check_ledger(preloaded);
  for (const auto& finding : preloaded.report.at("findings")) {
    INFO(finding.dump(1));
    CHECK(finding.at("severity") == "note");
    CHECK(finding.at("kind") != "steady-growth");
    if (finding.at("kind") != "live-at-exit") std::cout << name << ": " << finding.at("message") << '\n';
  }
  return preloaded;
}

int hits(const gpu::Observed& observed) { return observed.report.at("devices").at(0).at("health").at("hits"); }

}  // namespace

TEST_CASE("PyTorch trains the same, with DataLoader workers and pinned memory") {
  if (can_run("torch")) CHECK(check_unchanged("pytorch").calls("cudaMallocHost") > 0);
}

TEST_CASE("PyTorch trains the same from the pool, with its own cache off") {
  if (can_run("torch")) CHECK(hits(check_unchanged("pytorch_uncached")) > 50);
}

TEST_CASE("PyTorch trains the same in a CUDA graph") {
  if (can_run("torch")) check_unchanged("graphs");
}

TEST_CASE("PyTorch trains the same under torch.compile") {
  if (can_run("triton")) check_unchanged("compiled");
}

TEST_CASE("PyTorch trains the same in a one-rank NCCL group") {
  if (can_run("torch")) check_unchanged("nccl");
}

TEST_CASE("PyTorch's profiler still sees kernels") {
  if (can_run("torch")) CHECK(Text{check_unchanged("profiler").outcome.out} == Containing{"saw kernels: True"});
}

TEST_CASE("Tensors shared through torch.multiprocessing arrive right from inside a chunk") {
  if (!can_run("torch")) return;
  const auto& stats = check_unchanged("shared_tensors").report.at("devices").at(0).at("stats");
  CHECK(stats.at("inactive_split_bytes").at("large_pool").at("peak") > 0);
}

TEST_CASE("cuBLAS, cuFFT and cuSOLVER give CuPy the same results") {
  if (can_run("cupy")) CHECK(hits(check_unchanged("cupy_libraries")) > 10);
}

TEST_CASE("JAX gives the same results") {
  if (can_run("jax")) check_unchanged("jax");
}

TEST_CASE("Numba gives the same results") {
  if (can_run("numba")) check_unchanged("numba");
}

TEST_CASE("Frameworks with their own caches on take within 8 MiB of what they ask for") {
  for (const auto& [module, name] : {std::pair{"torch", "pytorch"}, {"torch", "graphs"}, {"jax", "jax"}}) {
    if (!can_run(module)) return;
    const auto& stats = job(name).preloaded.get().report.at("devices").at(0).at("stats");
    const auto peak = [&](const char* statistic) { return stats.at(statistic).at("all").at("peak").get<long>(); };
    CHECK(peak("reserved_bytes") - peak("allocated_bytes") <= 8 << 20);
    CHECK(stats.at("trappable_bytes").at("peak") == 0);
  }
}

TEST_CASE("A Python thread that sets no device gets a note with its Python line") {
  if (!can_run("torch")) return;
  const gpu::Observed& observed = check_unchanged("stray_thread");
  const auto& finding = observed.report.at("findings").at(0);
  CHECK(finding.at("kind") == "unset-device");
  const auto& frame = finding.at("python_stack").at(0);
  CHECK(frame.at("function") == "load_batch");
  CHECK(frame.at("file") == support::in_source("tests/gpu/jobs.py"));
  CHECK(Text{observed.outcome.out} == Containing{"at line " + frame.at("line").dump() + '\n'});
}

TEST_CASE("Requested bytes are PyTorch's reserved bytes and what its libraries took") {
  if (!can_run("torch")) return;
  const support::Outcome& outcome = job("accounting").preloaded.get().outcome;
  INFO(outcome.err);
  REQUIRE(outcome.status == 0);
  std::cout << "PyTorch's reserved and corral's requested bytes:\n" << outcome.out;

  std::istringstream lines(outcome.out);
  std::array<long, 3> reserved{}, others{};
  for (std::size_t moment = 0; moment < reserved.size(); ++moment) {
    lines >> reserved[moment] >> others[moment];
    others[moment] -= reserved[moment];
  }
  CHECK(reserved[0] > 0);
  CHECK(others[0] == 0);
  CHECK(others[1] >= 0);
  CHECK(reserved[2] < reserved[1]);
  CHECK(others[2] == others[1]);
}

TEST_CASE("The ledger's tensors are PyTorch's own figure, with each of its allocators") {
  if (!can_run("torch")) return;
  for (const char* mode : allocator_modes) {
    const gpu::Observed& observed = ledger_job(mode);
    INFO(mode << observed.outcome.err);
    CHECK(check_ledger(observed, "tensor") == std::stol(observed.outcome.out));
  }
}

TEST_CASE("The largest lines at the peak have what PyTorch's own memory history gives them") {
  if (!can_run("torch")) return;
  const gpu::Observed& observed = ledger_job("peak_by_line");
  INFO(observed.outcome.err);
  std::map<long, std::string> line_of;
  for (const auto& stack : observed.report.at("stacks")) {
    if (const auto& frames = stack.at("python_frames"); !frames.empty())
      line_of[stack.at("id")] = frames[0].at("file").get<std::string>() + ':' + frames[0].at("line").dump();
  }
  std::map<std::string, long> held;
  for (const auto& holder : observed.report.at("devices").at(0).at("peak").at("holders"))
    held[line_of[holder.at("stack")]] += holder.at("kind") == "tensor" ? holder.at("bytes").get<long>() : 0;

  std::istringstream printed(observed.outcome.out);
  int lines = 0;
  for (std::pair<long, std::string> own; printed >> own.first >> own.second; ++lines) {
    INFO(own.second << ": " << held[own.second] << " against " << own.first);
    CHECK(std::abs(held[own.second] - own.first) <= own.first / 50);
  }
  CHECK(lines == 10);
}

TEST_CASE("A list of tensors is named by the line that made them") {
  if (!can_run("torch")) return;
  const auto& findings = ledger_job("leaking").report.at("findings");
  const auto is_leak = [](const auto& finding) { return finding.at("kind") == "steady-growth"; };
  REQUIRE(std::count_if(findings.begin(), findings.end(), is_leak) == 1);
  const auto& leak = *std::find_if(findings.begin(), findings.end(), is_leak);
  CHECK(leak.at("trend").at("bytes_per_round") == 32 << 20);
  std::istringstream lines(support::read_text(leak.at("python_stack").at(0).at("file")));
  std::string line;
  for (int number = leak.at("python_stack").at(0).at("line"); number > 0; --number) std::getline(lines, line);
  CHECK(Text{line} == Containing{"errors = "});
}

TEST_CASE("A tensor that PyTorch's own limit refuses has that for its cause") {
  if (!can_run("torch")) return;
  const auto& report = ledger_job("over_fraction").report;
  CHECK(report.at("findings").at(0).at("kind") == "out-of-memory");
  CHECK(report.at("devices").at(0).at("out_of_memory").at(0).at("cause") == "limit");
}

TEST_CASE("What a graph's own allocation nodes take is in the ledger until it is trimmed") {
  if (!can_run("cuda.bindings")) return;
  const gpu::Observed& observed = ledger_job("graph_nodes");
  INFO(observed.outcome.err);
  REQUIRE(observed.outcome.status == 0);
  CHECK(check_ledger(observed, "graph") < 32 << 20);
  const auto& ledger = observed.report.at("devices").at(0).at("ledger");
  CHECK(ledger.at("peak_total_bytes").get<long>() - ledger.at("total_bytes").get<long>() >= 256 << 20);
}

TEST_CASE("Under the guard, frameworks give the same results and no finding", "[guard]") {
  if (!can_run("torch") || !can_run("cupy") || !can_run("jax") || !can_run("numba")) return;
  for (const char* name : guarded_jobs) {
    const gpu::Observed& guarded = guarded_job(name);
    INFO(name << ": " << guarded.outcome.err);
    CHECK(guarded.outcome.status == 0);
    CHECK(guarded.outcome.out == job(name).plain.get().out);
    CHECK(guarded.report.at("devices").at(0).at("guard").at("guarded") > 0);
    for (const auto& finding : guarded.report.at("findings")) CHECK(finding.at("severity") == "note");
    check_ledger(guarded);
  }
  CHECK(Text{guarded_job("jax").outcome.err} == Containing{"XLA_PYTHON_CLIENT_ALLOCATOR=platform"});
}

TEST_CASE("The guard names the Python line of a bad access in cuBLAS, in PyTorch and through a kept pointer",
          "[guard]") {
  if (!can_run("torch") || !can_run("cupy")) return;
  for (const auto& [name, kind] : {std::pair{"cublas_output", "out-of-bounds"},
                                   {"torch_shrunk_storage", "out-of-bounds"},
                                   {"torch_kept_pointer", "use-after-free"}}) {
    INFO(guarded_job(name).outcome.err);
    const auto& finding = guarded_job(name).report.at("findings").at(0);
    CHECK(finding.at("kind") == kind);
    CHECK(Text{finding.at("access").at("launches").at(0).at("launched_at")} == Containing{name});
  }
}

TEST_CASE("A job that is a tenth over gives the same results under spill") {
  if (!can_run("torch") || !can_run("cupy")) return;
  const auto [name, mode] =
      GENERATE(std::pair{"wide_network", "backend:native"}, std::pair{"wide_network", "expandable_segments:True"},
               std::pair{"wide_network_with_nccl", "backend:native"}, std::pair{"many_grids", "backend:native"});
  support::Command command{{"python3", support::in_source("tests/gpu/overflowing.py"), name},
                           {{"PYTORCH_CUDA_ALLOC_CONF", mode}}};
  const gpu::Observed alone = gpu::observe(command);
  long long needed = 0;
  for (const auto& holder : alone.report.at("devices").at(0).at("peak").at("holders"))
    needed += holder.at("kind").get<std::string>().ends_with("cache") ? 0 : holder.at("bytes").get<long long>();
  command.environment.insert({{"CORRAL_OOM", "spill"}, {"CORRAL_GPU_SIZE", std::to_string(needed / 11 * 10)}});
  const gpu::Observed spilled = gpu::observe(command);
  INFO(name << ' ' << mode << alone.outcome.err << spilled.outcome.err);
  REQUIRE(spilled.outcome.status == 0);
  CHECK(spilled.outcome.out == alone.outcome.out);
  CHECK(spilled.report.at("devices").at(0).at("spill").at("peak_bytes") >= needed / 11);
}

// These are last, since they fill the GPU.
TEST_CASE("A library gets the memory that another keeps unused") {
  if (!can_run("torch") || !can_run("cupy")) return;
  for (const char* name : {"starved_libraries", "starved_on_a_thread", "starved_pytorch"}) {
    const gpu::Observed observed = gpu::observe({{"python3", support::in_source("tests/gpu/overflowing.py"), name}});
    INFO(name << observed.outcome.err);
    REQUIRE(observed.outcome.status == 0);
    const auto& findings = observed.report.at("findings");
    CHECK(std::any_of(findings.begin(), findings.end(), [](const auto& each) { return each.at("kind") == "rescue"; }));
  }
}

TEST_CASE("A library that fails beside PyTorch's unused cache is named, with what emptying the cache gives back") {
  if (!can_run("torch") || !can_run("cupy")) return;
  for (const char* mode : {"backend:native", "expandable_segments:True"}) {
    const gpu::Observed observed = gpu::observe({{"python3", support::in_source("tests/gpu/jobs.py"), "starved"},
                                                 {{"PYTORCH_CUDA_ALLOC_CONF", mode}, {"CORRAL_OOM", "fail"}}});
    INFO(mode << observed.outcome.err);
    REQUIRE(observed.outcome.status == 0);
    const auto& event = observed.report.at("devices").at(0).at("out_of_memory").at(0);
    CHECK(event.at("cause") == "starved");
    CHECK(event.at("library") == "CuPy");
    CHECK(event.at("releasable") == std::stol(observed.outcome.out));
  }
}
