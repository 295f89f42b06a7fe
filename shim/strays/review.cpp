#include "shim/strays/review.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

#include "base/no_cancel.hpp"
#include "base/wait_until.hpp"
#include "host/files.hpp"
#include "host/startup.hpp"
#include "report/runtime_frames.hpp"
#include "report/strays.hpp"
#include "report/text.hpp"
#include "report/waits.hpp"
#include "shim/driver/nvml.hpp"
#include "shim/stacks/modules.hpp"

namespace corral {
namespace {

using report::Finding;
using report::Severity;

constexpr std::size_t most_told = 10;
constexpr std::array<std::string_view, 2> codec_libraries{"libnvcuvid", "libnvidia-encode"};
constexpr std::array<std::string_view, 5> gpu_opening_libraries{"libnvidia-opencl", "libEGL_nvidia", "libGLX_nvidia",
                                                                "libnvidia-eglcore", "libnvidia-glcore"};

spdlog::level::level_enum level_of(const Finding& finding) {
  return finding.severity == Severity::error     ? spdlog::level::err
         : finding.severity == Severity::warning ? spdlog::level::warn
                                                 : spdlog::level::info;
}

/// Whether the latest thing that happened at `address` was that a block there was freed.
bool was_just_freed(Ledger& ledger, Address address) {
  for (Device* device : ledger.devices()) {
    for (const pool::Account* account :
         {&device->account(), &device->account(Kind::pinned), &device->account(Kind::managed)}) {
      std::unique_lock lock(account->lock);
      const std::vector<pool::Event> calls = account->recent_calls.list();
      lock.unlock();
      const auto last =
          std::find_if(calls.rbegin(), calls.rend(), [&](const auto& call) { return call.address == address; });
      if (last != calls.rend() && last->is_free) return true;
    }
  }
  return false;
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
    spot.text = report::place_of({spot.stack, std::move(stack.frames), std::move(stack.python_frames)});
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

int Review::device_count() {
  if (int count = 0; device_count_ == 0 && with_.contexts.driver.device_count(&count) == CUDA_SUCCESS)
    device_count_ = count;
  return device_count_;
}

std::vector<int> Review::intended_devices() {
  std::vector<int> devices = with_.settings.devices;
  std::erase_if(devices, [&](int device) { return device >= device_count(); });
  return devices;
}

void Review::load_suppressions(const std::string& path, std::vector<std::string>& complaints) {
  if (path.empty()) return;
  const NoCancel no_cancel;
  std::vector<std::string> problems;
  const std::optional<std::string> text = host::read_file(path, MiB + 1);
  if (!text || text->size() > MiB) {
    problems.push_back((text ? "it is larger than 1 MiB" : host::error_text(errno)) + "; nothing is suppressed");
  } else {
    const std::lock_guard lock(mutex_);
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

report::Facts Review::facts(bool final) {
  const settings::Settings& settings = with_.settings;
  report::Facts facts{.intended_devices = intended_devices(),
                      .local_rank = with_.identity.local_rank,
                      .is_one_of_many = with_.is_one_of_many,
                      .repairs = settings.stray == settings::StrayMode::fix,
                      .now = precise_now(),
                      .final = final,
                      .grace = settings.grace,
                      .impatient = settings.stray == settings::StrayMode::abort};
  for (const Context* context : with_.contexts.all()) facts.contexts.push_back(context->facts());
  with_.threads.add_facts(facts);

  // Video engines are driven by calls that no hook sees, so with a codec loaded any use of a context counts as work.
  if (facts.contexts.size() > 1 && !loaded_libraries(codec_libraries).empty()) {
    const auto raise = [](auto& used) {
      if (used.activity != report::Activity::none) used.activity = report::Activity::work;
    };
    std::for_each(facts.contexts.begin(), facts.contexts.end(), raise);
    std::for_each(facts.bindings.begin(), facts.bindings.end(), raise);
  }
  const std::lock_guard lock(mutex_);
  facts.foreign_contexts = foreign_contexts_;
  return facts;
}

std::vector<Finding> Review::findings(bool final) {
  std::vector<Finding> found;
  if (with_.settings.stray != settings::StrayMode::off) {
    found = report::find_strays(facts(final));
    for (Finding& finding : with_.start.findings()) found.push_back(std::move(finding));
  }
  add_waits(found);
  if (with_.guard != nullptr) {
    for (Finding& finding : with_.guard->findings()) found.push_back(std::move(finding));
  }
  const std::lock_guard lock(mutex_);
  for (const auto& [key, finding] : bad_frees_) found.push_back(finding);
  return found;
}

void Review::add_waits(std::vector<Finding>& findings) const {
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

void Review::run(const report::DefaultBinding* binding) {
  note_change();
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

void Review::announce(bool final) {
  const NoCancel no_cancel;
  std::vector<Finding> found = findings(final);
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
void Review::tell(std::vector<Finding>& found, bool final) {
  bool is_news = false;
  bool is_fatal = false;
  for (Finding& finding : found) {
    if (!claim(finding, final)) continue;
    note_change();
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
    with_.save_report(final);
    with_.log.error("stopping here, as CORRAL_STRAY=abort asks.");
    std::abort();
  }
  if (is_news && !final && with_.settings.report_interval > Time{}) with_.save_report(false);
}

// A stray's kind may change as more becomes known. It is told again only if it has become worse.
bool Review::claim(const Finding& finding, bool final) {
  const report::Culprit& culprit = finding.culprit;
  const bool being_named = culprit.call == unnamed_call && precise_now() - culprit.time < std::chrono::seconds(1);
  if (being_named && !final) return false;
  const std::lock_guard lock(mutex_);
  const auto [worst, is_first] =
      seen_.try_emplace({finding.context ? "" : finding.kind, finding.device, culprit.stack}, finding.severity);
  return is_first || std::exchange(worst->second, std::max(worst->second, finding.severity)) < finding.severity;
}

void Review::complete(Finding& finding) {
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
  const std::lock_guard lock(mutex_);
  finding.suppressed = suppressions_.cover(finding);
}

void Review::look_for_foreign_contexts(bool even_without_suspects) {
  if (with_.settings.stray == settings::StrayMode::off) return;
  const std::vector<std::string> suspects = loaded_libraries(gpu_opening_libraries);
  if (suspects.empty() && !even_without_suspects) return;

  std::vector<nvml::Presence> presences = nvml::presences();
  const std::vector<Device*> devices = with_.ledger.devices();
  const std::size_t ours = std::erase_if(presences, [&](const nvml::Presence& presence) {
    return std::any_of(devices.begin(), devices.end(),
                       [&](const Device* device) { return device->uuid == presence.uuid; });
  });
  // Unless NVML lists our pid where we know that we are, its pids are not ours.
  if (ours == 0 || presences.empty()) return;

  std::vector<report::ForeignContext> found;
  for (const nvml::Presence& presence : presences) {
    found.push_back({-1, presence.uuid, presence.bytes, fmt::format("{}", fmt::join(suspects, ", "))});
    for (int device = 0; device < device_count(); ++device) {
      if (with_.contexts.driver.uuid_of(device) == presence.uuid) found.back().device = device;
    }
  }
  const std::lock_guard lock(mutex_);
  foreign_contexts_ = std::move(found);
}

void Review::note_bad_free(Thread& thread, ApiCall call, Address address) {
  if (with_.contexts.exiting) return;
  const bool twice = was_just_freed(with_.ledger, address);
  const Use* use = thread.binder.current_use();
  Finding finding{.kind = twice ? report::kind::double_free : report::kind::invalid_free,
                  .severity = Severity::warning,
                  .device = use != nullptr ? use->context.device.ordinal : -1,
                  .culprit = thread.culprit(std::string(name_of(call))),
                  .advice = "The call failed, as it does without corral, and freed nothing.",
                  .count = 0};
  if (row_of(with_.stacks.owner_of(finding.culprit.stack).library).by_nvidia) {
    finding.severity = Severity::note;
    finding.advice += " It is one of NVIDIA's own libraries that made it.";
  }
  finding.message =
      fmt::format("{} freed {:#x}, {}.", report::thread_label(finding.culprit), address,
                  twice ? "which had been freed already" : "where no live allocation of that kind starts");
  keep_bad_free(finding);
}

void Review::note_call_in_callback(Thread& thread, std::string_view driver_call) {
  // Other calls give that error for other reasons, but this one only inside a callback.
  if (CUcontext current = nullptr; with_.contexts.driver.get_current(&current) != CUDA_ERROR_NOT_PERMITTED) return;
  Finding finding{.kind = report::kind::steady_growth,
                  .severity = Severity::warning,
                  .device = -1,
                  .culprit = thread.culprit(report::runtime_name(driver_call)),
                  .advice = "A callback may not call CUDA. Have it hand the work to another thread.",
                  .count = 0};
  std::string& call = finding.culprit.call;
  if (const std::string named = with_.stacks.readable(finding.culprit.stack).runtime_call; !named.empty()) call = named;
  if (!call.starts_with("cudaFree") && !call.ends_with("Destroy")) return;
  if (const std::vector<Device*> devices = with_.ledger.devices(); devices.size() == 1)
    finding.device = devices[0]->ordinal;
  finding.message =
      fmt::format("a leak: {} inside a stream's callback fails with error 800, and gives nothing back.", call);
  keep_bad_free(finding);
}

void Review::keep_bad_free(const Finding& finding) {
  constexpr std::size_t most = 32;
  const Key key{finding.kind, finding.severity, finding.device, finding.culprit.stack};
  std::unique_lock lock(mutex_);
  if (bad_frees_.size() >= most && !bad_frees_.contains(key)) return;
  const bool is_first = ++bad_frees_.try_emplace(key, finding).first->second.count == 1;
  lock.unlock();
  note_change();
  if (is_first) run();
}

}  // namespace corral
