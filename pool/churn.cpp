#include "pool/churn.hpp"

#include <utility>

namespace corral::pool {
namespace {

constexpr std::size_t most_released = 4096;

// A framework that empties its cache once, and fills it again, is no loop.
constexpr unsigned rounds_of_a_loop = 2;

}  // namespace

void Churn::note_release(Bytes size, Time now) {
  note_activity(now);
  if (released_.size() == most_released) released_.erase(released_.begin(), released_.begin() + most_released / 8);
  released_.push_back(size);
  freed_since_miss_ = true;
}

bool Churn::note_miss(const Miss& miss, Time now) {
  released_.reserve(most_released);  // Now, so that a free allocates nothing.
  note_activity(now);
  auto best = released_.rend();
  for (auto entry = released_.rbegin(); entry != released_.rend(); ++entry) {
    if (*entry >= miss.size && *entry <= miss.largest && (best == released_.rend() || *entry < *best)) best = entry;
    if (*entry == miss.size) break;
  }
  const bool found = best != released_.rend();
  const bool exact = found && *best == miss.size;
  if ((found || miss.one_is_idle) && std::exchange(freed_since_miss_, false)) {
    rounds_ = std::min(rounds_ + 1, rounds_of_a_loop);
    lost_this_round_ = {};
  }
  if (miss.one_is_idle || (found && !exact)) note_near_miss(miss.size, now);

  if (!found) {
    auto kept = released_.end();
    for (Bytes spare = miss.spare; kept != released_.begin() && kept[-1] <= spare;) spare -= *--kept;
    released_.erase(released_.begin(), kept);
  } else if ((*best -= miss.size) == 0) {
    released_.erase(std::next(best).base());
  }
  return rounds_ == rounds_of_a_loop && (exact || (found && earns_sharing_));
}

// Sharing must promise more than a hundredth of the program's time, over ten rounds at least. A miss is priced, not
// timed, so that a replay decides as the run did; the price is about an H100's.
void Churn::note_near_miss(Bytes size, Time now) {
  constexpr Time enough = std::chrono::milliseconds(20);
  const Time price = std::min<Time>(std::chrono::microseconds(100 + size / MiB), enough / 10 - lost_this_round_);
  const Time tolerated = std::max(now - std::exchange(last_near_miss_, now), Time{}) / 100;
  lost_this_round_ += price;
  lost_ = std::clamp(lost_ - tolerated, Time{1}, enough) + price;
  earns_sharing_ = earns_sharing_ || lost_ >= enough;
}

[[gnu::noinline]] void Churn::begin_period(Time now) {
  swing_.begin_period();
  if (now - period_end_ >= memory_) {
    released_.clear();
    rounds_ = 0;
    swing_.begin_period();
  }
  earns_sharing_ = earns_sharing_ && swing_.bytes() > 0;
  if (!earns_sharing_ && now - last_near_miss_ >= memory_) {
    lost_ = {};
    swing_ = {};
  }
  period_end_ = now + memory_;
}

}  // namespace corral::pool
