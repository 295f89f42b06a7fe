#include "shim/contexts/contexts.hpp"

#include "base/wait_until.hpp"
#include "host/identity.hpp"
#include "host/startup.hpp"

namespace corral {

Context* Contexts::find(CUcontext handle) const {
  for (Context& context : live()) {
    if (context.handle == handle && context.alive()) return &context;
  }
  return nullptr;
}

Context* Contexts::primary_of(CUdevice device) const {
  for (Context& context : live()) {
    if (context.primary && context.device.ordinal == device && context.alive()) return &context;
  }
  return nullptr;
}

Context& Contexts::record_for(CUcontext handle, CUdevice device, bool primary, const report::Culprit& maker) {
  const auto spare = std::find_if(spare_.begin(), spare_.end(), [&](const Context* ended) {
    return ended->device.ordinal == device && ended->primary == primary;
  });
  if (spare != spare_.end()) {
    Context& context = **spare;
    spare_.erase(spare);
    context.begin_again(handle, maker);
    return context;
  }
  Context& context = all_.emplace_back(driver, captures, static_cast<int>(all_.size()), handle, ledger_.device(device),
                                       primary, maker);
  context.attachment = listener.attach_to(context);
  context.attachment->begin_life();
  return context;
}

Context* Contexts::add(CUcontext handle, CUdevice device, bool primary, const report::Culprit& maker) {
  // The driver may reuse the handle of a context that is just ending; this waits for that to be over.
  if (find(handle) != nullptr) return nullptr;
  std::unique_lock lock(mutex_);
  for (const Context& other : live_) {
    if (other.handle == handle) return nullptr;
  }
  if (live_.full()) return nullptr;
  Context& context = record_for(handle, device, primary, maker);
  if (!exiting) context.device.meter.expect_context(context.id, maker.stack);
  live_.add(context);
  lock.unlock();

  ledger_.add({Kind::context,
               &context.device,
               context.id,
               {{}, static_cast<Address>(context.id), 0, {static_cast<std::uint32_t>(maker.tid), maker.stack}}});
  const std::optional<Bytes> cost =
      exiting ? std::nullopt : context.device.meter.charge_context(context.id, maker.stack);
  context.amend([&](report::ContextFacts& facts) { facts.measured_cost = cost; });

  // While there was one context, a block could be handed out with its fence still ahead on the GPU.
  if (single_stream_ != &context) leave_single_stream();
  for (Context& other : live_) other.while_alive([&] { other.waiter.pass_fence(Waiter::Fence::on_host); });
  listener.context_began(context);
  return &context;
}

void Contexts::maybe_end(Context& context, const std::function<bool()>& driver_call) {
  const Meter::Change change(context.device.meter);
  context.maybe_end(driver_call, [&] {
    std::unique_lock lock(mutex_);
    live_.remove(context);
    if (single_stream_ == &context) single_stream_ = nullptr;
    if (debtor_ == &context) debtor_ = nullptr;
    lock.unlock();
    captures.remove_all_of(context.handle);
    if (exiting) return;
    context.amend([&](report::ContextFacts& facts) {
      facts.destroyed = precise_now();
      facts.destroyed_by_maker = facts.maker.tid == host::thread_id();
    });
    listener.context_ended(context);
    constexpr int kept_apart = 32;
    lock.lock();
    if (reuses_records_ && context.id >= kept_apart) spare_.push_back(&context);
  });
}

Context& Contexts::with_id(int id) {
  const std::lock_guard lock(mutex_);
  return all_[id];
}

std::vector<Context*> Contexts::all() {
  const std::lock_guard lock(mutex_);
  std::vector<Context*> contexts;
  for (Context& context : all_) contexts.push_back(&context);
  return contexts;
}

void Contexts::assume_single_stream(Context& context) {
  if (live_.size() > 0) return;
  context.waiter.assume_single_stream();
  single_stream_ = debtor_ = &context;
  mind_work();
}

[[gnu::noinline]] void Contexts::leave_single_stream() {
  Context* context = single_stream_;
  if (context == nullptr) return;
  context->waiter.leave_single_stream();
  single_stream_.compare_exchange_strong(context, nullptr);
}

void Contexts::set_owed_fence() {
  if (Context* context = debtor_.load(std::memory_order_acquire)) context->waiter.set_owed_fence();
}

std::shared_lock<std::shared_mutex> Contexts::before_work() {
  set_owed_fence();
  return enter_gate();
}

// Busy threads would otherwise never all be outside at once.
[[gnu::noinline]] std::shared_lock<std::shared_mutex> Contexts::queue_at_gate() {
  if (closers_.load(std::memory_order_relaxed) > 0)
    wait_until([&] { return closers_ == 0; }, std::chrono::milliseconds(100));
  return std::shared_lock(gate_);
}

void Contexts::while_at_rest(Time patience, const std::function<void()>& action) {
  std::unique_lock closed(gate_, std::defer_lock);
  const auto at_rest = [&] {
    if (!closed && !closed.try_lock()) return false;
    for (Context& context : live()) {
      bool is_idle = false;
      context.unless_ending([&] { is_idle = context.waiter.is_at_rest(); });
      if (!is_idle) return false;
    }
    return true;
  };
  ++closers_;
  // A capture that has begun meanwhile could not end behind a closed gate.
  bool rests = false;
  wait_until([&] { return captures.any() || (rests = at_rest()); }, patience);
  --closers_;
  if (rests) action();
}

void Contexts::on_device(const Device& device, const std::function<void()>& action) const {
  for (Context& context : live()) {
    if (&context.device != &device) continue;
    return context.unless_ending([&] {
      const CurrentContext current(driver, context.handle);
      const RelaxedCapture relaxed(driver);
      action();
    });
  }
}

std::optional<Bytes> Contexts::free_on(Device& device) const {
  std::optional<DeviceMemory> memory;
  on_device(device, [&] { memory = device.memory(driver); });
  return memory ? std::optional(memory->unused) : std::nullopt;
}

// The call that met the error may have been about another context's memory or stream, and a fault can take the
// device's other contexts with it. So each is asked.
void Contexts::find_failures() const {
  for (Context& context : live()) {
    if (context.failed()) continue;
    context.unless_ending([&] {
      const CurrentContext current(driver, context.handle);
      if (is_sticky(driver.health())) context.note_failure();
    });
  }
}

void Contexts::add_green(void* green, Context& primary) {
  const std::lock_guard lock(mutex_);
  greens_[green] = &primary;
  ++primary.green_contexts;
}

Context* Contexts::remove_green(void* green) {
  const std::lock_guard lock(mutex_);
  const auto entry = greens_.extract(green);
  if (!entry) return nullptr;
  --entry.mapped()->green_contexts;
  return entry.mapped();
}

}  // namespace corral
