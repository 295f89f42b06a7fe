// The stray rules, on facts written out by hand. tests/preload has the same cases as programs.
#include "report/strays.hpp"

#include <algorithm>

#include "tests/support/catch.hpp"

namespace unit::strays {

using namespace corral::report;
using namespace std::chrono_literals;
using Verdicts = std::vector<std::string>;

struct Story {
  Facts facts{.main_thread_chose = true, .final = true, .grace = 60s};

  Story& context(int device, bool chosen, Activity activity, bool primary = true) {
    facts.contexts.push_back({static_cast<int>(facts.contexts.size()), device, primary, {}, chosen, activity});
    return *this;
  }

  /// To the latest context.
  Story& bind(DefaultBinding binding) {
    binding.context = facts.contexts.back().id;
    facts.bindings.push_back(binding);
    return *this;
  }

  Verdicts verdicts() const {
    Verdicts found;
    for (const Finding& finding : find_strays(facts)) {
      found.push_back(std::string(name_of(finding.severity)) + ' ' + finding.kind + ' ' +
                      std::to_string(finding.device));
    }
    return found;
  }
};

Story works_on_1() { return Story().context(1, true, Activity::work); }

TEST_CASE("How bad a default binding is depends on where the process works") {
  CHECK(works_on_1().context(0, false, Activity::none).bind({}).verdicts() == Verdicts{"error unset-device 0"});
  CHECK(works_on_1().context(0, true, Activity::work).bind({}).verdicts() == Verdicts{"warning unset-device 0"});
  CHECK(works_on_1().context(0, true, Activity::work).bind({.asked_first = true}).verdicts() ==
        Verdicts{"note unset-device 0"});
  CHECK(Story().context(0, true, Activity::work).bind({}).verdicts() == Verdicts{"note unset-device 0"});
  CHECK(Story().context(0, false, Activity::work).bind({}).verdicts().empty());
}

TEST_CASE("The main thread's work on the default is a choice, and its allocations alone are not") {
  const auto main_does = [](Activity activity) {
    return works_on_1()
        .context(0, false, activity)
        .bind({.main_thread = true, .chose_later = true, .activity = activity});
  };
  CHECK(main_does(Activity::work).verdicts().empty());
  CHECK(main_does(Activity::allocations).verdicts() == Verdicts{"error late-set-device 0"});
}

TEST_CASE("A main thread that reads its device and then selects it gets no note") {
  const auto main_thread = [](bool asked_first) {
    return Story()
        .context(0, true, Activity::allocations)
        .bind({.main_thread = true, .asked_first = asked_first, .chose_later = true});
  };
  CHECK(main_thread(true).verdicts().empty());
  CHECK(main_thread(false).verdicts() == Verdicts{"note late-set-device 0"});
}

TEST_CASE("A stray worker's kernels do not make the chosen device look idle") {
  Story story = Story().context(1, true, Activity::allocations).context(0, false, Activity::work);
  CHECK(story.bind({.activity = Activity::work}).verdicts() == Verdicts{"error unset-device 0"});
}

TEST_CASE("An idle context is judged only after the grace period or at exit") {
  Story story = works_on_1().context(0, true, Activity::none);
  CHECK(story.verdicts() == Verdicts{"warning idle-context 0"});
  story.facts.final = false;
  story.facts.now = 59s;
  CHECK(story.verdicts().empty());
  story.facts.now = 60s;
  CHECK(story.verdicts() == Verdicts{"warning idle-context 0"});
  story.facts.intended_devices = {1};
  CHECK(story.verdicts() == Verdicts{"error idle-context 0"});
}

TEST_CASE("A probe is exempt unless it is outside the intended devices") {
  Story story = works_on_1().context(0, true, Activity::none);
  story.facts.contexts.back().destroyed = 1s;
  story.facts.contexts.back().destroyed_by_maker = true;
  CHECK(story.verdicts().empty());
  story.facts.intended_devices = {1};
  CHECK(story.verdicts() == Verdicts{"error unexpected-device 0"});
}

TEST_CASE("Threads with one fault make one finding, whatever their order") {
  Story story = works_on_1().context(0, false, Activity::none);
  for (const int tid : {11, 12, 13})
    story.bind({.culprit = {.tid = tid, .stack = 5}, .threads = 10, .made_context = tid == 12});
  std::vector<DefaultBinding>& bindings = story.facts.bindings;
  do {
    const std::vector<Finding> findings = find_strays(story.facts);
    REQUIRE(findings.size() == 1);
    CHECK(findings[0].count == 30);
    CHECK(findings[0].culprit.tid == 12);
  } while (std::next_permutation(bindings.begin(), bindings.end(),
                                 [](auto& one, auto& other) { return one.culprit.tid < other.culprit.tid; }));
}

}  // namespace unit::strays
