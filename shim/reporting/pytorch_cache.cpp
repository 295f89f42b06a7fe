#include "shim/reporting/pytorch_cache.hpp"

#include <algorithm>

namespace corral {

Bytes releasable_by_pytorch(Ledger& ledger, const Device& device, const StackTable& stacks) {
  if (!sees_tensors(device.accounts)) return 0;
  std::vector<pool::Event> tensors = ledger.live(Kind::tensor, device);
  std::sort(tensors.begin(), tensors.end(),
            [](const auto& one, const auto& other) { return one.address < other.address; });

  Bytes releasable = 0;
  const auto add = [&](Extent segment, pool::Tag tag) {
    const Owner owner = stacks.owner_of(tag.stack);
    const auto next = std::partition_point(tensors.begin(), tensors.end(), [&](const pool::Event& tensor) {
      return tensor.address + tensor.size <= segment.start;
    });
    const bool is_empty = next == tensors.end() || next->address >= segment.start + segment.size;
    if (is_empty && owner.is_cache && owner.library == report::Library::pytorch) releasable += segment.size;
  };
  ledger.holders(device, [&](const pool::ChunkView& chunk) {
    for (const pool::BlockView& block : chunk.blocks) {
      if (block.state == pool::BlockState::live) add({block.address, block.size}, block.tag);
    }
  });
  const auto addresses = ledger.mappings.addresses();
  for (const pool::Event& pages : ledger.live(Kind::physical, device)) {
    if (const auto mapped = addresses.find(pages.address); mapped != addresses.end())
      add({mapped->second, pages.size}, pages.tag);
  }
  return releasable;
}

}  // namespace corral
