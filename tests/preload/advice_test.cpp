// Advice that names settings ends its finding, and never names what is set.

#include <regex>

#include "tests/preload/launch.hpp"

namespace preload {
namespace {

/// Those that the summary shows in full.
std::vector<Json> alarms_in(const Run& run) {
  std::vector<Json> findings = run.report().list("findings");
  std::erase_if(findings, [](const Json& finding) {
    return finding.text("severity") == "note" && finding.text("kind") != "slow-free";
  });
  return findings;
}

Environment settings_in(const std::string& advice) {
  static const std::regex setting(R"((CORRAL_\w+)=(\w+(,\w+)*))");
  Environment settings;
  for (std::sregex_iterator match(advice.begin(), advice.end(), setting); match != std::sregex_iterator(); ++match)
    settings[match->str(1)] = match->str(2);
  return settings;
}

void check_advice_works(const std::string& script, Environment environment = {}) {
  environment["CUDA_SIM_DEVICES"] = "4";
  const Run first = succeed(steps(script, environment));
  INFO(first.description);
  REQUIRE(alarms_in(first).size() == 1);
  const Environment advised = settings_in(alarms_in(first).front().text("advice"));
  REQUIRE(!advised.empty());
  for (const auto& [name, value] : advised) CHECK(std::exchange(environment[name], value) != value);
  const Run second = succeed(steps(script, environment));
  INFO(second.description);
  CHECK(alarms_in(second).empty());
}

TEST_CASE("a rerun with the settings advised ends a stray", "[advice]") {
  for (const char* script :
       {"set=1 work thread { event }", "thread { event } set=1 work", "pinned=1M set=1 work",
        "malloc=1K free set=2 work", "set=1 work set=2 work thread { event }", "create-context=1 work thread { event }",
        "create-context=0 work thread { event }", "set=3 work repeat=4 { thread { read set-read event } } work",
        "set=3 work thread { read } thread { set-read event }"}) {
    check_advice_works(script);
  }
  check_advice_works("thread { event } set=1 work", {{"CORRAL_STRAY", "fix"}});
  check_advice_works("thread { event } set=1 work", {{"CORRAL_DEVICES", "1"}});
  check_advice_works("set=2 work set=0 work", {{"LOCAL_RANK", "2"}});
}

TEST_CASE("a rerun with the setting advised ends a slow free", "[advice][gpu]") {
  if (skipped_without_gpu()) return;
  check_advice_works("repeat=100 { malloc=32 work-ms=10 free } sync");
}

TEST_CASE("what fenced frees would gain is the host's work between frees that wait", "[advice][gpu]") {
  if (skipped_without_gpu()) return;
  const auto gain = [](const std::string& between) {
    return succeed(steps("repeat=10 { malloc=32 work-ms=60 free " + between + " }"))
        .report()
        .real("devices/0/health/fence_gain");
  };
  CHECK(gain("sleep-ms=20") > 0.1);
  CHECK(gain("sync sleep-ms=20") == 0);
}

TEST_CASE("where no setting would help, the advice is the change of code that does", "[advice][gpu]") {
  if (skipped_without_gpu()) return;
  const Run early = succeed(steps("pinned=1M create-context=0 work"));
  INFO(early.description);
  CHECK(alarms_in(early).at(0).text("advice").starts_with("Make the process's own context before this call"));
  CHECK(alarms_in(succeed(steps("create-context=0 pinned=1M work"))).empty());

  const Run unpooled = succeed(steps("repeat=40 { malloc=4M work-ms=50 free }", {{"CORRAL_POOL", "off"}}));
  CHECK(settings_in(alarms_in(unpooled).at(0).text("advice")).empty());
}

}  // namespace
}  // namespace preload
