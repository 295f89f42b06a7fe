// Reading the host's memory limits, and describing the process.
#include "host/identity.hpp"
#include "host/memory.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/run.hpp"

namespace unit::host {

using namespace corral;
using namespace corral::host;

TEST_CASE("Under cgroup v2 the lowest limit of any ancestor counts, and file cache does not") {
  const support::Scratch root;
  root.write("proc/self/status", "VmSize:\t  900 kB\nVmHWM:\t   20 kB\nVmRSS:\t   10 kB\n");
  root.write("proc/self/cgroup", "0::/job/step\n");
  root.write("sys/fs/cgroup/job/step/memory.max", "max\n");
  root.write("sys/fs/cgroup/job/step/memory.current", "100\n");
  root.write("sys/fs/cgroup/job/step/memory.events", "oom 5\noom_kill 2\n");
  root.write("sys/fs/cgroup/job/memory.max", "1000\n");
  root.write("sys/fs/cgroup/job/memory.current", "950\n");

  const Memory memory = read_memory(root.path());
  CHECK(memory.peak_resident == 20 * KiB);
  CHECK(memory.cgroup_limit.value_or(0) == 1000);
  CHECK(memory.cgroup_oom_kills.value_or(0) == 2);
  CHECK(memory.near_limit);

  root.write("sys/fs/cgroup/job/memory.stat", "anon 450\ninactive_file 500\n");
  CHECK(!read_memory(root.path()).near_limit);
}

TEST_CASE("The memory left is the least of the machine's and of each cgroup's, whichever has the lowest limit") {
  const support::Scratch root;
  root.write("proc/meminfo", "MemFree:  1 kB\nMemAvailable:     4 kB\n");
  CHECK(memory_left(root.path()) == 4 * KiB);
  root.write("proc/self/cgroup", "0::/job/step\n");
  root.write("sys/fs/cgroup/job/step/memory.max", "500\n");
  root.write("sys/fs/cgroup/job/step/memory.current", "100\n");
  CHECK(memory_left(root.path()) == 400);
  root.write("sys/fs/cgroup/job/memory.max", "1000\n");
  root.write("sys/fs/cgroup/job/memory.current", "950\n");
  root.write("sys/fs/cgroup/job/memory.stat", "inactive_file 20\n");
  CHECK(memory_left(root.path()) == 70);
}

TEST_CASE("Under cgroup v1 a container's own group is found at the top of the mount") {
  const support::Scratch root;
  root.write("proc/self/cgroup", "5:cpu:/docker/abc\n4:memory:/docker/abc\n0::/\n");
  root.write("sys/fs/cgroup/memory/memory.usage_in_bytes", "300\n");
  root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
  CHECK(read_memory(root.path()).cgroup_used.value_or(0) == 300);
  CHECK(!read_memory(root.path()).cgroup_limit);
  root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "320\n");
  CHECK(read_memory(root.path()).near_limit);
}

TEST_CASE("Only the program and its script are recorded, unless all is asked for") {
  CHECK(describe_command({"./serve", "--token", "secret"}, false) == "./serve");
  CHECK(describe_command({"python3", "-u", "train.py", "secret"}, false) == "python3 train.py");
  CHECK(describe_command({"python3", "-m", "vllm", "secret"}, false) == "python3 -m vllm");
  CHECK(describe_command({"python3", "-uc", "key = 'secret'"}, false) == "python3");
  CHECK(describe_command({"./serve", "--token", "secret"}, true) == "./serve --token secret");
}

}  // namespace unit::host
