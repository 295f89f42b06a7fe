#include "shim/ledger/ledger.hpp"

namespace corral {
namespace {

// Only the pools' memory has a timeline and recent calls, so no time is needed here.
void count(const Allocation& allocation, bool is_free) {
  pool::Account& account = allocation.device->account(allocation.kind);
  const std::lock_guard lock(account.lock);
  account.count(allocation.event.size, is_free, pool::size_class_of(allocation.event.size));
}

}  // namespace

Device& Ledger::device(CUdevice ordinal) {
  const std::lock_guard lock(devices_mutex_);
  return devices_.try_emplace(ordinal, driver_, settings_, ordinal).first->second;
}

std::vector<Device*> Ledger::devices() {
  const std::lock_guard lock(devices_mutex_);
  std::vector<Device*> devices;
  for (auto& [ordinal, device] : devices_) devices.push_back(&device);
  return devices;
}

[[gnu::noinline]] void Ledger::publish(Kind kind, Device& device, ApiCall call, const pool::Event& event) {
  guarded([&] {
    if (kind == Kind::device && settings_.stacks == settings::StackMode::all) device.peak_holders.note(event);
    trace_.note(device.ordinal, call, event);
  });
}

void Ledger::add(const Allocation& allocation) {
  Table& table = table_for(allocation.kind);
  std::unique_lock lock(table.mutex);
  const auto [entry, is_new] = table.live.try_emplace(allocation.event.address, allocation);
  const Allocation earlier = std::exchange(entry->second, allocation);
  lock.unlock();
  // One that is still here was freed in a way that no hook sees, such as by a graph.
  if (!is_new) count(earlier, true);
  count(allocation, false);
}

std::optional<Allocation> Ledger::take(Kind kind, Address address) {
  Table& table = table_for(kind);
  std::unique_lock lock(table.mutex);
  const auto entry = table.live.extract(address);
  lock.unlock();
  if (!entry) return std::nullopt;
  count(entry.mapped(), true);
  return entry.mapped();
}

void Ledger::forget_context(int context) {
  std::vector<Allocation> lost;
  for (Table& table : tables_) {
    const std::lock_guard lock(table.mutex);
    std::erase_if(table.live, [&](const auto& entry) {
      const bool ends = entry.second.context == context && !row_of(entry.second.kind).outlives_context;
      if (ends) lost.push_back(entry.second);
      return ends;
    });
  }
  for (const Allocation& allocation : lost) count(allocation, true);
}

std::vector<report::Holder> Ledger::holders(Kind kind, const Device& device,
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
    if (&heap.device != &device || heap.kind != kind) continue;
    heap.blocks.walk([&](const pool::ChunkView& chunk) {
      for (const pool::BlockView& block : chunk.blocks) {
        if (block.state == pool::BlockState::live) add(block.tag, block.requested);
      }
      if (visit) visit(chunk);
    });
  }
  const Table& table = tables_[index_of(row_of(kind).freed_as)];
  const std::lock_guard lock(table.mutex);
  for (const auto& [address, allocation] : table.live) {
    if (allocation.kind == kind && allocation.device == &device) add(allocation.event.tag, allocation.event.size);
  }
  std::vector<report::Holder> holders;
  holders.reserve(sites.size());
  for (auto& [site, holder] : sites) holders.push_back(std::move(holder));
  return holders;
}

}  // namespace corral
