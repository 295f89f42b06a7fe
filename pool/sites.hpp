// What each call site has allocated and not freed: now, at the peak, and as it grew.
#pragma once

#include <array>
#include <atomic>
#include <span>
#include <vector>

#include "pool/event.hpp"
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

/// The rounds in which a site had more allocations than ever before. Progress divides one round from the next.
struct Growth {
  struct Round {
    std::uint64_t progress = 0;
    Time time{};
    std::uint64_t count = 0;
    Bytes bytes = 0;
  };

  void note(const Round& round);

  std::uint64_t rounds = 0;
  Round first, last;
  std::array<std::uint64_t, 32> samples{};  ///< The progress at every `stride`th round.
  std::size_t sampled = 0;
  std::uint64_t stride = 1;
};

struct Site {
  std::uint32_t stack = 0;
  std::uint32_t thread = 0;  ///< The latest to allocate here.
  std::uint64_t count = 0;
  Bytes bytes = 0;
  Bytes paged_bytes = 0;  ///< Rounded as the driver rounds.
  std::uint64_t most_count = 0;
  std::uint64_t peak_number = 0;  ///< Which peak the next two were saved for.
  std::uint64_t count_at_peak = 0;
  Bytes bytes_at_peak = 0;
};

/// Nothing is copied at a new peak. A site saves its own figures when it first changes after one.
class Sites {
 public:
  /// Must come before a stack's first event, so that `note` allocates nothing.
  void make_room(std::uint32_t stack) {
    if (stack >= places_.size() || places_[stack] == 0) [[unlikely]] {
      add(stack);
    }
  }

  void note(const Event& event) {
    Site& site = sites_[places_[event.tag.stack] - 1];
    if (site.peak_number != peaks_) save(site);
    const Bytes paged = driver_size(event.size);
    if (event.is_free) {
      --site.count;
      site.bytes -= event.size;
      site.paged_bytes -= paged;
      return;
    }
    site.thread = event.tag.thread;
    site.bytes += event.size;
    site.paged_bytes += paged;
    ++site.count > site.most_count ? grow(site) : progress->advance();
  }

  /// The sum of all sites is now at its highest.
  void mark_peak() { ++peaks_; }

  std::span<const Site> all() const { return sites_; }
  /// A copy, with its figures at the peak filled in.
  Site with_peak(Site site) const {
    if (site.peak_number != peaks_) save(site);
    return site;
  }
  /// Requires one of `all()`.
  const Growth& growth_of(const Site& site) const { return growths_[&site - sites_.data()]; }

  Progress* progress = &own_progress_;  ///< A device has one for all its kinds.

 private:
  void add(std::uint32_t stack);
  void grow(Site& site);
  void save(Site& site) const {
    site.peak_number = peaks_;
    site.count_at_peak = site.count;
    site.bytes_at_peak = site.bytes;
  }

  std::vector<std::uint32_t> places_;  // By stack: one more than its index in the next two.
  std::vector<Site> sites_;
  std::vector<Growth> growths_;
  std::uint64_t peaks_ = 0;
  Progress own_progress_;
};

}  // namespace corral::pool
