// The pooled heap of device memory. Under CORRAL_OOM=spill its large chunks are movable pages; and at any setting, a
// block that does not fit can be given pages of which some are the host's.
#pragma once

#include "shim/backing/movable_pages.hpp"
#include "shim/heaps/pooled_heap.hpp"
#include "shim/system/log.hpp"

namespace corral {

class MovableHeap final : public PooledHeap {
 public:
  MovableHeap(const Parts& parts, MovablePages& pages, const StackTable& stacks, Log& log);

  bool can_place() const override { return true; }
  pool::Attempt place(Bytes size, pool::Caller caller, Bytes on_device) override;
  std::optional<Extent> exportable(Address block, Extent chunk) override;
  void admit_peer(const Device& peer) override { pages_.grant(context, peer.ordinal); }

 private:
  MovablePages& pages_;
  const StackTable& stacks_;
  Log& log_;
  const bool spills_;
};

}  // namespace corral
