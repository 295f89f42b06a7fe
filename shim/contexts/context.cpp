#include "shim/contexts/context.hpp"

#include "host/identity.hpp"

namespace corral {

Context::Context(const Driver& driver, const Captures& captures, int number, CUcontext context, Device& owner,
                 bool is_primary, report::Culprit maker)
    : id(number),
      handle(context),
      device(owner),
      primary(is_primary),
      waiter(driver, captures, context),
      facts_{.id = number, .device = owner.ordinal, .primary = is_primary, .maker = std::move(maker)} {}

void Context::begin_again(CUcontext context, report::Culprit maker) {
  handle = context;
  attachments = green_contexts = retains_ = 0;
  chosen_by_program = failed_ = has_peers_ = false;
  stack_size = KiB;
  waiter.begin_again(context);
  amend([&](report::ContextFacts& facts) {
    peers_.clear();
    facts.maker = std::move(maker);
    facts.destroyed.reset();
  });
  attachment->begin_life();
  enter(State::live, life() + 1);
}

[[gnu::noinline]] bool Context::alive_after_ending() {
  bool alive = false;
  while_alive([&] { alive = true; });
  return alive;
}

void Context::while_alive(const std::function<void()>& action) {
  // A tool's callback may call CUDA from inside the driver's destruction of the context.
  if (state() == State::ending && ender_ == host::thread_id()) return action();
  const Busy busy;
  const std::shared_lock lock(lifetime_);
  const LockOrder::Scope order(Rank::context_lifetime);
  if (state() == State::live) action();
}

bool Context::outlasts(int releases, const std::function<void()>& driver_call) {
  bool outlasts = false;
  while_alive([&] {
    int before = retains_;
    while (!retains_.compare_exchange_weak(before, std::max(before - releases, 0))) continue;
    outlasts = before > releases;
    if (outlasts) driver_call();
  });
  return outlasts;
}

void Context::maybe_end(const std::function<bool()>& driver_call, const std::function<void()>& clean_up) {
  const std::unique_lock lock(lifetime_);
  const LockOrder::Scope order(Rank::context_lifetime);
  if (state() == State::gone) {
    driver_call();
    return;
  }
  ender_ = host::thread_id();
  enter(State::ending, life());
  const bool ended = waiter.stand_aside(driver_call);
  enter(ended ? State::gone : State::live, life());
  if (ended) clean_up();
}

void Context::add_peer(const Context& peer) {
  const std::lock_guard lock(mutex_);
  peers_.push_back(peer.id);
  has_peers_ = true;
}

void Context::remove_peer(const Context& peer) {
  const std::lock_guard lock(mutex_);
  std::erase(peers_, peer.id);
  has_peers_ = !peers_.empty();
}

bool Context::has_peer(const Context& peer) const {
  const std::lock_guard lock(mutex_);
  return std::find(peers_.begin(), peers_.end(), peer.id) != peers_.end();
}

report::ContextFacts Context::facts() const {
  const std::lock_guard lock(mutex_);
  return facts_;
}

}  // namespace corral
