// A CUDA context, from its creation to its destruction or reset. The record is never freed, so a thread may keep a
// pointer to it. Where a program ends many contexts, a record serves one life after another.
#pragma once

#include <shared_mutex>

#include "report/facts.hpp"
#include "shim/contexts/waiter.hpp"
#include "shim/ledger/device.hpp"

namespace corral {

class Context {
 public:
  Context(const Driver& driver, const Captures& captures, int number, CUcontext context, Device& owner, bool is_primary,
          report::Culprit maker);

  /// What a higher layer keeps for each context.
  struct Attachment {
    virtual ~Attachment() = default;

    /// Before any other thread can find the context alive.
    virtual void begin_life() = 0;
  };

  /// Whether it still exists. If another thread may be ending it just now, this waits to see.
  bool alive() { return state() == State::live || alive_after_ending(); }

  bool gone() const { return state() == State::gone; }

  /// Counts from 1.
  int life() const { return static_cast<int>(status_.load(std::memory_order_relaxed) / states); }

  /// Whether it is `alive`, and in that life.
  bool is_in(int life) {
    if (status_.load(std::memory_order_acquire) == life * states) [[likely]] {
      return true;
    }
    return alive_after_ending() && this->life() == life;
  }

  /// Requires that it has ended. The facts of all its lives add up.
  void begin_again(CUcontext context, report::Culprit maker);

  /// If it is `alive`, runs `action` and keeps it from ending meanwhile.
  void while_alive(const std::function<void()>& action);

  /// The same for what may be left undone: it does not wait to see, if another thread may be ending the context.
  void unless_ending(auto action) {
    const Busy busy;
    const std::shared_lock lock(lifetime_, std::try_to_lock);
    const LockOrder::Scope order(Rank::context_lifetime);
    if (lock && state() == State::live) action();
  }

  void note_retain() { ++retains_; }

  /// Counts off `releases` retains of a primary context. If one is known to be left, runs `driver_call`, which cannot
  /// then end the context, and returns true.
  bool outlasts(int releases, const std::function<void()>& driver_call);

  /// Runs `driver_call`, which returns whether it ended the context, and if so `clean_up`, while no one else uses it.
  void maybe_end(const std::function<bool()>& driver_call, const std::function<void()>& clean_up);

  /// A hook has seen a sticky error.
  bool failed() const { return failed_.load(std::memory_order_relaxed); }
  void note_failure() { failed_ = true; }

  /// `peer` has been given access to this context's memory.
  void add_peer(const Context& peer);
  void remove_peer(const Context& peer);
  bool has_peer(const Context& peer) const;
  bool has_peers() const { return has_peers_.load(std::memory_order_relaxed); }

  report::ContextFacts facts() const;

  /// Calls `change(facts)` under their lock, and returns what it does.
  auto amend(auto change) {
    const std::lock_guard lock(mutex_);
    return change(facts_);
  }

  const int id;
  std::atomic<CUcontext> handle;
  Device& device;
  const bool primary;
  std::atomic<int> attachments{0};  ///< By cuCtxAttach.
  std::atomic<int> green_contexts{0};
  std::atomic<bool> chosen_by_program{false};  ///< And not only by CORRAL_STRAY=fix.
  std::atomic<Bytes> stack_size{KiB};          ///< Of each GPU thread, when last seen. Local memory grows with it.
  std::atomic<bool> in_use{false};             ///< A copy or a kernel has used it, or its memory.
  Waiter waiter;
  std::unique_ptr<Attachment> attachment;  ///< Set before any other thread can see the context.

 private:
  enum class State : std::uint8_t { live, ending, gone };

  static constexpr unsigned states = 4;

  State state() const { return static_cast<State>(status_.load(std::memory_order_acquire) % states); }
  void enter(State state, int life) { status_ = life * states + static_cast<unsigned>(state); }
  bool alive_after_ending();

  std::atomic<unsigned> status_{states};  // The life and the state in one word, since every call looks at both.
  std::atomic<int> ender_{0};
  std::atomic<int> retains_{0};  // Those that hooks have seen: there may be more.
  std::shared_mutex lifetime_;
  std::atomic<bool> failed_{false};
  std::atomic<bool> has_peers_{false};

  mutable Mutex<> mutex_;
  report::ContextFacts facts_;
  std::vector<int> peers_;
};

/// Sets one of a context's facts, if there is a context.
inline void note_fact(Context* context, bool report::ContextFacts::*fact) {
  if (context != nullptr) context->amend([&](report::ContextFacts& facts) { facts.*fact = true; });
}

}  // namespace corral
