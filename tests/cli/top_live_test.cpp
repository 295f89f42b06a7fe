// top, live in a terminal.

#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "tests/cli/terminal.hpp"
#include "tests/cli/top_reports.hpp"

namespace cli_test {
namespace {

bool has_no_live_view() {
  if (lacks("tmux")) return true;
  if (CORRAL_HAS_NCURSES == 0) support::skip("the command was built without ncurses");
  return CORRAL_HAS_NCURSES == 0;
}

}  // namespace

TEST_CASE("live, top waits for a job, sees it grow, and sees it killed", "[top]") {
  if (has_no_live_view()) return;
  const Workspace space;
  const Terminal terminal(space);
  terminal.type("$CORRAL top -n 0.1 job");
  terminal.await("Waiting for reports in job");

  const Terminal job(space);
  job.type("$CORRAL run --report job/ --report-seconds 0.05 $TRAINER leaky 5000");
  terminal.await("1 running.");
  terminal.await("error [unset-device]");
  terminal.await("At log_loss trainer.cpp:");
  terminal.await("  log_loss trainer.cpp:");
  job.press({"C-c"});
  terminal.await("1 gone.");
  terminal.await("Last seen");
}

TEST_CASE("live, top shows a leak as it is found, and follows files that break or go", "[top]") {
  if (has_no_live_view()) return;
  const Workspace space;
  Report report = as_of_now(rank_report(0), getpid());
  space.save("corral-0.json", report);
  const Terminal terminal(space);
  terminal.type("$CORRAL top -n 0.05");
  terminal.await("Growing: nothing");
  std::filesystem::rename(space.save("next", leaking(report)), space.path() + "/corral-0.json");
  terminal.await("+120 MiB");

  space.write("corral-1.json", "{");
  terminal.await("Not read\n  ./corral-1.json: ");
  space.save("corral-1.json", as_of_now(rank_report(1), getppid()));
  terminal.await("2 running.");
  terminal.await_absence("Not read");
  for (const std::string& file : space.files()) std::filesystem::remove(file);
  terminal.await("Waiting for reports");
}

TEST_CASE("live, top paints over what the job writes to its terminal", "[top]") {
  if (has_no_live_view()) return;
  const Workspace space;
  space.save("r.json", rank_report(0));
  const Terminal terminal(space);
  terminal.type("$CORRAL top -n 600");
  const std::string frame = terminal.await("s sort by size");
  space.shell("printf '\\nstep %s' 1 2 3 > " + terminal.ask("#{pane_tty}"));
  terminal.await("step 3");
  terminal.press({"Home"});
  terminal.await(frame);
}

TEST_CASE("live, each of 64 ranks can be reached by the keys, at any size of window", "[top]") {
  if (has_no_live_view()) return;
  const Workspace space;
  for (int rank = 0; rank < 64; ++rank) space.save(std::to_string(rank) + ".json", rank_report(rank));
  const Terminal terminal(space, 80, 24);
  terminal.type("$CORRAL top -n 600");
  const Text first{terminal.await("q quit")};
  for (const char* part : {"64 exited", "GPUs", "> rank 63", "Ledger of rank 63", "Growing", "Findings"})
    CHECK(first == Containing{part});

  terminal.press({"Home", "Down", "j"});
  CHECK(Text{terminal.await("Ledger of rank 2,")} == Containing{"> rank 2 "});
  terminal.press({"s", "Home", "Down"});
  terminal.await("Ledger of rank 62,");
  terminal.press({"Tab", "Tab"});
  terminal.await("[1-19 of 64] Processes");
  terminal.resize(1, 1);
  terminal.await_absence("Processes");
  terminal.resize(130, 70);
  terminal.await("rank 0 ");
  terminal.press({"Tab"});
  CHECK(Text{terminal.await("Where it was allocated")} == Containing{"████████████"});
  terminal.resize(30, 10);
  terminal.await("[1-5 of ");
  terminal.press({"Right", "Right", "Right", "Right", "Right"});
  terminal.await("as nvidia-smi counts it");
  terminal.press({"Escape"});
  terminal.await("64 exited");
}

TEST_CASE("wide characters keep the columns in line, and a line of them scrolls to its end", "[top]") {
  const Workspace space;
  Report report = rank_report(0);
  report.process.host = "計算機の七番目";
  for (int word = 0; word < 40; ++word) report.process.command += " 訓練";
  space.save("r.json", report);
  CHECK(Text{space.corral({"top"}).out} == Containing{"  GPU" + std::string(27, ' ') + "  This job"});

  if (has_no_live_view()) return;
  const Terminal terminal(space);
  terminal.type("$CORRAL top");
  terminal.await("q quit");
  terminal.press(Strings(10, "Right"));
  terminal.await("七番目, 2.0 s");
}

TEST_CASE("no escape sequence in a name reaches the terminal, live or in one frame", "[top]") {
  const Workspace space;
  const std::string hostile =
      "\033]2;seized\a\033[2J\xc2\x9b"
      "31m\r\n漢字";
  Report report = rank_report(1, true);
  report.process.rank.reset();
  report.process.command = report.process.host = report.devices[0].name = report.devices[0].uuid = hostile;
  report.findings[0].kind = report.findings[0].message = report.findings[0].advice = hostile;
  report.devices[0].ledger.entries[0].kind = report.devices[0].ledger.unseen[0] = hostile;
  report.findings[0].stack[0].file = report.stacks[0].frames[0].function = hostile;
  report.findings[0].trend = corral::report::Trend{hostile, 2};
  report.phases = {{{}, hostile}};
  space.save("r.json", report);
  space.write("corral" + hostile + ".json", "{");
  const Outcome once = space.corral({"top"});
  CHECK(Text{once.out} == Containing{"\\x1b]2;seized"});
  CHECK((once.out + once.err).find_first_of("\033\a\r\x9b") == std::string::npos);

  if (has_no_live_view()) return;
  const Terminal terminal(space);
  terminal.type("$CORRAL top");
  for (const char* next : {"GPUs", "processes", "ledger", "growing", "findings", "not read", "overview"}) {
    const std::string screen = terminal.await(std::string("Tab ") + next);
    CHECK(screen.starts_with(R"(\x1b]2;seized\x07\x1b[2J\xc2\x9b31m\x0d\x0a漢字: )"));
    CHECK(screen.find("^[") == std::string::npos);
    terminal.press({"Tab"});
  }
  CHECK(terminal.ask("#{pane_title}") != "seized");
}

TEST_CASE("top leaves the terminal as it was after q, Ctrl-C, SIGTERM and Ctrl-Z", "[top]") {
  if (has_no_live_view()) return;
  const Workspace space;
  space.save("r.json", rank_report(0));
  // An interactive shell would itself put the terminal right after a program that a signal has ended.
  space.write("script", R"sh(trap : INT; before=$(stty -g); sh -c 'echo $$ > pid; exec $CORRAL top' < "$1"; status=$?
                             [ "$(stty -g)" = "$before" ] && echo "restored, with status $status")sh");
  const Terminal terminal(space);
  const auto check_ending = [&](const std::string& input, auto end, const std::string& status) {
    terminal.type("clear; sh script " + input);
    terminal.await("q quit");
    REQUIRE(terminal.ask("#{alternate_on} #{cursor_flag}") == "1 0");
    end();
    terminal.await("restored, with status " + status + "\nready>");
    CHECK(terminal.ask("#{alternate_on} #{cursor_flag} #{keypad_cursor_flag}") == "0 1 0");
  };
  check_ending(
      "/dev/tty", [&] { terminal.press({"q"}); }, "0");
  check_ending(
      "/dev/tty", [&] { terminal.press({"C-c"}); }, "130");
  check_ending(
      "/dev/tty", [&] { space.shell("kill -TERM $(cat pid)"); }, "143");
  check_ending(
      "/dev/null", [&] { terminal.press({"q"}); }, "0");

  terminal.type("clear; $CORRAL top");
  terminal.await("q quit");
  terminal.press({"C-z"});
  terminal.await("Stopped");
  CHECK(terminal.ask("#{alternate_on} #{cursor_flag}") == "0 1");
  terminal.type("fg");
  terminal.await("q quit");
}

TEST_CASE("top ends when it is killed after Ctrl-Z, and when its terminal closes", "[top]") {
  if (has_no_live_view()) return;
  const Workspace space;
  space.write("script", "trap '' HUP; echo $$ > pid; exec $CORRAL top");
  {
    const Terminal terminal(space);
    terminal.type("sh script");
    terminal.await("q quit");
    terminal.press({"C-z"});
    terminal.await("Stopped");
    terminal.type("kill %1; clear");
    CHECK(space.sees_end_of("pid"));
    terminal.type("sh script");
    terminal.await("q quit");
  }
  CHECK(space.sees_end_of("pid"));
}

TEST_CASE("an error is red, unless NO_COLOR is set", "[top]") {
  if (has_no_live_view()) return;
  const Workspace space;
  space.save("r.json", rank_report(1, true));
  for (const std::string value : {"", "1"}) {
    const Terminal terminal(space);
    terminal.record("output" + value);
    terminal.type("NO_COLOR=" + value + " $CORRAL top");
    const bool is_red = terminal.await_recorded("output" + value, "q quit").find("\033[31m") != std::string::npos;
    CHECK(is_red == value.empty());
  }
}

TEST_CASE("top names a terminal that it cannot draw on, and draws on one without UTF-8", "[top]") {
  if (has_no_live_view()) return;
  const Workspace space;
  space.save("r.json", rank_report(0));
  const Terminal terminal(space, 160);
  terminal.type("TERM=no-such $CORRAL top; TERM=dumb $CORRAL top; echo status $?");
  const Text text{terminal.await("status 2")};
  CHECK(text == Containing{"TERM=no-such: this machine has no description"});
  CHECK(text == Containing{"TERM=dumb: that terminal cannot move its cursor"});
  terminal.type("LC_ALL=C $CORRAL top");
  terminal.await("1000 MiB  ############");
}

}  // namespace cli_test
