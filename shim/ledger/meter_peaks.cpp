// What the meter remembers of its levels: the peaks, and the history.
#include <algorithm>

#include "host/startup.hpp"
#include "shim/ledger/holdings.hpp"
#include "shim/ledger/meter.hpp"

namespace corral {

// The sites save their own figures, so a new peak costs the same however many there are.
[[gnu::noinline]] void Meter::note_more_in_use(Bytes bytes) {
  const std::lock_guard lock(lock_);
  phase_peak_.store(std::max(phase_peak_.load(std::memory_order_relaxed), bytes), std::memory_order_relaxed);
  recent_peak_ = std::max(recent_peak_, bytes);
  if (bytes > peak_.in_use) {
    ++accounts_.front().sites.course->peaks;
    if (uses_streams_ && bytes / MiB != peak_.in_use / MiB) known();
    peak_ = {bytes, precise_now(), reserves()};
  }
  set_bar();
}

Bytes Meter::take_recent_peak() {
  const std::lock_guard lock(lock_);
  const Bytes now = in_use(), peak = std::exchange(recent_peak_, now);
  set_bar();
  return peak != SIZE_MAX ? std::max(peak, now) : now;
}

Bytes Meter::begin_phase() {
  const std::lock_guard lock(lock_);
  former_.in_phase = 0;
  bar_ = 0;
  return phase_peak_.exchange(in_use());
}

// The sites are about to forget the peak. Unless memory has fallen since, nothing is lost with it.
[[gnu::noinline]] void Meter::keep_former_peaks(Bytes size) {
  const Bytes now = in_use(), before = less(now, size);
  if (size < now / 8) return;
  if (now > phase_peak_ && before < phase_peak_) former_.in_phase = phase_peak_;
  if (now <= peak_.in_use || before >= peak_.in_use || peak_.in_use <= former_.in_use) return;
  former_.in_use = peak_.in_use;
  former_.holdings = holdings_of(accounts_, roles, peak_.reserves, attribution_, report::Moment::peak);
  former_.holdings.time = peak_.time;
}

void Meter::reclassify(const std::function<void()>& change, Bytes at_peak) {
  const Bytes before = in_use();
  change();
  const std::lock_guard lock(lock_);
  const bool phase_counted_it = before >= phase_peak_ || (at_peak > 0 && phase_peak_ == peak_.in_use);
  if (phase_counted_it)
    phase_peak_ = std::max(former_.in_phase, phase_peak_ - std::min(phase_peak_.load(), less(before, in_use())));
  peak_.in_use -= std::min(peak_.in_use, at_peak);
  if (recent_peak_ != SIZE_MAX) recent_peak_ = in_use();
  set_bar();
}

void Meter::hear_from(Library pool, bool is_hidden) {
  const std::uint8_t group = group_of(is_hidden ? Owner{} : Owner{pool, true});
  Bytes at_peak = 0;
  const auto for_each_account = [&](auto visit) {
    for (const Kind kind : {Kind::device, Kind::physical, Kind::stream_ordered}) {
      pool::Account& account = accounts_[index_of(kind)];
      const std::lock_guard lock(account.lock);
      visit(account.sites);
    }
  };
  for_each_account([&](const pool::Sites& sites) {
    for (const pool::Site& site : sites.all()) {
      const pool::Sites::Group& own = sites.groups()[site.group];
      if (own.id == group && own.is_in_use) at_peak += sites.with_peaks(site).at_peak.bytes;
    }
  });
  reclassify(
      [&] {
        for_each_account([&](pool::Sites& sites) {
          sites.set_aside(group);
          sites.set_aside(group_of({pool, true, true}));
        });
      },
      at_peak);
  attribution_.note_told_by(pool, is_hidden);
  const std::lock_guard lock(lock_);
  for (const report::EntryKind kind : Attribution::kinds_before_heard) most_of_each_.at(kind, pool) = {};
  chronicle_.hear_from(pool);
}

// Sorting the memory is worth it only for a MiB more, in all or in pools' blocks.
[[gnu::noinline]] void Meter::note_level(Kind grown, Bytes size, Bytes live) {
  std::unique_lock lock(lock_);
  if (grown != Kind::inner && size > 0) keep_former_peaks(size);
  uses_streams_ = uses_streams_ || grown == Kind::stream_ordered;
  if (grown == Kind::graph_memory) expect_graphs();
  const Bytes total = with_unexplained(known() + charged_);
  totals_.take_in({total, total});
  if (total >= highest_.total + (grown == Kind::inner ? 0 : MiB))
    note_highest(Levels(shares_of(accounts_), reserves(), attribution_));
  const Bytes in_blocks = std::max(highest_.levels.in_blocks(), grown == Kind::inner ? live : 0);
  thresholds_[index_of(Kind::inner)] = total >= highest_.total ? in_blocks + MiB : SIZE_MAX;
  thresholds_[index_of(Kind::stream_ordered)] = uses_streams_ ? driver_pools_.for_streams.value_or(0) + 1 : 0;
  lock.unlock();
  note_use();
}

/// Of the moments with the highest total, the one with the most in pools' blocks is kept.
void Meter::note_highest(const Levels& levels) {
  most_of_each_.keep_highest(levels);
  const Bytes explained = levels.total();
  const Bytes total = with_unexplained(explained);
  if (std::pair(total, levels.in_blocks()) > std::pair(highest_.total, highest_.levels.in_blocks())) {
    highest_ = {levels, signed_bytes(total - explained), total, precise_now()};
  }
}

[[gnu::noinline]] void Meter::note_most_of_each() {
  most_of_each_.keep_highest(Levels::live_at(&pool::Range::most, shares_of(accounts_), reserves(), attribution_));
}

void Meter::reset_peaks() {
  std::unique_lock lock(lock_);
  add_to_history();
  peak_ = {};
  former_ = {};
  highest_ = {};
  most_of_each_ = {};
  lock.unlock();
  note_level(Kind::inner);
  note_more_in_use(in_use());
}

void Meter::add_to_history() {
  const Bytes total = with_unexplained(known() + charged_);
  totals_.take_in({total, total});
  note_most_of_each();
  chronicle_.note(precise_now(), accounts_, roles, reserves(), attribution_, std::exchange(totals_, {total, total}));
}

Time Meter::keep_history() {
  const std::lock_guard lock(lock_);
  if (precise_now() >= chronicle_.due()) add_to_history();
  return chronicle_.due();
}

report::History Meter::history() {
  const std::lock_guard lock(lock_);
  add_to_history();
  return chronicle_.history();
}

report::Holdings Meter::holdings(report::Moment moment) {
  const std::lock_guard lock(lock_);
  const bool at_peak = moment == report::Moment::peak;
  if (at_peak && former_.in_use > peak_.in_use) return former_.holdings;
  report::Holdings holdings =
      holdings_of(accounts_, roles, at_peak ? peak_.reserves : reserves(), attribution_, moment);
  holdings.time = at_peak ? peak_.time : precise_now();
  return holdings;
}

bool Meter::has_former_peak() const {
  const std::lock_guard lock(lock_);
  return former_.in_use > peak_.in_use;
}

}  // namespace corral
