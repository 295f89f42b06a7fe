// run and doctor, on the simulator.

#include "tests/cli/command.hpp"

namespace cli_test {

TEST_CASE("run ends with the findings and the next command to try") {
  const Workspace space;
  const Outcome outcome = space.corral({"run", "--report", "my report.json", "--", trainer_path(), "stray"});
  CHECK(outcome.status == 0);
  CHECK(outcome.out.empty());
  CHECK(Text{outcome.err} == Containing{"At prefetch_batches trainer.cpp:"});
  CHECK(outcome.err.ends_with("corral: Next: corral summary 'my report.json'\n"));
}

TEST_CASE("--error-exitcode fails a run with findings, and no other") {
  const Workspace space;
  const auto status = [&](const char* mode, const char* flag, const char* value) {
    return space.corral({"run", "--error-exitcode", "9", flag, value, trainer_path(), mode}).status;
  };
  CHECK(status("stray", "--report", "off") == 9);
  CHECK(space.files().empty());
  CHECK(status("stray", "--severity", "error") == 9);
  CHECK(status("clean", "--severity", "warning") == 0);
  CHECK(status("stray", "--stray", "fix") == 0);
  CHECK(status("clean", "--report", "new/directory/") == 0);
  CHECK(space.corral({"run", "--quiet", trainer_path(), "clean"}).err.empty());
}

TEST_CASE("a run is not clean if corral stood aside in one of its processes") {
  if (cannot_preload_into_other_programs()) return;
  const Outcome outcome = Workspace().shell(
      "LD_PRELOAD=$PROGRAMS/libother-preload.so $CORRAL run --error-exitcode 9 -- "
      "sh -c '$TRAINER clean; $PROGRAMS/scenarios-plain runtime libcudart.so.13'",
      {{"PROGRAMS", support::in_build("tests/programs")}, {"TRAINER", trainer_path()}});
  CHECK(outcome.status == 9);
  CHECK(Text{outcome.err} == Containing{"NOT EVERY PROCESS WAS RECORDED"});
}

TEST_CASE("a bad flag, or a program that cannot start, is one line") {
  const Workspace space;
  const Outcome flag = space.corral({"run", "--stray", "fxi", trainer_path()});
  CHECK(flag.status == 2);
  CHECK(Text{flag.err} == Containing{"Did you mean fix?"});
  const Outcome missing = space.corral({"run", "./missing"});
  CHECK(missing.status == 127);
  CHECK(missing.err == "corral: ./missing: No such file or directory\n");
  CHECK(space.corral({"run", space.write("text", "")}).status == 126);
  CHECK(space.corral({"run"}).status == 2);
  CHECK(space.corral({"run", "--strya", "fix", trainer_path()}).status == 2);
}

TEST_CASE("a report or a trace that would replace another kind of file is refused before the program starts") {
  const Workspace space;
  space.write("train.py", "print()");
  for (const char* flag : {"--report", "--trace"}) {
    const Outcome outcome = space.corral({"run", flag, "train.py", trainer_path(), "clean"});
    CHECK(outcome.status == 2);
    CHECK(Text{outcome.err} == Containing{"train.py: is not a"});
  }
  CHECK(space.files().size() == 1);
  CHECK(space.read("train.py") == "print()");
}

TEST_CASE("a run whose later reports could not be saved passes neither --error-exitcode nor check") {
  if (cannot_preload_into_other_programs()) return;
  const Workspace space;
  const Outcome outcome = space.shell(
      "ulimit -f 16; $CORRAL run --error-exitcode 7 --report r.json $SCENARIOS steps 'repeat=300 { malloc=2M }'",
      {{"SCENARIOS", support::in_build("tests/programs/scenarios-sim-static")}});
  CHECK(outcome.status == 7);
  CHECK(Text{outcome.err} == Containing{"No verdict"});
  const Outcome check = space.corral({"check", "r.json"});
  CHECK(check.status == 2);
  CHECK(Text{check.out} == Containing{"No verdict"});
}

TEST_CASE("a killed program's last report is read") {
  const Outcome outcome = Workspace().corral({"run", trainer_path(), "killed"});
  CHECK(outcome.status == 128 + 9);
  CHECK(Text{outcome.err} == Containing{"1 error"});
  CHECK(Text{outcome.err} == Containing{"killed, or still running"});
}

TEST_CASE("arguments, stdin, the exit status and LD_PRELOAD pass through") {
  if (cannot_preload_into_other_programs()) return;
  const Workspace space;
  for (const std::string dashes : {"--", ""}) {
    const Outcome outcome = space.shell("echo input | LD_PRELOAD=libm.so.6 $CORRAL run --error-exitcode 9 " + dashes +
                                        R"( sh -c 'printf "<%s>" "$@"; cat; echo $LD_PRELOAD; exit 7' sh )"
                                        R"(--help '' 'a b' -- summary --report=x '[1,2]' '"q"' ++ {} %% -q)");
    CHECK(outcome.status == 7);
    CHECK(outcome.out == "<--help><><a b><--><summary><--report=x><[1,2]><\"q\"><++><{}><%%><-q>input\n" +
                             support::in_build("shim/libcorral.so:libm.so.6\n"));
  }
}

TEST_CASE("signals reach the program, and its death by one is the command's") {
  if (cannot_preload_into_other_programs() || lacks("python3")) return;
  const Workspace space;
  CHECK(space
            .shell(R"($CORRAL run sh -c 'trap "exit 42" TERM; touch ready; while :; do sleep 0.01; done' &
                      until [ -e ready ]; do sleep 0.01; done; kill -TERM $!; wait $!)")
            .status == 42);
  const std::string show_status = "import subprocess, sys; print(subprocess.run(sys.argv[1:]).returncode)";
  CHECK(space.run({"python3", "-c", show_status, corral_path(), "run", "sh", "-c", "kill -USR1 $$"}).out == "-10\n");
  const std::string show_signals = " grep -E 'Sig(Ign|Blk)' /proc/self/status";
  CHECK(space.shell("trap '' HUP; $CORRAL run" + show_signals).out == space.shell("trap '' HUP;" + show_signals).out);
}

TEST_CASE("a run in which nothing was intercepted is not a clean one, whatever reports lie about") {
  if (cannot_preload_into_other_programs()) return;
  const Workspace space;
  REQUIRE(space.corral({"run", trainer_path(), "clean"}).status == 0);
  const Outcome outcome = space.corral({"run", "--error-exitcode", "9", "env", "-u", "LD_PRELOAD", trainer_path()});
  CHECK(outcome.status == 9);
  CHECK(Text{outcome.err} == Containing{"NOTHING WAS INTERCEPTED"});
}

TEST_CASE("a missing report is told apart from a program that was not intercepted") {
  const Workspace space;
  const Outcome outcome = space.corral({"run", "--error-exitcode", "9", "--report", "/proc/r.json", trainer_path()});
  CHECK(outcome.status == 9);
  CHECK(Text{outcome.err} == Containing{"THE REPORT IS MISSING"});
  CHECK(Text{space.corral({"run", trainer_path()}, {{"CUDA_VISIBLE_DEVICES", ""}}).err} ==
        Containing{"made no context"});
  CHECK(space.corral({"run", trainer_path(), "clean"}, {{"TMPDIR", "/no/such/place"}}).status == 0);
}

TEST_CASE("children are followed into other directories") {
  if (cannot_preload_into_other_programs()) return;
  const Workspace space;
  const Outcome outcome = space.shell("$CORRAL run sh -c 'mkdir below; cd below; $TRAINER stray; ($TRAINER stray; :)'");
  CHECK(Text{outcome.err} == Containing{"2 of 2 processes hold a stray context"});
  CHECK(space.files(".json").size() == 2);
}

TEST_CASE("a job's run says what a finding is, and not only who has it") {
  if (cannot_preload_into_other_programs()) return;
  const Outcome outcome = Workspace().shell("$CORRAL run sh -c 'RANK=0 $TRAINER leaky 40; RANK=1 $TRAINER leaky 40'");
  CHECK(Text{outcome.err} == Containing{"ranks 0-1: a leak on GPU 1"});
}

TEST_CASE("under mpirun the ranks become one job, with corral outside it or inside") {
  if (lacks("mpirun") || cannot_preload_into_other_programs()) return;
  const Workspace space;
  const std::string mpirun = "mpirun --allow-run-as-root --oversubscribe --bind-to none -np 4 ";
  const support::Environment four_gpus{{"CUDA_SIM_DEVICES", "4"}};
  const Containing sentence{"3 of 4 ranks hold a stray context on GPU-51300000"};
  CHECK(Text{space.shell("$CORRAL run -- " + mpirun + "$TRAINER stray", four_gpus).err} == sentence);

  const Outcome inside = space.shell(mpirun + "$CORRAL run --report job/ -- $TRAINER stray", four_gpus);
  CHECK(inside.status == 0);
  CHECK(inside.err.find(" ranks ") == std::string::npos);
  CHECK(Text{space.corral({"summary", "job"}).out} == sentence);
}

TEST_CASE("a rise in the cgroup's count of OOM kills is told, with the largest processes") {
  if (cannot_preload_into_other_programs()) return;
  const Workspace space;
  // A private mount namespace, in which plain files stand in for either version of the cgroup's.
  const std::string isolated = "unshare --map-root-user --mount ";
  if (space.shell(isolated + "mount -t tmpfs none /sys/fs/cgroup").status != 0) {
    return support::skip("mount namespaces are not allowed here");
  }
  space.write("script", R"(mount -t tmpfs none /sys/fs/cgroup && cd /sys/fs/cgroup && mkdir memory || exit
    echo 1 | tee memory.current > memory/memory.usage_in_bytes
    echo 1073741824 | tee memory.max > memory/memory.limit_in_bytes
    echo oom_kill 3 | tee memory.events > memory/memory.oom_control
    $CORRAL run sh -c 'sleep 1; echo oom_kill 4 | tee memory.events > memory/memory.oom_control')");
  const Text text{space.shell(isolated + "sh script").err};
  CHECK(text == Containing{"OOM killer struck 1 time in this cgroup during the run, whose limit is 1 GiB"});
  CHECK(text == Containing{"  sleep\n"});
}

TEST_CASE("doctor shows that interception works, with the GPUs and the settings") {
  const Workspace space;
  const Outcome outcome = space.corral({"doctor"}, {{"CORRAL_POOL", "off"}, {"CORRAL_STRYA", "fix"}});
  CHECK(outcome.status == 0);
  for (const char* part :
       {"CUDA 13.0", "simulated GPU 1", "the default is on", "Did you mean CORRAL_STRAY?", "works"}) {
    CHECK(Text{outcome.out} == Containing{part});
  }
  CHECK(space.files().empty());
}

TEST_CASE("doctor fails where there is no GPU, or the library does not intercept") {
  const Workspace space;
  const Outcome no_gpu = space.corral({"doctor"}, {{"CUDA_VISIBLE_DEVICES", ""}});
  CHECK(no_gpu.status == 1);
  CHECK(Text{no_gpu.err} == Containing{"sees no GPU"});
  const Outcome other = space.corral({"doctor", "--library", support::in_build("tests/sim/libnvidia-ml.so.1")});
  CHECK(other.status == 1);
  CHECK(Text{other.out} == Containing{"Interception does not work"});
}

}  // namespace cli_test
