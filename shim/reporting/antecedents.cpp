#include "shim/reporting/antecedents.hpp"

#include <algorithm>
#include <set>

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

}  // namespace

Antecedents::Antecedents(Device& device, std::span<const report::StackId> askers)
    : askers_(askers.begin(), askers.end()) {
  const Bytes least = device.total_bytes / 4096;
  for (const Kind kind : {Kind::device, Kind::inner, Kind::stream_ordered, Kind::physical, Kind::array}) {
    const pool::Account& account = device.account(kind);
    const std::lock_guard lock(account.lock);
    for (const pool::Site& site : account.sites.all()) {
      const bool is_asker = std::find(askers.begin(), askers.end(), site.stack) != askers.end();
      if ((site.taken.bytes < least && !is_asker) || device.attribution.of(kind, site.stack).is_cache) continue;
      const pool::Past& past = account.sites.past_of(site);
      const Bytes since_collection = less(site.bytes, past.garbage.survivors);
      entries_.try_emplace({kind, site.stack},
                           Entry{site, past.before_spike(site),
                                 report::waits_for_collector(site, past) ? since_collection : 0, is_asker});
    }
  }
}

// The request that fails may be a small one, after those of the spike have filled the device.
void Antecedents::blame(report::Background& background, Bytes size, const Antecedents* earlier,
                        SiteSurvey& survey) const {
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
    if (entry.largest_before_spike > 0) add_spike(site.taken.bytes, site.largest, entry.largest_before_spike);
  }
  background.spike = spike.blame(survey);
  background.garbage = garbage.blame(survey);
  if (earlier != nullptr) background.failed_attempt = left_by(*earlier, survey);
}

// An attempt began with the lines that have run again since: a model's weights are made once. What it left is what its
// sites held then, where they have freed none of it. It has several, and a program that fills the device on purpose has
// one.
report::Blame Antecedents::left_by(const Antecedents& earlier, SiteSurvey& survey) const {
  std::set<std::string> run_again;
  for (const report::StackId asker : askers_) run_again.insert(survey.place_of(asker).line);
  for (const auto& [key, entry] : entries_) {
    const auto before = earlier.entries_.find(key);
    if (before == earlier.entries_.end() || entry.site.made > before->second.site.made)
      run_again.insert(survey.place_of(entry.site.stack).line);
  }
  std::vector<const pool::Site*> held;
  std::uint64_t began = SIZE_MAX;
  const auto has_run_again = [&](const pool::Site& site) {
    return run_again.contains(survey.place_of(site.stack).line);
  };
  for (const auto& [key, before] : earlier.entries_) {
    const auto now = entries_.find(key);
    if (now == entries_.end() || now->second.site.frees() != before.site.frees() || before.site.count == 0) continue;
    held.push_back(&before.site);
    if (has_run_again(before.site)) began = std::min(began, before.site.latest);
  }
  std::erase_if(held, [&](const pool::Site* site) { return site->latest <= began && !has_run_again(*site); });
  Sum left;
  for (const pool::Site* site : held) left.add(site->stack, site->taken.bytes);
  return held.size() > 1 ? left.blame(survey) : report::Blame{};
}

}  // namespace corral
