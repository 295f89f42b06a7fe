#include "shim/reporting/site_survey.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "report/text.hpp"

namespace corral {
namespace {

/// Those that have anything now, or had at the peak.
std::vector<pool::Site> sites_of(Device& device, Kind kind) {
  const pool::Account& account = device.account(kind);
  const std::lock_guard lock(account.lock);
  std::vector<pool::Site> sites;
  for (const pool::Site& each : account.sites.all()) {
    if (const pool::Site site = account.sites.with_peaks(each); site.bytes > 0 || site.at_own_peak.bytes > 0)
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
  place.line = place.function = place.whole;
  if (const report::Frame* own = report::best_frame(frames.frames, frames.python_frames); own && !own->file.empty()) {
    place.line = fmt::format("{}:{}", own->file, own->line);
    place.function = own->file + own->function + place.text.substr(std::min(place.text.find(" < "), place.text.size()));
  }
  lock.lock();
  if (places_.size() >= pool::slots) places_.clear();
  return places_[stack] = place;
}

SiteSurvey::Path SiteSurvey::path_of(report::StackId stack) const {
  const StackTable::Readable whole = stacks_.readable(stack);
  const std::vector<report::Frame>& frames = whole.python_frames.empty() ? whole.frames : whole.python_frames;
  const bool has_own = std::any_of(frames.begin(), frames.end(), report::is_own_source);
  Path path;
  for (const report::Frame& frame : frames) {
    if (!has_own || report::is_own_source(frame)) path.push_back(frame.function + ' ' + report::location_of(frame));
  }
  std::reverse(path.begin(), path.end());
  return path;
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
  for (const KindRow& row : kinds) {
    if (row.kind == Kind::unexplained) continue;
    const bool is_drivers = row.entry && row_of(*row.entry).group == report::Group::driver;
    for (const pool::Site& site : sites_of(device, row.kind)) {
      const Attribution::Entry entry = device.attribution.of(row.kind, site.stack);
      const pool::AtPeak at_peak = is_drivers ? pool::AtPeak{0, site.count, site.bytes} : site.at_own_peak;
      if (entry.holds_blocks || site.bytes + at_peak.bytes == 0) continue;
      sites.push_back({std::string(entry.key), std::string(row_of(entry.library).name), StackTable::shown(site.stack),
                       site.count, site.bytes, at_peak.count, at_peak.bytes});
    }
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
                                at_peak ? site.at_own_peak.count : site.count,
                                at_peak ? site.at_own_peak.bytes : site.bytes};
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

}  // namespace corral
