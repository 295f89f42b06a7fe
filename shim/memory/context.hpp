// One life of a CUDA context, from its creation to its destruction or reset. The record itself is never freed, so a
// thread may keep a pointer to it.
#pragma once

#include <shared_mutex>

#include "report/facts.hpp"
#include "shim/memory/context_pool.hpp"
#include "shim/memory/device.hpp"

namespace corral {

class Context {
 public:
  Context(Process& process, int number, CUcontext context, Device& owner, bool is_primary, report::Culprit maker);

  /// Whether it still exists. If another thread may be ending it just now, this waits to see.
  bool alive() { return state_.load(std::memory_order_acquire) == State::live || alive_after_ending(); }

  /// Runs `action` and keeps the context from ending meanwhile; or does nothing, if it has begun to.
  void unless_ending(auto action) {
    const std::shared_lock lock(lifetime_, std::try_to_lock);
    if (lock && state_ == State::live) action();
  }

  /// Runs `driver_call`, which returns whether it ended the context, while no one else uses the pools.
  void maybe_end(const std::function<bool()>& driver_call);

  /// Null if pinned memory with these flags is not pooled.
  ContextPool* pinned_pool(unsigned flags) const { return flags < pinned_.size() ? pinned_[flags].get() : nullptr; }

  void for_each_pinned_pool(auto visit) const {
    for (const auto& pool : pinned_) {
      if (pool) visit(*pool);
    }
  }

  /// A hook has seen a sticky error.
  bool failed() const { return failed_.load(std::memory_order_relaxed); }
  void note_failure() { failed_ = true; }

  /// `peer` has been given access to this context's memory.
  void add_peer(const Context& peer);
  bool has_peer(const Context& peer) const;
  bool has_peers() const { return has_peers_.load(std::memory_order_relaxed); }

  report::ContextFacts facts() const;

  /// Calls `change(facts)` under their lock, and returns what it does.
  auto amend(auto change) {
    const std::lock_guard lock(mutex_);
    return change(facts_);
  }

  const int id;
  CUctx_st* const handle;
  Device& device;
  const bool primary;
  std::atomic<int> attachments{0};  ///< By cuCtxAttach.
  std::atomic<int> green_contexts{0};
  Waiter waiter;
  ContextPool memory;

 private:
  enum class State : std::uint8_t { live, ending, gone };

  bool alive_after_ending();

  Process& process_;
  std::atomic<State> state_{State::live};
  std::atomic<int> ender_{0};
  std::shared_mutex lifetime_;
  std::array<std::unique_ptr<ContextPool>, 4> pinned_;  // By the portable and mapped flags.
  std::atomic<bool> failed_{false};
  std::atomic<bool> has_peers_{false};

  mutable std::mutex mutex_;
  report::ContextFacts facts_;
  std::vector<int> peers_;
};

}  // namespace corral
