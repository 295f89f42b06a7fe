#include "shim/ledger/ledger.hpp"

namespace corral {
namespace {

/// Returns the bytes that are then live. Only the pools' memory has a timeline and recent calls, so no time is needed.
Bytes count(const Allocation& allocation, bool is_free) {
  const pool::Event& event = allocation.event;
  pool::Account& account = allocation.device->account(allocation.kind);
  const std::lock_guard lock(account.lock);
  account.sites.make_room(event.tag.stack);
  account.count({.size = event.size, .tag = event.tag, .is_free = is_free}, pool::size_class_of(event.size));
  return account.statistics.requested_bytes.all.current;
}

}  // namespace

Device& Ledger::device(CUdevice ordinal) {
  const std::lock_guard lock(devices_mutex_);
  return devices_.try_emplace(ordinal, driver_, settings_, stacks_, ordinal).first->second;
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

[[gnu::noinline]] void Ledger::publish(Device& device, ApiCall call, const pool::Event& event) {
  guarded([&] { trace_.note(device.ordinal, call, event); });
}

void Ledger::add(const Allocation& allocation) {
  const Address address = allocation.event.address;
  // Counted first, since whoever takes it next counts its end.
  const Bytes live = count(allocation, false);
  Table& table = table_for(allocation.kind);
  std::unique_lock lock(table.lock);
  if (table.spare) table.spare.key() = address;
  const std::size_t before = table.live.size();
  const auto entry =
      table.spare ? table.live.insert(std::move(table.spare)).position : table.live.try_emplace(address).first;
  const std::optional<Allocation> earlier = table.live.size() == before ? std::optional(entry->second) : std::nullopt;
  entry->second = allocation;
  lock.unlock();
  // One that is still here was freed in a way that no hook sees, such as by a graph.
  if (earlier) count(*earlier, true);
  if (allocation.event.size > 0 && row_of(allocation.kind).resource.fills_device)
    allocation.device->meter.note_growth(allocation.kind, live);
}

std::optional<Allocation> Ledger::take(Kind kind, Address address) {
  Table& table = table_for(kind);
  std::unique_lock lock(table.lock);
  auto entry = table.live.extract(address);
  if (!entry) return std::nullopt;
  const Allocation taken = entry.mapped();
  table.spare.swap(entry);
  lock.unlock();
  count(taken, true);
  return taken;
}

Bytes Ledger::size_of(Kind kind, Address address) {
  Table& table = table_for(kind);
  const std::lock_guard lock(table.lock);
  const auto entry = table.live.find(address);
  return entry != table.live.end() ? entry->second.event.size : 0;
}

void Ledger::forget_context(int context) {
  std::vector<Allocation> lost;
  for (Table& table : tables_) {
    const std::lock_guard lock(table.lock);
    std::erase_if(table.live, [&](const auto& entry) {
      const bool ends = entry.second.context == context && !row_of(entry.second.kind).outlives_context;
      if (ends) lost.push_back(entry.second);
      return ends;
    });
  }
  for (const Allocation& allocation : lost) count(allocation, true);
}

std::vector<report::Holder> Ledger::holders(const Device& device,
                                            const std::function<void(const pool::ChunkView&)>& visit) const {
  std::map<std::pair<std::uint32_t, std::uint32_t>, report::Holder> sites;
  const auto add = [&](pool::Tag tag, Bytes size) {
    report::Holder& holder =
        sites.try_emplace({tag.thread, tag.stack}, report::Holder{static_cast<int>(tag.thread), "", tag.stack})
            .first->second;
    ++holder.count;
    holder.bytes += size;
  };
  for (const Heap& heap : addresses_.heaps()) {
    if (&heap.device != &device || heap.kind != Kind::device) continue;
    heap.blocks.walk([&](const pool::ChunkView& chunk) {
      for (const pool::BlockView& block : chunk.blocks) {
        if (block.state == pool::BlockState::live) add(block.tag, block.requested);
      }
      visit(chunk);
    });
  }
  std::vector<report::Holder> holders;
  holders.reserve(sites.size());
  for (auto& [site, holder] : sites) holders.push_back(std::move(holder));
  return holders;
}

}  // namespace corral
