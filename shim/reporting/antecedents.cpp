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

Antecedents::Antecedents(Device& device, std::span<const report::StackId> askers) {
  const Bytes least = device.total_bytes / 4096;
  for (const Kind kind : {Kind::device, Kind::inner, Kind::stream_ordered, Kind::physical, Kind::array}) {
    const pool::Account& account = device.account(kind);
    const std::lock_guard lock(account.lock);
    for (const pool::Site& site : account.sites.all()) {
      const bool is_asker = std::find(askers.begin(), askers.end(), site.stack) != askers.end();
      if ((site.taken.bytes < least && !is_asker) || device.attribution.of(kind, site.stack).is_cache) continue;
      const pool::Past& past = account.sites.past_of(site);
      const Bytes since_collection = site.bytes - std::min(site.bytes, past.garbage.survivors);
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

// What a site held then, and has freed none of, is an attempt's if its line has run again since: a model's weights are
// made once. An attempt has several lines, and a program that fills the device on purpose has one.
report::Blame Antecedents::left_by(const Antecedents& earlier, SiteSurvey& survey) const {
  std::set<std::string> run_again;
  for (const auto& [key, entry] : entries_) {
    const auto before = earlier.entries_.find(key);
    if (entry.is_asker || before == earlier.entries_.end() || entry.site.made > before->second.site.made)
      run_again.insert(survey.place_of(entry.site.stack).line);
  }
  Sum left;
  std::set<report::StackId> stacks;
  for (const auto& [key, before] : earlier.entries_) {
    const auto now = entries_.find(key);
    if (now == entries_.end() || now->second.site.frees() != before.site.frees() || before.site.count == 0 ||
        !run_again.contains(survey.place_of(key.second).line))
      continue;
    left.add(key.second, before.site.taken.bytes);
    stacks.insert(key.second);
  }
  return stacks.size() > 1 ? left.blame(survey) : report::Blame{};
}

}  // namespace corral
