#include "shim/findings/findings.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

#include "base/wait_until.hpp"
#include "host/files.hpp"
#include "report/text.hpp"

namespace corral {
namespace {

using report::Finding;
using report::Severity;

constexpr std::size_t most_told = 10;

spdlog::level::level_enum level_of(const Finding& finding) {
  return finding.severity == Severity::error     ? spdlog::level::err
         : finding.severity == Severity::warning ? spdlog::level::warn
                                                 : spdlog::level::info;
}

/// For <<<>>>, nvcc makes a host function that has the kernel's name and line.
void drop_host_stub(std::vector<report::Frame>& frames, const std::string& kernel) {
  if (frames.size() > 1 && !frames[0].function.empty() && kernel.starts_with(frames[0].function))
    frames.erase(frames.begin());
}

void complete_access(Finding& finding, StackTable& stacks) {
  const auto fill = [&](report::Spot& spot, const std::string& kernel = "") {
    StackTable::Readable stack = stacks.readable(spot.stack);
    drop_host_stub(stack.frames, kernel);
    spot.text = report::place_of(stack);
  };
  const auto fill_block = [&](report::AccessedBlock& block) {
    fill(block.allocated_at);
    fill(block.freed_at);
  };
  report::Access& access = *finding.access;
  if (access.block) fill_block(*access.block);
  for (report::SuspectLaunch& launch : access.launches) {
    fill(launch.launched_at, launch.kernel);
    std::for_each(launch.blocks.begin(), launch.blocks.end(), fill_block);
  }
  if (!access.launches.empty()) drop_host_stub(finding.stack, access.launches.front().kernel);
}

}  // namespace

void Findings::load_suppressions(const std::string& path, std::vector<std::string>& complaints) {
  if (path.empty()) return;
  const NoCancel no_cancel;
  std::vector<std::string> problems;
  const std::optional<std::string> text = host::read_file(path, MiB + 1);
  if (!text || text->size() > MiB) {
    problems.push_back((text ? "it is larger than 1 MiB" : host::error_text(errno)) + "; nothing is suppressed");
  } else {
    suppressions_ = report::Suppressions::parse(*text, problems);
  }
  constexpr std::size_t most = 10;
  if (problems.size() > most) {
    problems[most - 1] = fmt::format("and {} more lines cannot be used", problems.size() - most + 1);
    problems.resize(most);
  }
  for (const std::string& problem : problems) {
    complaints.push_back(fmt::format("CORRAL_SUPPRESS {}: {}.", report::printable(path), problem));
  }
}

std::vector<Finding> Findings::list(bool final) {
  std::vector<Finding> found = strays_.findings(final);
  add_waits(found);
  if (guard_ != nullptr) {
    for (Finding& finding : guard_->findings()) found.push_back(std::move(finding));
  }
  bad_frees.add_to(found);
  with_.rescues.add_to(found);
  return found;
}

void Findings::add_waits(std::vector<Finding>& findings) const {
  const settings::Settings& settings = with_.settings;
  const bool could_fence = settings.pool && settings.free != settings::FreeMode::fence;
  const auto culprit_of = [](const Waits::Call& call) { return culprit_at(call.tag, name_of(call.what), call.since); };
  const Time now = precise_now();
  for (const Waits::Call& call : with_.contexts.waits.now()) {
    if (now - call.since < std::chrono::seconds(1) || with_.contexts.exiting) continue;
    if (auto stuck = report::judge_wait(call.what, culprit_of(call), call.device, now, settings.grace, could_fence))
      findings.push_back(std::move(*stuck));
  }
  const auto [longest, in_all] = with_.contexts.waits.frees();
  if (longest.count == 0) return;
  const report::FreeWaits waits{longest.latest.what, culprit_of(longest.latest), longest.latest.device, longest.count,
                                longest.time};
  if (auto slow = report::judge_free_waits(waits, in_all, now, could_fence)) findings.push_back(std::move(*slow));
}

void Findings::review(const report::DefaultBinding* binding) {
  file_.note_change();
  if (binding != nullptr) {
    const std::lock_guard lock(mutex_);
    if (!binding_places_.insert({binding->context, binding->culprit.stack}).second && !binding->made_context) return;
  }
  const Time start = precise_now();
  ++reviews_;
  if (Time(time_spent_) > std::chrono::milliseconds(200) + start / 50 &&
      with_.settings.stray != settings::StrayMode::abort && reviews_ > 64)
    return;
  announce(false);
  time_spent_ += (precise_now() - start).count();
}

void Findings::announce(bool final) {
  const NoCancel no_cancel;
  std::vector<Finding> found = list(final);
  ++tellers_;
  guarded([&] { tell(found, final); });
  --tellers_;

  // Another thread may be telling this one's finding, and this one must not go on to end the process meanwhile. The
  // wait is bounded, since the other may need a lock of the loader's that this one holds.
  wait_until([&] { return tellers_ == 0; }, std::chrono::seconds(2));
  if (final && told_ > most_told)
    with_.log.warn("{} not printed.",
                   told_ == most_told + 1 ? "1 finding was" : fmt::format("{} findings were", told_ - most_told));
}

// Each is claimed only when its turn comes, so that the review at exit takes over what another thread has not reached.
void Findings::tell(std::vector<Finding>& found, bool final) {
  bool is_news = false;
  bool is_fatal = false;
  for (Finding& finding : found) {
    if (!claim(finding, final)) continue;
    file_.note_change();
    // Symbols take time to read, and a note may yet go away.
    if (finding.severity == Severity::note && !with_.log.should_log(spdlog::level::info)) continue;
    complete(finding);
    is_news = is_news || told_ < most_told;
    if (finding.suppressed) continue;
    const std::size_t number = ++told_;
    if (number <= most_told) with_.log.log(level_of(finding), report::describe(finding));
    if (number == most_told + 1)
      with_.log.log(level_of(finding), "there are more findings, which only the report will show.");
    is_fatal = is_fatal || (finding.severity == Severity::error &&
                            (!finding.access || finding.kind == report::kind::stale_device) &&
                            with_.settings.stray == settings::StrayMode::abort);
  }
  if (is_fatal) {
    file_.save(final);
    with_.log.error("stopping here, as CORRAL_STRAY=abort asks.");
    std::abort();
  }
  if (is_news && !final && with_.settings.report_interval > Time{}) file_.save(false);
}

// A stray's kind may change as more becomes known. It is told again only if it has become worse.
bool Findings::claim(const Finding& finding, bool final) {
  const report::Culprit& culprit = finding.culprit;
  const bool being_named = culprit.is_unnamed && precise_now() - culprit.time < std::chrono::seconds(1);
  if (being_named && !final) return false;
  const std::lock_guard lock(mutex_);
  const auto [worst, is_first] =
      seen_.try_emplace({finding.context ? "" : finding.kind, finding.device, culprit.stack}, finding.severity);
  return is_first || std::exchange(worst->second, std::max(worst->second, finding.severity)) < finding.severity;
}

void Findings::complete(Finding& finding) const {
  StackTable::Readable own = with_.stacks.readable(finding.culprit.stack);
  StackTable::Readable origin = with_.stacks.readable(finding.culprit.started_by);
  if (!own.runtime_call.empty()) finding.culprit.call = own.runtime_call;
  finding.stack = std::move(own.frames);
  finding.python_stack = std::move(own.python_frames);
  finding.started_by = std::move(origin.frames);
  finding.python_started_by = std::move(origin.python_frames);
  if (finding.access) complete_access(finding, with_.stacks);
  for (const Device* device : with_.ledger.devices()) {
    if (device->ordinal == finding.device) finding.device_uuid = device->uuid;
  }
  finding.suppressed = suppressions_.cover(finding);
}

}  // namespace corral
