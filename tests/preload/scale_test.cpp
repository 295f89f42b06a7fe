// Long runs and large heaps: the report and corral's own memory stay small.

#include <iostream>

#include "tests/preload/launch.hpp"

namespace preload {
namespace {

bool skipped_when_sanitized() { return skipped(sanitized, "a sanitizer's memory would be measured"); }

std::size_t report_size(const Run& run) { return run.files.begin()->second.size(); }

long long growth_of_host_memory(const Run& run) {
  return run.numbers("resident").at(1) - run.numbers("resident").at(0);
}

TEST_CASE("a million live blocks take at most 150 bytes each, even while their report of under 5 MB is made",
          "[scale]") {
  if (skipped_when_sanitized()) return;
  constexpr long long blocks = 1'000'000;
  constexpr long long programs_own = 17;  // For each entry on its stack of blocks.
  const Run run =
      succeed(steps("malloc=1 write-report resident repeat=1000000 { malloc=1 } write-report most-resident"));
  const long long each = (run.numbers("most resident").at(0) - run.numbers("resident").at(0)) / blocks - programs_own;
  std::cerr << each << " bytes of host memory a live block; a report of " << report_size(run) << " bytes\n";
  CHECK(each <= 150);
  CHECK(report_size(run) < 5'000'000);

  const Json report = run.report();
  long long listed = 0;
  for (const Json& chunk : report.list("devices/0/chunks")) listed += std::ssize(chunk.list("blocks"));
  CHECK(report.number("devices/0/stats/allocation/all/current") == blocks + 1);
  CHECK(listed + report.number("omitted/blocks") > blocks);
}

TEST_CASE("host memory is flat over ten million calls, and their report under 5 MB", "[scale]") {
  if (skipped_when_sanitized()) return;
  const std::string calls = " { malloc=1K malloc=4M event destroy-event malloc=70K free free free } ";
  // The first report with a live block in it reads the program's symbols, so that comes before the measurement.
  const std::string warm_up = "malloc=100M write-report free repeat=10000" + calls + "write-report ";
  const Run run = succeed(steps(warm_up + "resident repeat=1240000" + calls + "malloc=200M write-report resident"));
  std::cerr << "host memory grew by " << growth_of_host_memory(run) / KiB << " KiB over ten million calls\n";
  CHECK(growth_of_host_memory(run) < 4 * MiB);
  CHECK(report_size(run) < 5'000'000);
  CHECK(count_of(run.report(), "cudaMalloc") == 3'750'002);
}

TEST_CASE("host memory is flat over a hundred thousand short threads", "[scale]") {
  if (skipped_when_sanitized()) return;
  const std::string threads = " { thread=100 { malloc=1K free } } ";
  const Run run =
      succeed(steps("set=1 work repeat=100" + threads + "write-report resident repeat=900" + threads + "resident"));
  std::cerr << "host memory grew by " << growth_of_host_memory(run) / KiB << " KiB over 90,000 threads\n";
  CHECK(growth_of_host_memory(run) < 4 * MiB);
  CHECK(report_size(run) < 5'000'000);
  CHECK(count_of(run.report(), "cudaMalloc") == 100'000);
  CHECK(run.report().only("findings", "kind", "unset-device").number("count") == 100'000);
}

TEST_CASE("of strays from many places ten are printed, and the report has or counts them all", "[scale]") {
  const Run some = succeed(steps("set=1 work places=300 { event destroy-event }"));
  CHECK(some.times_said("never chose a device") == 10);
  CHECK(some.times_said("290 findings were not printed") == 1);
  CHECK(some.report().list("findings").size() == 300);

  const Run run = succeed(steps("set=1 work places=1100 { event destroy-event }"));
  CHECK(run.report().list("findings").size() + run.report().number("omitted/findings") == 1100);
  CHECK(report_size(run) < 5'000'000);
}

TEST_CASE("that count is right though another thread is still printing at the exit", "[scale]") {
  if (skipped(sanitized, "a sanitizer must be the first preload")) return;
  const Run run =
      succeed(steps("places=30 { event destroy-event } background { try-set=1 try-malloc=1K } await=stderr:never",
                    {{"LD_PRELOAD", shim() + " " + test_program("libslow-stderr.so")}}));
  INFO(run.description);
  CHECK(run.times_said("never chose a device") == 10);
  CHECK(run.times_said("20 findings were not printed") == 1);
}

}  // namespace
}  // namespace preload
