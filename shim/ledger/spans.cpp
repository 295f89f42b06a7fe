#include "shim/ledger/spans.hpp"

#include <algorithm>
#include <memory>

#include "shim/system/log.hpp"

namespace corral {
namespace {

constexpr std::array kinds_of_memory{Kind::device,          Kind::managed,          Kind::stream_ordered, Kind::pinned,
                                     Kind::array,           Kind::physical,         Kind::graph_memory,   Kind::inner,
                                     Kind::pinned_in_order, Kind::managed_in_order, Kind::host_physical};

/// Without a stack, a framework's segment cannot be told from the program's own block.
bool may_be_pool(const Span::Place& place, Owner owner) {
  return owner.is_cache || (place.stack == 0 && row_of(place.kind).purpose != Purpose::other);
}

}  // namespace

// As in `pool::Sites`, nothing is copied at a new peak.
void Span::save(Tally& tally, const Level& level) {
  if (std::exchange(tally.peak_number, level.peaks) == level.peaks) return;
  tally.count_at_peak = tally.count;
  tally.bytes_at_peak = tally.bytes;
}

void Span::note(const Place& place, Owner owner, const pool::Event& event) {
  const auto block = event.is_free ? live_.find({place, event.address}) : live_.end();
  if (event.is_free ? block == live_.end() : ended_) return;
  Level& level = levels_[place.device];
  Tally& tally = tallies_[place];
  save(tally, level);
  const bool counts = row_of(place.kind).entry && !may_be_pool(place, owner);
  if (event.is_free) {
    --tally.count;
    tally.bytes -= block->second;
    level.now -= counts ? block->second : 0;
    live_.erase(block);
    return;
  }
  live_.emplace(std::pair(place, event.address), event.size);
  ++tally.count;
  tally.bytes += event.size;
  level.now += counts ? event.size : 0;
  if (level.now > level.peak) {
    level.peak = level.now;
    ++level.peaks;
  }
}

Bytes Span::peak() const {
  Bytes highest = 0;
  for (const auto& [device, level] : levels_) highest = std::max(highest, level.peak);
  return highest;
}

Span::Tallies Span::tallies() const {
  Tallies copy = tallies_;
  for (auto& [place, tally] : copy) save(tally, levels_.at(place.device));
  return copy;
}

Spans& Spans::get() {
  Spans* found = existing();
  if (found != nullptr) return *found;
  auto made = std::make_unique<Spans>();
  return the_spans_.compare_exchange_strong(found, made.get()) ? *made.release() : *found;
}

void Spans::update_listeners(Device& device, const StackTable& stacks) {
  for (const Kind kind : kinds_of_memory) {
    pool::Account& account = device.account(kind);
    const std::lock_guard account_lock(account.lock);
    const std::lock_guard lock(mutex_);
    account.listener =
        spans_.empty() ? nullptr : &taps_.try_emplace(&account, *this, stacks, device.ordinal, kind).first->second;
  }
}

// NVIDIA's libraries allocate at their first use, and keep that. It is not the doing of whichever span came first.
void Spans::Tap::counted(const pool::Event& event) {
  const Owner owner = stacks.owner_of(event.tag.stack);
  if (kind != Kind::inner && row_of(owner.library).by_nvidia) return;
  guarded([&] {
    const std::lock_guard lock(spans.mutex_);
    for (auto& [id, span] : spans.spans_) span.note({device, kind, event.tag.stack}, owner, event);
  });
}

int Spans::begin() {
  const std::lock_guard lock(mutex_);
  return spans_.try_emplace(++last_id_).first->first;
}

bool Spans::forget(int id) {
  const std::lock_guard lock(mutex_);
  return spans_.erase(id) > 0;
}

std::vector<report::Site> sites_in(const Span::Tallies& tallies, const Device& device) {
  std::vector<report::Site> sites;
  for (const auto& [place, tally] : tallies) {
    if (place.device != device.ordinal || (tally.count == 0 && tally.count_at_peak == 0)) continue;
    const Attribution::Entry entry = device.attribution.of(place.kind, place.stack);
    const bool is_pool = may_be_pool(place, entry);
    if (is_pool && (!entry.kind || entry.holds_blocks)) continue;
    sites.push_back({std::string(is_pool ? row_of(report::EntryKind::framework_cache).key : entry.key),
                     std::string(row_of(entry.library).name), StackTable::shown(place.stack), tally.count, tally.bytes,
                     tally.count_at_peak, tally.bytes_at_peak});
  }
  return sites;
}

}  // namespace corral
