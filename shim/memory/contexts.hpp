// The process's devices and contexts, and which of them a pointer belongs to.
#pragma once

#include <deque>
#include <map>

#include "shim/memory/context.hpp"

namespace corral {

class Contexts {
 public:
  explicit Contexts(Process& process) : process_(process) {}

  /// The live contexts, read without a lock. One that comes or goes meanwhile may or may not be seen.
  class Live {
   public:
    using Place = const std::atomic<Context*>*;
    Live(Place first, Place last) : next_(first), last_(last) { ++*this; }

    Live begin() const { return *this; }
    static std::nullptr_t end() { return nullptr; }
    bool operator!=(std::nullptr_t) const { return current_ != nullptr; }
    Context& operator*() const { return *current_; }
    void operator++() {
      current_ = nullptr;
      while (current_ == nullptr && next_ != last_) current_ = next_++->load(std::memory_order_acquire);
    }

   private:
    Place next_;
    Place last_;
    Context* current_ = nullptr;
  };
  Live live() const { return {places_.data(), places_.data() + places_used_.load(std::memory_order_acquire)}; }
  int live_count() const { return live_count_.load(); }

  Context* find(CUcontext handle) const;
  Context* primary_of(CUdevice device) const;

  /// Records a context that the driver has made. Returns null if it is known already.
  Context* add(CUcontext handle, CUdevice device, bool primary, const report::Culprit& maker);
  void remove(Context& context);

  /// Every context that there has been, by id; and their devices, by ordinal.
  std::vector<Context*> all();
  std::vector<Device*> devices();

  struct Owner {
    ContextPool* pool = nullptr;
    pool::Freeing freeing;
  };

  /// Begins a free in whichever pool has the address, asking `likely` first.
  Owner begin_free(Address address, Context* likely);
  Owner begin_pinned_free(Address address);

  /// Calls `visit(pool, block)`, under the pool's lock, on the live block that contains `address`.
  pool::Ownership with_block(Address address, auto visit) const {
    auto found = pool::Ownership::foreign;
    const auto ask = [&](ContextPool& pool) {
      if (found != pool::Ownership::foreign) return;
      found = pool.blocks.with_block(address, [&](pool::Block& block) { visit(pool, block); });
    };
    for (Context& context : live()) {
      if (!context.alive()) continue;
      ask(context.memory);
      context.for_each_pinned_pool(ask);
    }
    return found;
  }

  bool is_pinned(Address address) const;

  /// On one device, or all if null.
  void release_idle(const Device* device, bool pinned) const;

  /// After a call has given a sticky error.
  void find_failures() const;

  // A green context works in its device's primary context, and keeps that alive.
  void add_green(void* green, Context& primary);
  Context* remove_green(void* green);

 private:
  Process& process_;
  std::array<std::atomic<Context*>, 1024> places_{};  // No machine has the memory for so many.
  std::atomic<std::size_t> places_used_{0};
  std::atomic<int> live_count_{0};

  std::mutex mutex_;
  std::map<int, Device> devices_;
  std::deque<Context> all_;
  std::map<void*, Context*> greens_;
};

}  // namespace corral
