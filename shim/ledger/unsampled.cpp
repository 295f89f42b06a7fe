#include "shim/ledger/unsampled.hpp"

#include <bit>

namespace corral {

void Unsampled::offer(Library pool, report::StackId stack) {
  const std::lock_guard lock(lock_);
  if (pool_ != Library::unknown) return;
  stack_ = stack;
  pool_ = pool;
}

// A key that is still here was freed in a way that no hook sees.
bool Unsampled::insert(Address key, Bytes size) {
  const std::lock_guard lock(lock_);
  Slot* found = nullptr;
  for (Slot& slot : bucket_of(key)) {
    if (slot.key == key) clear(slot);
    if (slot.size == 0) found = &slot;
  }
  const Bytes bytes = bytes_.load(std::memory_order_relaxed) + size;
  if (found == nullptr || size == 0 || count_ == most_blocks || bytes > most_bytes || count_of(size) == most_of_a_size)
    return false;
  *found = {key, static_cast<std::uint32_t>(size), static_cast<std::uint32_t>(progress_.now())};
  ++count_;
  ++count_of(size);
  bytes_.store(bytes, std::memory_order_relaxed);
  return true;
}

bool Unsampled::extract(Address key) {
  const std::lock_guard lock(lock_);
  for (Slot& slot : bucket_of(key)) {
    if (slot.key == key) return clear(slot), true;
  }
  return false;
}

void Unsampled::clear(Slot& slot) {
  if (slot.size == 0) return;
  const std::uint64_t now = progress_.now();
  latest_free_[std::bit_width(static_cast<std::uint32_t>(now) - slot.born)] = now;
  --count_;
  --count_of(slot.size);
  bytes_.store(bytes_.load(std::memory_order_relaxed) - slot.size, std::memory_order_relaxed);
  slot = {};
}

// A buffer's blocks live as long as it takes to replace them all. Temporaries and a KV cache's are far younger.
bool Unsampled::may_explain(const report::Rise& rise) const {
  if (rise.last.count > rise.first.count + most_blocks || rise.last.bytes > rise.first.bytes + most_bytes) return false;
  const std::lock_guard lock(lock_);
  for (std::size_t width = std::bit_width(rise.work() / 4); width < latest_free_.size(); ++width) {
    if (latest_free_[width] > rise.first.progress) return true;
  }
  return false;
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
