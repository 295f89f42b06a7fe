// Which entry of a device's ledger an allocation belongs to. For a pool's own memory, that depends on whether the pool
// tells of its blocks.
#pragma once

#include "shim/ledger/kinds.hpp"

namespace corral {

class Attribution {
 public:
  explicit Attribution(const StackTable& stacks) : stacks_(stacks) {}

  void note_told_by(Library pool, bool is_hidden = false) {
    tellers_ |= bit_of(pool);
    if (is_hidden) hides_a_pool_ = true;
  }
  /// Whether an allocation without a stack may be a pool's own memory.
  bool hides_a_pool() const { return hides_a_pool_; }
  bool hears_from(Library pool) const { return (tellers_.load(std::memory_order_relaxed) & bit_of(pool)) != 0; }

  struct Entry : Owner {
    std::optional<report::EntryKind> kind;  ///< None for what is not in the ledger.
    std::string_view key;                   ///< Of that, or else of the resource.
    bool holds_blocks = false;              ///< It is a pool's, and the blocks in it are listed in its place.
  };

  Entry of(Kind kind, report::StackId stack) const { return of(kind, stacks_.owner_of(stack)); }
  Entry of(Kind kind, Owner owner) const {
    const bool is_heard = hears_from(owner.library);
    Entry entry{owner, row_of(kind).entry};
    entry.holds_blocks = entry.kind && owner.is_cache && is_heard;
    // With its cache off, or with the driver's pool for one, a framework makes an allocation for each tensor.
    const bool is_lone_tensor = row_of(owner.library).has_tensors && !owner.is_cache && !is_heard &&
                                (kind == Kind::device || kind == Kind::stream_ordered);
    if (kind == Kind::inner || is_lone_tensor) entry.kind = block_kind(owner.library);
    if (entry.holds_blocks)
      entry.kind = owner.is_for_graphs ? report::EntryKind::graph_pool : cache_kind(owner.library);
    entry.key = entry.kind ? row_of(*entry.kind).key : row_of(kind).resource.key;
    return entry;
  }

  /// What a pool's own memory counts as until the pool tells of a block.
  static constexpr std::array kinds_before_heard{report::EntryKind::malloc, report::EntryKind::physical};

  static report::EntryKind block_kind(Library pool) {
    return row_of(pool).has_tensors ? report::EntryKind::tensor : report::EntryKind::block;
  }
  static report::EntryKind cache_kind(Library pool) {
    return row_of(pool).has_tensors ? report::EntryKind::framework_cache : report::EntryKind::block_cache;
  }

 private:
  static std::uint64_t bit_of(Library pool) { return 1ULL << static_cast<int>(pool); }

  const StackTable& stacks_;
  std::atomic<std::uint64_t> tellers_{0};
  std::atomic<bool> hides_a_pool_{false};
};

}  // namespace corral
