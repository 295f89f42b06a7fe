#include "shim/reporting/antecedents.hpp"

#include <algorithm>

namespace corral {
namespace {

/// Adds up bytes, and knows the stack of the largest part.
struct Sum {
  bool add(report::StackId stack, Bytes part) {
    bytes += part;
    if (part <= largest) return false;
    largest = part;
    at = stack;
    return true;
  }
  report::Blame blame(SiteSurvey& survey) const { return {bytes, survey.place_of(StackTable::shown(at)).text}; }

  Bytes bytes = 0, largest = 0;
  report::StackId at = 0;
};

using Path = SiteSurvey::Path;

/// Whether a site lies in the call that `failed` and not in the `next`: under the frame where their paths part. A
/// failure in a backward pass may have no path.
bool is_in_failed_call(const Path& site, const Path& failed, const Path& next) {
  const auto parting = std::mismatch(failed.begin(), failed.end(), next.begin(), next.end()).first;
  return failed.empty() || (parting != failed.end() &&
                            std::mismatch(failed.begin(), failed.end(), site.begin(), site.end()).first > parting);
}

}  // namespace

Antecedents::Antecedents(Device& device, std::span<const report::StackId> askers)
    : askers_(askers.begin(), askers.end()) {
  const Bytes least = device.total_bytes / 4096;
  for (const Kind kind : {Kind::device, Kind::inner, Kind::stream_ordered, Kind::physical, Kind::array}) {
    pool::Account& account = device.account(kind);
    const std::lock_guard lock(account.lock);
    for (const pool::Site& site : account.sites.all()) {
      const bool is_asker = std::find(askers.begin(), askers.end(), site.stack) != askers.end();
      if ((site.taken.bytes < least && !is_asker) || device.attribution.of(kind, site.stack).is_cache) continue;
      const pool::Past& past = account.sites.past_of(site);
      const Bytes since_collection = less(site.bytes, past.garbage.survivors);
      entries_.try_emplace({kind, site.stack},
                           Entry{site, past.latest_largest, past.before_spike(site),
                                 report::waits_for_collector(site, past) ? since_collection : 0, is_asker});
    }
    account.sites.disown_spikes();
  }
}

// The request that fails may be a small one, after those of the spike have filled the device.
void Antecedents::blame(report::Background& background, Bytes size, const Antecedents* earlier, SiteSurvey& survey) {
  Sum spike, garbage;
  for (const auto& [key, entry] : entries_) {
    const pool::Site& site = entry.site;
    garbage.add(site.stack, entry.garbage);
    if (StackTable::shown(site.stack) == 0) continue;
    const auto add_spike = [&](Bytes bytes, Bytes request, Bytes before) {
      if (!spike.add(site.stack, bytes)) return;
      background.spike_request = request;
      background.largest_before_spike = before;
    };
    if (entry.is_asker && pool::Past::is_spike(site, size)) add_spike(size, size, site.largest);
    if (entry.largest_before_spike > 0) add_spike(site.taken.bytes, entry.spike, entry.largest_before_spike);
  }
  background.spike = spike.blame(survey);
  background.garbage = garbage.blame(survey);
  if (earlier != nullptr) background.failed_attempt = left_by(*earlier, survey);
}

// An attempt began with the lines that have run again since: a model's weights are made once. What it left is what its
// sites held then, where they have freed none of it. It has several, and a program that fills the device on purpose has
// one.
report::Blame Antecedents::left_by(const Antecedents& earlier, SiteSurvey& survey) {
  std::set<Path> run_again;
  for (const report::StackId asker : askers_) run_again.insert(survey.path_of(asker));
  for (const auto& [key, entry] : entries_) {
    const auto before = earlier.entries_.find(key);
    if (before == earlier.entries_.end() || entry.site.made > before->second.site.made)
      run_again.insert(survey.path_of(entry.site.stack));
  }
  const Path failed = survey.path_of(earlier.askers_.front()), next = survey.path_of(askers_.front());
  const auto has_run_again = [&](const pool::Site& site) {
    if (earlier.left_.contains(site.stack)) return true;
    const Path path = survey.path_of(site.stack);
    const auto has_same_line = [&](const Path& again) { return !again.empty() && again.back() == path.back(); };
    return run_again.contains(path) || (!path.empty() && is_in_failed_call(path, failed, next) &&
                                        std::any_of(run_again.begin(), run_again.end(), has_same_line));
  };
  std::vector<const pool::Site*> held;
  // With no work between two sites, their stacks are numbered in the order in which they were first seen.
  const auto turn_of = [](const pool::Site& site) { return std::pair(site.latest, site.stack); };
  auto began = turn_of({.latest = SIZE_MAX});
  for (const auto& [key, before] : earlier.entries_) {
    const auto now = entries_.find(key);
    if (now == entries_.end() || now->second.site.frees() != before.site.frees() || before.site.count == 0) continue;
    held.push_back(&before.site);
    if (has_run_again(before.site)) began = std::min(began, turn_of(before.site));
  }
  std::erase_if(held, [&](const pool::Site* site) { return turn_of(*site) < began; });
  if (held.size() < 2) return {};
  Sum left;
  for (const pool::Site* site : held) {
    left.add(site->stack, site->taken.bytes);
    left_.insert(site->stack);
  }
  return left.blame(survey);
}

}  // namespace corral
