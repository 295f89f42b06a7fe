// Every parser of what people write, fed damaged samples. Under a sanitizer these find more than exceptions.
// FUZZ_ROUNDS makes the run longer.

#include <random>
#include <sstream>

#include "cli/console.hpp"
#include "cli/formats/formats.hpp"
#include "cli/page/page.hpp"
#include "cli/replay/replay.hpp"
#include "report/json.hpp"
#include "report/suppressions.hpp"
#include "settings/table.hpp"
#include "tests/cli/command.hpp"

namespace cli_test {
namespace {

void mutate(std::string& text, std::mt19937& random) {
  static const Strings tokens{"",
                              "-",
                              "0",
                              "9999999999",
                              "18446744073709551615",
                              "9223372036854775807",
                              "1e308",
                              ".",
                              ",",
                              "\"",
                              "\n",
                              "\r",
                              "#",
                              ":",
                              "*",
                              "^",
                              "$",
                              "%",
                              "%q{",
                              "}",
                              "[",
                              " ",
                              "nan",
                              "G",
                              "0x",
                              "\xFF\xFE",
                              "\xC2",
                              std::string(1, '\0')};
  const std::size_t at = random() % (text.size() + 1);
  const std::string& token = tokens[random() % tokens.size()];
  const std::size_t number = std::min(text.find_first_of("0123456789", at), text.size());
  switch (random() % 4) {
    case 0:
      text.replace(at, random() % 4, token);
      break;
    case 1:
      text.insert(at, text.substr(random() % (text.size() + 1), random() % 60));
      break;
    default:
      text.replace(number, text.find_first_not_of("0123456789", number) - number, tokens[2 + random() % 5]);
  }
}

/// `accepts` must return or throw `Refusal`, and the samples must be mutated gently enough for it to do both.
template <class Refusal>
void fuzz(const Strings& samples, std::size_t rounds, const std::function<void(const std::string&)>& accepts) {
  if (const char* wanted = std::getenv("FUZZ_ROUNDS")) rounds = std::stoul(wanted);
  std::mt19937 random(rounds);
  std::size_t refused = 0;
  for (std::size_t round = 0; round < rounds; ++round) {
    std::string text = samples[round % samples.size()];
    for (auto edits = 1 + random() % 3; edits > 0; --edits) mutate(text, random);
    try {
      accepts(text);
    } catch (const Refusal&) {
      ++refused;
    }
  }
  CHECK(refused > 0);
  CHECK(refused < rounds);
}

struct Refused {};

}  // namespace

TEST_CASE("a fuzzed setting is refused, or shown in a form that reads back the same") {
  const Strings samples{"64MiB", "1.5 GB", "on", "200ms", "0-3,5", "%q{RANK}", "r-%h-%p", "80%", "grow,oom", "RTMIN+3"};
  const corral::settings::Surroundings surroundings{{"RANK=1"}, "host", 7};
  fuzz<Refused>(samples, 1500, [&](const std::string& text) {
    bool only_a_path = true;
    for (const auto& setting : corral::settings::table()) {
      corral::settings::Settings first, second;
      if (apply(setting, text, first, surroundings) || setting.allowed.starts_with("a path")) continue;
      only_a_path = false;
      apply(setting, setting.show(first), second, surroundings);
      if (setting.show(second) != setting.show(first)) FAIL(setting.name << '=' << text);
    }
    if (only_a_path) throw Refused();
  });
}

TEST_CASE("a fuzzed suppression file gives rules or problems") {
  const auto finding = sample_report(1, true).findings[0];
  fuzz<Refused>({"# accepted\nunset-device:^Timer::*()$\n*:timer.cpp:41 # why\n"}, 5000, [&](const std::string& text) {
    Strings problems;
    const auto suppressions = corral::report::Suppressions::parse(text, problems);
    if (suppressions.cover(finding) && suppressions.size() == 0) FAIL(text);
    if (!problems.empty()) throw Refused();
  });
}

TEST_CASE("a fuzzed trace is refused, or replays with no less than the driver would take") {
  const Strings samples{
      trace_of("1,7,0,cudaMalloc,0x1,512\n2,7,1,cudaMalloc,0x2,4194304\n# phase 3 x\n4,7,0,cudaFree,0x1,512\n"
               "5,7,1,cudaFree,0x2,4194304\n6000000000,7,1,cudaMalloc,0x2,99000000\n"),
      "Thread,Time,Action,Pointer,Size,Stream\n1,23:59:59.5,allocate,0x3,256,0\n1,00:00:01.25,free,0x3,256,0\n"};
  fuzz<corral::cli::Unusable>(samples, 4000, [](const std::string& text) {
    std::istringstream stream(text);
    const auto trace = corral::cli::parse_trace(stream);
    if (replay(trace, {}).peak_reserved < driver_peak(trace)) FAIL(text);
    std::ostringstream out;
    write_rmm_log(trace, out);
    std::istringstream again(text);
    std::ostringstream events;
    corral::cli::write_perfetto_events([&](corral::cli::TraceSink& sink) { corral::cli::parse_trace(again, &sink); },
                                       events);
    write_pytorch_snapshot(trace, out);
  });
}

TEST_CASE("a fuzzed report is refused, or can be shown in every form") {
  fuzz<std::runtime_error>({corral::report::to_json(sample_report(1, true))}, 300, [](const std::string& text) {
    const std::vector<corral::cli::ReportFile> reports{{corral::report::from_json(text)}, {sample_report(2, true)}};
    const corral::cli::Job job(reports);
    job_text(job, true);
    job_page(job, {});
    folded_stacks(reports[0], true);
    std::ostringstream events;
    write_perfetto_events(reports[0], events);
    pytorch_snapshot(reports[0]);
  });
}

}  // namespace cli_test
