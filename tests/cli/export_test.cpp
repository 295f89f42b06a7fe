// export, in each format.

#include <csignal>
#include <filesystem>

#include "tests/cli/command.hpp"

namespace cli_test {
namespace {

Outcome check_snapshot_of(const Workspace& space, const std::string& file) {
  REQUIRE(space.corral({"export", "--format", "pytorch", file, "-o", "s.pickle"}).status == 0);
  return space.run({"python3", support::in_source("tests/cli/check_snapshot.py"), "s.pickle"});
}

}  // namespace

TEST_CASE("a snapshot's history gives a block whose chunk is gone a chunk of its own") {
  if (lacks("python3")) return;
  const Workspace space;
  const Outcome outcome = check_snapshot_of(space, space.save("r.json", sample_report(1, false)));
  CHECK(outcome.err.empty());
  CHECK(outcome.out ==
        "0\n1 segment_alloc segment_alloc alloc alloc free_requested free_completed segment_free alloc free_requested "
        "free_completed\n");
  CHECK(Text{space.read("s.pickle")} == Containing{"/src/model.cpp"});
}

TEST_CASE("a trace that cannot be read leaves an earlier export whole, behind a link too") {
  const Workspace space;
  space.shell(
      "printf 'time_ns,tid,device,call,address,bytes\\n1,1,0,cudaMalloc,0x1000,8\\n' > t.csv; echo junk > bad.csv");
  for (const std::string format : {"rmm", "pytorch"}) {
    REQUIRE(space.corral({"export", "-f", format, "t.csv", "-o", format}).status == 0);
    const std::string earlier = space.read(format);
    REQUIRE(space.shell("ln -sf " + format + " link").status == 0);
    CHECK(Text{space.corral({"export", "-f", format, "bad.csv", "-o", "link"}).err} == Containing{"is not a trace"});
    CHECK(space.read(format) == earlier);
  }
}

TEST_CASE("a snapshot shows the frees of blocks that the driver served, even where it used their place again") {
  if (lacks("python3")) return;
  const Workspace space;
  Report report = sample_report(1, false);
  constexpr corral::Address place = 0x7f0000000000;
  report.devices[0].recent_calls = {{1s, place, 24 * MiB}, {2s, place, 24 * MiB, {}, true}, {3s, place, 30 * MiB}};
  report.devices[0].chunks = {{.address = place,
                               .size = 30 * MiB,
                               .kind = corral::pool::ChunkKind::direct,
                               .blocks = {{place, 30 * MiB, 30 * MiB, corral::pool::BlockState::live}}}};
  const Outcome outcome = check_snapshot_of(space, space.save("r.json", report));
  CHECK(outcome.err.empty());
  CHECK(outcome.out == "0\n1 segment_alloc alloc free_requested free_completed segment_free segment_alloc alloc\n");
}

TEST_CASE("a recorded run's report and trace each make a sound snapshot and sound trace events") {
  if (lacks("python3")) return;
  const Workspace space;
  REQUIRE(space.corral({"run", "--trace", "t.csv", "--report", "r.json", trainer_path(), "stray", "12"}).status == 0);
  const std::string list_events =
      "import json; print(*sorted({e['ph'] + ':' + e['name'] for e in json.load(open('p.json'))['traceEvents']}))";
  for (const auto& [file, instant] : {std::pair("r.json", "i:unset-device"), std::pair("t.csv", "i:cudaMalloc")}) {
    const Outcome snapshot = check_snapshot_of(space, file);
    CHECK(snapshot.err.empty());
    CHECK(Text{snapshot.out} == Containing{"alloc free_requested free_completed"});

    REQUIRE(space.corral({"export", "--format", "perfetto", file, "-o", "p.json"}).status == 0);
    const Text events{space.run({"python3", "-c", list_events}).out};
    for (const char* event : {"C:GPU 1 requested", "i:train", instant}) CHECK(events == Containing{event});
  }
}

TEST_CASE("a pending block has PyTorch's name for that state") {
  const Workspace space;
  Report report = sample_report(1, false);
  report.devices[0].chunks[0].blocks[0].state = corral::pool::BlockState::pending;
  CHECK(Text{space.corral({"export", "-f", "pytorch", space.save("r.json", report)}).out} ==
        Containing{"active_pending_free"});
}

TEST_CASE("a long trace becomes trace events in little memory") {
  if (cannot_preload_into_other_programs()) return;
  const Workspace space;
  std::string calls;
  for (int pair = 0; pair < 50'000; ++pair) calls += "1,7,0,cudaMalloc,0x1000,4096\n1,7,0,cudaFree,0x1000,4096\n";
  space.write("t.csv", trace_of(calls));
  const Outcome outcome = space.shell("ulimit -d 8192; $CORRAL export -f perfetto t.csv | wc -l");
  CHECK(outcome.out == "200002\n");
}

TEST_CASE("a trace that turns out to be damaged leaves the earlier export as it was") {
  const Workspace space;
  space.write("t.csv", trace_of("1,7,0,cudaMalloc,0x1000,4096\n2,7,0,cudaFree,nonsense,4096\n"));
  CHECK(space.corral({"export", "-f", "perfetto", "t.csv", "-o", space.write("p.json", "earlier")}).status == 2);
  CHECK(space.read("p.json") == "earlier");
  CHECK(space.files().size() == 2);
}

TEST_CASE("a mark that was quoted in a trace reads as it was given") {
  const Workspace space;
  space.write("t.csv", trace_of("\"# phase 5 load, \"\"big\"\"\",,,\n"));
  CHECK(Text{space.corral({"export", "-f", "perfetto", "t.csv"}).out} == Containing{R"("load, \"big\"")"});
}

TEST_CASE("folded stacks run from the outermost frame, and a name cannot add a frame or a line") {
  const Workspace space;
  Report report = sample_report(1, false);
  report.stacks[0].frames[1].function = "a;b\n";
  space.save("r.json", report);
  const std::string stack = "GPU 1;cudaMalloc;a:b\\x0a (main.cpp:3);load() (model.cpp:7) ";
  CHECK(Text{space.corral({"export", "-f", "folded", "r.json"}).out} == Containing{stack + "9437184\n"});
  CHECK(Text{space.corral({"export", "-f", "folded", "--at", "end", "r.json"}).out} == Containing{stack + "3145728\n"});
}

TEST_CASE("a run's folded stacks add up to its peak, and its trace events have the history") {
  if (lacks("python3")) return;
  const Workspace space;
  REQUIRE(space.corral({"run", "--report", "r.json", trainer_path(), "stray", "12"}).status == 0);
  const std::string peaks =
      "import json; print(sum(d['peak']['total_bytes'] for d in json.load(open('r.json'))['devices']))";
  CHECK(space.shell("$CORRAL export -f folded r.json | awk '{ sum += $NF } END { printf \"%.0f\\n\", sum }'").out ==
        space.run({"python3", "-c", peaks}).out);
  const Text events{space.corral({"export", "-f", "perfetto", "r.json"}).out};
  for (const char* counter : {"GPU 1 total", "GPU 1 cudaMalloc, program", "GPU 1 site 1: "})
    CHECK(events == Containing{counter});
}

TEST_CASE("a snapshot has a pool's blocks within its segments, and its unused cache is not allocated") {
  if (lacks("python3")) return;
  const Workspace space;
  const std::string steps = "malloc=3M malloc=64M pool=tiles tell=4M tell=8M tell=2M untell";
  REQUIRE(space
              .corral({"run", "--report", "r.json", support::in_build("tests/programs/scenarios-sim-static"), "steps",
                       steps})
              .status == 0);
  CHECK(check_snapshot_of(space, "r.json").err.empty());
  REQUIRE(space.corral({"export", "-f", "pytorch", "r.json", "-o", "s.pickle"}).status == 0);
  const std::string list_blocks =
      "import pickle; print(sorted(b['requested_size'] >> 20 for s in pickle.load(open('s.pickle', 'rb'))['segments'] "
      "for b in s['blocks'] if b['state'] == 'active_allocated'))";
  CHECK(space.run({"python3", "-c", list_blocks}).out == "[3, 4, 8]\n");
}

/// Three processes of rank 1: two that run, and one that has exited.
void save_metered_job(const Workspace& space) {
  for (int index = 0; index < 3; ++index) {
    Report report = sample_report(1, index == 0);
    report.process.pid += index;
    report.complete = index == 2;
    report.devices[0].uuid = "GPU-\"a\"\\\n";
    report.devices[0].ledger = {.total_bytes = 700, .unexplained_bytes = -10, .peak_total_bytes = 900U + index};
    report.devices[0].ledger.entries = {{"tensor", "PyTorch", 600}, {"newer", "libfuture", 110}};
    space.save("corral-" + std::to_string(index) + ".json", report);
  }
}

TEST_CASE("metrics sum the running processes, under labels that no run can add to") {
  const Workspace space;
  save_metered_job(space);
  REQUIRE(space.corral({"export", "-f", "prometheus", ".", "-o", "corral.prom"}).status == 0);
  const std::string gpu = R"({gpu="GPU-\"a\"\\\\x0a",rank="1")";
  for (const std::string& line :
       Strings{R"(processes{rank="1",state="running"} 2)", R"(processes{rank="1",state="exited"} 1)",
               R"(report_timestamp_seconds{rank="1"} 1000000002)", "gpu_memory_bytes" + gpu + "} 1400",
               "gpu_memory_peak_bytes" + gpu + "} 902",
               "gpu_memory_owned_bytes" + gpu + R"(,kind="tensor",library="PyTorch"} 1200)",
               "gpu_memory_owned_bytes" + gpu + R"(,kind="other",library="other"} 220)",
               "gpu_memory_owned_bytes" + gpu + R"(,kind="unexplained",library="unknown"} -20)",
               R"(findings{kind="unset-device",rank="1",severity="error"} 1)"})
    CHECK(Text{space.read("corral.prom")} == Containing{"\ncorral_" + line + '\n'});

  REQUIRE(space.shell("mkdir idle && $CORRAL export -f prometheus idle -o corral.prom").status == 0);
  CHECK(space.read("corral.prom").find('{') == std::string::npos);
}

TEST_CASE("promtool accepts the metrics") {
  const std::string fetched = support::in_source(".deps/prometheus/bin/promtool");
  const std::string promtool = std::filesystem::exists(fetched) ? fetched : "promtool";
  if (promtool != fetched && lacks(promtool)) return;
  const Workspace space;
  save_metered_job(space);
  const Outcome checked =
      space.shell("set -o pipefail; $CORRAL export -f prometheus . | $TOOL check metrics", {{"TOOL", promtool}});
  INFO(checked.out << checked.err);
  CHECK(checked.status == 0);
}

TEST_CASE("a trace becomes an RMM log that replays alike") {
  const Workspace space;
  space.write("t.csv", trace_of("0,7,0,cudaMalloc,0x1000,4096\n1,7,0,cudaEventCreate,0x5,0\n"
                                "3723000004000,8,0,cudaFree,0x1000,4096\n"));
  REQUIRE(space.corral({"export", "-f", "rmm", "t.csv", "-o", "rmm.csv"}).status == 0);
  CHECK(space.read("rmm.csv") ==
        "Thread,Time,Action,Pointer,Size,Stream\n7,00:00:00.000000,allocate,0x0000000000001000,4096,0x0\n"
        "8,01:02:03.000004,free,0x0000000000001000,4096,0x0\n");
  CHECK(space.corral({"replay", "rmm.csv"}).out == space.corral({"replay", "t.csv"}).out);
}

TEST_CASE("export refuses the wrong kind of input, and an output that it cannot or must not write") {
  const Workspace space;
  space.save("r.json", sample_report(0, false));
  CHECK(Text{space.corral({"export", "-f", "rmm", "r.json"}).err} == Containing{"needs a trace"});
  CHECK(Text{space.corral({"export", "-f", "folded", space.write("t", trace_of(""))}).err} ==
        Containing{"needs a report"});
  CHECK(Text{space.corral({"export", "-f", "perfetto", "r.json", "-o", "./r.json"}).err} ==
        Containing{"is left as it is"});
  CHECK(Text{space.corral({"export", "-f", "perfetto", "r.json", "-o", "/dev/full"}).err} ==
        Containing{"No space left"});
}

TEST_CASE("an export with no events can be made again, and /dev/stdout is standard output") {
  const Workspace space;
  space.write("t.csv", trace_of(""));
  const std::string twice = "$CORRAL export -f $FORMAT t.csv -o $FORMAT && $CORRAL export -f $FORMAT t.csv -o $FORMAT";
  for (const char* format : {"perfetto", "rmm"}) CHECK(space.shell(twice, {{"FORMAT", format}}).status == 0);
  CHECK(space.shell("(echo mine; $CORRAL export -f rmm t.csv -o /dev/stdout) >both; cat both").out ==
        "mine\nThread,Time,Action,Pointer,Size,Stream\n");
}

TEST_CASE("each -o replaces an earlier output in its format, with its mode, and nothing else") {
  const Workspace space;
  REQUIRE(space.corral({"run", "--report", "r.json", "--trace", "t.csv", trainer_path(), "stray"}).status == 0);
  space.write("rmm.log", "Thread,Time,Action,Pointer,Size,Stream\n7,00:00:01.000000,allocate,0x7f00000000,256,0x0\n");
  space.write("profile.json", "{\"traceEvents\": [\n  {\"ph\": \"X\", \"name\": \"aten::mm\"}]}");
  const std::map<std::string, std::string> verbs{{"html", "html r.json"},
                                                 {"perfetto", "export -f perfetto r.json"},
                                                 {"pytorch", "export -f pytorch r.json"},
                                                 {"folded", "export -f folded r.json"},
                                                 {"rmm", "export -f rmm t.csv"},
                                                 {"prometheus", "export -f prometheus r.json"}};
  for (const auto& [name, verb] : verbs) {
    INFO(verb);
    CHECK(space
              .shell("$CORRAL $VERB -o $OUT && chmod 620 $OUT && $CORRAL $VERB -o $OUT && stat -c %a $OUT",
                     {{"VERB", verb}, {"OUT", name}})
              .out == "620\n");
  }
  for (const auto& [name, verb] : verbs) {
    for (const std::string& other : space.files()) {
      if (other.ends_with('/' + name)) continue;
      INFO(verb << " -o " << other);
      const std::string before = support::read_text(other);
      CHECK(space.shell("$CORRAL $VERB -o \"$OUT\"", {{"VERB", verb}, {"OUT", other}}).status == 2);
      CHECK(support::read_text(other) == before);
    }
  }
}

TEST_CASE("Prometheus counts no memory for a process on this host that was killed") {
  const Workspace space;
  REQUIRE(space.corral({"run", "--report", "r.json", trainer_path(), "killed"}).status == 128 + SIGKILL);
  const Text metrics{space.corral({"export", "-f", "prometheus", "r.json"}).out};
  CHECK(metrics == Containing{"state=\"running\"} 0\n"});
  CHECK(metrics == Containing{"state=\"exited\"} 1\n"});
}

TEST_CASE("an interrupted export leaves the old file, and nothing else") {
  const Workspace space;
  REQUIRE(space.corral({"export", "-f", "perfetto", space.save("r.json", sample_report(0, false)), "-o", "out.json"})
              .status == 0);
  const std::string old = space.read("out.json");
  const Outcome outcome = space.shell(R"(mkfifo slow; $CORRAL export -f perfetto -o out.json slow &
                                         until [ -e out.json.$!.partial ]; do sleep 0.01; done; kill $!; wait $!)");
  CHECK(outcome.status == 128 + SIGTERM);
  CHECK(space.files(".partial").empty());
  CHECK(space.read("out.json") == old);
}

TEST_CASE("a trace in a pipe is refused with the way out, where the format takes reports too") {
  const Workspace space;
  space.write("calls.csv", trace_of("1,1,0,cudaMalloc,0x1000,512\n"));
  CHECK(support::Text{space.shell("$CORRAL export -f perfetto <(cat calls.csv)").err} ==
        support::Containing{"give a trace as a file"});
}

}  // namespace cli_test
