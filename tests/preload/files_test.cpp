// The library replaces only what corral wrote.

#include <filesystem>

#include "tests/preload/launch.hpp"

namespace preload {
namespace {

namespace fs = std::filesystem;

Run run_in(const Scratch& directory, const std::string& script, const Environment& settings) {
  Command command = steps(script, settings);
  command.directory = directory.path();
  return succeed(command);
}

const Environment to_out{{"CORRAL_REPORT", "out.json"}, {"CORRAL_TRACE", "out.csv"}};

TEST_CASE("a file that corral did not write is left as it is, and the run says where its own went", "[files]") {
  const Scratch directory;
  const std::string json = R"({"pid": 1, "host": "elsewhere", "run": "none"})", table = "time_ns,tid\n1,2\n";
  directory.write("out.json", json);
  directory.write("out.csv", table);
  const Run run = run_in(directory, "malloc=1K", to_out);
  INFO(run.description);
  CHECK(run.files.at("out.json") == json);
  CHECK(run.files.at("out.csv") == table);
  for (const char* extension : {".json", ".csv"}) {
    const std::string name = "out." + std::to_string(run.pid) + extension;
    CHECK(Text{run.files.at(name)} == Containing{"cudaMalloc"});
    CHECK(run.times_said(name) == 1);
  }
}

TEST_CASE("a report does not replace a trace, nor a trace a report", "[files]") {
  const Scratch directory;
  const Run first = run_in(directory, "malloc=1K", to_out);
  const Run second = run_in(directory, "malloc=1K", {{"CORRAL_REPORT", "out.csv"}, {"CORRAL_TRACE", "out.json"}});
  for (const char* name : {"out.json", "out.csv"}) CHECK(second.files.at(name) == first.files.at(name));
}

TEST_CASE("a file that the program writes under the same name, before or after corral, is the program's", "[files]") {
  const Scratch later, opened;
  const Run run = run_in(later, "malloc=1K write-report write=out.json write=out.csv free",
                         to_out + Environment{{"CORRAL_REPORT_SECONDS", "0"}});
  CHECK(run.files.at("out.json") == "the program's own");
  CHECK(run.files.at("out.csv") == "the program's own");
  CHECK(Json(run.files.at("out." + std::to_string(run.pid) + ".json")).flag("complete"));

  opened.write("out.json", "");
  CHECK(run_in(opened, "open=out.json malloc=1K", to_out).files.at("out.json") == nothing);
}

TEST_CASE("an empty file, and then an earlier run's, is replaced and keeps its mode", "[files]") {
  const Scratch directory;
  const fs::perms mode = fs::perms::owner_read | fs::perms::owner_write | fs::perms::group_write;
  for (const char* name : {"out.json", "out.csv"}) fs::permissions(directory.write(name, ""), mode);
  for (int round = 0; round < 2; ++round) {
    const Run run = run_in(directory, "malloc=1K", to_out);
    CHECK(run.files.size() == 2);
    CHECK(run.report().flag("complete"));
    for (const std::string& file : directory.files()) CHECK(fs::status(file).permissions() == mode);
  }
}

}  // namespace
}  // namespace preload
