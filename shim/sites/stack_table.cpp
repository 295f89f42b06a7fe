#include "shim/sites/stack_table.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/hash.hpp"
#include "base/no_cancel.hpp"
#include "report/runtime_frames.hpp"
#include "shim/stacks/modules.hpp"

namespace corral {
namespace {

template <class Item>
std::size_t hash_of(std::span<Item> items) {
  return std::hash<std::string_view>{}({reinterpret_cast<const char*>(items.data()), items.size_bytes()});
}

std::size_t hash_of(const RawStack& stack) {
  std::size_t hash = hash_of(stack.addresses());
  for (const report::Frame& frame : stack.python) {
    hash = (hash ^ std::hash<std::string>{}(frame.file.empty() ? frame.function : frame.file)) * golden + frame.line;
  }
  return hash;
}

}  // namespace

StackTable::StackTable(settings::StackMode mode) : enabled(mode != settings::StackMode::off), entries_(most_libraries) {
  for (std::size_t index = 0; index < most_libraries; ++index) owners_[blank_for(Library(index))] = {Library(index)};
}

[[gnu::noinline]] report::StackId StackTable::here() { return enabled ? pin(keep(capture_stack())) : 0; }

report::StackId StackTable::keep(const RawStack& stack, Purpose purpose, Owner owner) {
  if (!enabled || (stack.depth == 0 && stack.python.empty())) return 0;
  const std::size_t use = static_cast<std::size_t>(purpose) << 8 | group_of(owner);
  const std::size_t hash = hash_of(stack) + use;
  std::unique_lock lock(mutex_);
  forget_stale_addresses();
  if (const auto known = by_addresses_.find(hash); known != by_addresses_.end()) return known->second;
  const bool is_full = spare_ids_.empty() && entries_.size() >= capacity_;
  lock.unlock();
  if (is_full) give_up_dead_sites();

  // Now, since a module may be unloaded; and unlocked, since it takes a lock of the loader's.
  std::vector<report::Frame> places = stack.depth > 0 ? locate(stack.addresses()) : std::vector<report::Frame>();
  if (owner.library == Library::unknown) owner = owner_in(stack, places, purpose);
  if (owner.is_cache) return of_pool(owner.library);
  for (const report::Frame& place : places) symbols_.note_file(place);
  const std::vector<report::Frame> python = without_generated_code(stack.python);
  lock.lock();

  Entry entry;
  for (report::Frame& place : places) entry.places.push_back(shared_copy(std::move(place)));
  for (const report::Frame& frame : python) entry.python.push_back(shared_copy(frame));
  // A library that is loaded again has the same frames, wherever it lies.
  const std::size_t lasting = hash_of(std::span(entry.places)) * 31 + hash_of(std::span(entry.python)) + use;
  const report::StackId id = add(lasting, std::move(entry), owner);
  if (id == 0) return 0;
  find(id)->addresses.assign(stack.addresses().begin(), stack.addresses().end());
  return by_addresses_[hash] = id;
}

Owner StackTable::owner_here(Purpose purpose) {
  const RawStack stack = capture_stack();
  return owner_in(stack, locate(stack.addresses()), purpose);
}

Owner StackTable::owner_in(const RawStack& stack, std::span<const report::Frame> places, Purpose purpose) {
  return identify({places, purpose, std::bind_front(&StackTable::function_at, this),
                   stack.python.empty() ? std::string_view() : stack.python.front().file});
}

StackTable::Entry* StackTable::find(report::StackId id) {
  const std::uint32_t slot = pool::slot_of(id);
  return slot >= most_libraries && slot < entries_.size() && entries_[slot].id == id ? &entries_[slot] : nullptr;
}

report::StackId StackTable::pin(report::StackId id) {
  const std::lock_guard lock(mutex_);
  if (Entry* entry = find(id)) entry->is_pinned = true;
  return id;
}

// Where too few are dead, the table grows instead, so that the next round is as far off.
void StackTable::give_up_dead_sites() {
  std::unique_lock lock(mutex_);
  if (capacity_ > pool::slots) return;
  lock.unlock();
  const std::vector<report::StackId> dead = dead_sites ? dead_sites() : std::vector<report::StackId>();
  lock.lock();
  if (!spare_ids_.empty() || entries_.size() < capacity_) return;
  for (const report::StackId id : dead) {
    Entry* entry = find(id);
    if (spare_ids_.size() >= capacity_ / 2) break;
    if (entry == nullptr || entry->is_pinned) continue;
    spare_ids_.push_back(id + pool::slots);
    ids_.erase(entry->hash);
    *entry = {};
  }
  if (spare_ids_.size() < capacity_ / 4) capacity_ *= 2;
  std::erase_if(frames_, [](const auto& frame) { return frame.second.use_count() == 1; });
  ++version_of_places;
}

void StackTable::forget_stale_addresses() {
  if (const std::uint64_t version = version_of_places; std::exchange(version_, version) == version) return;
  by_addresses_.clear();
  first_from_.clear();
}

report::StackId StackTable::named(const std::string& name, Owner owner) {
  const std::lock_guard lock(mutex_);
  return add(std::hash<std::string>{}(name), {.is_pinned = true, .places = {shared_copy({name})}}, owner);
}

report::StackId StackTable::of_pool(Library pool, bool is_for_graphs) {
  return named(fmt::format("{}'s {}", row_of(pool).name, is_for_graphs ? "pools for graphs" : "own pool"),
               {pool, true, is_for_graphs});
}

std::vector<report::Frame> StackTable::python_frames(report::StackId id) {
  std::vector<report::Frame> frames;
  const std::lock_guard lock(mutex_);
  if (const Entry* entry = find(id)) {
    for (const SharedFrame& frame : entry->python) frames.push_back(*frame);
  }
  return frames;
}

report::StackId StackTable::add(std::size_t hash, Entry entry, Owner owner) {
  if (const auto known = ids_.find(hash); known != ids_.end()) return known->second;
  if (spare_ids_.empty()) {
    if (entries_.size() == pool::slots) return has_overflowed_ = true, 0;
    entries_.emplace_back();
    spare_ids_.push_back(static_cast<report::StackId>(entries_.size() - 1));
  }
  const report::StackId id = entry.id = spare_ids_.back();
  entry.hash = hash;
  spare_ids_.pop_back();
  entries_[pool::slot_of(id)] = std::move(entry);
  owners_[pool::slot_of(id)] = owner;
  return ids_[hash] = id;
}

std::string StackTable::function_at(const report::Frame& place) {
  const NoCancel no_cancel;
  const std::lock_guard lock(symbols_mutex_);
  return symbols_.at(place).back().function;
}

StackTable::SharedFrame StackTable::shared_copy(report::Frame frame) {
  std::string key = fmt::format("{}:{}:{}:{}:{}:{}", frame.module, frame.build_id, frame.offset, frame.file, frame.line,
                                frame.scope + frame.function);
  SharedFrame& shared = frames_[std::move(key)];
  if (!shared) shared = std::make_shared<const report::Frame>(std::move(frame));
  return shared;
}

report::StackId StackTable::compare(report::StackId id, const RawStack& same_call) {
  constexpr std::size_t telling = 24;  // Deep stacks are cut off, each at another frame of the program's.
  const std::lock_guard lock(mutex_);
  if (find(id) == nullptr) return id;
  Entry& entry = *find(id);
  const auto later = same_call.addresses();
  const auto shared = std::find_first_of(entry.addresses.begin(), entry.addresses.end(), later.begin(), later.end());
  if (shared != entry.addresses.end()) entry.unshared = shared - entry.addresses.begin();
  const auto own = std::span(entry.addresses).subspan(entry.unshared);
  const std::size_t hash = hash_of(own.first(std::min(own.size(), telling))) ^ hash_of(std::span(entry.python));
  return first_from_.try_emplace(hash, id).first->second;
}

StackTable::Readable StackTable::readable(report::StackId id) {
  std::unique_lock lock(mutex_);
  if (find(id) == nullptr) return {{id}};
  const Entry entry = *find(id);
  lock.unlock();

  const NoCancel no_cancel;
  const std::lock_guard symbols_lock(symbols_mutex_);
  Readable stack{{id}};
  std::size_t unshared = 0;
  for (std::size_t index = 0; index < entry.places.size(); ++index) {
    if (report::is_system_library(entry.places[index]->module)) continue;
    if (entry.addresses.empty()) return {{id, {*entry.places[index]}}};
    const std::vector<report::Frame>& frames = symbols_.at(*entry.places[index]);
    stack.frames.insert(stack.frames.end(), frames.begin(), frames.end());
    if (index < entry.unshared) unshared = stack.frames.size();
  }
  stack.runtime_call = report::drop_runtime_frames(stack.frames, unshared);
  stack.frames.resize(std::min(stack.frames.size(), deepest_stack));
  for (const SharedFrame& frame : entry.python) stack.python_frames.push_back(*frame);
  return stack;
}

}  // namespace corral
