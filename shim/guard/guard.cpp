#include "shim/guard/guard.hpp"

#include <algorithm>

#include "host/startup.hpp"
#include "shim/stacks/modules.hpp"

namespace corral {

void Guard::prepare_environment() {
  for (std::size_t index = 0; index < library_count(); ++index) {
    if (const auto turn_pool_off = row_of(Library(index)).turn_pool_off) turn_pool_off();
  }
}

[[gnu::noinline]] void Guard::note_allocation(pool::Tag tag, bool is_guarded) {
  const Owner owner = stacks.owner_of(tag.stack);
  const LibraryRow& library = row_of(owner.library);
  std::atomic<bool>& told = told_of_[static_cast<std::size_t>(owner.library)];
  if ((!owner.is_cache && !library.has_tensors) || told || told.exchange(true)) return;
  const std::string notice =
      library.meet_guard != nullptr
          ? library.meet_guard(owner, is_guarded)
          : hidden_from_guard(owner, is_guarded, "Turn it off, to have each of its blocks guarded.");
  if (!notice.empty()) log.warn(notice);
}

report::Candidate Guard::suspect_of(const LoggedLaunch& launch) const {
  constexpr std::size_t most_blocks = 12, longest_name = 1000;
  const LaunchSite& site = launch.site;
  report::Candidate suspect{{site.kernel != nullptr ? demangled(site.kernel->c_str(), longest_name) : "",
                             static_cast<int>(site.tag.thread),
                             {site.tag.stack}},
                            culprit_at(site.tag, launch.call, launch.time)};
  for (const auto& [block, word] : launch.blocks) {
    if (block.freed ? !is_meant(site, word) : suspect.launch.blocks.size() >= most_blocks) continue;
    suspect.passes_freed = suspect.passes_freed || block.freed;
    suspect.launch.blocks.emplace_back(block.seen_at(word.value)).argument = word.argument;
  }
  return suspect;
}

void Guard::note_spoilt(const GuardedBlock& block, Address change) {
  std::vector<report::Candidate> users;
  for (const LaunchSite& site : std::span(block.users).first(std::min(block.user_count, block.users.size())))
    users.push_back(suspect_of({site, "cudaLaunchKernel", precise_now()}));
  report::AccessedBlock seen = block.seen_at(change);
  seen.freed = false;  // It was still live when it was written.
  seen.freed_at = {};
  keep(report::judge_spoilt_pattern(
      seen, std::move(users), change < block.address && (block.reused_early || block.protection == Protection::margins),
      culprit_at(block.allocated, "cudaMalloc", precise_now())));
}

void Guard::note_refused_copy(Thread& thread, std::string call, Address start, Bytes size) {
  if (const auto block = blocks.find(start))
    keep(report::judge_refused_copy(block->seen_at(start), size, thread.culprit(std::move(call))));
}

void Guard::note_stale(int device, const LoggedLaunch& launch, const PassedBlock& foreign) {
  keep(report::judge_stale_device(device, suspect_of({launch.site, launch.call, launch.time, {}, {foreign}})));
}

void Guard::note_fault(int device, CUresult error, const std::vector<LoggedLaunch>& running,
                       const report::Culprit& witness) {
  const auto is_stale = [](const LoggedLaunch& launch) { return launch.is_stale; };
  if (error == CUDA_ERROR_ILLEGAL_ADDRESS && !running.empty() && std::all_of(running.begin(), running.end(), is_stale))
    return;
  std::vector<report::Candidate> suspects;
  suspects.reserve(running.size());
  for (const LoggedLaunch& launch : running) suspects.push_back(suspect_of(launch));
  keep(report::judge_fault(device, error, std::move(suspects), witness));
}

// A fault is kept whatever came before: there can be only one for each context.
void Guard::keep(report::Finding finding) {
  constexpr std::size_t most = 100;
  const report::Access& access = *finding.access;
  const std::tuple key(finding.kind, finding.device, finding.culprit.stack,
                       access.block ? access.block->allocated_at.stack : 0);
  const std::lock_guard lock(mutex_);
  if (const auto known = findings_.find(key); known != findings_.end()) {
    ++known->second.count;
  } else if (findings_.size() < most || access.error != 0) {
    findings_.emplace(key, std::move(finding));
    has_news_ = true;
  }
}

std::vector<report::Finding> Guard::findings() {
  const std::lock_guard lock(mutex_);
  std::vector<report::Finding> found;
  found.reserve(findings_.size());
  for (const auto& [key, finding] : findings_) found.push_back(finding);
  std::sort(found.begin(), found.end(),
            [](const auto& one, const auto& other) { return one.culprit.time < other.culprit.time; });
  return found;
}

bool Guard::may_wait_at(report::StackId stack) {
  const std::lock_guard lock(mutex_);
  int& waits = waits_[stack];
  return waits < 3 && ++waits > 0;
}

}  // namespace corral
