#include "tests/sim/driver/state.hpp"

#include <pthread.h>

#include <algorithm>
#include <string>
#include <string_view>

namespace sim {
namespace {

constexpr std::size_t context_cost = 523 * mebibyte;

Driver* the_driver = nullptr;
std::atomic<bool> initialised = false;

/// The GPU that an index or the start of a UUID names, or -1.
int gpu_named(std::string_view name) {
  for (int gpu = 0; gpu < gpu_count(); ++gpu) {
    if (name == std::to_string(gpu) || (name.starts_with("GPU-") && gpu_uuid_text(gpu).starts_with(name))) return gpu;
  }
  return -1;
}

/// As in CUDA, the list ends at the first entry that names no GPU.
std::vector<int> visible_gpus() {
  std::vector<int> gpus;
  const char* variable = std::getenv("CUDA_VISIBLE_DEVICES");
  if (!variable) {
    for (int gpu = 0; gpu < gpu_count(); ++gpu) gpus.push_back(gpu);
    return gpus;
  }
  for (std::string_view list = variable; !list.empty();) {
    const std::string_view name = list.substr(0, list.find(','));
    const int gpu = gpu_named(name);
    if (gpu < 0) break;
    gpus.push_back(gpu);
    list.remove_prefix(std::min(name.size() + 1, list.size()));
  }
  return gpus;
}

CUresult initialise() {
  std::vector<int> gpus = visible_gpus();
  if (gpus.empty()) return CUDA_ERROR_NO_DEVICE;
  the_driver = new Driver(std::move(gpus));
  pthread_atfork(nullptr, nullptr, [] { initialised = false; });
  initialised = true;
  return CUDA_SUCCESS;
}

}  // namespace

Driver::Driver(std::vector<int> visible)
    : gpus(std::move(visible)), memory(static_cast<int>(gpus.size()), gpu_memory()) {
  for (CUdevice device = 0; has_device(device); ++device) {
    contexts.emplace_back(Context::Origin::primary, device);
    memory.charge(device, neighbours_memory());
  }
}

bool Driver::knows(const Context* context) const {
  return std::any_of(contexts.begin(), contexts.end(), [&](const Context& known) { return &known == context; });
}

ThreadState& this_thread() {
  thread_local ThreadState state;
  return state;
}

std::uint64_t this_thread_id() {
  std::uint64_t& id = this_thread().id;
  if (id == 0) id = driver().next_id++;
  return id;
}

bool is_initialised() { return initialised; }

Driver& driver() { return *the_driver; }

bool offers_unknown_free() { return setting("CUDA_SIM_UNKNOWN_FREE", 0) != 0; }

int driver_version() {
  static const auto version = offers_unknown_free() ? 14000 : setting("CUDA_SIM_DRIVER_VERSION", 13000);
  return static_cast<int>(version);
}

CUresult activate(Context& context) {
  if (context.owner == &context && !driver().memory.charge(context.device, context_cost)) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  context.active = true;
  context.id = driver().next_id++;
  context.sticky_error = CUDA_SUCCESS;
  context.stack_size = 1024;
  context.streams = context.most_streams = 0;
  return CUDA_SUCCESS;
}

void deactivate(Context& context) {
  if (!context.active) return;
  Driver& state = driver();
  context.active = false;
  context.attached_to_runtime = false;
  context.accessors.clear();
  for (Context& other : state.contexts) other.accessors.erase(&context);

  state.engine.abandon(context);
  std::erase_if(state.captures, [&](const auto& capture) { return capture->streams.front().context == &context; });
  state.streams.remove_if([&](const Stream& stream) { return stream.context == &context; });
  state.events.remove_if([&](const Event& event) { return event.context == &context; });
  state.reservations.remove_if([&](const Reservation& reservation) {
    if (reservation.context == &context) state.memory.refund(reservation.device, reservation.bytes);
    return reservation.context == &context;
  });
  state.memory.release_all(context);
  after_wait(context);
  if (context.owner == &context) state.memory.refund(context.device, context_cost);
}

CUresult after_wait(Context& context) {
  driver().memory.refund(context.device, std::exchange(context.owner->unreturned, 0));
  for (StreamPool& pool : driver().memory.stream_pools) {
    if (pool.device == context.device) driver().memory.trim(pool, pool.threshold);
  }
  return health(&context);
}

CUresult health(const Context* context) {
  if (!context) return CUDA_ERROR_INVALID_CONTEXT;
  if (!context->active || !context->owner->active) return CUDA_ERROR_CONTEXT_IS_DESTROYED;
  return context->owner->sticky_error;
}

extern "C" CUresult cuInit(unsigned flags) {
  if (flags != 0) return CUDA_ERROR_INVALID_VALUE;
  static const CUresult first_result = initialise();
  return first_result != CUDA_SUCCESS || is_initialised() ? first_result : CUDA_ERROR_NOT_INITIALIZED;
}

extern "C" CUresult cuDriverGetVersion(int* version) { return answer(version, driver_version()); }

}  // namespace sim
