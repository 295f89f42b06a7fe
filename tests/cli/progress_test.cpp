// Progress, which is for terminals only. Input from a pipe makes the work last as long as a test likes.

#include "tests/cli/terminal.hpp"

namespace cli_test {
namespace {

/// Writes a trace until there is a file named "enough".
void write_endless_trace(const Workspace& space) {
  std::string calls;
  for (int pair = 0; pair < 1000; ++pair) calls += "1,1,0,cudaMalloc,0x1000,512\n1,1,0,cudaFree,0x1000,512\n";
  space.write("start.csv", trace_of(calls));
  space.write("more.csv", calls);
  space.write("endless", "cat start.csv; until [ -e enough ]; do cat more.csv || exit; sleep 0.1; done");
}

}  // namespace

TEST_CASE("a long replay or export says how far it is, and wipes that", "[progress]") {
  if (lacks("tmux")) return;
  for (const std::string verb : {"replay --max-idle auto", "export -f rmm -o out.csv"}) {
    const Workspace space;
    write_endless_trace(space);
    const Terminal terminal(space);
    terminal.type("$CORRAL " + verb + " <(sh endless); echo status $?");
    terminal.await("corral: reading the trace: ");
    space.write("enough", "");
    CHECK(terminal.await("status 0").find("corral: ") == std::string::npos);
  }
}

TEST_CASE("a long merge counts the reports that it has read", "[progress]") {
  if (lacks("tmux")) return;
  const Workspace space;
  for (const int rank : {0, 1, 2}) space.save(std::to_string(rank) + ".json", sample_report(rank, false));
  const Terminal terminal(space);
  terminal.type("mkfifo slow; $CORRAL check slow 0.json 1.json; echo status $?");
  terminal.await("corral: reading reports: 2 of 3");
  space.shell("cat 2.json > slow");
  CHECK(terminal.await("status 0").find("reading") == std::string::npos);
}

TEST_CASE("progress is cut to fit a narrow window", "[progress]") {
  if (lacks("tmux")) return;
  const Workspace space;
  const Terminal terminal(space, 20);
  terminal.type("mkfifo slow; $CORRAL check slow");
  terminal.await("\ncorral: reading rep\n\n");
}

TEST_CASE("there is no progress in a file, or from the background", "[progress]") {
  if (lacks("tmux")) return;
  const Workspace space;
  const Terminal terminal(space);
  terminal.record("output");
  // The last starts once the others are at work, so they are due a second before it shows its own.
  terminal.type(
      "mkfifo a b c d; $CORRAL check a & exec 3> a; $CORRAL check b 2> err & exec 4> b; sleep 1; $CORRAL check c d");
  CHECK(terminal.await_recorded("output", "reading reports: 0 of 2").find("0 of 1") == std::string::npos);
  CHECK(space.read("err").empty());
}

TEST_CASE("work that was sent to the background does not wipe the line that is being typed", "[progress]") {
  if (lacks("tmux")) return;
  const Workspace space;
  space.save("r.json", sample_report(0, false));
  const Terminal terminal(space);
  terminal.type("mkfifo slow; $CORRAL check slow");
  terminal.await("reading reports: 0 of 1");
  terminal.press({"C-z"});
  terminal.await("Stopped");
  terminal.type("bg; printf 'half %s' typed; cat r.json > slow; wait");
  terminal.await("half typedPassed");
}

}  // namespace cli_test
