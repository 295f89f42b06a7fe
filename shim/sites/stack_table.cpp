#include "shim/sites/stack_table.hpp"

#include <fmt/format.h>

#include <algorithm>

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
    hash = (hash ^ std::hash<std::string>{}(frame.file)) * 0x9E3779B97F4A7C15 + frame.line;
  }
  return hash;
}

}  // namespace

StackTable::StackTable(settings::StackMode mode)
    : enabled(mode != settings::StackMode::off),
      shortens_(mode != settings::StackMode::all),
      entries_(most_libraries - 1) {
  for (std::size_t index = 0; index < most_libraries; ++index) owners_[blank_for(Library(index))] = {Library(index)};
}

[[gnu::noinline]] report::StackId StackTable::here() { return enabled ? keep(capture_stack()) : 0; }

report::StackId StackTable::keep(const RawStack& stack, Purpose purpose, Library pool) {
  if (!enabled || (stack.depth == 0 && stack.python.empty())) return 0;
  const std::size_t use = static_cast<std::size_t>(purpose) * most_libraries + static_cast<std::size_t>(pool);
  const std::size_t hash = hash_of(stack) + use;
  std::unique_lock lock(mutex_);
  forget_stale_addresses();
  if (const auto known = by_addresses_.find(hash); known != by_addresses_.end()) return known->second;
  if (entries_.size() >= capacity) return 0;

  // Now, since a module may be unloaded; and unlocked, since it takes a lock of the loader's.
  lock.unlock();
  std::vector<report::Frame> places = stack.depth > 0 ? locate(stack.addresses()) : std::vector<report::Frame>();
  const Owner owner = pool != Library::unknown
                          ? Owner{pool}
                          : identify({places, purpose, std::bind_front(&StackTable::function_at, this)});
  if (owner.is_cache) return of_pool(owner.library);
  for (const report::Frame& place : places) symbols_.note_file(place);
  lock.lock();

  Entry entry;
  for (report::Frame& place : places) entry.places.push_back(shared_copy(std::move(place)));
  for (const report::Frame& frame : stack.python) entry.python.push_back(shared_copy(frame));
  // A library that is loaded again has the same frames, wherever it lies.
  const std::size_t lasting = hash_of(std::span(entry.places)) * 31 + hash_of(std::span(entry.python)) + use;
  const report::StackId id = add(lasting, std::move(entry), owner);
  if (id != 0) entries_[id - 1].addresses.assign(stack.addresses().begin(), stack.addresses().end());
  return by_addresses_[hash] = id;
}

void StackTable::forget_stale_addresses() {
  if (const std::uint64_t unloaded = unloaded_modules; std::exchange(unloaded_, unloaded) == unloaded) return;
  by_addresses_.clear();
  first_from_.clear();
}

report::StackId StackTable::named(const std::string& name, Owner owner) {
  const std::lock_guard lock(mutex_);
  return add(std::hash<std::string>{}(name), {.places = {shared_copy({name})}}, owner);
}

report::StackId StackTable::of_pool(Library pool) {
  return named(fmt::format("{}'s own pool", row_of(pool).name), {pool, true});
}

report::StackId StackTable::add(std::size_t hash, Entry entry, Owner owner) {
  if (const auto known = ids_.find(hash); known != ids_.end()) return known->second;
  if (entries_.size() >= capacity) return 0;
  entries_.push_back(std::move(entry));
  owners_[entries_.size()] = owner;
  if (shortens_ && entries_.size() >= capacity / 4) depth_ = entries_.size() >= capacity / 2 ? 8 : 14;
  return ids_[hash] = static_cast<report::StackId>(entries_.size());
}

std::string StackTable::function_at(const report::Frame& place) {
  const NoCancel no_cancel;
  const std::lock_guard lock(symbols_mutex_);
  return symbols_.at(place).back().function;
}

const report::Frame* StackTable::shared_copy(report::Frame frame) {
  std::string key = fmt::format("{}:{}:{}:{}:{}:{}", frame.module, frame.build_id, frame.offset, frame.file, frame.line,
                                frame.function);
  return &frames_.try_emplace(std::move(key), std::move(frame)).first->second;
}

report::StackId StackTable::compare(report::StackId id, const RawStack& same_call) {
  constexpr std::size_t telling = 24;  // Deep stacks are cut off, each at another frame of the program's.
  const std::lock_guard lock(mutex_);
  Entry& entry = entries_[id - 1];
  const auto later = same_call.addresses();
  const auto shared = std::find_first_of(entry.addresses.begin(), entry.addresses.end(), later.begin(), later.end());
  if (shared != entry.addresses.end()) entry.unshared = shared - entry.addresses.begin();
  const auto own = std::span(entry.addresses).subspan(entry.unshared);
  const std::size_t hash = hash_of(own.first(std::min(own.size(), telling))) ^ hash_of(std::span(entry.python));
  return first_from_.try_emplace(hash, id).first->second;
}

StackTable::Readable StackTable::readable(report::StackId id) {
  constexpr std::size_t deepest = 32;
  if (id == 0) return {};
  std::unique_lock lock(mutex_);
  const Entry entry = entries_[id - 1];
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
  stack.frames.resize(std::min(stack.frames.size(), deepest));
  for (const report::Frame* frame : entry.python) stack.python_frames.push_back(*frame);
  return stack;
}

}  // namespace corral
