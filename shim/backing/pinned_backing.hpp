// Chunks of pinned memory.
//
// cuMemFreeHost waits for the GPU, so what it frees could not go back while the GPU is busy. A pooled chunk is
// therefore host pages from cuMemCreate, whose release waits for nothing.
#pragma once

#include <map>

#include "shim/backing/backing.hpp"
#include "shim/backing/host_room.hpp"
#include "shim/contexts/contexts.hpp"

namespace corral {

class PinnedBacking final : public Backing {
 public:
  /// `flags` are cuMemHostAlloc's.
  PinnedBacking(const Contexts& contexts, Context& context, unsigned flags)
      : Backing(contexts.driver, context), contexts_(contexts), flags_(flags) {}

  Bytes room() override;
  Bytes most_idle(Bytes room) const override { return most_idle_on_host(room); }
  CUresult free(Address address) override { return driver_.host_free(reinterpret_cast<void*>(address)); }
  bool is_used_by(const Context& other) const override;
  void fill(Address address, Bytes size, unsigned char value) override;
  bool is_mapped(Address /*block*/) const override { return true; }
  void admit(const Device& device) override;
  void forget_context() override;

  /// What cuMemHostGetFlags says of the driver's own allocation with these flags.
  unsigned flags() const { return flags_ | CU_MEMHOSTALLOC_DEVICEMAP; }

 private:
  CUresult allocate(Address& address, Bytes size, bool direct, pool::Tag asker) override;
  void free_chunks(const pool::Release& idle) override;
  CUresult map_pages(Address address, Bytes size, CUmemLocation host);
  CUresult open_to_all(Address address, Bytes size, CUmemLocation host);
  void unmap(Address address, Bytes size) const;

  const Contexts& contexts_;
  const unsigned flags_;
  std::atomic<bool> lacks_pages_{false};  // The driver cannot map the host's, so nothing is pooled.
  Mutex<> mutex_;
  std::map<Address, Bytes> chunks_;
};

}  // namespace corral
