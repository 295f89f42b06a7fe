// Reading traces, and replaying them.

#include "cli/replay/replay.hpp"

#include <sstream>

#include "tests/cli/command.hpp"

namespace cli_test {
namespace {

corral::cli::Trace parsed(const std::string& text) {
  std::istringstream stream(text);
  return corral::cli::parse_trace(stream);
}

/// Rounds of one block of 200 MiB, `pause` apart.
std::string loop_trace(int rounds, corral::Time pause = {}) {
  std::ostringstream lines;
  for (int round = 0; round < rounds; ++round) {
    const auto time = (pause * round).count();
    lines << time << ",7,0,cudaMalloc,0x1000,209715200\n" << time << ",7,0,cudaFree,0x1000,209715200\n";
  }
  return trace_of(lines.str());
}

}  // namespace

TEST_CASE("the driver's peak rounds as the driver does, and only the pool's calls count") {
  const auto trace =
      parsed(trace_of("1,7,0,cudaMalloc,0x1,1\n2,7,0,cudaMallocPitch,0x2,1048577\n3,7,0,cudaMallocAsync,0x3,999999999\n"
                      "4,7,0,cudaFree,0x3,999999999\n# phase 5 second half\n6,7,0,contextDestroy,0x2,1048577\n"
                      "7,7,0,cudaMalloc,0x2,1048576\n8,7,1,cudaFreeAsync,0x1,1\n9,7,-1,cudaEventCreate,0x9,0\n"));
  CHECK(trace.allocations == 3);
  CHECK(driver_peak(trace) == 2 * MiB + 512);
  CHECK(trace.phases.at(0).name == "second half");
  CHECK(trace.caveats.empty());
}

TEST_CASE("a trace reads the same after an editor or a spreadsheet") {
  const std::string plain = loop_trace(3000);
  std::string utf16 = "\xFF\xFE";
  for (const char letter : plain) utf16 += {letter, '\0'};
  const std::string quoted =
      '"' + replaced(replaced(replaced(plain, "\"", "\"\""), ",", "\",\""), "\n", "\"\n\"") + '"';
  for (const std::string& form :
       {"\xEF\xBB\xBF" + replaced(plain, "\n", "\r\n"), utf16, quoted, replaced(plain, ",", ";"),
        "My trace\n\n" + replaced(plain, "\n", ",,\n"), plain.substr(0, plain.size() - 1)}) {
    const auto trace = parsed(form);
    CHECK(trace.calls.size() == 6000);
    CHECK(driver_peak(trace) == 200 * MiB);
  }
  CHECK(driver_peak(parsed("Bytes,call,address,device,tid,time_ns\n512,cudaMalloc,0x1,0,7,1\n")) == 512);
}

TEST_CASE("a torn last line is left out, and a trace that was cut short says so") {
  for (const char* torn : {"2,7,0,cudaMalloc,0x2,41", "2,7,0,cudaMal"}) {
    const auto trace = parsed(trace_of("1,7,0,cudaMalloc,0x1,512\n") + torn);
    CHECK(trace.allocations == 1);
    CHECK(trace.caveats == Strings{"ends in the middle of a line, which is left out"});
  }
  CHECK(parsed(trace_of("# cut short at CORRAL_TRACE_LIMIT\n")).caveats.size() == 1);
}

TEST_CASE("an RMM log is read across midnight, without its failures") {
  const auto trace = parsed(
      "Thread,Time,Action,Pointer,Size,Stream\n19,23:59:59.500000,allocate,0x30a000000,256,0x2\n"
      "19,23:59:59.600000,allocate failure,(nil),99999999,0x2\n20,00:00:00:750000,free,0x30a000000,256,0x2");
  CHECK(trace.allocations == 1);
  CHECK(trace.calls.back().time == std::chrono::milliseconds(1250));
  CHECK(trace.calls.back().effect == corral::cli::Effect::free);
}

TEST_CASE("a trace that cannot be used gets one line with its name and the cause") {
  const Workspace space;
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "is empty"},
      {"a,b\n1,2\n", "is not a trace"},
      {std::string(MiB, 'x'), "is not a trace: line 1 is longer than the limit of 4096 bytes"},
      {replaced(loop_trace(1), "trace 1", "trace 2"), "the trace has version 2"},
      {trace_of("1,7,0,cudaMalloc,0x1,2.1E+08\n"), "line 3: bytes is \"2.1E+08\""},
      {trace_of("#N/A,7,0,cudaMalloc,0x1,1\n"), "line 3: time_ns is \"#N/A\""},
      {trace_of("1,7,0,cudaMalloc,0x1,1,024\n"), "line 3: the header has 6 cells, and this line 7"},
      {trace_of("1,7,0,cudaMalloc,0x1,9223372036854775807\n"), "line 3: an allocation of more than 64 TiB"},
      {trace_of("1,7,0,cudaMalloc,0x1,18446744073709551617\n"), "line 3: bytes is \"18446744073709551617\""},
      {trace_of("1,7,0,cuda[Malloc,0x1,1\n"), "line 3: call is \"cuda[Malloc\""},
      {trace_of(""), "holds no allocation"}};
  for (const auto& [content, cause] : cases) {
    space.write("t.csv", content);
    const Outcome outcome = space.corral({"replay", "t.csv"});
    CHECK(outcome.status == 2);
    CHECK(Text{outcome.err} == Containing{"corral: t.csv: " + cause});
    CHECK(outcome.err.find('\n') == outcome.err.size() - 1);
  }
}

TEST_CASE("idle chunks expire by the trace's own time") {
  corral::settings::Settings settings;
  settings.policy.max_idle = corral::GiB;
  CHECK(replay(parsed(loop_trace(10, std::chrono::milliseconds(100))), settings).misses == 1);
  const auto slow = replay(parsed(loop_trace(10, std::chrono::seconds(1))), settings);
  CHECK(slow.misses == 10);
  CHECK(slow.evictions == 9);
  CHECK(slow.peak_reserved == 200 * MiB);
}

TEST_CASE("replay compares the settings given, and prints the best as variables") {
  const Workspace space;
  space.write("t.csv", loop_trace(10, std::chrono::seconds(100)));
  const Text text{space.corral({"replay", "t.csv", "--idle-seconds", "1,1000", "--max-idle", "1G"}).out};
  CHECK(text == Containing{"CORRAL_IDLE_SECONDS=1 CORRAL_MAX_IDLE=1GiB           200 MiB  1.000      10          9\n"});
  CHECK(text == Containing{"export CORRAL_IDLE_SECONDS=1000 CORRAL_MAX_IDLE=1GiB\n"});
  CHECK(Text{space.corral({"replay", "t.csv", "--limit", "100M", "--json"}).out} == Containing{"\"failures\": 10"});
  CHECK(Text{space.corral({"replay", "t.csv", "--max-idle", "much"}).err} == Containing{"Allowed: a size, or auto"});
}

TEST_CASE("a recorded run replays to the peak that it really had") {
  const Workspace space;
  REQUIRE(space.corral({"run", "--trace", "t.csv", "--report", "r.json", trainer_path(), "clean", "9"}).status == 0);
  const auto result = replay(parsed(space.read("t.csv")), {});
  CHECK(Text{space.corral({"summary", "--json", "r.json"}).out} ==
        Containing{"\"peak_reserved\": " + std::to_string(result.peak_reserved) + ','});
}

}  // namespace cli_test
