#include "shim/reporting/site_survey.hpp"

#include <algorithm>
#include <set>

#include "host/startup.hpp"
#include "report/text.hpp"
#include "shim/stacks/python.hpp"

namespace corral {
namespace {

/// Those that have anything now, or had at the peak.
std::vector<pool::Site> sites_of(Device& device, Kind kind) {
  const pool::Account& account = device.account(kind);
  const std::lock_guard lock(account.lock);
  std::vector<pool::Site> sites;
  for (const pool::Site& each : account.sites.all()) {
    if (const pool::Site site = account.sites.with_peak(each); site.bytes > 0 || site.bytes_at_peak > 0)
      sites.push_back(site);
  }
  return sites;
}

Bytes weight_of(const report::Site& site) { return std::max(site.bytes, site.bytes_at_peak); }

void sort_by_weight(std::vector<report::Site>& sites) {
  std::stable_sort(sites.begin(), sites.end(),
                   [](const auto& one, const auto& other) { return weight_of(one) > weight_of(other); });
}

}  // namespace

SiteSurvey::Place SiteSurvey::place_of(report::StackId stack) {
  std::unique_lock lock(mutex_);
  if (const auto known = places_.find(stack); known != places_.end()) return known->second;
  lock.unlock();
  const StackTable::Readable frames = stacks_.readable(stack);
  Place place{report::place_of(frames)};
  for (const report::Frame& frame : frames.frames) place.whole += report::location_of(frame) + ' ';
  if (!frames.python_frames.empty() || place.text.find_first_of(":+") == std::string::npos) place.whole = place.text;
  lock.lock();
  return places_[stack] = place;
}

/// Many stacks that are each too small to be listed may end in one place. The largest stands for the rest.
std::vector<report::Site> SiteSurvey::merge(std::vector<report::Site> sites) {
  report::Site all;
  for (const report::Site& site : sites) {
    all.bytes += site.bytes;
    all.bytes_at_peak += site.bytes_at_peak;
  }
  const auto is_large = [&](const report::Site& site) {
    return site.bytes > all.bytes / 100 || site.bytes_at_peak > all.bytes_at_peak / 100;
  };
  const auto join = [](std::vector<report::Site> parts, auto key_of) {
    sort_by_weight(parts);
    std::vector<report::Site> joined;
    std::map<std::string, std::size_t> by_key;
    for (const report::Site& site : parts) {
      const auto [entry, is_new] = by_key.try_emplace(site.library + key_of(site), joined.size());
      report::Site& sum =
          is_new ? joined.emplace_back(report::Site{site.kind, site.library, site.stack}) : joined[entry->second];
      sum.count += site.count;
      sum.bytes += site.bytes;
      sum.count_at_peak += site.count_at_peak;
      sum.bytes_at_peak += site.bytes_at_peak;
    }
    return joined;
  };
  sites = join(std::move(sites), [&](const report::Site& site) { return place_of(site.stack).whole; });
  std::vector<report::Site> merged = join(std::move(sites), [&](const report::Site& site) {
    return is_large(site) ? std::to_string(site.stack) : place_of(site.stack).text;
  });
  sort_by_weight(merged);
  constexpr std::size_t first_few = 8;
  const auto rest = merged.begin() + static_cast<std::ptrdiff_t>(std::min(first_few, merged.size()));
  merged.erase(std::remove_if(rest, merged.end(), std::not_fn(is_large)), merged.end());
  return merged;
}

std::vector<report::Site> SiteSurvey::all(Device& device) {
  std::vector<report::Site> sites;
  const auto add = [&](std::string_view kind, Library library, const pool::Site& site) {
    sites.push_back({std::string(kind), std::string(row_of(library).name), StackTable::shown(site.stack), site.count,
                     site.bytes, site.count_at_peak, site.bytes_at_peak});
  };
  for (const KindRow& row : kinds) {
    for (const pool::Site& site : sites_of(device, row.kind)) {
      if (const Attribution::Entry entry = device.attribution.of(row.kind, site.stack); !entry.holds_blocks)
        add(entry.key, entry.library, site);
    }
  }
  std::map<std::pair<report::EntryKind, report::StackId>, Bytes> charged;
  for (const auto& [charge, bytes] : device.meter.charges()) charged[{charge.kind, charge.stack}] += bytes;
  for (const auto& [where, bytes] : charged) {
    const pool::Site site{.stack = where.second, .bytes = bytes, .bytes_at_peak = bytes};
    if (bytes > 0) add(row_of(where.first).key, device.attribution.of(Kind::context, site.stack).library, site);
  }
  return sites;
}

std::vector<report::Site> SiteSurvey::largest(std::vector<report::Site> all) {
  std::map<std::string, std::vector<report::Site>> by_kind;
  for (report::Site& site : all) by_kind[site.kind].push_back(std::move(site));
  std::vector<report::Site> sites;
  for (auto& [kind, of_kind] : by_kind) {
    for (report::Site& site : merge(std::move(of_kind))) sites.push_back(std::move(site));
  }
  sort_by_weight(sites);
  return sites;
}

std::vector<report::Holder> SiteSurvey::holders(Device& device, report::Moment moment) {
  const bool at_peak = moment == report::Moment::peak;
  std::vector<report::Holder> holders;
  for (const pool::Site& site : sites_of(device, Kind::device)) {
    const report::Holder holder{static_cast<int>(site.thread), "", site.stack,
                                at_peak ? site.count_at_peak : site.count, at_peak ? site.bytes_at_peak : site.bytes};
    if (holder.count > 0) holders.push_back(holder);
  }
  return holders;
}

std::size_t SiteSurvey::keep_largest(std::vector<report::Holder>& holders, std::size_t most,
                                     const std::vector<report::Thread>& threads) {
  std::stable_sort(holders.begin(), holders.end(), [](const auto& one, const auto& other) {
    return std::pair(one.bytes, one.count) > std::pair(other.bytes, other.count);
  });
  const std::size_t left_out = holders.size() - std::min(holders.size(), most);
  holders.resize(holders.size() - left_out);
  for (report::Holder& holder : holders) {
    for (const report::Thread& thread : threads) {
      if (thread.tid == holder.tid) holder.thread_name = thread.name;
    }
  }
  return left_out;
}

/// The largest first. Their threads are not named.
std::vector<report::Suspect> SiteSurvey::suspects(
    Device& device, const KindRow& row,
    const std::function<bool(const pool::Site&, const pool::Growth&)>& wanted) const {
  const bool in_python = stacks_.enabled && python::present();
  std::vector<report::Suspect> found;
  const pool::Account& account = device.account(row.kind);
  std::unique_lock lock(account.lock);
  for (const pool::Site& site : account.sites.all()) {
    if (!wanted(site, account.sites.growth_of(site))) continue;
    const Attribution::Entry entry = device.attribution.of(row.kind, site.stack);
    if (entry.holds_blocks) continue;
    const LibraryRow& library = row_of(entry.library);
    const bool is_tensor = entry.kind == report::EntryKind::tensor;
    found.push_back({is_tensor ? tensors : row.resource,
                     device.ordinal,
                     {static_cast<int>(site.thread), "", StackTable::shown(site.stack), site.count, site.bytes},
                     account.sites.growth_of(site),
                     in_python && library.is_collected && (is_tensor || !library.has_tensors),
                     library.name,
                     entry.is_cache,
                     row.resource.fills_device ? bytes_on_device(row.kind, site) : 0});
  }
  lock.unlock();

  if (!found.empty() && row.entry && row_of(*row.entry).group == report::Group::driver) {
    for (const auto& [charge, bytes] : device.meter.charges()) {
      for (report::Suspect& suspect : found) {
        if (charge.kind == row.entry && charge.stack == suspect.holder.stack)
          suspect.holder.bytes = suspect.on_device += bytes;
      }
    }
  }
  const auto size = [](const report::Suspect& suspect) {
    return std::pair(suspect.collected ? suspect.growth.last.bytes : suspect.holder.bytes, suspect.holder.count);
  };
  std::stable_sort(found.begin(), found.end(),
                   [&](const auto& one, const auto& other) { return size(one) > size(other); });
  return found;
}

std::vector<report::Suspect> SiteSurvey::merge(const std::vector<report::Suspect>& suspects) {
  std::vector<report::Suspect> merged;
  std::map<std::string, std::size_t> by_line;
  for (const report::Suspect& suspect : suspects) {
    const auto [entry, is_new] = by_line.try_emplace(place_of(suspect.holder.stack).whole, merged.size());
    if (is_new) {
      merged.push_back(suspect);
      continue;
    }
    const auto add = [](auto& sum, const auto& part) {
      sum.count += part.count;
      sum.bytes += part.bytes;
    };
    report::Suspect& kept = merged[entry->second];
    add(kept.holder, suspect.holder);
    kept.on_device += suspect.on_device;
    add(kept.growth.first, suspect.growth.first);
    add(kept.growth.last, suspect.growth.last);
  }
  return merged;
}

SiteSurvey::Growing SiteSurvey::growing(Device& device, const report::Ledger& ledger, bool final) const {
  const Bytes used = std::min(device.total_bytes, ledger.total_bytes + ledger.other_processes.value_or(0));
  Growing found{&device, {device.progress.now(), precise_now(), final, grace_, device.total_bytes - used}};
  for (const KindRow& row : kinds) {
    found.by_kind[index_of(row.kind)] = suspects(device, row, [&](const pool::Site&, const pool::Growth& growth) {
      return report::keeps_growing(growth, found.now.progress);
    });
  }
  return found;
}

SiteSurvey::Leaks SiteSurvey::leaks(const Growing& growing, bool lists_what_is_left) {
  constexpr std::size_t most_leaks = 5, most_left = 3;
  Device& device = *growing.device;
  std::optional<std::vector<report::Thread>> threads;
  const auto named = [&](report::Suspect suspect) {
    if (!threads) threads = threads_.list();
    const int tid = suspect.holder.tid;
    const auto thread =
        std::find_if(threads->begin(), threads->end(), [&](const auto& each) { return each.tid == tid; });
    suspect.holder.thread_name = thread != threads->end() ? thread->name : thread_name(tid);
    return suspect;
  };

  Leaks leaks;
  for (const KindRow& row : kinds) {
    std::set<std::string> leaking;
    for (const report::Suspect& suspect : merge(growing.by_kind[index_of(row.kind)])) {
      std::optional<report::Finding> finding = report::judge_growth(named(suspect), growing.now);
      if (!finding) continue;
      leaks.on_device += !suspect.is_cache && report::outlasts_a_pass(suspect) ? suspect.on_device : 0;
      leaking.insert(place_of(suspect.holder.stack).whole);
      if (leaking.size() <= most_leaks) leaks.findings.push_back(std::move(*finding));
    }

    if (!lists_what_is_left || (row.kind != Kind::device && row.kind != Kind::event)) continue;
    const auto is_left = [&](const pool::Site& site, const pool::Growth&) {
      return site.count > 0 && stacks_.owner_of(site.stack).library <= Library::program;
    };
    for (std::size_t listed = 0; const report::Suspect& suspect : suspects(device, row, is_left)) {
      if (leaking.contains(place_of(suspect.holder.stack).whole)) continue;
      leaks.findings.push_back(report::live_at_exit(named(suspect)));
      if (++listed == most_left) break;
    }
  }

  const std::lock_guard lock(mutex_);
  for (const auto& [where, lost] : lost_leaks_) {
    const auto is_same = [&, stack = where.second](const report::Finding& leak) {
      return leak.trend && leak.culprit.stack == stack;
    };
    if (where.first == &device && std::none_of(leaks.findings.begin(), leaks.findings.end(), is_same))
      leaks.findings.push_back(lost);
  }
  return leaks;
}

void SiteSurvey::before_context_ends(Device& device) {
  constexpr std::size_t most = 32;
  for (report::Finding& leak : leaks(growing(device, device.meter.read(false), true)).findings) {
    const std::lock_guard lock(mutex_);
    if (leak.trend && lost_leaks_.size() < most) lost_leaks_[{&device, leak.culprit.stack}] = std::move(leak);
  }
}

}  // namespace corral
