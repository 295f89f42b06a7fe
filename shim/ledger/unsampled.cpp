#include "shim/ledger/unsampled.hpp"

namespace corral {

void Unsampled::offer(Library pool, report::StackId stack) {
  const std::lock_guard lock(lock_);
  if (pool_ != Library::unknown) return;
  stack_ = stack;
  pool_ = pool;
}

// A key that is still here was freed in a way that no hook sees.
bool Unsampled::insert(Address key, Bytes size, Bytes most) {
  const std::lock_guard lock(lock_);
  if (made_++ % window == 0) end_window();
  Slot* found = nullptr;
  for (Slot& slot : bucket_of(key)) {
    if (slot.key == key) set(slot, {});
    if (slot.size == 0) found = &slot;
  }
  if (found == nullptr || size == 0 || bytes_.load(std::memory_order_relaxed) + size > most) return false;
  return set(*found, {key, static_cast<std::uint32_t>(size)}), true;
}

bool Unsampled::extract(Address key) {
  const std::lock_guard lock(lock_);
  for (Slot& slot : bucket_of(key)) {
    if (slot.key == key) return set(slot, {}), true;
  }
  return false;
}

void Unsampled::set(Slot& slot, Slot to) {
  bytes_.store(bytes_.load(std::memory_order_relaxed) + to.size - slot.size, std::memory_order_relaxed);
  count_ = count_ + (to.size > 0 ? 1 : 0) - (slot.size > 0 ? 1 : 0);
  slot = to;
}

[[gnu::noinline]] void Unsampled::end_window() {
  buckets_.resize(1 << bits);
  std::uint64_t survivors = 0;
  for (Bucket& bucket : buckets_) {
    for (Slot& slot : bucket) survivors += slot.size > 0 && std::exchange(slot.is_old, true) ? 1 : 0;
  }
  if (survivors <= most_survivors_) return;
  most_survivors_ = survivors + survivors / 4;
  pause_ = latest_pause_ *= 4;
}

Unsampled::Sum Unsampled::sum() const {
  const std::lock_guard lock(lock_);
  return {pool_, stack_, count_, bytes_};
}

std::vector<pool::Event> Unsampled::live() const {
  std::vector<pool::Event> blocks;
  const std::lock_guard lock(lock_);
  for (const Bucket& bucket : buckets_) {
    for (const Slot& slot : bucket) {
      if (slot.size > 0) blocks.push_back({{}, slot.key, slot.size, {0, stack_}});
    }
  }
  return blocks;
}

}  // namespace corral
