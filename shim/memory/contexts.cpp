#include "shim/memory/contexts.hpp"

#include <fmt/format.h>

#include "shim/process.hpp"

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

Context* Contexts::add(CUcontext handle, CUdevice device, bool primary, const report::Culprit& maker) {
  // The driver may reuse the handle of a context that is just ending; this waits for that to be over.
  if (find(handle) != nullptr) return nullptr;
  std::unique_lock lock(mutex_);
  std::size_t place = places_used_;
  for (std::size_t index = places_used_; index-- > 0;) {
    const Context* other = places_[index];
    if (other != nullptr && other->handle == handle) return nullptr;
    if (other == nullptr) place = index;
  }
  if (place == places_.size()) return nullptr;

  const auto [entry, is_new] = devices_.try_emplace(device, process_.driver, device);
  Device& owner = entry->second;
  if (is_new) {
    process_.settings.bound(owner.account, owner.total_bytes);
    owner.pinned_account.max_waste = owner.account.max_waste;
  }
  Context& context = all_.emplace_back(process_, static_cast<int>(all_.size()), handle, owner, primary, maker);
  places_[place] = &context;
  places_used_ = std::max(places_used_.load(), place + 1);
  ++live_count_;
  lock.unlock();

  if (is_new && process_.pooling && !owner.frees_by_stream) {
    process_.log.warn(
        fmt::format("GPU {} has no stream-ordered frees, so its pool is off; calls are still recorded.", device));
  }
  // While there was one context, a block could be handed out with its fence still ahead on the GPU.
  for (Context& other : live()) other.while_alive([&] { other.waiter.pass_fence(Waiter::Fence::on_host); });
  process_.note_new_context();
  return &context;
}

void Contexts::remove(Context& context) {
  const std::lock_guard lock(mutex_);
  *std::find(places_.begin(), places_.end(), &context) = nullptr;
  --live_count_;
}

std::vector<Context*> Contexts::all() {
  const std::lock_guard lock(mutex_);
  std::vector<Context*> contexts;
  for (Context& context : all_) contexts.push_back(&context);
  return contexts;
}

std::vector<Device*> Contexts::devices() {
  const std::lock_guard lock(mutex_);
  std::vector<Device*> devices;
  for (auto& [ordinal, device] : devices_) devices.push_back(&device);
  return devices;
}

Contexts::Owner Contexts::begin_free(Address address, Context* likely) {
  // Built in place: copying what the pool has only just written would stall the processor.
  Owner owner = likely != nullptr ? Owner{&likely->memory, likely->memory.blocks.begin_free(address)} : Owner{};
  if (owner.freeing.ownership != pool::Ownership::foreign) return owner;
  for (Context& context : live()) {
    if (&context == likely || !context.alive()) continue;
    owner = {&context.memory, context.memory.blocks.begin_free(address)};
    if (owner.freeing.ownership != pool::Ownership::foreign) break;
  }
  return owner;
}

Contexts::Owner Contexts::begin_pinned_free(Address address) {
  Owner owner;
  for (Context& context : live()) {
    context.for_each_pinned_pool([&](ContextPool& pool) {
      if (owner.freeing.ownership == pool::Ownership::foreign && context.alive())
        owner = {&pool, pool.blocks.begin_free(address)};
    });
  }
  return owner;
}

bool Contexts::is_pinned(Address address) const {
  bool found = false;
  for (Context& context : live()) {
    context.for_each_pinned_pool([&](ContextPool& pool) {
      found = found || pool.blocks.with_block(address, [](pool::Block&) {}) != pool::Ownership::foreign;
    });
  }
  return found;
}

void Contexts::release_idle(const Device* device, bool pinned) const {
  for (Context& context : live()) {
    if (device != nullptr && device != &context.device) continue;
    if (pinned) {
      context.for_each_pinned_pool([](ContextPool& pool) { pool.release_idle(); });
    } else {
      context.memory.release_idle();
    }
  }
}

// The call that met the error may have been about another context's memory or stream, and a fault can take the
// device's other contexts with it. So each is asked.
void Contexts::find_failures() const {
  for (Context& context : live()) {
    if (context.failed()) continue;
    context.unless_ending([&] {
      const CurrentContext current(process_.driver, context.handle);
      if (Bytes free = 0, total = 0; is_sticky(process_.driver.mem_info(&free, &total))) context.note_failure();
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
