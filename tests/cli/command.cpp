#include "tests/cli/command.hpp"

#include "report/json.hpp"

namespace cli_test {
namespace {

using namespace std::chrono_literals;
using corral::pool::BlockState;

corral::report::Device sample_device(int ordinal, const char* activity) {
  return {.ordinal = ordinal,
          .uuid = "GPU-0000000" + std::to_string(ordinal) + "-aaaa-bbbb",
          .name = "Sample GPU",
          .total_bytes = 16 * corral::GiB,
          .contexts = {{.id = ordinal, .primary = true, .activity = activity}}};
}

/// One chunk with one live block. Another block, and another chunk, have come and gone.
void add_sample_memory(corral::report::Device& device, int tid) {
  constexpr corral::Address chunk = 0x7f0000000000;
  const auto thread = static_cast<std::uint32_t>(tid);
  device.stats.requested_bytes.all = {.current = 3 * MiB, .peak = 9 * MiB, .allocated = 109 * MiB};
  device.stats.allocated_bytes.all = device.stats.requested_bytes.all;
  device.stats.reserved_bytes.all = {.current = 64 * MiB, .peak = 164 * MiB, .allocated = 164 * MiB};
  device.stats.allocation.all = {.current = 1, .peak = 2, .allocated = 3};
  device.health = {.verdict = "healthy", .summary = "The pool is healthy."};
  device.holders = {{tid, "main", 1, 1, 3 * MiB}};
  device.peak_holders = {{tid, "main", 1, 2, 9 * MiB}};
  device.timeline = {{1s, 9 * MiB, 164 * MiB, 3 * MiB, 64 * MiB}};
  device.recent_calls = {{1000ms, 2 * chunk, 100 * MiB, {thread}, true},
                         {1001ms, chunk + 4 * MiB, 6 * MiB, {thread}, false},
                         {1002ms, chunk + 4 * MiB, 6 * MiB, {thread}, true}};
  device.chunks = {{.address = chunk,
                    .size = 64 * MiB,
                    .blocks = {{chunk, 4 * MiB, 3 * MiB, BlockState::live, {thread, 1}}, {chunk + 4 * MiB, 60 * MiB}}}};
}

corral::report::Finding sample_stray(int tid) {
  return {.kind = "unset-device",
          .severity = corral::report::Severity::error,
          .culprit = {.tid = tid, .thread_name = "prefetch", .call = "cudaEventCreate"},
          .message = "thread \"prefetch\" used GPU 0, but never chose a device.",
          .context = corral::report::StrayContext{.made_here = true, .bytes = 523 * MiB, .measured = true},
          .stack = {{.function = "Timer::init()", .file = "/src/timer.cpp", .line = 41}}};
}

}  // namespace

std::string corral_path() { return support::in_build("cli/corral"); }
std::string trainer_path() { return support::in_build("tests/cli/trainer"); }

Outcome Workspace::run(const Strings& arguments, const support::Environment& environment) const {
  return support::run(
      {.arguments = arguments, .environment = environment, .directory = path(), .patience_seconds = 1500});
}

Outcome Workspace::corral(Strings arguments, const support::Environment& environment) const {
  arguments.insert(arguments.begin(), corral_path());
  return run(arguments, environment);
}

Outcome Workspace::shell(const std::string& script, support::Environment environment) const {
  environment.insert({{"CORRAL", corral_path()}, {"TRAINER", trainer_path()}});
  return run({"bash", "-c", script}, environment);
}

std::string Workspace::save(const std::string& name, const Report& report) const {
  return write(name, corral::report::to_json(report));
}

std::string Workspace::read(const std::string& name) const { return support::read_text(path() + '/' + name); }

bool Workspace::sees_end_of(const std::string& pid_file) const {
  const std::string script = R"(read -r pid < "$FILE" || exit
      for _ in {1..3000}; do grep -q 'State:.[^Z]' /proc/$pid/status || exit 0; sleep 0.01; done
      kill -KILL $pid; exit 1)";
  return shell(script, {{"FILE", pid_file}}).status == 0;
}

bool lacks(const std::string& program) {
  if (support::on_path(program)) return false;
  support::skip(program + " is not installed");
  return true;
}

bool cannot_preload_into_other_programs() {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  support::skip("a sanitized library cannot be loaded into other programs");
  return true;
#else
  return false;
#endif
}

Report sample_report(int rank, bool strays) {
  const int pid = 4000 + 10 * rank;
  Report report{
      .complete = true,
      .process =
          {.pid = pid, .command = "./train", .host = "node7", .rank = rank, .run = "r", .started = 1e9, .elapsed = 2s},
      .config = {{"CORRAL_FREE", "sync"}},
      .devices = {sample_device(rank, "work")},
      .threads = {{.tid = pid, .name = "main", .main = true, .calls = {{rank, "cudaMalloc", true, 3, 109 * MiB}}}},
      .host_memory = {.peak_resident = 700 * MiB},
      .stacks = {{1, {{"load()", "/src/model.cpp", 7}, {"main", "/src/main.cpp", 3}}}}};
  add_sample_memory(report.devices[0], pid);
  if (strays) {
    report.devices.push_back(sample_device(0, "none"));
    report.threads.push_back({.tid = pid + 1, .name = "prefetch", .calls = {{0, "cudaEventCreate", false, 1}}});
    report.findings.push_back(sample_stray(pid + 1));
  }
  return report;
}

Report with_ledger(Report report, corral::Bytes tensors, bool measured) {
  report.devices[0].ledger = {.total_bytes = 1502 * MiB,
                              .measured = measured,
                              .unexplained_bytes = 2 * MiB,
                              .peak_total_bytes = tensors + 600 * MiB,
                              .unseen = {"<CuPy>"},
                              .entries = {{"tensor", "PyTorch", 100 * MiB, tensors, tensors},
                                          {"framework-cache", "PyTorch", 900 * MiB, 100 * MiB, 900 * MiB},
                                          {"context", "PyTorch", 500 * MiB, 500 * MiB, 500 * MiB}}};
  report.devices[0].sites = {{"tensor", "PyTorch", 1, 1, 100 * MiB, 9, tensors}};
  return report;
}

std::string trace_of(const std::string& lines) {
  return "# corral-trace 1 {\"pid\": 1, \"host\": \"h\", \"run\": \"r\"}\ntime_ns,tid,device,call,address,bytes\n" +
         lines;
}

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  for (std::size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size()) {
    text.replace(at, from.size(), to);
  }
  return text;
}

}  // namespace cli_test
