// What top makes of a job's reports.

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "cli/top/growth.hpp"
#include "tests/cli/top_reports.hpp"

namespace cli_test {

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
  CHECK(line_with(outcome.out, " 1   1.5 GiB").ends_with("steady-growth"));
  CHECK(line_with(outcome.out, " 0  ~523 MiB").ends_with("unset-device"));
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
  CHECK(Text{text} == Containing{"Findings: none\n  rank 0: ran with CORRAL_STRAY=off, so strays were not looked for.\n"
                                 "  corral does not see inside <CuPy>'s own pool"});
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
  CHECK(Text{outcome.out} == Containing{"~687 MiB"});
  for (const char* interval : {"0", "-1", "soon"})
    CHECK(Text{space.corral({"top", "--interval", interval}).err} == Containing{"is not a time"});
}

TEST_CASE("a leak is listed as growing, unless it is suppressed", "[top]") {
  for (const bool suppressed : {false, true}) {
    const Workspace space;
    Report report = as_of_now(leaking(rank_report(0)), getpid());
    report.findings[0].suppressed = suppressed;
    space.save("r.json", report);
    corral::cli::JobWatch watch({space.path()}, false);
    watch.refresh();
    CHECK(growths_of(watch).size() == (suppressed ? 0 : 1));
  }
}

}  // namespace cli_test
