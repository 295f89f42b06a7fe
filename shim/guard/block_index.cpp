#include "shim/guard/block_index.hpp"

#include <algorithm>

namespace corral {
namespace {

void note_user(GuardedBlock& block, const LaunchSite& site) {
  const auto known = std::span(block.users).first(std::min(block.user_count, block.users.size()));
  auto place = std::find_if(known.begin(), known.end(),
                            [&](const LaunchSite& user) {
                              return user.kernel == site.kernel && user.tag.stack == site.tag.stack;
                            }) -
               known.begin();
  if (place == std::ssize(known)) ++block.user_count;
  place = std::min(place, std::ssize(block.users) - 1);
  std::copy_backward(block.users.begin(), block.users.begin() + place, block.users.begin() + place + 1);
  block.users.front() = site;
}

}  // namespace

report::AccessedBlock BlockFacts::seen_at(Address pointer) const {
  return {.address = address,
          .size = size,
          .device = device,
          .offset = static_cast<std::int64_t>(pointer - address),
          .freed = freed.has_value(),
          .allocated_at = {allocated.stack},
          .freed_at = {freed ? freed->stack : 0}};
}

// A pointer to just past the end still counts as the block's.
GuardedBlock* BlockIndex::at(Address address) {
  if (address < lowest_ || address > highest_) return nullptr;
  for (Blocks* blocks : {&blocks_, &unmapped_}) {
    const auto after = blocks->upper_bound(address);
    if (after != blocks->begin() && address <= std::prev(after)->second.high) return &std::prev(after)->second;
  }
  return nullptr;
}

void BlockIndex::add(const GuardedBlock& block) {
  const std::lock_guard lock(mutex_);
  lowest_ = std::min(lowest_, block.low);
  highest_ = std::max(highest_, block.high);
  blocks_.insert_or_assign(block.low, block);
}

std::optional<GuardedBlock> BlockIndex::find(Address address, const std::function<void(GuardedBlock&)>& change) {
  const std::lock_guard lock(mutex_);
  GuardedBlock* block = at(address);
  if (block == nullptr) return std::nullopt;
  if (change) change(*block);
  return *block;
}

void BlockIndex::note_unmapped(Address low) {
  constexpr std::size_t remembered = 32768;
  const std::lock_guard lock(mutex_);
  const auto entry = blocks_.find(low);
  if (entry == blocks_.end() || !entry->second.freed) return;
  entry->second.mapped = false;
  unmapped_.erase(low);
  unmapped_.insert(blocks_.extract(entry));
  unmapped_order_.push_back(low);
  if (unmapped_order_.size() <= remembered) return;
  unmapped_.erase(unmapped_order_.front());
  unmapped_order_.pop_front();
}

void BlockIndex::remove(Address low) {
  const std::lock_guard lock(mutex_);
  blocks_.erase(low);
}

void BlockIndex::forget_context(int context) {
  const std::lock_guard lock(mutex_);
  for (Blocks* blocks : {&blocks_, &unmapped_})
    std::erase_if(*blocks, [&](const auto& entry) { return entry.second.context == context; });
}

std::vector<GuardedBlock> BlockIndex::live_in(int context) {
  const std::lock_guard lock(mutex_);
  std::vector<GuardedBlock> live;
  for (const auto& [low, block] : blocks_) {
    if (block.context == context && !block.freed) live.push_back(block);
  }
  return live;
}

void BlockIndex::note_launch(const LaunchSite& site, std::span<const ArgumentWord> words,
                             std::vector<PassedBlock>& passed) {
  passed.reserve(std::min<std::size_t>(words.size(), 8));
  const std::lock_guard lock(mutex_);
  for (const ArgumentWord& word : words) {
    GuardedBlock* found = at(word.value);
    if (found == nullptr) continue;
    GuardedBlock& block = *found;
    const auto is_same = [&](const PassedBlock& known) { return known.block.address == block.address; };
    if (std::any_of(passed.begin(), passed.end(), is_same)) continue;
    if (!block.freed) note_user(block, site);
    passed.push_back({static_cast<const BlockFacts&>(block), word});
  }
}

}  // namespace corral
