#include "pool/sites.hpp"

#include <utility>

#include "host/startup.hpp"

namespace corral::pool {

// A stack that has taken over a dead one's slot takes over its site. Should that have come alive meanwhile, the two
// share it until it is empty.
[[gnu::noinline]] void Sites::add(std::uint32_t stack) {
  const Site fresh{.stack = stack, .group = place_of_group(course->group_of ? course->group_of(stack) : 0)};
  const std::uint32_t slot = slot_of(stack);
  if (slot >= places_.size()) places_.resize(slot + 1);
  if (places_[slot] == 0) {
    pasts_.resize(sites_.size() + 1);
    sites_.push_back(fresh);
    places_[slot] = static_cast<std::uint32_t>(sites_.size());
  } else if (Site& site = sites_[places_[slot] - 1]; site.count == 0 && site.bytes == 0) {
    site = fresh;
    pasts_[places_[slot] - 1] = {};
  }
}

std::uint8_t Sites::place_of_group(std::uint8_t id) {
  auto group = std::find_if(groups_.begin(), groups_.end(), [&](const Group& each) { return each.id == id; });
  if (group == groups_.end()) group = groups_.insert(group, {id});
  return static_cast<std::uint8_t>(group - groups_.begin());
}

void Sites::set_aside(std::uint8_t id) {
  Group& group = groups_[place_of_group(id)];
  if (std::exchange(group.is_in_use, false)) add_to_use(-group.taken.bytes);
}

[[gnu::noinline]] void Sites::note_floor(Site& site) {
  Floor& floor = pasts_[&site - sites_.data()].floor;
  const std::uint64_t count = site.bytes > 0 ? std::min(site.count, site.low) : site.low;
  floor.note({course->progress.now(), now(), count, site.low - count, site.made});
  site.floor = floor.level();
  site.unwatched = floor.is_restless() ? 31 : 0;
}

[[gnu::noinline]] void Sites::note_largest(Site& site, Bytes size) {
  Past& past = pasts_[&site - sites_.data()];
  if (Past::is_spike(site, size)) {
    past.largest_before_spike = site.largest;
    past.made_at_spike = site.made;
  }
  past.latest_largest = size;
  site.largest = size;
}

void Sites::disown_spikes() {
  for (Site& site : sites_) {
    if (const Bytes before = past_of(site).before_spike(site); before > 0) site.largest = before;
  }
}

void Sites::charge(std::uint32_t stack, std::int64_t growth) {
  Site& site = changing(stack);
  const auto size = static_cast<Bytes>(std::abs(growth));
  if (growth < 0) return fall(site, groups_[site.group], size, size);
  watch_floor(site);
  rise(site, groups_[site.group], size, size);
}

[[gnu::noinline]] void Sites::note_garbage(const Event& event, std::uint64_t collection) {
  Past::Garbage& garbage = pasts_[places_[slot_of(event.tag.stack)] - 1].garbage;
  if (std::exchange(garbage.latest_collection, collection) != collection) {
    ++garbage.collections;
    garbage.in_latest = 0;
  }
  ++garbage.frees;
  garbage.survivors = sites_[places_[slot_of(event.tag.stack)] - 1].bytes;
  garbage.most_in_one = std::max(garbage.most_in_one, garbage.in_latest += event.size);
}

void Sites::restart() {
  for (Site& site : sites_) site.taken.restart();
  for (Group& group : groups_) group.taken.restart();
}

[[gnu::noinline]] void Sites::note_freed_since_peak(Event event) {
  if (const std::uint32_t number = peaks(); std::exchange(freed_since_, number) != number) {
    for (Event& freed : freed_) freed.size = 0;
  }
  if (event.size <= freed_.back().size) return;
  for (Event& freed : freed_) {
    if (event.size > freed.size) std::swap(event, freed);
  }
}

std::span<const Event> Sites::freed_since_peak() const {
  const auto* end = std::find_if(freed_.begin(), freed_.end(), [](const Event& freed) { return freed.size == 0; });
  return {freed_.begin(), freed_since_ == peaks() ? end : freed_.begin()};
}

}  // namespace corral::pool
