// What each call site has allocated and not freed: now, at the peaks, and on its way there.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <functional>

#include "pool/event.hpp"
#include "pool/floor.hpp"
#include "pool/policy.hpp"

namespace corral::pool {

/// A clock of a device's work, by which growth is judged. It advances with each launch, and with each allocation that
/// only replaces one that was freed. Loading data does not move it, and nor does freeing everything at the end.
class Progress {
 public:
  /// Of two threads that do so at once, one may go uncounted.
  void advance() { ticks_.store(now() + 1, std::memory_order_relaxed); }
  std::uint64_t now() const { return ticks_.load(std::memory_order_relaxed); }

 private:
  std::atomic<std::uint64_t> ticks_{0};
};

/// What the accounts of one device share.
struct Course {
  alignas(64) Progress progress;                    // Every launch writes to it.
  alignas(64) std::atomic<std::uint32_t> peaks{0};  ///< Rises when its memory in use, of all kinds, is at a new high.
  std::function<std::uint8_t(std::uint32_t stack)> group_of;
};

/// The least and the most over a stretch of time.
struct Range {
  void take_in(Range other) { *this = {std::min(least, other.least), std::max(most, other.most)}; }

  Bytes least = 0;
  Bytes most = 0;
};

/// What some allocations take of the device.
struct Taken {
  void rise(Bytes size) { range.most = std::max(range.most, bytes += size); }
  void fall(Bytes size) { range.least = std::min(range.least, bytes -= size); }
  void restart() { range = {bytes, bytes}; }

  Bytes bytes = 0;
  Range range;  ///< Since the restart.
};

/// A site's figures at a peak. Nothing is copied at a new one: a site saves its own when it first changes after it.
struct AtPeak {
  std::uint64_t number = 0;  ///< Of that peak.
  std::uint64_t count = 0;
  Bytes bytes = 0;
};

struct Site {
  std::uint64_t frees() const { return made - count; }

  std::uint32_t stack = 0;
  std::uint32_t thread = 0;  ///< The latest to allocate here.
  std::uint8_t group = 0;
  std::uint8_t unwatched = 0;  ///< Allocations until its floor is looked at again.
  std::uint64_t count = 0;
  Bytes bytes = 0;  ///< As they were asked for.
  Taken taken;
  std::uint64_t made = 0;
  std::uint64_t latest = 0;  ///< The progress at its latest allocation.
  std::uint64_t most_count = 0;
  Bytes largest = 0;             ///< Of its requests.
  std::uint64_t floor = 0;       ///< The level of its past's.
  std::uint64_t low = SIZE_MAX;  ///< Its lowest level since that was looked at.
  AtPeak at_own_peak;            ///< Of this kind's requested bytes.
  AtPeak at_peak;                ///< Of the device; its bytes are those taken.
};

/// What a site seldom touches.
struct Past {
  /// A request is a spike if the site's blocks come and go, and it has never made one nearly as large.
  static bool is_spike(const Site& site, Bytes size) { return site.frees() >= 8 && size / 4 >= site.largest; }

  /// The largest request before a spike whose pass is still under way; or 0.
  Bytes before_spike(const Site& site) const {
    return site.made - made_at_spike <= site.most_count && site.bytes >= latest_largest ? largest_before_spike : 0;
  }

  Floor floor;
  Bytes largest_before_spike = 0;
  Bytes latest_largest = 0;  ///< The site's, even if that has been disowned.
  std::uint64_t made_at_spike = 0;

  /// Frees by a garbage collector.
  struct Garbage {
    std::uint64_t frees = 0, collections = 0, latest_collection = 0;
    Bytes in_latest = 0, most_in_one = 0;
    Bytes survivors = 0;  ///< Of the latest.
  } garbage;
};

class Sites {
 public:
  /// The sites of one owner.
  struct Group {
    std::uint8_t id = 0;
    bool is_in_use = true;  ///< Or else it is a pool's own memory, whose blocks are counted elsewhere.
    std::uint64_t count = 0;
    Taken taken;
  };

  /// Must come before a stack's first event, so that `note` cannot fail.
  void make_room(std::uint32_t stack) {
    if (const Site* site = find(stack); site == nullptr) [[unlikely]] {
      add(stack);
    }
  }

  void note(const Event& event) {
    const Bytes taken = are_paged ? driver_size(event.size) : event.size;
    Site& site = changing(event.tag.stack);
    Group& group = groups_[site.group];
    if (event.is_free) {
      if (event.born != site.at_peak.number) note_freed_since_peak(event);
      --site.count;
      --group.count;
      return fall(site, group, event.size, taken);
    }
    watch_floor(site);
    if (event.size > site.largest) note_largest(site, event.size);
    site.thread = event.tag.thread;
    ++site.made;
    site.latest = course->progress.now();
    ++group.count;
    ++site.count > site.most_count ? void(site.most_count = site.count) : course->progress.advance();
    rise(site, group, event.size, taken);
  }

  /// Bytes that belong to no allocation. Requires room.
  void charge(std::uint32_t stack, std::int64_t growth);

  /// The free that was just noted was a garbage collector's, in its `collection`th round.
  void note_garbage(const Event& event, std::uint64_t collection);

  /// Takes a group out of the memory in use, from now on.
  void set_aside(std::uint8_t id);

  /// After a failure: a spike that is under way does not count as a site's largest, so the next is one too.
  void disown_spikes();

  /// The sum of all these sites is now at its highest.
  void mark_peak() { ++own_peaks_; }

  /// Begins a new stretch, for the ranges of sites and groups.
  void restart();

  const Site* find(std::uint32_t stack) const {
    const std::uint32_t place = slot_of(stack) < places_.size() ? places_[slot_of(stack)] : 0;
    return place != 0 && sites_[place - 1].stack == stack ? &sites_[place - 1] : nullptr;
  }
  std::span<const Site> all() const { return sites_; }
  std::span<const Group> groups() const { return groups_; }
  /// Requires one of `all()`.
  const Past& past_of(const Site& site) const { return pasts_[&site - sites_.data()]; }

  /// A copy, with its figures at the peaks filled in.
  Site with_peaks(Site site) const { return save_peaks(site), site; }

  /// The largest of the blocks that were alive at the device's peak, and have been freed.
  std::span<const Event> freed_since_peak() const;

  /// What an allocation that is made now has as `born`.
  std::uint32_t peaks() const { return course->peaks.load(std::memory_order_relaxed); }

  static constexpr std::size_t most_blocks = 8;

  // These are set before the first event.
  Course* course = &own_course_;
  std::atomic<Bytes>* in_use = &own_in_use_;  ///< The groups' sum, where it can be read without a lock.
  bool are_paged = false;                     ///< The driver rounds these allocations.

 private:
  Site& changing(std::uint32_t stack) {
    Site& site = sites_[places_[slot_of(stack)] - 1];
    return save_peaks(site), site;
  }
  void save_peaks(Site& site) const {
    if (site.at_own_peak.number != own_peaks_) site.at_own_peak = {own_peaks_, site.count, site.bytes};
    if (const std::uint32_t number = peaks(); site.at_peak.number != number)
      site.at_peak = {number, site.count, site.taken.bytes};
  }
  void watch_floor(Site& site) {
    site.low = std::min(site.low, site.bytes + site.count);
    if (site.unwatched > 0) return void(--site.unwatched);
    if (site.low != site.floor) note_floor(site);
    site.low = SIZE_MAX;
  }
  void rise(Site& site, Group& group, Bytes bytes, Bytes taken) {
    site.bytes += bytes;
    site.taken.rise(taken);
    group.taken.rise(taken);
    if (group.is_in_use) add_to_use(taken);
  }
  void fall(Site& site, Group& group, Bytes bytes, Bytes taken) {
    site.bytes -= bytes;
    site.taken.fall(taken);
    group.taken.fall(taken);
    if (group.is_in_use) add_to_use(-taken);
  }
  void add_to_use(Bytes bytes) const {
    in_use->store(in_use->load(std::memory_order_relaxed) + bytes, std::memory_order_relaxed);
  }

  void add(std::uint32_t stack);
  std::uint8_t place_of_group(std::uint8_t id);
  void note_floor(Site& site);
  void note_largest(Site& site, Bytes size);
  void note_freed_since_peak(Event event);

  std::vector<std::uint32_t> places_;  // By a stack's slot: one more than its index in the next two.
  std::vector<Site> sites_;
  std::vector<Past> pasts_;
  std::vector<Group> groups_;
  std::uint64_t own_peaks_ = 0;
  std::array<Event, most_blocks> freed_{};  // The largest first.
  std::uint32_t freed_since_ = 0;           // The number of their peak.
  std::atomic<Bytes> own_in_use_{0};
  Course own_course_;
};

}  // namespace corral::pool
