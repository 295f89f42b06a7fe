// Reading reports: as written, as saved again, and damaged.

#include <filesystem>

#include "report/json.hpp"
#include "report/upgrade.hpp"
#include "tests/cli/command.hpp"

namespace cli_test {

using corral::report::from_json;
using corral::report::to_json;

TEST_CASE("a report reads back as it was written, however it was saved") {
  Report report = sample_report(1, true);
  corral::report::upgrade(report);
  const std::string json = to_json(report);
  std::string utf16 = "\xFF\xFE";
  for (const char letter : json) utf16 += {letter, '\0'};
  const std::string reordered = replaced(replaced(json, "\"schema_version\": 1,", ""), "\"stacks_sampled\"",
                                         "\"schema_version\": 1, \"unknown\": [{}], \"stacks_sampled\"");
  for (const std::string& form : {json, "\xEF\xBB\xBF" + json, replaced(json, "\n", "\r\n"), utf16, reordered,
                                  replaced(json, "\"line\": 41", "\"line\": 4.1e1")}) {
    CHECK(to_json(from_json(form)) == json);
  }
}

TEST_CASE("a brief reading leaves out the bulky arrays, and nothing else") {
  Report report = sample_report(1, true);
  corral::report::upgrade(report);
  report.threads[0].name = "chunks";
  report.process.command = "\"timeline\": [\\";
  const std::string json = to_json(report);
  report.devices[0].timeline.clear();
  report.devices[0].recent_calls.clear();
  report.devices[0].chunks.clear();
  report.devices[0].history = {};
  CHECK(to_json(from_json(json, corral::report::Detail::brief)) == to_json(report));
}

TEST_CASE("a report needs only the keys that a verdict rests on") {
  const Report report = from_json(R"({"schema_version": 1, "process": {"pid": 7}, "devices": [], "threads": [],
                                      "findings": [{"kind": "from-the-future", "severity": "warning"}]})");
  CHECK(report.findings.at(0).severity == corral::report::Severity::warning);
  CHECK_FALSE(report.complete);
}

TEST_CASE("a file that cannot be used gets one line with its name and the cause, and hides no other") {
  const Workspace space;
  const std::string json = to_json(sample_report(2, true));
  space.save("good.json", sample_report(1, true));
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "is empty"},
      {json.substr(0, json.size() / 2), "is truncated: it ends in the middle of its JSON"},
      {"{\"name\": \"package\"}", "is JSON, but not a corral report"},
      {"\177ELF", "is not JSON, so not a corral report"},
      {"{\n\n,}", "is not valid JSON at line 3"},
      {trace_of(""), "is a trace, not a report: corral replay and corral export read it"},
      {std::string(100'000, '['), "nests deeper than the limit of 32"},
      {"{\"schema_version\": 2}", "has schema version 2, and this corral reads only version 1: use a newer corral"},
      {replaced(json, "\"findings\": [", "\"other\": ["), "is damaged: findings is missing"},
      {replaced(json, "\"error\"", "\"fatal\""), "is damaged: findings[0].severity is none of note, warning, error"},
      {replaced(json, "\"peak\": 9437184", "\"peak\": -1"),
       "is damaged: devices[0].stats.requested_bytes.all.peak is not in range"}};
  for (const auto& [content, cause] : cases) {
    space.write("bad.json", content);
    const Outcome outcome = space.corral({"summary", "bad.json", "good.json"});
    CHECK(outcome.status == 2);
    CHECK(outcome.err == "corral: bad.json: " + cause + '\n');
    CHECK(Text{outcome.out} == Containing{"timer.cpp:41"});
  }
}

TEST_CASE("a file past the limit of size is refused, as are a missing one and an empty directory") {
  const Workspace space;
  CHECK(space.corral({"summary", "."}).err == "corral: .: holds no .json file\n");
  CHECK(space.corral({"summary", "no"}).err == "corral: no: cannot be read: No such file or directory\n");
  std::filesystem::resize_file(space.write("huge.json", "{"), corral::GiB);
  CHECK(space.corral({"summary", "huge.json"}).err == "corral: huge.json: is larger than the limit of 64 MiB\n");
}

TEST_CASE("in a directory, other JSON is passed over, and a report given twice counts once") {
  const Workspace space;
  space.save("corral-1.json", sample_report(0, false));
  space.write("package.json", "{}");
  const Outcome outcome = space.corral({"check", ".", "corral-1.json"});
  CHECK(outcome.status == 0);
  CHECK(outcome.out == "Passed: 0 problems in 1 report.\n");
  space.write("corral-2.json", "{}");
  CHECK(space.corral({"check", "."}).status == 2);
}

}  // namespace cli_test
