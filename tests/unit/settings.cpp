// Reading settings as people type them.
#include "settings/table.hpp"
#include "settings/values.hpp"
#include "tests/support/catch.hpp"
#include "tests/support/run.hpp"

namespace unit::settings {

using namespace corral;
using namespace corral::settings;
using support::Containing;
using support::Text;

Settings accepted(std::vector<std::string> environment) {
  std::vector<std::string> warnings;
  Settings values = read({std::move(environment)}, warnings);
  CAPTURE(warnings);
  CHECK(warnings.empty());
  return values;
}

Text refused(const std::string& entry) {
  std::vector<std::string> warnings;
  CHECK(show(read({{entry}}, warnings)) == show({}));
  REQUIRE(warnings.size() == 1);
  return {warnings[0]};
}

TEST_CASE("Sizes, switches and times are read in any of their usual spellings") {
  for (const std::string size : {"1536M", " 1536 mib ", "1.5 GB", "1.5g", "1610612736", "\"1.5GiB\""}) {
    CHECK(accepted({"CORRAL_CHUNK_SIZE=" + size}).policy.chunk_size == 1536 * MiB);
  }
  for (const std::string on : {"on", "1", "TRUE", " Yes\r"})
    CHECK(accepted({"CORRAL_POOL_HOST=" + on}).pool_host == HostPool::on);
  CHECK(accepted({"CORRAL_IDLE_SECONDS=250 ms"}).policy.idle_time == std::chrono::milliseconds(250));
  CHECK(accepted({"CORRAL_LIMIT=25 %"}).limit->of(8 * GiB) == 2 * GiB);
  CHECK(accepted({"CORRAL_DEVICES=%q{LOCAL_RANK}, 0-1", "LOCAL_RANK=3"}).devices == std::vector{3, 0, 1});
  CHECK(show(accepted({"CORRAL_FREE=", "CORRAL_REPORT= "})) == show({}));
}

TEST_CASE("A bad value gets one warning that says what is allowed, and the default holds") {
  CHECK(refused("CORRAL_FREE=fense") == Containing{"Allowed: sync, fence. Did you mean fence? Using sync."});
  CHECK(refused("CORRAL_CHUNK_SIZE=1,5G") == Containing{"comma"});
  CHECK(refused("CORRAL_LIMIT=80") == Containing{"is a unit or % missing?"});
  CHECK(refused("CORRAL_DEVICES=%q{LOCAL_RANK}") == Containing{"LOCAL_RANK is not set"});
  CHECK(refused("CORRAL_REPORT=%z.json") == Containing{"%z is none of"});
  for (const char* entry : {"CORRAL_MAX_IDLE=-1", "CORRAL_MAX_IDLE=nan", "CORRAL_MAX_IDLE=1e30", "CORRAL_CHUNK_SIZE=0",
                            "CORRAL_SIGNAL=KILL", "CORRAL_ROUNDUP_DIVISIONS=3", "CORRAL_DUMP=grow,all the time"}) {
    CHECK(refused(entry) == Containing{entry});
  }
}

TEST_CASE("An unknown name is answered with the nearest known one") {
  CHECK(refused("CORRAL_DEVICE=1") == Containing{"Did you mean CORRAL_DEVICES?"});
  CHECK(refused("corral_pool=off") == Containing{"Did you mean CORRAL_POOL?"});
}

TEST_CASE("What a report's config shows can be set again") {
  const Settings changed = accepted({"CORRAL_LIMIT=12.5%", "CORRAL_DUMP=exit grow", "CORRAL_SIGNAL=sigrtmin+2",
                                     "CORRAL_MAX_SPLIT=0", "CORRAL_REPORT=off"});
  for (const Settings& values : {Settings{}, changed}) {
    std::vector<std::string> environment;
    for (const auto& [name, value] : show(values)) environment.push_back(std::string(name).append("=").append(value));
    CHECK(show(accepted(environment)) == show(values));
  }
}

TEST_CASE("Placeholders in paths are filled in") {
  CHECK(expand("%h/%q{JOB}-%p%%", {{"JOB=a"}, "node7", 42}) == "node7/a-42%");
}

TEST_CASE("docs/settings.md has the table as it is in the code") {
  INFO("The table should read:\n" << markdown_table());
  CHECK(support::read_text(support::in_source("docs/settings.md")).find(markdown_table()) != std::string::npos);
}

}  // namespace unit::settings
