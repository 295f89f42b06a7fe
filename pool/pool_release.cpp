// Which idle chunks a pool gives back, and when.
#include "pool/pool.hpp"

namespace corral::pool {

[[gnu::noinline]] void Pool::trim(Time now) {
  release_while(now, [&](const Chunk& oldest) { return is_surplus(oldest) || is_overdue(oldest, now); });
}

bool Pool::review(Time now) {
  std::unique_lock lock(account_.lock);
  if (!arena_) return false;
  demand_.pass_time(now);
  if (arena_->idle().bytes() == 0 && account_.trappable() == 0 && demand_.churn() == 0) return false;
  lock.unlock();
  const Bytes room = upstream_.room();
  lock.lock();
  note_room(room);
  const Chunk* oldest = arena_ ? arena_->idle().oldest() : nullptr;
  return oldest != nullptr && (is_surplus(*oldest) || is_overdue(*oldest, now));
}

void Pool::release_idle(Time now) {
  release_while(now, [](const Chunk&) { return true; });
}

// A few at a time, so that no caller waits long for the lock.
void Pool::release_while(Time now, const std::function<bool(const Chunk&)>& unwanted) {
  std::array<Address, 32> batch{};
  for (std::size_t count = batch.size(); count == batch.size();) {
    Bytes bytes = 0;
    Time latest_free{};
    std::unique_lock lock(account_.lock);
    for (count = 0; count < batch.size(); ++count) {
      Chunk* chunk = arena_ ? arena_->idle().oldest() : nullptr;
      if (chunk == nullptr || !unwanted(*chunk)) break;
      batch[count] = chunk->address;
      bytes += chunk->size;
      latest_free = std::max(latest_free, chunk->latest_free);
      arena_->remove_chunk(*chunk);
    }
    if (count == 0) return;
    account_.health.evictions += count;
    account_.note_levels(now);
    ++account_.releases_begun;
    const auto is_stale = [this, life = life_.load()] { return life_ != life; };
    lock.unlock();
    upstream_.release({{batch.data(), count}, bytes, latest_free, is_stale});
    ++account_.releases_ended;
  }
}

// Most frees need not work the limit out. It falls only as time passes, or as idle memory is used.
bool Pool::is_surplus(const Chunk& oldest) {
  const Bytes idle = arena_->idle().bytes();
  return oldest.retired || (idle > may_idle_ && idle > (may_idle_ = std::min(idle_limit(), most_idle_)));
}

// An upstream that waits could release nothing before the pool grew, so that is made up for here.
bool Pool::is_overdue(const Chunk& oldest, Time now) const {
  return now - oldest.latest_free >= policy_.idle_time || (policy_.release_waits && may_reserve(0) == 0);
}

bool Pool::has_unwanted(Time now) {
  const Chunk* oldest = arena_->idle().oldest();
  return oldest != nullptr && (is_surplus(*oldest) || (policy_.release_waits && is_overdue(*oldest, now)));
}

void Pool::note_room(Bytes room) {
  room_ = room;
  most_idle_ = upstream_.most_idle(room);
  may_idle_ = 0;
}

}  // namespace corral::pool
