// What a user or a program can ask for: the trace of every call, a report on a signal, and the C functions.

#include <csignal>
#include <sstream>

#include "tests/preload/launch.hpp"

namespace preload {
namespace {

/// The whole lines after the trace's header, split at commas.
std::vector<Strings> records_in(const std::string& trace) {
  const std::string columns = "time_ns,tid,device,call,address,bytes\n";
  REQUIRE(Text{trace} == Containing{columns});
  std::istringstream lines(trace.substr(trace.find(columns) + columns.size()));
  std::vector<Strings> records;
  for (std::string line; std::getline(lines, line) && !lines.eof();) {
    if (line.starts_with('#')) continue;
    std::istringstream fields(line);
    records.emplace_back();
    for (std::string field; std::getline(fields, field, ',');) records.back().push_back(field);
  }
  return records;
}

long long whole_records_of(const std::string& call, const std::string& trace) {
  long long count = 0;
  for (const Strings& record : records_in(trace)) {
    if (record.size() != 6) FAIL("a record has " << record.size() << " fields");
    count += record[3] == call ? 1 : 0;
  }
  return count;
}

TEST_CASE("the trace has every call, with its time, thread, device, address and size", "[on_demand]") {
  const Run run = succeed(steps("set=1 malloc=777 address free event thread=4 { set=1 repeat=1000 { malloc=1K free } }",
                                {{"CORRAL_TRACE", "calls.csv"}}));
  const std::string& trace = run.files.at("calls.csv");
  CHECK(trace.starts_with("# corral-trace 1"));
  CHECK(whole_records_of("cudaMalloc", trace) == 4001);
  CHECK(whole_records_of("cudaFree", trace) == 4001);
  CHECK(whole_records_of("cudaEventCreate", trace) == 1);

  std::vector<Strings> records = records_in(trace);
  std::erase_if(records, [](const Strings& record) { return record[5] != "777"; });
  REQUIRE(records.size() == 2);
  CHECK(std::stoll(records[0][0]) <= std::stoll(records[1][0]));
  for (const Strings& record : records) {
    CHECK(record[1] == std::to_string(run.pid));
    CHECK(record[2] == "1");
    CHECK(std::stoll(record[4], nullptr, 0) == run.numbers("address").at(0));
  }
}

TEST_CASE("a mark is one cell of the trace, whatever its text", "[on_demand]") {
  const Run run = succeed(steps("work mark=a,\"b\"", {{"CORRAL_TRACE", "t.csv"}}));
  CHECK(Text{run.files.at("t.csv")} == Containing{"\n\"# phase "});
  CHECK(Text{run.files.at("t.csv")} == Containing{" a,\"\"b\"\"\"\n"});
}

TEST_CASE("a long mark ends with a whole character", "[on_demand]") {
  const std::string kept(199, 'x');
  CHECK(succeed(steps("work mark=" + kept + "é")).report().text("phases/0/name") == kept);
}

TEST_CASE("a killed program's trace is readable up to its last whole record", "[on_demand]") {
  const Run run = launch(
      steps("malloc=777 background=2 { churn } await=calls:,777 signal=9 sleep-ms=60000", {{"CORRAL_TRACE", "calls"}}));
  CHECK(run.status == 128 + SIGKILL);
  CHECK(whole_records_of("cudaMalloc", run.files.at("calls")) >= 1);
}

TEST_CASE("the trace stops at its limit, and says so", "[on_demand]") {
  const Run run =
      succeed(steps("repeat=5000 { malloc=1K free }", {{"CORRAL_TRACE", "calls"}, {"CORRAL_TRACE_LIMIT", "16K"}}));
  const std::string& trace = run.files.at("calls");
  CHECK(trace.size() <= 17 * KiB);
  CHECK(whole_records_of("cudaMalloc", trace) > 50);
  CHECK(Text{trace} == Containing{"cut short"});
}

TEST_CASE("CORRAL_SIGNAL writes the report and the chunk map, and the program runs on", "[on_demand]") {
  const Run run =
      succeed(steps("malloc=6M signal=" + std::to_string(SIGUSR1) + " await=report.json await=stderr:total vanish",
                    {{"CORRAL_SIGNAL", "USR1"}, {"CORRAL_REPORT", "report.json"}, {"CORRAL_REPORT_SECONDS", "0"}}));
  CHECK(run.report().number("devices/0/stats/requested_bytes/all/current") == 6 * MiB);
  CHECK(run.times_said("6 MiB total") == 1);
}

TEST_CASE("CORRAL_SIGNAL does not kill a program that has yet to use CUDA", "[on_demand]") {
  CHECK(succeed(steps("signal=" + std::to_string(SIGUSR1) + " say=alive malloc=1K", {{"CORRAL_SIGNAL", "USR1"}})).out ==
        "alive\n");
}

TEST_CASE("a program can read statistics, reset peaks and release idle memory", "[on_demand][gpu]") {
  if (skipped_without_gpu()) return;
  const Run run = succeed(
      steps("malloc=6M malloc=20M free stat=requested_bytes.all.peak reset-peaks stat=requested_bytes.all.peak "
            "stat=reserved_bytes.all.current release-idle stat=reserved_bytes.all.current stat=num_ooms stat=nonsense",
            {{"CORRAL_MAX_IDLE", "1G"}, {"CORRAL_IDLE_SECONDS", "60"}}));
  CHECK(run.numbers("stat") == std::vector<long long>{26 * MiB, 6 * MiB, 26 * MiB, 6 * MiB, 0, -1});
  CHECK(run.printed("corral") == Strings{"0", "0"});
}

TEST_CASE("a program can mark a phase, dump the chunks and write the report", "[on_demand]") {
  const Run run =
      succeed(steps("work mark=load malloc=6M mark=train dump write-report vanish", {{"CORRAL_REPORT_SECONDS", "0"}}));
  CHECK(run.printed("corral") == Strings(4, "0"));
  CHECK(run.times_said("6 MiB total") == 1);
  CHECK(run.report().text("phases/0/name") == "load");
  CHECK(run.report().text("phases/1/name") == "train");
}

TEST_CASE("a program that uses the header runs without corral", "[on_demand]") {
  const Run run =
      succeed(without_corral(steps("work write-report dump reset-peaks release-idle mark=a stat=num_ooms")));
  CHECK(run.printed("corral") == Strings(5, "-1"));
  CHECK(run.printed("stat") == Strings{"-1"});
}

TEST_CASE("the functions work through ctypes, and refuse bad arguments", "[on_demand]") {
  if (skipped(sanitized, "Python is not built with the sanitizer")) return;
  if (skipped(!support::on_path("python3"), "no python3")) return;
  const Run run = succeed(preloaded({"python3", "-c", R"(
from ctypes import *
corral, value, name = CDLL(None), c_uint64(), b"requested_bytes.all.peak"
CDLL("libcudart.so.13").cudaMalloc(byref(c_void_p()), c_size_t(777))
print(corral.corral_stat(0, name, byref(value)), value.value, corral.corral_mark(b"epoch \xff"))
print(all([corral.corral_stat(-1, name, byref(value)), corral.corral_stat(99, name, byref(value)),
           corral.corral_stat(0, None, byref(value)), corral.corral_stat(0, name, None), corral.corral_mark(None),
           corral.corral_stat(0, b"requested_bytes", byref(value))]))
)"}));
  CHECK(run.out == "0 777 0\nTrue\n");
  CHECK(run.reports().at(0).text("phases/0/name").starts_with("epoch"));
}

}  // namespace
}  // namespace preload
