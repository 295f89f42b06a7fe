// The main of every test suite. It speaks TAP on stdout, for Meson; Catch2's account of a failure goes to stderr.
#if __has_include(<catch2/catch_session.hpp>)
#include <catch2/catch_session.hpp>
#include <catch2/catch_test_case_info.hpp>
#include <catch2/reporters/catch_reporter_event_listener.hpp>
#include <catch2/reporters/catch_reporter_registrars.hpp>
using Listener = Catch::EventListenerBase;
#else
#define CATCH_CONFIG_RUNNER
#include <catch2/catch.hpp>
using Listener = Catch::TestEventListenerBase;
#endif

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <sstream>

#include "tests/support/catch.hpp"
#include "tests/support/run.hpp"

namespace {

std::string skip_reason;
int tests_run = 0;

class Tap : public Listener {
 public:
  using Listener::Listener;

  void testCaseStarting(const Catch::TestCaseInfo& test) override {
    name_ = test.name;
    skip_reason.clear();
  }

  void testCaseEnded(const Catch::TestCaseStats& result) override {
    const auto& assertions = result.totals.assertions;
    const bool skipped = !skip_reason.empty() && assertions.failed == 0;
    const bool passed = assertions.failed == 0 && assertions.passed > 0;
    std::printf("%s %d %s%s%s\n", passed || skipped ? "ok" : "not ok", ++tests_run, name_.c_str(),
                skipped ? " # SKIP " : "", skipped ? skip_reason.c_str() : "");
    std::fflush(stdout);
  }

 private:
  std::string name_;
};

/// Meson puts every library that a test depends on in LD_LIBRARY_PATH, where the simulator would hide the real driver.
void take_simulator_off_path() {
  const char* path = std::getenv("LD_LIBRARY_PATH");
  std::istringstream directories(path != nullptr ? path : "");
  std::string others;
  for (std::string directory; std::getline(directories, directory, ':');) {
    std::error_code missing;
    if (std::filesystem::equivalent(directory, support::in_build("tests/sim"), missing)) continue;
    others += (others.empty() ? "" : ":") + directory;
  }
  setenv("LD_LIBRARY_PATH", others.c_str(), 1);
}

}  // namespace

CATCH_REGISTER_LISTENER(Tap)

void support::skip(const std::string& reason) { skip_reason = reason; }

int main(int count, char** arguments) {
  if (const char* platform = std::getenv("TEST_PLATFORM"); platform != nullptr && platform == std::string("gpu")) {
    take_simulator_off_path();
  }
  std::cout.rdbuf(std::cerr.rdbuf());
  const int status = Catch::Session().run(count, arguments);
  std::printf("1..%d\n", tests_run);
  return status;
}
