// top: one frame, and live in a terminal.

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "cli/top/growth.hpp"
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

/// With a leak that alone would fill its GPU in ten minutes.
Report leaking(Report report) {
  report.findings.push_back({.kind = "steady-growth",
                             .severity = corral::report::Severity::warning,
                             .device = report.devices[0].ordinal,
                             .bytes = 300 * MiB,
                             .trend = corral::report::Trend{"tensor", 40, MiB, 1, 2.0 * MiB, 600},
                             .stack = {{"keep()", "/src/log.cpp", 9}}});
  report.complete = false;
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
  space.save("0.json", rank_report(0));
  space.save("1.json", leaking(rank_report(1, true)));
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
  CHECK(line_with(outcome.out, " 1  1.5 GiB").ends_with("steady-growth"));
  CHECK(line_with(outcome.out, " 0     ~0 B").ends_with("unset-device"));
  CHECK(Text{space.shell("$CORRAL top | cat").out} == Containing{"Ledger of rank 1, GPU 1"});
}

TEST_CASE("the leaks of the running processes on one GPU fill it together", "[top]") {
  const Workspace space;
  const auto save = [&](int rank, int gpu, int pid) {
    Report report = as_of_now(leaking(rank_report(gpu)), pid);
    report.process.rank = rank;
    report.findings[0].trend->bytes_per_second = (rank == 2 ? 3.0 : 2.0) * MiB;
    space.save(std::to_string(rank) + ".json", report);
  };
  save(0, 0, getpid());
  save(1, 0, getpid());
  save(2, 1, getpid());
  save(3, 0, space.run({"true"}).pid);
  const Text text{space.corral({"top"}).out};
  CHECK(text == Containing{"Growing, in the worst process"});
  CHECK(text == Containing{"ranks 0-3  tensor  5.0 min  300 MiB  +180 MiB"});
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

TEST_CASE("top sees that a process is stopped, and that it is gone before its parent has waited for it", "[top]") {
  const Workspace space;
  const int pid = fork();
  REQUIRE(pid >= 0);
  while (pid == 0) pause();
  space.save("0.json", as_of_now(leaking(rank_report(0)), pid));
  const auto frame_after = [&](int signal, int change) {
    siginfo_t unused{};
    kill(pid, signal);
    waitid(P_PID, pid, &unused, change | WNOWAIT);
    return space.corral({"top"}).out;
  };
  const std::string stopped = frame_after(SIGSTOP, WSTOPPED);
  CHECK(Text{stopped} == Containing{"1 stopped."});
  CHECK(stopped.find("10.0 min") == std::string::npos);
  CHECK(Text{frame_after(SIGKILL, WEXITED)} == Containing{"1 gone."});
  waitpid(pid, nullptr, 0);
}

TEST_CASE("a process that exits while the reports are being read is not gone", "[top]") {
  const Workspace space;
  Report report = as_of_now(rank_report(0), space.run({"true"}).pid);
  space.save("earlier", report);
  report.complete = true;
  space.save("final", report);
  // The pipe keeps the reading from ending until the final report has replaced it.
  const Outcome outcome =
      space.shell("mkfifo r.json; $CORRAL top r.json & { mv final r.json; cat earlier; } > r.json; wait");
  CHECK(Text{outcome.out} == Containing{"1 exited."});
}

TEST_CASE("a process that is not to be found, but saves again, is remote", "[top]") {
  const Workspace space;
  Report report = as_of_now(rank_report(0), space.run({"true"}).pid);
  corral::cli::JobWatch watch({space.path()}, false);
  const auto state_after_saving = [&] {
    report.process.elapsed += std::chrono::milliseconds(1);
    std::filesystem::rename(space.save("next", report), space.path() + "/r.json");
    watch.refresh();
    return name_of(watch.state(watch.files().reports.at(0)));
  };
  CHECK(state_after_saving() == "gone");
  CHECK(state_after_saving() == "remote");
  report.complete = true;
  CHECK(state_after_saving() == "exited");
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

TEST_CASE("older runs do not come back into view when the job ends", "[top]") {
  const Workspace space;
  Report report = as_of_now(rank_report(0), getpid());
  space.save("old.json", rank_report(1));
  space.save("new.json", report);
  corral::cli::JobWatch watch({space.path()}, false);
  watch.refresh();
  report.complete = true;
  space.save("new.json", report);
  watch.refresh();
  CHECK(name_of(watch.state(watch.files().reports.at(0))) == "exited");
  CHECK(watch.left_out() == 1);
}

TEST_CASE("a run that was killed on another host is left out once its ranks have started again", "[top]") {
  const Workspace space;
  const auto save = [&](int rank, const std::string& run, double later) {
    Report report = rank_report(rank);
    report.complete = false;
    report.process.run = run;
    report.process.started += later;
    space.save(run + ".json", report);
  };
  save(0, "first", 0);
  save(1, "late", 100);
  CHECK(Text{space.corral({"top"}).out} == Containing{"2 remote. No findings.\n"});
  save(0, "second", 100);
  const std::string text = space.corral({"top"}).out;
  CHECK(Text{text} == Containing{"2 remote. No findings. 1 older report left out"});
  CHECK(Text{line_with(text, "GPU-00000000")} == Containing{"1.5 GiB"});
}

TEST_CASE("top says where a total is an estimate, and where no findings is not a clean result", "[top]") {
  const Workspace space;
  Report report = as_of_now(with_ledger(sample_report(0, false), 1000 * MiB, false), getpid());
  report.config.emplace_back("CORRAL_STRAY", "off");
  space.save("0.json", report);
  const std::string text = space.corral({"top"}).out;
  CHECK(Text{line_with(text, "GPU-00000000")} == Containing{"~1.5 GiB"});
  CHECK(text.ends_with("Findings: none\n  rank 0: ran with CORRAL_STRAY=off, so strays were not looked for.\n"));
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
  CHECK(growth_after({10, 20, 30}).empty());
  CHECK(growth_after({10, 10, 10, 90, 90, 90}).empty());

  const auto sawtooth = [](corral::Bytes readings, corral::Bytes tooth) {
    std::vector<corral::Bytes> sizes;
    for (corral::Bytes at = 0; at < readings; ++at) sizes.push_back(10 * at + at % 2 * tooth);
    return sizes;
  };
  CHECK(growth_after(sawtooth(24, 15)).size() == 1);
  CHECK(growth_after(sawtooth(12, 15)).empty());
  CHECK(growth_after(sawtooth(24, 1000)).empty());
  std::vector<corral::Bytes> freed = sawtooth(24, 0);
  freed.push_back(0);
  CHECK(growth_after(freed).empty());
}

TEST_CASE("a rising site that has a finding is listed once, and not at all if that is suppressed", "[top]") {
  for (const bool suppressed : {false, true}) {
    const Workspace space;
    Report report = as_of_now(leaking(rank_report(0)), getpid());
    report.findings[0].stack = report.stacks[0].frames;
    report.findings[0].suppressed = suppressed;
    corral::cli::JobWatch watch({space.path()}, false);
    for (int reading = 0; reading < 6; ++reading) {
      report.devices[0].sites[0].bytes += MiB;
      std::filesystem::rename(space.save("next", report), space.path() + "/r.json");
      watch.refresh();
    }
    REQUIRE(watch.history(watch.files().reports.at(0)).growing().size() == 1);
    CHECK(growths_of(watch).size() == (suppressed ? 0 : 1));
  }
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
  terminal.await("At log_loss trainer.cpp:");
  terminal.await("  log_loss trainer.cpp:");
  job.press({"C-c"});
  terminal.await("1 gone.");
  terminal.await("Last seen");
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
  terminal.await("rising   load model.cpp:7");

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
  terminal.await("by which line.");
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
