// What one thread has done in one context, either having chosen it or by default.
#pragma once

#include <cuda.h>

#include <atomic>

#include "report/facts.hpp"
#include "shim/contexts/context.hpp"
#include "shim/ledger/kinds.hpp"

namespace corral {

/// Added to by one thread and read by any, so it needs no locked instruction.
class Counter {
 public:
  void add(std::uint64_t amount) { value_.store(get() + amount, std::memory_order_relaxed); }
  std::uint64_t get() const { return value_.load(std::memory_order_relaxed); }

 private:
  std::atomic<std::uint64_t> value_{0};
};

struct Use {
  Use(Context& in, CUcontext through, bool by_choice) : context(in), handle(through), chosen(by_choice) {}

  /// Whether the context is alive, and in the life that `handle` and `event` belong to.
  bool is_current() { return context.is_in(life); }

  void begin_again(CUcontext through) {
    life = context.life();
    handle = through;
    event = nullptr;
  }

  Context& context;
  int life = context.life();
  CUcontext handle;  ///< The context's own, or a green context's.
  const bool chosen;
  std::atomic<report::Activity> activity{report::Activity::none};
  CUevent event = nullptr;  ///< For waiting in this context.

  struct Calls {
    Counter count;
    Counter bytes;
  };
  std::array<Calls, api_call_names.size()> calls;

  Bytes allocated() const {
    Bytes bytes = 0;
    for (std::size_t call = 0; call < calls.size(); ++call) {
      if (allocates_on_device(static_cast<ApiCall>(call))) bytes += calls[call].bytes.get();
    }
    return bytes;
  }
};

/// What the stray rules need of a context's uses.
struct UseTotals {
  Bytes allocated = 0;
  bool pinned = false;
  bool made_objects = false;

  void add(const Use& use) {
    const auto has = [&](ApiCall call) { return use.calls[static_cast<std::size_t>(call)].count.get() > 0; };
    allocated += use.allocated();
    pinned = pinned || has(ApiCall::malloc_host) || has(ApiCall::host_alloc);
    made_objects = made_objects || pinned || has(ApiCall::event_create);
  }
};

}  // namespace corral
