// html, as text and in a real browser.

#include <unistd.h>

#include "tests/cli/command.hpp"

namespace cli_test {
namespace {

constexpr const char* markup_as_a_name = "</title></pre><img src=x>'\"&";

std::string hostile_page(const Workspace& space) {
  Report report = sample_report(1, true);
  report.process.command = report.process.host = report.threads[1].name = report.devices[0].name = markup_as_a_name;
  report.findings[0].kind = report.findings[0].stack[0].function = report.stacks[0].frames[0].file = markup_as_a_name;
  report.devices[0].health.advice = report.stacks[0].frames[0].function = markup_as_a_name;
  report.phases = {{{}, markup_as_a_name}};
  REQUIRE(space.corral({"html", space.save("r.json", report)}).status == 0);
  return space.read("corral.html");
}

/// The page in a laptop's window, less its policy against scripts, so that one can ask what was drawn.
std::string measured_in_chromium(const Workspace& space, const std::string& page, bool dark) {
  const std::string probe = R"(<script>
    const width = selector => document.querySelector(selector).getBBox().width;
    const colour = selector => getComputedStyle(document.querySelector(selector)).backgroundColor;
    const root = document.documentElement;
    document.body.textContent = [
      'images', document.images.length, 'overflows', root.scrollWidth > root.clientWidth,
      'free/live', Math.round(width('rect.free') / width('rect.live')),
      'stray stands out', colour('td.error') != colour('td:not(.error)'), 'background', colour('body')].join(' ');
  </script>)";
  const std::string file = space.write("probed.html", replaced(page, "Content-Security-Policy", "none") + probe);
  Strings command{"chromium", "--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"};
  command.insert(command.end(), {"--disable-background-networking", "--disable-component-update", "--dump-dom",
                                 "--window-size=1280,800", "--user-data-dir=" + space.path() + "/profile",
                                 "--blink-settings=preferredColorScheme=" + std::to_string(dark ? 0 : 1), file});
  if (geteuid() == 0) command.emplace_back("--no-sandbox");
  const std::string document = space.run(command).out;
  return document.substr(std::min(document.find("<body>"), document.size()));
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
  for (const char* part : {"<img", "<script", "<link", "url(", "://"}) CHECK(page.find(part) == std::string::npos);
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

TEST_CASE("in Chromium the page fits a laptop, is drawn to scale, and is light or dark") {
  if (lacks("chromium")) return;
  const Workspace space;
  const std::string page = hostile_page(space);
  const std::string drawn = "images 0 overflows false free/live 15 stray stands out true background ";
  CHECK(Text{measured_in_chromium(space, page, false)} == Containing{drawn + "rgb(246, 247, 249)"});
  CHECK(Text{measured_in_chromium(space, page, true)} == Containing{drawn + "rgb(14, 17, 22)"});
}

}  // namespace cli_test
