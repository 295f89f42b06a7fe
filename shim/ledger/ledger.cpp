#include "shim/ledger/ledger.hpp"

namespace corral {
namespace {

/// Requires the lock. Returns the bytes that are then live. Only the pools' memory has a timeline and recent calls, so
/// no time is needed.
Bytes count(const Allocation& allocation, bool is_free) {
  const pool::Event& event = allocation.event;
  pool::Account& account = allocation.device->account(allocation.kind);
  account.count({{}, event.address, event.size, event.tag, is_free, event.born}, pool::size_class_of(event.size));
  return account.statistics.requested_bytes.all.current;
}

}  // namespace

Device& Ledger::device(CUdevice ordinal) {
  const std::lock_guard lock(devices_mutex_);
  return devices_.try_emplace(ordinal, driver_, settings_, stacks_, locks_, ordinal).first->second;
}

Device* Ledger::device_if_any(CUdevice ordinal) {
  int count = 0;
  driver_.device_count(&count);
  return ordinal >= 0 && ordinal < count ? &device(ordinal) : nullptr;
}

std::vector<Device*> Ledger::devices() {
  const std::lock_guard lock(devices_mutex_);
  std::vector<Device*> devices;
  for (auto& [ordinal, device] : devices_) devices.push_back(&device);
  return devices;
}

/// Of an entry that has been extracted.
Allocation Ledger::Table::remove(Entry& entry, Passage passage) {
  const Allocation ended = entry.allocation;
  count(entry.allocation, true);
  if (entry.block.role != report::Role::none) ended.device->meter.roles.remove(entry.block, passage);
  entry.allocation.device = nullptr;
  entry.next = std::exchange(spare, &entry);
  return ended;
}

[[gnu::flatten]] void Ledger::add(const Allocation& allocation, Intent intent, Passage passage) {
  Table& table = tables_[table_of(allocation.kind)];
  std::unique_lock lock(locks_[table_of(allocation.kind)]);
  allocation.device->account(allocation.kind).sites.make_room(allocation.event.tag.stack);
  table.live.make_room();
  // One that is still here was freed in a way that no hook sees, such as by a graph.
  if (Entry* earlier = table.live.extract(allocation.event.address)) table.remove(*earlier);
  Entry& entry = table.spare != nullptr ? *std::exchange(table.spare, table.spare->next) : table.add_entry();
  entry.address = allocation.event.address;
  entry.allocation = allocation;
  entry.allocation.event.born = allocation.device->account(allocation.kind).sites.peaks();
  table.live.insert(entry);
  const Bytes live = count(allocation, false);
  if (intent.role != report::Role::none) {
    Roles& roles = allocation.device->meter.roles;
    if (std::find(roles_.begin(), roles_.end(), &roles) == roles_.end()) roles_.push_back(&roles);
    roles.add(entry.block, allocation.event, intent, passage);
  }
  lock.unlock();
  if (allocation.event.size == 0 || !is_on_device(allocation.kind)) return;
  allocation.device->meter.note_growth(allocation.kind, allocation.event.size, live);
  allocation.device->meter.note_use();
}

[[gnu::flatten]] std::optional<Allocation> Ledger::take(Kind kind, Address address, std::uint64_t collection,
                                                        Passage passage) {
  Table& table = tables_[table_of(kind)];
  const std::lock_guard lock(locks_[table_of(kind)]);
  Entry* entry = table.live.extract(address);
  if (entry == nullptr) return std::nullopt;
  const Allocation ended = table.remove(*entry, passage);
  if (collection != 0) ended.device->account(ended.kind).sites.note_garbage(ended.event, collection);
  return ended;
}

std::optional<Allocation> Ledger::find(Kind kind, Address address) {
  const std::lock_guard lock(locks_[table_of(kind)]);
  const Entry* entry = tables_[table_of(kind)].live.find(address);
  return entry != nullptr && entry->allocation.kind == kind ? std::optional(entry->allocation) : std::nullopt;
}

std::optional<Allocation> Ledger::around(Kind kind, Address address) {
  if (std::optional<Allocation> found = find(kind, address)) return found;
  const std::lock_guard lock(locks_[table_of(kind)]);
  for (const Entry& entry : tables_[table_of(kind)].storage) {
    const Allocation& each = entry.allocation;
    if (each.device != nullptr && each.kind == kind && address - entry.address < each.event.size) return each;
  }
  return std::nullopt;
}

void Ledger::retag(const Allocation& allocation, report::StackId stack) {
  const std::lock_guard lock(locks_[table_of(allocation.kind)]);
  Entry* entry = tables_[table_of(allocation.kind)].live.find(allocation.event.address);
  if (entry == nullptr) return;
  entry->allocation.device->account(entry->allocation.kind).retag(entry->allocation.event, stack);
  entry->allocation.event.tag.stack = stack;
}

std::vector<pool::Event> Ledger::live(Kind kind, const Device& device) {
  std::vector<pool::Event> events;
  const std::lock_guard lock(locks_[table_of(kind)]);
  for (const Entry& entry : tables_[table_of(kind)].storage) {
    if (entry.allocation.device == &device && entry.allocation.kind == kind) events.push_back(entry.allocation.event);
  }
  return events;
}

std::map<Address, std::pair<Bytes, report::Role>> Ledger::roles_in(const Device& device) {
  std::map<Address, std::pair<Bytes, report::Role>> blocks;
  const std::lock_guard lock(locks_[table_of(Kind::inner)]);
  for (const Entry& entry : tables_[table_of(Kind::inner)].storage) {
    if (entry.allocation.device != &device) continue;
    const pool::Event& event = entry.allocation.event;
    blocks[inner_key(stacks_.owner_of(event.tag.stack).library, event.address)] = {event.size, entry.block.role};
  }
  return blocks;
}

report::Role Ledger::learn(Address key, std::optional<News> news, report::StackId stack, Passage passage) {
  const std::lock_guard lock(locks_[table_of(Kind::inner)]);
  Entry* entry = tables_[table_of(Kind::inner)].live.find(key);
  if (entry == nullptr || entry->block.role == report::Role::none) return report::Role::none;
  if (news && (stack == 0 || stack == entry->block.stack))
    entry->allocation.device->meter.roles.learn(entry->block, *news, passage);
  return entry->block.role;
}

Passage Ledger::turn(Passage from, Pass to) {
  const std::lock_guard lock(locks_[table_of(Kind::inner)]);
  for (Roles* roles : roles_) {
    if (from.number != 0) roles->end(from);
  }
  return {to, passages_ = std::max(passages_ + 1, 1U)};
}

void Ledger::note_backward(bool begins) {
  const std::lock_guard lock(locks_[table_of(Kind::inner)]);
  if (begins ? backward_passes_++ > 0 : --backward_passes_ > 0) return;
  for (Roles* roles : roles_) roles->set_backward(begins);
}

void Ledger::end_all_passes() {
  const std::lock_guard lock(locks_[table_of(Kind::inner)]);
  for (Roles* roles : roles_) {
    for (const Pass pass : {Pass::forward, Pass::optimizer}) roles->end({pass});
  }
}

std::vector<report::StackId> Ledger::dead_sites() {
  std::unordered_map<report::StackId, Bytes> weights;
  for (Device* device : devices()) {
    for (const pool::Account& account : device->accounts) {
      const std::lock_guard lock(account.lock);
      for (const pool::Site& each : account.sites.all()) {
        const pool::Site site = account.sites.with_peaks(each);
        const bool is_dead = site.count + site.bytes + site.at_peak.bytes + site.at_own_peak.bytes == 0;
        Bytes& weight = weights[site.stack];
        weight = std::max(weight, is_dead ? site.largest * site.most_count : SIZE_MAX);
      }
    }
  }
  std::vector<std::pair<Bytes, report::StackId>> dead;
  for (const auto& [stack, weight] : weights) {
    if (weight != SIZE_MAX) dead.emplace_back(weight, stack);
  }
  std::sort(dead.begin(), dead.end());
  std::vector<report::StackId> stacks(dead.size());
  std::transform(dead.begin(), dead.end(), stacks.begin(), [](const auto& each) { return each.second; });
  return stacks;
}

void Ledger::forget_context(int context) {
  for (const KindRow& row : kinds) {
    if (row.outlives_context) continue;
    Table& table = tables_[table_of(row.kind)];
    const std::lock_guard lock(locks_[table_of(row.kind)]);
    for (const Entry& entry : table.storage) {
      if (entry.allocation.device != nullptr && entry.allocation.context == context)
        table.remove(*table.live.extract(entry.address));
    }
  }
}

}  // namespace corral
