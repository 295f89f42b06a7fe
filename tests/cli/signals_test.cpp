// Signals on their way to a program under run.

#include "tests/cli/terminal.hpp"

namespace cli_test {
namespace {

std::string counter_path() { return support::in_build("tests/cli/signal-counter"); }

/// What the program printed while `script` ran. There, $! is corral and leads a process group; and `settle` returns
/// once corral has dealt with all that came before, since it takes RTMAX after any other signal.
std::string signals_seen(const std::string& script, const std::string& argument = "") {
  const Workspace space;
  const Outcome outcome = space.shell(R"sh(
      set -m; touch seen; $CORRAL run "$COUNTER" $ARGUMENT >> seen &
      await() { for _ in {1..3000}; do [ "$(grep -c $1 seen)" -ge $2 ] && return; sleep 0.01; done; }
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

TEST_CASE("a signal to every process that is named corral reaches the program", "[signals]") {
  if (lacks("pgrep")) return;
  CHECK(signals_seen("kill -RTMIN $(pgrep -g $! -f 'corral run'); kill -RTMIN $(pgrep -g $! corral)") ==
        "RTMIN RTMIN | ");
}

TEST_CASE("signals still get through if the witness is stopped, signalled or killed", "[signals]") {
  if (lacks("pgrep")) return;
  const std::string find = "witness=$(pgrep -P $! signal-witness) || exit; ";
  CHECK(signals_seen(find + "kill -STOP $witness; kill -USR1 $!") == "USR1 | ");
  CHECK(signals_seen(find + "(kill -USR1 $witness); kill -USR1 $!") == "USR1 | ");
  CHECK(signals_seen(find + "kill -KILL $witness; kill -USR1 $!") == "USR1 | ");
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
  terminal.type("some words");
  const std::string screen = terminal.await("read some words");
  CHECK(screen.find("INT") == screen.rfind("INT"));
  terminal.press({"C-z"});
  terminal.await("read some words\n\n[1]+  Stopped");
  terminal.type("kill %1");
  terminal.await("Next: corral doctor");
}

}  // namespace cli_test
