// What release 0.1.0 wrote, at commit 948e3f6, still opens whole. The report's paths have been made relative.

#include <nlohmann/json.hpp>

#include "report/json.hpp"
#include "tests/cli/command.hpp"

namespace cli_test::released {

using Json = nlohmann::json;

std::string report_path() { return support::in_source("tests/cli/released/report-1.json"); }
std::string trace_path() { return support::in_source("tests/cli/released/trace-1.csv"); }

TEST_CASE("every value of a released report survives a reading") {
  const std::string text = support::read_text(report_path());
  const Json read = Json::parse(corral::report::to_json(corral::report::from_json(text))).flatten();
  const Json written = Json::parse(text).flatten();
  CHECK(written.size() > 700);
  for (const auto& [path, value] : written.items()) {
    INFO(path);
    CHECK(read.value(path, Json("missing")) == value);
  }
}

TEST_CASE("a report without ledgers gets an estimate that adds up, and its holders become sites") {
  using namespace corral;
  const report::Report read = report::from_json(support::read_text(report_path()));
  REQUIRE(read.devices.size() == 2);
  for (const report::Device& device : read.devices) {
    CHECK(!device.ledger.measured);
    CHECK(device.ledger.peak_total_bytes == device.stats.reserved_bytes.all.peak + 523 * MiB);
    Bytes in_entries = 0, in_sites = 0, in_holders = 0;
    for (const report::LedgerEntry& entry : device.ledger.entries) in_entries += entry.bytes;
    for (const report::Site& site : device.sites) in_sites += site.bytes_at_peak;
    for (const report::Holder& holder : device.peak_holders) in_holders += holder.bytes;
    CHECK(in_entries == device.ledger.total_bytes);
    CHECK(in_sites == in_holders);
  }
}

TEST_CASE("every verb opens a released report") {
  const Workspace space;
  const std::string stray = "never chose a device";
  space.write("empty.json",
              R"({"schema_version": 1, "process": {"pid": 7}, "devices": [], "threads": [], "findings": []})");
  const std::vector<std::pair<Strings, std::string>> verbs{
      {{"summary", report_path()}, stray},
      {{"summary", "--json", report_path()}, "unset-device"},
      {{"check", report_path()}, "unset-device"},
      {{"diff", "empty.json", report_path()}, "unset-device"},
      {{"html", report_path(), "-o", "/dev/stdout"}, stray},
      {{"export", "-f", "pytorch", report_path(), "-o", "/dev/stdout"}, "segment_type"},
      {{"export", "-f", "folded", report_path(), "-o", "/dev/stdout"}, "allocate_block"},
      {{"export", "-f", "perfetto", report_path(), "-o", "/dev/stdout"}, "second-phase"},
  };
  for (const auto& [arguments, part] : verbs) {
    const Outcome outcome = space.corral(arguments);
    INFO(arguments[0] << ": " << outcome.err);
    CHECK(outcome.status == (arguments[0] == "check" ? 1 : 0));
    CHECK(Text{outcome.out} == Containing{part});
  }
}

TEST_CASE("every verb opens a released trace") {
  const Workspace space;
  const Outcome replayed = space.corral({"replay", "--json", trace_path()});
  CHECK(replayed.err.empty());
  CHECK(Json::parse(replayed.out).at("calls") == 13);
  CHECK(Json::parse(replayed.out).at("allocations") == 6);
  for (const auto& [format, part] :
       {std::pair{"pytorch", "segment_alloc"}, {"perfetto", "second-phase"}, {"rmm", "allocate"}}) {
    CHECK(Text{space.corral({"export", "-f", format, trace_path(), "-o", "/dev/stdout"}).out} == Containing{part});
  }
}

}  // namespace cli_test::released
