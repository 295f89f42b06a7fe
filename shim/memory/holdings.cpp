#include "shim/memory/holdings.hpp"

namespace corral {

void Holdings::Shelf::count_out(const Holding& holding) {
  report::Outside& total = totals[{holding.device, holding.kind}];
  --total.count;
  total.bytes -= holding.size;
}

void Holdings::add(std::uint64_t key, const Holding& holding) {
  Shelf& shelf = shelves_[shelf_for(holding.kind)];
  const std::lock_guard lock(shelf.mutex);
  report::Outside& total = shelf.totals[{holding.device, holding.kind}];
  // A key that is still here was freed in a way that no hook sees, such as by a graph.
  if (const auto [entry, is_new] = shelf.held.try_emplace(key, holding); !is_new) {
    shelf.count_out(std::exchange(entry->second, holding));
  }
  ++total.count;
  total.peak_bytes = std::max(total.peak_bytes, total.bytes += holding.size);
}

std::optional<Holding> Holdings::take(HoldingKind kind, std::uint64_t key) {
  Shelf& shelf = shelves_[shelf_for(kind)];
  const std::lock_guard lock(shelf.mutex);
  const auto entry = shelf.held.extract(key);
  if (!entry) return std::nullopt;
  shelf.count_out(entry.mapped());
  return entry.mapped();
}

void Holdings::forget(const Context& context) {
  for (Shelf& shelf : shelves_) {
    const std::lock_guard lock(shelf.mutex);
    std::erase_if(shelf.held, [&](const auto& entry) {
      if (entry.second.context == &context) shelf.count_out(entry.second);
      return entry.second.context == &context;
    });
  }
}

report::Outside Holdings::total(int device, HoldingKind kind) const {
  const Shelf& shelf = shelves_[shelf_for(kind)];
  const std::lock_guard lock(shelf.mutex);
  const auto entry = shelf.totals.find({device, kind});
  return entry == shelf.totals.end() ? report::Outside{} : entry->second;
}

std::vector<report::Outside> Holdings::totals(int device) const {
  constexpr std::array names{"managed", "stream-ordered", "pinned", "array", "cuMemCreate", "event"};
  std::vector<report::Outside> found;
  for (std::size_t kind = 0; kind < names.size(); ++kind) {
    report::Outside outside = total(device, static_cast<HoldingKind>(kind));
    outside.kind = names[kind];
    if (outside.count > 0 || outside.peak_bytes > 0) found.push_back(std::move(outside));
  }
  return found;
}

// Managed memory is left out: it may lie anywhere.
Bytes Holdings::device_bytes(int device) const {
  return total(device, HoldingKind::stream_ordered).bytes + total(device, HoldingKind::array).bytes +
         total(device, HoldingKind::physical).bytes;
}

std::vector<report::Holder> Holdings::event_holders(int device) const {
  const Shelf& shelf = shelves_[shelf_for(HoldingKind::event)];
  std::map<std::pair<std::uint32_t, std::uint32_t>, std::uint64_t> counts;
  {
    const std::lock_guard lock(shelf.mutex);
    for (const auto& [key, holding] : shelf.held) {
      if (holding.device == device) ++counts[{holding.tag.thread, holding.tag.stack}];
    }
  }
  std::vector<report::Holder> holders;
  holders.reserve(counts.size());
  for (const auto& [who, count] : counts) holders.push_back({static_cast<int>(who.first), "", who.second, count});
  return holders;
}

}  // namespace corral
