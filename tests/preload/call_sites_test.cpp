// A call site is known again by its return addresses, which each processor keeps in its own way.

#include "tests/preload/launch.hpp"

namespace preload {
namespace {

std::size_t unwindings_in(Command command) {
  command.environment["LD_PRELOAD"] += ':' + test_program("libunwinding-counter.so");
  return succeed(command).printed("unwound").size();
}

TEST_CASE("a site's stack is unwound once, with frame pointers or without", "[call_sites]") {
  if (skipped(sanitized, "a sanitizer unwinds stacks too")) return;
  const std::size_t for_few = unwindings_in(preloaded({test_program("twin-sites"), "20"}));
  CHECK(for_few >= 2);
  CHECK(unwindings_in(preloaded({test_program("twin-sites"), "500"})) < for_few + 20);
  CHECK(unwindings_in(steps("repeat=500 { malloc=1K free }")) < 50);
}

TEST_CASE("sites that differ in one return address are told apart", "[call_sites]") {
  const Json report = succeed(preloaded({test_program("twin-sites"), "100"})).report();
  std::vector<long long> sizes;
  for (const Json& site : report.list("devices/0/sites")) {
    if (site.text("kind") == "cudaMalloc") sizes.push_back(site.number("bytes"));
  }
  CHECK(sizes == std::vector<long long>{100 * 4096, 100 * 1024});
}

}  // namespace
}  // namespace preload
