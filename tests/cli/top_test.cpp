// top: one frame, and live in a terminal.

#include <unistd.h>

#include <filesystem>

#include "cli/top/site_history.hpp"
#include "host/identity.hpp"
#include "host/startup.hpp"
#include "tests/cli/terminal.hpp"

namespace cli_test {
namespace {

bool has_no_live_view() {
  if (lacks("tmux")) return true;
  if (CORRAL_HAS_NCURSES == 0) support::skip("the command was built without ncurses");
  return CORRAL_HAS_NCURSES == 0;
}

/// Rank N has 1000 + 100 N MiB of tensors at its peak.
Report rank_report(int rank, bool strays = false) {
  return with_ledger(sample_report(rank, strays), (1000 + 100 * rank) * MiB);
}

/// As if the process with this pid, on this host, had just saved it.
Report as_of_now(Report report, int pid) {
  report.complete = false;
  report.process.host = corral::host::Surroundings::of_this_process().host;
  report.process.pid = pid;
  report.process.started = corral::seconds(corral::read_clock(CLOCK_REALTIME)) - 2;
  report.process.run = "now";
  return report;
}

std::string line_with(const std::string& text, const std::string& part) {
  const std::size_t at = text.find(part);
  return at == std::string::npos ? "" : text.substr(at, text.find('\n', at) - at);
}

std::vector<corral::cli::GrowingSite> growth_after(const std::vector<corral::Bytes>& sizes) {
  corral::cli::SiteHistory history;
  Report report = rank_report(0);
  for (int second = 0; const corral::Bytes size : sizes) {
    report.devices[0].sites[0].bytes = size;
    history.add(report, std::chrono::seconds(second++));
  }
  return history.growing();
}

}  // namespace

TEST_CASE("one frame has the GPUs, the processes, the ledger, the leaks and the findings", "[top]") {
  const Workspace space;
  Report leaking = rank_report(1, true);
  leaking.findings.push_back({.kind = "steady-growth",
                              .severity = corral::report::Severity::warning,
                              .device = 1,
                              .bytes = 300 * MiB,
                              .trend = corral::report::Trend{"tensor", 40, MiB, 1, 2.0 * MiB, 600},
                              .stack = {{"keep()", "/src/log.cpp", 9}}});
  leaking.complete = false;
  space.save("0.json", rank_report(0));
  space.save("1.json", leaking);
  const Outcome outcome = space.corral({"top", "--once", "0.json", "1.json"});
  CHECK(outcome.status == 0);
  std::size_t at = 0;
  for (const char* part :
       {"1 remote, 1 exited. 1 error, 1 warning.", "GPU-00000001 on node7   1.5 GiB  16 GiB", "Ledger of rank 1, GPU 1",
        "live tensors", "10.0 min  300 MiB  +120 MiB  leaks    keep log.cpp:9", "error [unset-device]: rank 1",
        "timer.cpp:41"}) {
    INFO(part << " in " << outcome.out);
    REQUIRE((at = outcome.out.find(part, at)) != std::string::npos);
  }
  CHECK(Text{space.shell("$CORRAL top | cat").out} == Containing{"Ledger of rank 1, GPU 1"});
}

TEST_CASE("top tells a process that runs from one that is gone, and from a stranger with its pid", "[top]") {
  const Workspace space;
  space.save("0.json", as_of_now(rank_report(0), getpid()));
  space.save("1.json", as_of_now(rank_report(1), space.run({"true"}).pid));
  Report earlier = as_of_now(rank_report(2), getpid());
  earlier.process.started -= 24 * 3600;
  space.save("2.json", earlier);
  const std::string text = space.corral({"top", "--once"}).out;
  CHECK(Text{text} == Containing{"1 running, 2 gone (ranks 1-2)."});
  CHECK(Text{line_with(text, "GPU-00000000")} == Containing{"1.5 GiB"});
  CHECK(Text{line_with(text, "GPU-00000001")} == Containing{" 0 B"});
  CHECK(Text{space.corral({"top", "--once", "1.json"}).out} == Containing{"Last seen"});
}

TEST_CASE("top leaves out a directory's older runs while a job runs, unless they are asked for", "[top]") {
  const Workspace space;
  space.save("old.json", rank_report(1, true));
  CHECK(Text{space.corral({"top"}).out} == Containing{"1 exited. 1 error."});
  space.save("new.json", as_of_now(rank_report(0), getpid()));
  CHECK(Text{space.corral({"top"}).out} == Containing{"1 running. No findings. 1 older report left out"});
  CHECK(Text{space.corral({"top", "--all"}).out} == Containing{"1 running, 1 exited."});
  CHECK(Text{space.corral({"top", "old.json", "new.json"}).out} == Containing{"1 running, 1 exited."});
}

TEST_CASE("one frame names what cannot be used, and shows the rest", "[top]") {
  const Workspace space;
  const Outcome empty = space.corral({"top", "--once"});
  CHECK(empty.status == 2);
  CHECK(empty.err == "corral: .: holds no .json file\n");
  space.save("0.json", sample_report(0, false));
  space.write("corral-torn.json", "{");
  const Outcome outcome = space.corral({"top", "--once"});
  CHECK(outcome.status == 2);
  CHECK(Text{outcome.err} == Containing{"corral-torn.json: "});
  CHECK(Text{outcome.out} == Containing{"~164 MiB"});
  for (const char* interval : {"0", "-1", "soon"})
    CHECK(Text{space.corral({"top", "--interval", interval}).err} == Containing{"is not a time"});
}

TEST_CASE("a site is rising if its floor keeps rising, and not after one step or for coming and going", "[top]") {
  const auto steady = growth_after({10, 20, 30, 40, 50, 60});
  REQUIRE(steady.size() == 1);
  CHECK(steady[0].bytes_per_second == 10);
  CHECK(steady[0].place == "load model.cpp:7 < main main.cpp:3");
  CHECK(growth_after({10, 25, 20, 45, 30, 40, 70, 50, 60}).size() == 1);
  CHECK(growth_after({10, 20, 30}).empty());
  CHECK(growth_after({10, 10, 10, 90, 90, 90}).empty());
  CHECK(growth_after({10, 90, 11, 90, 12, 90}).empty());
  CHECK(growth_after({10, 20, 30, 40, 50, 10}).empty());
}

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
  CHECK(Text{line_with(terminal.await("may leak"), "may leak")} == Containing{"log_loss trainer.cpp:"});
  job.press({"C-c"});
  CHECK(Text{terminal.await("1 gone.")} == Containing{"Last seen"});
}

TEST_CASE("live, top shows a site that rises without a finding, and follows files that break or go", "[top]") {
  if (has_no_live_view()) return;
  const Workspace space;
  Report report = as_of_now(rank_report(0), getpid());
  space.save("corral-0.json", report);
  const Terminal terminal(space);
  terminal.type("$CORRAL top -n 0.05");
  terminal.await("Growing: nothing");
  for (int round = 0; round < 5000 && terminal.screen().find("rising") == std::string::npos; ++round) {
    report.devices[0].sites[0].bytes += MiB;
    std::filesystem::rename(space.save("next", report), space.path() + "/corral-0.json");
  }
  CHECK(Text{terminal.await("rising")} == Containing{"load model.cpp:7"});

  space.write("corral-1.json", "{");
  CHECK(Text{terminal.await("Not read")} == Containing{"corral-1.json: "});
  space.save("corral-1.json", as_of_now(rank_report(1), getppid()));
  CHECK(Text{terminal.await_absence("Not read")} == Containing{"2 running."});
  for (const std::string& file : space.files()) std::filesystem::remove(file);
  terminal.await("Waiting for reports");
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
  terminal.await("by which line.");
  terminal.press({"Escape"});
  terminal.await("64 exited");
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
  report.devices[0].ledger->entries[0].kind = report.devices[0].ledger->unseen[0] = hostile;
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
