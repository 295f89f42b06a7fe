// html, as text and in a real browser.

#include <fmt/format.h>

#include "tests/cli/command.hpp"

namespace cli_test {
namespace {

constexpr const char* markup_as_a_name = "</title></pre></noscript></script><!--<img src=x>'\"&";

std::string hostile_page(const Workspace& space) {
  Report report = sample_report(1, true);
  report.process.command = report.process.host = report.threads[1].name = report.devices[0].name = markup_as_a_name;
  report.findings[0].kind = report.findings[0].stack[0].function = report.stacks[0].frames[0].file = markup_as_a_name;
  report.devices[0].health.advice = report.stacks[0].frames[0].function = markup_as_a_name;
  report.phases = {{{}, markup_as_a_name}};
  REQUIRE(space.corral({"html", space.save("r.json", report)}).status == 0);
  return space.read("corral.html");
}

bool cannot_drive_a_browser() {
  if (lacks("chromium") || lacks("chromedriver")) return true;
  if (support::run({{"/usr/bin/python3", "-c", "import selenium"}}).status == 0) return false;
  support::skip("Selenium is not installed");
  return true;
}

/// A ledger as long as a framework's, with long names.
Report framework_report(int rank) {
  Report report = with_ledger(sample_report(rank, rank > 0), (1000 + 10 * rank) * MiB);
  for (const char* kind : {"cudaMalloc", "stream-ordered", "cuMemCreate", "array", "stream-ordered-cache", "code",
                           "local-memory", "stream", "graph", "pool-idle", "pool-waste"})
    report.devices[0].ledger.entries.push_back({kind, "cuSOLVER", 1013 * KiB, 17 * MiB / 2, 17 * MiB / 2});
  report.devices.back().ledger.measured = true;  // One ledger for each rank: the stray's GPU has nothing to show.
  report.stacks[0].frames[0].function = "transformers::models::llama::LlamaForCausalLM::load_pretrained_weights()";
  return report;
}

void check_in_browser(const Workspace& space, const char* kind) {
  REQUIRE(space.corral({"html", "."}).status == 0);
  const Outcome outcome =
      space.run({"/usr/bin/python3", support::in_source("tests/cli/use_page.py"), kind, "corral.html"});
  INFO(outcome.err);
  CHECK(outcome.status == 0);
}

}  // namespace

TEST_CASE("in Chromium a ledger is readable on a laptop and in a narrow window, and the keys work", "[browser]") {
  if (cannot_drive_a_browser()) return;
  const Workspace space;
  space.save("1.json", framework_report(1));
  check_in_browser(space, "process");
}

TEST_CASE("in Chromium 64 ranks can be seen at once, and each can be reached by the keys", "[browser]") {
  if (cannot_drive_a_browser()) return;
  const Workspace space;
  for (int rank = 0; rank < 64; ++rank) space.save(std::to_string(rank) + ".json", framework_report(rank));
  check_in_browser(space, "job");
}

TEST_CASE("the page has every part, fetches nothing, and keeps names as text") {
  const Workspace space;
  const std::string page = hostile_page(space);
  for (const char* part :
       {"timer.cpp:41", "<td class=error>stray", "Memory over time", "Chunk map", "Where it was allocated"}) {
    CHECK(Text{page} == Containing{part});
  }
  for (const char* part : {"<img", "<!--", "<link", "url(", "src=\"", "fetch(", "https:"})
    CHECK(page.find(part) == std::string::npos);
}

TEST_CASE("a job's page says how far a stray has spread, and which file is missing from it") {
  const Workspace space;
  for (const int rank : {0, 1, 2}) space.save(std::to_string(rank) + ".json", sample_report(rank, rank > 0));
  space.write("3.json", "{");
  const Outcome outcome = space.corral({"html", ".", "-o", "-"});
  CHECK(outcome.status == 2);
  CHECK(Text{outcome.out} == Containing{"2 of 3 ranks hold a stray context"});
  CHECK(Text{outcome.out} == Containing{"3.json could not be used"});
}

TEST_CASE("in Chromium names stay text in every picture, and the page is light or dark", "[browser]") {
  if (cannot_drive_a_browser()) return;
  const Workspace space;
  hostile_page(space);
  check_in_browser(space, "hostile");
}

TEST_CASE("of many ranks each has its details, and those with a finding are marked, linked and first") {
  const Workspace space;
  for (int rank = 0; rank < 96; ++rank) space.save(std::to_string(rank) + ".json", sample_report(rank, rank > 82));
  const std::string page = space.corral({"html", ".", "-o", "-"}).out;
  for (int rank = 0; rank < 96; ++rank) {
    const std::size_t details = page.find(fmt::format("<span id=process-{0}>rank {0}<", rank));
    REQUIRE(details != std::string::npos);
    const bool strays = rank > 82;
    CHECK((details < page.find("<span id=process-0>")) == strays);
    CHECK((page.find("timer.cpp:41", details) < page.find("</noscript>", details)) == strays);
    CHECK((page.find(fmt::format("<a href=#process-{0}>rank {0}</a>", rank), page.find("id=findings")) < details) ==
          strays);
    CHECK((page.find(fmt::format("rank {0}, GPU {0}</a><b class='badge error'", rank)) != std::string::npos) == strays);
  }
}

TEST_CASE("the map of chunks has a framework's segments, and none that says nothing") {
  const Workspace space;
  Report report = sample_report(0, false);
  const corral::pool::ChunkView chunk = report.devices[0].chunks.at(0);
  report.devices[0].chunks = {{chunk.address,
                               chunk.size,
                               chunk.kind,
                               chunk.size_class,
                               {{chunk.address, chunk.size, chunk.size, corral::pool::BlockState::live}}}};
  CHECK(space.corral({"html", space.save("r.json", report), "-o", "-"}).out.find("Chunk map:") == std::string::npos);
  report.devices[0].segments = {chunk};
  CHECK(Text{space.corral({"html", space.save("r.json", report), "-o", "-"}).out} ==
        Containing{"Chunk map: at exit, 60 MiB lies unused"});
}

}  // namespace cli_test
