#include "shim/heaps/movable_heap.hpp"

namespace corral {
namespace {

class MovableBacking final : public DeviceBacking {
 public:
  MovableBacking(const Heap::Parts& parts, MovablePages& pages, const StackTable& stacks)
      : DeviceBacking(parts.contexts.driver, parts.context),
        pages_(pages),
        stacks_(stacks),
        largest_plain_(parts.policy.largest_direct) {}

  bool is_mapped(Address block) const override {
    return pages_.any() && pages_.ask(block, [] {}) != nullptr;
  }

  void forget_context() override {
    DeviceBacking::forget_context();
    pages_.forget_context(context_);
  }

 private:
  CUresult allocate(Address& address, Bytes size, bool direct, pool::Tag asker) override {
    if (direct || size <= largest_plain_) return DeviceBacking::allocate(address, size, direct, asker);
    // Making pages until the device is full would fail too, but slowly, and fail other threads' calls meanwhile.
    if (const auto memory = driver_.memory(context_.device.is_integrated); memory && size > memory->available)
      return CUDA_ERROR_OUT_OF_MEMORY;
    return pages_.map_run(context_, address, size, stacks_.owner_of(asker.stack), {});
  }

  // The free of a block in a run has always waited for the GPU.
  void free_chunks(const pool::Release& idle) override {
    if (!pages_.any()) return DeviceBacking::free_chunks(idle);
    std::vector<Address> plain(idle.chunks.begin(), idle.chunks.end());
    std::erase_if(plain, [&](Address chunk) { return pages_.unmap_run(chunk); });
    if (!plain.empty()) DeviceBacking::free_chunks({plain, idle.bytes, idle.latest_free});
  }

  MovablePages& pages_;
  const StackTable& stacks_;
  const Bytes largest_plain_;
};

}  // namespace

MovableHeap::MovableHeap(const Parts& parts, MovablePages& pages, const StackTable& stacks, Log& log)
    : PooledHeap(parts, std::make_unique<MovableBacking>(parts, pages, stacks)),
      pages_(pages),
      stacks_(stacks),
      log_(log),
      spills_(parts.policy.largest_direct < pool::largest_request) {}

pool::Attempt MovableHeap::place(Bytes size, pool::Caller caller, Bytes on_device) {
  const Owner owner = stacks_.owner_of(caller.tag.stack);
  const Permit permit(&device);
  return blocks.place(size, caller, [&](Address& address) {
    return pages_.map_run(context, address, size, owner, {std::min(on_device, permit.left()), true}) == CUDA_SUCCESS;
  });
}

std::optional<Extent> MovableHeap::exportable(Address block, Extent chunk) {
  if (!backing->is_mapped(block)) return chunk;
  if (static constinit std::atomic<bool> told{false}; !told.exchange(true)) {
    log_.error("a block that may lie on the host has no IPC handle, so cudaIpcGetMemHandle fails. {}",
               spills_ ? "Run this process without CORRAL_OOM=spill. PyTorch can also share tensors with "
                         "expandable_segments:True."
                       : "With CORRAL_MAX_WASTE=0, it would have fitted on the GPU.");
  }
  return std::nullopt;
}

}  // namespace corral
