// What is counted of one kind of allocation on one device.
#pragma once

#include "base/locks.hpp"
#include "pool/history.hpp"
#include "pool/limit.hpp"
#include "pool/sites.hpp"
#include "pool/small_pages.hpp"
#include "pool/statistics.hpp"

namespace corral::pool {

using AccountLock = SpinLock<>;

/// One lock guards this and every pool that counts into it, so a device's peaks are true ones.
struct Account {
  struct Listener {
    /// Under the lock.
    virtual void counted(const Event& event) = 0;

   protected:
    ~Listener() = default;
  };

  AccountLock own_lock;
  AccountLock& lock = own_lock;  ///< Or one that it shares with other accounts.
  Listener* listener = nullptr;
  Statistics statistics;
  Sites sites;
  Health health;
  Timeline timeline;
  RecentCalls recent_calls;
  Limit limit;
  Bytes max_waste = std::numeric_limits<Bytes>::max();  ///< On trappable bytes.
  Bytes promised_trappable = 0;                         ///< In chunks that are being asked of the upstream now.
  Bytes trappable_in_small = 0;                         ///< The small chunks' part of the trappable bytes.
  Bytes most_allocated = 0;                             ///< Ever: unlike the peak in the statistics, it is never reset.
  Bytes paged = 0;                        ///< The reserved bytes, with each chunk rounded as the driver rounds.
  std::atomic<std::int64_t> overhead{0};  ///< What an upstream holds on the device beyond that.
  SmallPages small_pages;
  std::uint64_t blocks_made = 0;

  // While these differ, chunks are on their way back, and neither a pool nor the driver counts them as free.
  std::atomic<std::uint64_t> releases_begun{0};
  std::atomic<std::uint64_t> releases_ended{0};

  /// By other means than a pool's release, so that a request which has failed is worth making again.
  void note_room_made() { ++releases_begun, ++releases_ended; }

  bool is_releasing() const {
    const std::uint64_t ended = releases_ended;
    return releases_begun != ended;
  }

  Bytes trappable() const { return statistics.trappable_bytes.current + promised_trappable; }

  /// Requires that the reserved bytes have been counted, for a new chunk.
  void note(const Event& event, SizeClass size_class) {
    count(event, size_class);
    recent_calls.note(event);
    note_levels(event.time);
  }

  /// Requires that `sites` has room for it.
  void count(const Event& event, SizeClass size_class) {
    sites.note(event);
    if (listener != nullptr) [[unlikely]] {
      tell(event);
    }
    if (event.is_free) {
      statistics.requested_bytes.fall(size_class, event.size);
      statistics.allocation.fall(size_class, 1);
      return;
    }
    const Gauge& requested = statistics.requested_bytes.all;
    if (requested.current + event.size > requested.peak) sites.mark_peak();
    statistics.requested_bytes.rise(size_class, event.size);
    statistics.allocation.rise(size_class, 1);
  }

  /// Books a live allocation to another site.
  void retag(Event event, std::uint32_t stack) {
    sites.make_room(stack);
    event.born = sites.peaks();
    for (const bool is_free : {true, false}) {
      event.is_free = is_free;
      sites.note(event);
      if (listener != nullptr) tell(event);
      event.tag.stack = stack;
    }
    if (statistics.requested_bytes.all.current == statistics.requested_bytes.all.peak) sites.mark_peak();
  }

  /// By value, so that the caller's event can stay in registers.
  [[gnu::noinline]] void tell(Event event) const { listener->counted(event); }

  void reset_peaks() {
    statistics.reset_peaks();
    sites.mark_peak();
  }

  void note_levels(Time now) {
    timeline.note(now, statistics.requested_bytes.all.current, statistics.reserved_bytes.all.current);
  }
};

}  // namespace corral::pool
