// Every way to the driver leads through corral, and every call is counted for its thread and device.

#include <algorithm>
#include <filesystem>

#include "tests/preload/launch.hpp"

namespace preload {
namespace {

/// A thread's calls, each as "cudaMalloc on 1, chosen: 2 for 3000", sorted. A free's bytes are left out.
Strings calls_of(const Json& thread) {
  Strings calls;
  for (const Json& call : thread.list("calls")) {
    const std::string name = call.text("call");
    calls.push_back(name + " on " + std::to_string(call.number("device")) +
                    (call.flag("chosen") ? ", chosen: " : ", default: ") + std::to_string(call.number("count")) +
                    (name == "cudaMalloc" ? " for " + std::to_string(call.number("bytes")) : ""));
  }
  std::sort(calls.begin(), calls.end());
  return calls;
}

TEST_CASE("allocations are pooled through either runtime and through each door to the driver", "[attribution][gpu]") {
  if (skipped_without_gpu()) return;
  for (const Run& run : launch_all({
           steps("repeat=10 { malloc=4M free }", {}, "static"),
           steps("repeat=10 { malloc=4M free }", {}, "shared"),
           steps("create-context repeat=10 { door=link }"),
           steps("create-context repeat=10 { door=dlsym }"),
           steps("create-context repeat=10 { door=proc-address }"),
       })) {
    INFO(run.description);
    CHECK(run.status == 0);
    CHECK(run.err == nothing);
    const Json report = run.report();
    CHECK(report.flag("complete"));
    CHECK(count_of(report, "cudaMalloc") == 10);
    CHECK(count_of(report, "cudaFree") == 10);
    CHECK(report.number("devices/0/health/hits") == 7);
    CHECK(report.number("devices/0/stats/requested_bytes/all/allocated") == 40 * MiB);
    CHECK(report.number("devices/0/stats/requested_bytes/all/peak") == 4 * MiB);
    CHECK(report.number("devices/0/stats/requested_bytes/all/current") == 0);
    CHECK(Text{report.text("devices/0/uuid")} == Containing{"GPU-"});
  }
}

TEST_CASE("calls are counted by thread, by device and by whether the device was chosen", "[attribution]") {
  const std::string script =
      "set=1 malloc=1000 malloc=2000 free event destroy-event "
      "thread=loader { tid malloc=500 event set=1 malloc=700 free } set=0 malloc=1 free";
  for (const char* pool : {"on", "off"}) {
    const Run run = succeed(steps(script, {{"CORRAL_POOL", pool}}));
    INFO(run.description);
    const Json loader = run.report().only("threads", "name", "loader");
    CHECK(loader.number("tid") == run.numbers("tid").at(0));
    CHECK(loader.flag("exited"));
    CHECK(calls_of(loader) == Strings{"cudaEventCreate on 0, default: 1", "cudaFree on 1, chosen: 1",
                                      "cudaMalloc on 0, default: 1 for 500", "cudaMalloc on 1, chosen: 1 for 700"});
    const Json main = run.report().only("threads", "name", "scenarios-sim-s");
    CHECK(main.flag("main"));
    CHECK(main.number("tid") == run.pid);
    CHECK(calls_of(main) == Strings{"cudaEventCreate on 1, chosen: 1", "cudaEventDestroy on 1, chosen: 1",
                                    "cudaFree on 0, chosen: 1", "cudaFree on 1, chosen: 1",
                                    "cudaMalloc on 0, chosen: 1 for 1", "cudaMalloc on 1, chosen: 2 for 3000"});
  }
}

TEST_CASE("no count is lost when threads run at once", "[attribution]") {
  const Json report = succeed(steps("thread=8 { set=1 repeat=500 { malloc=1K free event destroy-event } }")).report();
  for (const char* call : {"cudaMalloc", "cudaFree", "cudaEventCreate", "cudaEventDestroy"}) {
    CHECK(count_of(report, call) == 4000);
  }
}

TEST_CASE("the other kinds of memory are recorded too, and pitched memory is pooled", "[attribution][gpu]") {
  if (skipped_without_gpu()) return;
  const Json report =
      succeed(steps("repeat=3 { pitched=1000 free } pitched=1000 pinned=1M managed=2M malloc-async=4M")).report();
  CHECK(report.number("devices/0/health/hits") == 1);
  CHECK(count_of(report, "cudaMallocManaged") == 1);
  CHECK(count_of(report, "cudaMallocAsync") == 1);
  CHECK(report.number("host_memory/pinned") == MiB);
  long long outside = 0;
  for (const Json& kind : report.list("devices/0/outside_pool")) outside += kind.number("bytes");
  CHECK(outside == 7 * MiB);
}

TEST_CASE("a report names the GPU behind an ordinal", "[attribution]") {
  const Json all = succeed(steps("set=1 work")).report();
  const Json one = succeed(steps("work", {{"CUDA_VISIBLE_DEVICES", "1"}})).report();
  CHECK(one.number("devices/0/ordinal") == 0);
  const Json same = all.only("devices", "uuid", one.text("devices/0/uuid"));
  CHECK(same.number("ordinal") == 1);
  CHECK(same.text("pci_id") == one.text("devices/0/pci_id"));
  CHECK(same.text("pci_id") != nothing);
}

TEST_CASE("a MIG instance has the UUID that nvidia-smi gives it", "[attribution]") {
  CHECK(succeed(steps("work", {{"CUDA_SIM_MIG", "1"}})).report().text("devices/0/uuid").starts_with("MIG-"));
}

TEST_CASE("ranks are read from each launcher's variables", "[attribution]") {
  for (const auto& [rank, local] : {std::pair{"FLUX_TASK_RANK", "FLUX_TASK_LOCAL_ID"},
                                    {"PALS_RANKID", "PALS_LOCAL_RANKID"},
                                    {"JSM_NAMESPACE_RANK", "JSM_NAMESPACE_LOCAL_RANK"},
                                    {"SLURM_PROCID", "SLURM_LOCALID"}}) {
    const Json report = succeed(steps("work", {{rank, "13"}, {local, "5"}, {"SLURM_STEP_ID", "0"}})).report();
    CHECK(report.number("process/rank") == 13);
    CHECK(report.number("process/local_rank") == 5);
  }
}

TEST_CASE("a Slurm batch script, and salloc's shell, are no rank", "[attribution]") {
  for (const char* step : {"", "4294967290"}) {
    Environment batch{{"SLURM_JOB_ID", "7"}, {"SLURM_PROCID", "0"}, {"SLURM_LOCALID", "0"}};
    if (*step != '\0') batch["SLURM_STEP_ID"] = step;
    const Json report = succeed(steps("work", batch)).report();
    CHECK(report.is_null("process/rank"));
    CHECK(report.is_null("process/local_rank"));
    CHECK(!report.text("process/run").starts_with("slurm"));
  }
}

TEST_CASE("a parent that sets its title is still of one run with its children", "[attribution]") {
  if (skipped_under_emulator()) return;
  const std::vector<Json> reports = succeed(steps("work set-title spawn { work } spawn { work }")).reports();
  REQUIRE(reports.size() == 3);
  for (const Json& report : reports) CHECK(report.text("process/run") == reports[0].text("process/run"));
}

TEST_CASE("a plugin's leak is not blamed on the one that had its addresses before", "[attribution]") {
  const auto use = [](const char* plugin) {
    return " load=" + test_program(plugin) + " repeat=300 { call=step work work } ";
  };
  const Run run = succeed(steps("work" + use("libstep-frees.so") + "unload" + use("libstep-leaks.so"), {}, "shared"));
  INFO(run.description);
  CHECK(run.report().only("findings", "kind", "steady-growth").text("stack/0/module").ends_with("libstep-leaks.so"));
}

TEST_CASE("a plugin that is loaded again and again has one place", "[attribution]") {
  const std::string round = "load=" + test_program("libstep-leaks.so") + " call=step unload";
  const Json report = succeed(steps("work repeat=20 { " + round + " }", {}, "shared")).report();
  CHECK(report.number("devices/0/holders/0/count") == 20);
}

TEST_CASE("arguments, which may be secret, are recorded only on request", "[attribution]") {
  CHECK(succeed(steps("work")).report().text("process/command") == scenarios());
  CHECK(succeed(steps("work", {{"CORRAL_RECORD_ARGS", "on"}})).report().text("process/command") ==
        scenarios() + " steps work");
}

TEST_CASE("names and paths that are not UTF-8 break neither the report nor the terminal", "[attribution]") {
  const Scratch scratch;
  const std::string program = scratch.path() + "/caf\xe9";
  std::filesystem::copy_file(scenarios(), program);
  const Run run = succeed(preloaded({program, "steps", "set=1 work thread=a\xff\x1b\"\\z { event }"},
                                    {{"CORRAL_REPORT", "r\xe9port.json"}, {"CORRAL_RECORD_ARGS", "on"}}));
  CHECK(run.files.contains("r\xe9port.json"));
  CHECK(findings_in(run.report()) == Strings{"error unset-device 0"});
  CHECK(run.report().text("findings/0/thread_name").ends_with("\"\\z"));
  CHECK(run.err.find_first_of("\xff\x1b\xe9") == std::string::npos);
}

TEST_CASE("a name cannot turn round the text that follows it", "[attribution]") {
  const std::string right_to_left{'\xe2', '\x80', '\xae'};
  const Run run = succeed(steps("set=1 work thread=a" + right_to_left + "b { event }"));
  CHECK(run.times_said(R"("a\xe2\x80\xaeb")") == 1);
}

TEST_CASE("the summary at exit needs no report", "[attribution]") {
  const Run run = succeed(steps("malloc=1M work free", {{"CORRAL_REPORT", "off"}, {"CORRAL_LOG", "info"}}));
  CHECK(run.times_said("summary: 0 findings") == 1);
  CHECK(run.files.empty());
}

TEST_CASE("a bad setting gets one warning, and its default holds", "[attribution]") {
  const Run run = succeed(steps("thread=4 { malloc=1K free }", {{"CORRAL_FREE", "fense"},
                                                                {"CORRAL_CHUNK_SIZE", "-1"},
                                                                {"CORRAL_POLL", "off"},
                                                                {"CORRAL_DEVICES", "%q{NO_SUCH_VARIABLE}"},
                                                                {"CORRAL_LIMIT", ""},
                                                                {"CORRAL_MAX_IDLE", " 1 GiB "}}));
  INFO(run.description);
  CHECK(run.times_said("warning") == 4);
  for (const char* part : {"CORRAL_FREE=fense", "mean fence", "CORRAL_CHUNK_SIZE", "CORRAL_POLL", "CORRAL_POOL"}) {
    CHECK(Text{run.err} == Containing{part});
  }
  CHECK(run.out == nothing);
  CHECK(run.report().text("config/CORRAL_FREE") == "sync");
  CHECK(run.report().text("config/CORRAL_MAX_IDLE") == "1GiB");
}

TEST_CASE("messages go to stderr or to the log file, never to stdout", "[attribution]") {
  const std::string script = "set=1 work thread { malloc=1K free }";
  const Run traced = succeed(steps(script, {{"CORRAL_LOG", "trace"}}));
  CHECK(traced.out == nothing);
  CHECK(traced.err.size() > succeed(steps(script)).err.size());
  CHECK(succeed(steps(script, {{"CORRAL_LOG", "off"}})).err == nothing);

  const Run filed = succeed(steps(script, {{"CORRAL_LOG_FILE", "log-%p"}}));
  CHECK(filed.err == nothing);
  CHECK(Text{filed.files.at("log-" + std::to_string(filed.pid))} == Containing{"never chose"});
}

}  // namespace
}  // namespace preload
