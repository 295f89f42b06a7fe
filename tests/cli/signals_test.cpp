// Signals on their way to a program under run.

#include "tests/cli/terminal.hpp"

namespace cli_test {
namespace {

std::string counter_path() { return support::in_build("tests/cli/signal-counter"); }

/// What the program printed while `script` ran. There, $! is corral and leads a process group; and `settle` returns
/// once corral has dealt with all that came before, since it takes RTMAX after any other signal. `await_status PID
/// PATTERN` waits for a line of /proc/PID/status.
std::string signals_seen(const std::string& script, const std::string& argument = "") {
  const Workspace space;
  const Outcome outcome = space.shell(R"sh(
      set -m; touch seen; $CORRAL run "$COUNTER" $ARGUMENT >> seen &
      await() { for _ in {1..3000}; do [ "$(grep -c $1 seen)" -ge $2 ] && return; sleep 0.01; done; }
      await_status() { for _ in {1..3000}; do grep -qE "$2" /proc/$1/status && return; sleep 0.01; done; }
      settle() { kill -RTMAX $!; await RTMAX $((++settled)); }
      await listening 1
      )sh" + script + "\nsettle; kill -TERM $!; while kill -0 $!; do sleep 0.01; done; wait $!",
                                      {{"COUNTER", counter_path()}, {"ARGUMENT", argument}});
  CHECK(outcome.status == 42);
  return replaced(replaced(replaced(space.read("seen"), "listening\n", ""), "RTMAX\n", "| "), "\n", " ");
}

}  // namespace

// Real-time signals queue, so two of them never look like one.
TEST_CASE("a signal to the process group reaches the program once, and so does one to corral alone", "[signals]") {
  CHECK(signals_seen("kill -RTMIN -$!") == "RTMIN | ");
  CHECK(signals_seen("kill -RTMIN $!") == "RTMIN | ");
  CHECK(signals_seen("kill -RTMIN -$!; kill -RTMIN $!; kill -RTMIN -$!") == "RTMIN RTMIN RTMIN | ");
  CHECK(signals_seen("for to in -$! $! -$! -$! $!; do kill -USR1 $to; settle; done") ==
        "USR1 | USR1 | USR1 | USR1 | USR1 | | ");
}

TEST_CASE("a program that has left the group still gets the group's signal", "[signals]") {
  CHECK(signals_seen("kill -RTMIN -$!", "own-group") == "RTMIN | ");
}

TEST_CASE("a signal to corral and then to the group, as timeout sends it, is one signal", "[signals]") {
  // While corral is stopped the two arrive together, however busy the machine is.
  CHECK(signals_seen("kill -STOP $!; kill -USR1 $!; kill -USR1 -$!; await USR1 1; kill -CONT $!") == "USR1 | ");
  const Outcome outcome =
      Workspace().shell(R"(touch seen; timeout --preserve-status 600 $CORRAL run "$COUNTER" >> seen &
                           until [ -s seen ]; do sleep 0.01; done; kill -ALRM $!; wait $!)",
                        {{"COUNTER", counter_path()}});
  CHECK(outcome.status == 42);
}

TEST_CASE("the group's signal is not passed on if it comes while corral looks into its own", "[signals]") {
  if (lacks("pgrep")) return;
  // corral wakes a stopped witness after a while. If it did so before it was stopped itself, the trial is void.
  const std::string script = R"sh(
      witness=$(pgrep -P $! signal-witness); kill -STOP $witness; await_status $witness State:.T
      kill -USR1 $!; await_status $! 'ShdPnd:.0+$'; kill -STOP $!; await_status $! State:.T
      grep -q State:.T /proc/$witness/status || echo void >> seen
      kill -USR1 -$!; await USR1 1; kill -CONT $witness $!)sh";
  for (int trial = 0; trial < 20; ++trial) {
    const std::string seen = signals_seen(script);
    if (seen.find("void") != std::string::npos) continue;
    CHECK(seen == "USR1 | ");
    return;
  }
  support::skip("the machine is too busy");
}

TEST_CASE("a signal to every process that is named corral reaches the program", "[signals]") {
  if (lacks("pgrep")) return;
  CHECK(signals_seen("kill -RTMIN $(pgrep -g $! -f 'corral run'); kill -RTMIN $(pgrep -g $! corral)") ==
        "RTMIN RTMIN | ");
}

TEST_CASE("a signal to every process with the program in its command line reaches it once", "[signals]") {
  if (lacks("pgrep")) return;
  CHECK(signals_seen("kill -RTMIN $(pgrep -g $! -f signal-counter)") == "RTMIN | ");
}

TEST_CASE("signals still get through if the witness is stopped, signalled or killed", "[signals]") {
  if (lacks("pgrep")) return;
  const std::string find = "witness=$(pgrep -P $! signal-witness) || exit; ";
  CHECK(signals_seen(find + "kill -STOP $witness; kill -USR1 $!") == "USR1 | ");
  CHECK(signals_seen(find + "(kill -USR1 $witness); kill -USR1 $!") == "USR1 | ");
  CHECK(signals_seen(find + "kill -KILL $witness; kill -USR1 $!") == "USR1 | ");
}

TEST_CASE("a signal to corral's children is not taken for part of a later one", "[signals]") {
  if (lacks("pgrep")) return;
  const std::string to_children = "kill -USR1 $(pgrep -P $!)";
  const std::string pause = "; await USR1 1; await_status $(pgrep -P $! signal-witness) 'ShdPnd:.0+$'; ";
  CHECK(signals_seen(to_children + pause + "kill -USR1 $!") == "USR1 USR1 | ");
}

TEST_CASE("a queued signal keeps its value", "[signals]") {
  if (lacks("pgrep")) return;  // It comes with a kill that can queue.
  CHECK(signals_seen("env kill -q 7 -s USR1 $!") == "7 with USR1 | ");
}

TEST_CASE("a signal from the program to its parent is not sent back", "[signals]") {
  if (cannot_preload_into_other_programs()) return;
  const Outcome outcome = Workspace().shell(R"($CORRAL run sh -c 'trap "echo back" USR1; trap "exit 42" TERM
      kill -USR1 $PPID; (kill -TERM $PPID); while :; do sleep 0.01; done')");
  CHECK(outcome.status == 42);
  CHECK(outcome.out.empty());
}

TEST_CASE("the program does not outlive a corral that is killed, or whose terminal closes", "[signals]") {
  if (lacks("tmux") || cannot_preload_into_other_programs()) return;
  const Workspace space;
  space.write("program", "echo $PPID > parent; echo $$ > pid; exec '" + counter_path() + "'");
  {
    const Terminal terminal(space);
    terminal.type("$CORRAL run sh program");
    terminal.await("listening");
    space.shell("kill -KILL $(cat parent)");
    CHECK(space.sees_end_of("pid"));
  }
  {
    // As under ssh -t, corral leads the session, so the hangup goes to it alone.
    const Terminal terminal(space);
    terminal.type("exec $CORRAL run sh program");
    terminal.await("listening");
  }
  CHECK(space.sees_end_of("pid"));
}

TEST_CASE("in a terminal the program has input, Ctrl-C once, and job control", "[signals]") {
  if (lacks("tmux")) return;
  const Workspace space;
  const Terminal terminal(space);
  terminal.type("stty -echoctl; $CORRAL run '" + counter_path() + "'");
  terminal.await("listening");
  terminal.press({"C-c"});
  terminal.await("INT");
  terminal.press({"C-z"});
  terminal.await("Stopped");
  terminal.type("fg");
  terminal.await("fg\n$CORRAL run");  // Until then the terminal is raw, and would not end the line.
  terminal.type("some words");
  const std::string screen = terminal.await("read some words");
  CHECK(screen.find("INT") == screen.rfind("INT"));
  terminal.press({"C-z"});
  terminal.await("read some words\n\n[1]+  Stopped");
  terminal.type("kill %1");
  terminal.await("Next: corral doctor");
}

}  // namespace cli_test
