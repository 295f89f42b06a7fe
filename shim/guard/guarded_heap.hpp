// The heap that has device memory under the guard. No block is reused as it lies, so that a use after a free faults.
#pragma once

#include "shim/guard/guarded_backing.hpp"
#include "shim/heaps/heap.hpp"

namespace corral {

class GuardedHeap final : public Heap {
 public:
  GuardedHeap(const Parts& parts, Guard& guard)
      : Heap(parts, std::make_unique<GuardedBacking>(guard, parts.context)),
        guard_(guard),
        fences_(parts.policy.defers_frees) {}

  /// Requires that the guard is on: every context's device memory is then under it.
  static GuardedBacking& memory_of(const Context& context) {
    return static_cast<GuardedBacking&>(*ContextHeaps::of(context).device().backing);
  }

  CUresult free(const pool::Freeing& block, Thread& thread, CUevent* event) override;
  CUresult free_async(const pool::Freeing& block, Thread& thread, CUstream stream) override;
  bool outlives_free(Address block) const override { return memory_.is_kept_for_graph(block); }
  Bytes reclaimable() override { return memory_.reclaimable(); }
  void release_idle() override;
  bool surrounds(Address address) const override { return memory_.surrounds(address); }
  std::optional<Extent> exportable(Address block, Extent chunk) override;
  void note_overrun(Thread& thread, std::string_view call, Extent copy) override;
  void context_began() override;
  void admit_peer(const Device& peer) override { memory_.pages.grant(peer.ordinal); }
  void before_end() override;
  void describe(report::Device& copy) const override;

 private:
  CUresult retire(const pool::Freeing& block, Thread& thread, bool waits, const std::function<CUresult()>& check);

  Guard& guard_;
  GuardedBacking& memory_ = static_cast<GuardedBacking&>(*backing);
  const bool fences_;
};

}  // namespace corral
