// Under CORRAL_FREE=fence, the legacy stream's order protects a freed block until there is any other way to reach it.

#include "tests/preload/launch.hpp"

namespace preload {
namespace {

const std::string reused_under_late_write = "malloc=4M address busy=legacy { write-late free malloc=4M address ";

TEST_CASE("on the legacy stream alone, a freed block is reused at once", "[single_stream][gpu]") {
  if (skipped_without_gpu()) return;
  const Run run =
      succeed(fenced("busy=legacy { repeat=6000 { malloc=4M free } repeat=20 { malloc=4M write-late free } "
                     "malloc=4M fill=1 waited } sync check=1"));
  CHECK(run.out == "waited: no\nintact: yes\n");
  CHECK(run.report().number("devices/0/stats/reserved_bytes/all/peak") == 4 * MiB);
}

TEST_CASE("the first other stream follows the frees so far, and the host does not wait", "[single_stream][gpu]") {
  if (skipped_without_gpu()) return;
  for (const Run& run : launch_all({
           fenced(reused_under_late_write + "on-stream { fill=1 } waited sleep-ms=20 } sync check=1"),
           fenced(reused_under_late_write + "work on-stream { fill=1 } waited sleep-ms=20 } sync check=1"),
           fenced(reused_under_late_write + "on-stream { fill=1 } waited sleep-ms=20 } sync check=1",
                  {{"CORRAL_TRACE", "trace"}}),
           fenced("malloc=4M address busy=per-thread { write-late free malloc=4M address "
                  "thread { set=0 on-stream=per-thread { fill=1 } } waited sleep-ms=20 } sync check=1"),
       })) {
    INFO(run.description);
    CHECK(run.numbers("address").at(0) == run.numbers("address").at(1));
    CHECK(run.printed("waited") == Strings{"no"});
    CHECK(run.printed("intact") == Strings{"yes"});
  }
}

TEST_CASE("that stream does not follow a kernel that came after the last free", "[single_stream][gpu]") {
  if (skipped_without_gpu()) return;
  const Run run =
      succeed(fenced("malloc=4M fill=1 free malloc=4M busy=legacy { on-stream { fill=2 sync-stream } waited }"));
  CHECK(run.out == "waited: no\n");
  // The driver's free of stream-ordered memory waits for nothing.
  CHECK(succeed(fenced("malloc=1M malloc-async=4M sync busy=legacy { free on-stream { fill=1 sync-stream } waited }"))
            .out == "waited: no\n");
}

TEST_CASE("another context, an export, a fill and a chunk's release all follow those frees", "[single_stream][gpu]") {
  if (skipped_without_gpu()) return;
  for (const Run& run : launch_all({
           fenced("set=0 " + reused_under_late_write +
                  "let-go-soon create-context waited copy=1 pop-context } sync check=1"),
           fenced(reused_under_late_write + "let-go-soon export waited fill=1 } sync check=1"),
           fenced("malloc=4M busy=legacy { write-late free let-go-soon malloc=4M waited } sync check=0",
                  {{"CORRAL_FILL", "zero"}}),
           fenced("malloc=4M busy=legacy { write-late free let-go-soon release-idle waited } malloc=1K copy=1 check=1"),
           fenced("malloc=1G busy=legacy { write-late let-go-soon free waited } malloc=1K copy=1 check=1"),
       })) {
    INFO(run.description);
    CHECK(run.printed("waited") == Strings{"yes"});
    CHECK(run.printed("intact") == Strings{"yes"});
  }
}

TEST_CASE("a chunk that makes way waits for the work before its own frees, and no other", "[single_stream][gpu]") {
  if (skipped_without_gpu()) return;
  const auto making_way = [](const std::string& script) {
    const Run run =
        succeed(fenced("malloc=1K malloc=48M fill=1 " + script +
                           " malloc=64M waited } stat=reserved_bytes.large_pool.current fill=1 sync check=1",
                       {{"CORRAL_RELEASE_ON_MISS", "on"}, {"CORRAL_IDLE_SECONDS", "60"}}));
    CHECK(run.numbers("stat").at(0) == 64 * MiB);
    CHECK(run.printed("intact") == Strings{"yes"});
    return run.printed("waited").at(0);
  };
  // In each sleep, the timer sets milestones.
  CHECK(making_way("free malloc=1K sleep-ms=1000 busy=legacy { free") == "no");
  CHECK(making_way("sleep-ms=200 busy=legacy { write-late free let-go-soon") == "yes");
  CHECK(making_way("busy=legacy { write-late free sleep-ms=200 let-go-soon") == "yes");
}

TEST_CASE("a chunk that is due back behind a long kernel still counts as free", "[single_stream]") {
  const Run run = succeed(
      fenced("malloc=48M work-ms=3500 free sleep-ms=900 stat=reserved_bytes.all.current try-malloc=15840M", timely));
  CHECK(run.out == "stat: 50331648\nmalloc: 0\n");
}

TEST_CASE("a malloc waits for a chunk that another thread is releasing behind a long kernel", "[single_stream]") {
  const Run run =
      succeed(fenced("set=0 malloc=10G work-ms=3500 background { set=0 free } sleep-ms=300 try-malloc=10G vanish"));
  CHECK(run.printed("malloc") == Strings{"0"});
}

TEST_CASE("frees are fenced once work could pass the legacy stream's, even if no hook sees any", "[single_stream]") {
  const auto pending_after = [](const std::string& step) {
    const std::string script = "work " + step + " malloc=4M work-ms=20000 free stat=active_bytes.all.current vanish";
    return succeed(fenced(script)).numbers("stat").at(0);
  };
  CHECK(pending_after("stream") == 4 * MiB);
  CHECK(pending_after("green-context") == 4 * MiB);
  CHECK(pending_after("may-overlap=1") == 4 * MiB);
  CHECK(pending_after("may-overlap=0") == 0);
}

TEST_CASE("once there is a second context, the legacy stream's order is not enough", "[single_stream]") {
  const Run run =
      succeed(fenced("set=0 create-context pop-context malloc=4M busy=legacy { write-late free let-go-soon "
                     "malloc=4M push-context copy=1 pop-context } sync check=1"));
  CHECK(run.printed("intact") == Strings{"yes"});
}

TEST_CASE("idle chunks go back in a job whose latest fence is never finished", "[single_stream]") {
  const Run run =
      launch(fenced("malloc=1K malloc=48M free background { set=0 work-ms=300 repeat=1000 { malloc=1K work-ms=100 free "
                    "sleep-ms=95 } } "
                    "await-zero=reserved_bytes.large_pool.current vanish",
                    timely));
  CHECK(run.status == 0);
}

TEST_CASE("no late write gets through while threads race to the first other stream", "[single_stream][gpu]") {
  if (skipped_without_gpu()) return;
  const Run run = succeed(preloaded({scenarios(), "second-stream", "20"}, {{"CORRAL_FREE", "fence"}}));
  CHECK(run.out == "spoilt: 0\n");
}

}  // namespace
}  // namespace preload
