#include "shim/reporting/blocks.hpp"

#include <algorithm>

namespace corral {
namespace {

/// The first of `blocks`, which are in address order, that ends beyond `address`.
auto first_beyond(const std::vector<pool::Event>& blocks, Address address) {
  return std::partition_point(blocks.begin(), blocks.end(),
                              [&](const pool::Event& block) { return block.address + block.size <= address; });
}

void sort_by_address(std::vector<pool::Event>& blocks) {
  std::sort(blocks.begin(), blocks.end(),
            [](const auto& one, const auto& other) { return one.address < other.address; });
}

/// Where blocks lie is not known, so they are put side by side, the largest first.
void lay_out(std::vector<pool::Event>& blocks, std::vector<pool::Event> unused) {
  std::sort(blocks.begin(), blocks.end(), [](const auto& one, const auto& other) { return one.size > other.size; });
  for (pool::Event& block : blocks) {
    const auto room =
        std::find_if(unused.begin(), unused.end(), [&](const auto& each) { return each.size >= block.size; });
    block.address = room != unused.end() ? std::exchange(room->address, room->address + block.size) : 0;
    if (room != unused.end()) room->size -= block.size;
  }
  std::erase_if(blocks, [](const pool::Event& block) { return block.address == 0; });
  sort_by_address(blocks);
}

}  // namespace

Blocks::Blocks(const Records& with, Device& device) : device_(device) {
  with.addresses.walk(device, [&](const pool::ChunkView& chunk) {
    for (const pool::BlockView& block : chunk.blocks) {
      if (block.state == pool::BlockState::live)
        add(Kind::device, {{}, block.address, block.requested, block.tag, false, block.born});
    }
  });
  for (const Kind kind : {Kind::inner, Kind::stream_ordered, Kind::graph_memory, Kind::array}) {
    for (const pool::Event& event : with.ledger.live(kind, device)) add(kind, event);
  }
  for (pool::Event event : device.meter.unsampled.live()) {
    event.born = device.course.peaks;  // Which of them were there at the peak is not known.
    add(Kind::inner, event);
  }
  const auto addresses = with.ledger.mappings.addresses();
  for (pool::Event pages : with.ledger.live(Kind::physical, device)) {
    const auto mapped = addresses.find(pages.address);
    pages.address = mapped != addresses.end() ? mapped->second : 0;
    add(Kind::physical, pages);
  }
  for (auto& [own_memory, blocks] : pools_) {
    sort_by_address(own_memory);
    sort_by_address(blocks);
  }
}

void Blocks::add(Kind kind, pool::Event event) {
  const Attribution::Entry entry = device_.attribution.of(kind, event.tag.stack);
  consider(largest_now_, event, entry);
  if (event.born != device_.course.peaks) consider(largest_from_peak_, event, entry);
  if (kind == Kind::inner) event.address = inner_key(entry.library, event.address);
  if (event.address == 0) return;
  OfPool& pool = pools_[static_cast<std::size_t>(entry.library)];
  if (entry.holds_blocks) pool.own_memory.push_back(event);
  if (kind == Kind::inner) pool.blocks.push_back(event);
}

void Blocks::consider(Largest& largest, const pool::Event& event, const Attribution::Entry& entry) const {
  const bool is_full = largest.size() == pool::Sites::most_blocks;
  const bool may_hold_blocks = entry.holds_blocks || (event.tag.stack == 0 && device_.attribution.hides_a_pool());
  if (may_hold_blocks || (is_full && event.size <= largest.rbegin()->first)) return;
  largest.insert({event.size,
                  {std::string(entry.key), std::string(row_of(entry.library).name), StackTable::shown(event.tag.stack),
                   1, event.size}});
  if (is_full) largest.erase(std::prev(largest.end()));
}

std::vector<report::Holdings::Holder> Blocks::largest(report::Moment moment) const {
  const bool at_peak = moment == report::Moment::peak;
  Largest largest = at_peak ? largest_from_peak_ : largest_now_;
  for (const KindRow& row : kinds) {
    if (!at_peak || !is_on_device(row.kind)) continue;
    const pool::Account& account = device_.account(row.kind);
    const std::lock_guard lock(account.lock);
    for (const pool::Event& freed : account.sites.freed_since_peak())
      consider(largest, freed, device_.attribution.of(row.kind, freed.tag.stack));
  }
  std::vector<report::Holdings::Holder> blocks;
  blocks.reserve(largest.size());
  for (auto& [size, block] : largest) blocks.push_back(std::move(block));
  return blocks;
}

Bytes Blocks::releasable_by(Library pool) const {
  const auto& [own_memory, blocks] = pools_[static_cast<std::size_t>(pool)];
  Bytes releasable = 0;
  for (const pool::Event& segment : own_memory) {
    if (device_.attribution.of(Kind::device, segment.tag.stack).is_for_graphs) continue;
    const auto next = first_beyond(blocks, segment.address);
    if (next == blocks.end() || next->address >= segment.address + segment.size) releasable += segment.size;
  }
  return releasable;
}

// A block may lie across the pages of an expandable segment, and those then are one.
std::vector<pool::ChunkView> Blocks::segments(Library pool) const {
  auto [own_memory, blocks] = pools_[static_cast<std::size_t>(pool)];
  if (row_of(pool).tells_handles) lay_out(blocks, own_memory);
  std::vector<pool::ChunkView> segments;
  for (const pool::Event& memory : own_memory) {
    const auto next = first_beyond(blocks, memory.address);
    const bool goes_on = next != blocks.end() && next->address < memory.address && !segments.empty() &&
                         segments.back().address + segments.back().size == memory.address;
    if (!goes_on) segments.push_back({memory.address, 0, pool::ChunkKind::large});
    segments.back().size += memory.size;
  }
  for (pool::ChunkView& segment : segments) {
    Address tiled = segment.address;
    const auto fill_to = [&](Address address) {
      if (address > tiled) segment.blocks.push_back({tiled, address - tiled});
    };
    const Address end = segment.address + segment.size;
    for (auto block = first_beyond(blocks, tiled); block != blocks.end() && block->address < end; ++block) {
      if (block->address < tiled || block->address + block->size > end) continue;
      fill_to(block->address);
      segment.blocks.push_back({block->address,
                                block->size,
                                block->size,
                                pool::BlockState::live,
                                {block->tag.thread, StackTable::shown(block->tag.stack)}});
      tiled = block->address + block->size;
    }
    fill_to(end);
  }
  return segments;
}

}  // namespace corral
