// All that the simulated driver knows, under one lock, and the ways in which a call enters it.
#pragma once

#include <array>
#include <atomic>
#include <deque>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "tests/sim/driver/context.hpp"
#include "tests/sim/driver/engine.hpp"
#include "tests/sim/driver/memory.hpp"

namespace sim {

/// Owns objects whose addresses are the program's handles, and tells a live handle from any other.
template <class Object>
class Handles {
 public:
  Object* add(Object object) {
    auto owned = std::make_unique<Object>(std::move(object));
    Object* handle = owned.get();
    objects_.emplace(handle, std::move(owned));
    return handle;
  }

  Object* find(const void* handle) const {
    const auto found = objects_.find(handle);
    return found == objects_.end() ? nullptr : found->second.get();
  }

  bool remove(const void* handle) { return objects_.erase(handle) != 0; }

  template <class Predicate>
  void remove_if(Predicate matches) {
    std::erase_if(objects_, [&](const auto& entry) { return matches(*entry.second); });
  }

 private:
  std::unordered_map<const void*, std::unique_ptr<Object>> objects_;
};

using Graph = std::vector<Task>;

struct Capture {
  CUstreamCaptureMode mode;
  std::uint64_t thread;
  /// The stream that began it, then those that joined through an event.
  std::vector<Stream> streams;
  Graph graph;
  bool lost = false;
};

struct Event {
  Context* context;
  unsigned flags;
  Work work;
  std::optional<Clock::time_point> recorded_at;
  std::weak_ptr<Capture> capture;
};

/// Device memory that has no address: an array, a module, or what cuMemCreate gives (which no context owns).
struct Reservation {
  const Context* context;
  CUdevice device;
  std::size_t bytes;
  int references = 1;                   ///< Its handles and mappings.
  std::optional<std::size_t> contents;  ///< Where they lie in a file, once it has been mapped.
  bool on_host = false;
};

/// A CUkernel or a CUfunction.
struct Code {
  std::string name;
  bool is_kernel;
  bool is_loaded = false;
};

struct Driver {
  explicit Driver(std::vector<int> visible);

  bool has_device(CUdevice device) const { return device >= 0 && device < static_cast<int>(gpus.size()); }
  Context& primary(CUdevice device) { return contexts[device]; }
  bool knows(const Context* context) const;

  std::mutex lock;
  /// The physical GPU behind each ordinal.
  const std::vector<int> gpus;
  /// The primary contexts come first, by ordinal.
  std::deque<Context> contexts;
  Memory memory;
  Engine engine{lock};
  Handles<Stream> streams;
  Handles<Event> events;
  Handles<Graph> graphs;
  Handles<Reservation> reservations;
  Handles<Code> code;
  std::map<std::pair<const void*, std::string>, Code*> code_by_name;
  /// What cuMemMap has put at each address, and what each executable graph takes.
  std::map<CUdeviceptr, const void*> mapped;
  std::map<const void*, const Reservation*> graph_memory;
  std::vector<std::shared_ptr<Capture>> captures;
  std::uint64_t next_id = Stream::first_free_id;
};

/// Has no destructor, so that it serves a thread's last moments too.
struct ThreadState {
  Context* current() const { return depth == 0 ? nullptr : stack[depth - 1]; }

  std::array<Context*, 32> stack{};
  std::size_t depth = 0;
  CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  bool runs_callbacks = false;  ///< And so may not call CUDA.
  std::uint64_t id = 0;
};

ThreadState& this_thread();

/// Never reused; also the id of the thread's default stream. Needs the lock.
std::uint64_t this_thread_id();

/// False before cuInit, and in the forked child of a process that had called it.
bool is_initialised();

/// Made by cuInit and never destroyed.
Driver& driver();

int driver_version();
bool offers_unknown_free();

/// Gives a context its memory and a new id.
CUresult activate(Context& context);

/// Ends a context's work, and destroys all that it owns.
void deactivate(Context& context);

/// Ends a wait for a stream or the context, and returns its health.
CUresult after_wait(Context& context);

/// Success if calls can be made in the context.
CUresult health(const Context* context);

template <class Result, class Value>
CUresult answer(Result* result, Value value) {
  if (!result) return CUDA_ERROR_INVALID_VALUE;
  *result = static_cast<Result>(value);
  return CUDA_SUCCESS;
}

/// Runs `body` under the lock.
template <class Body>
CUresult enter(Body body) {
  if (!is_initialised()) return CUDA_ERROR_NOT_INITIALIZED;
  if (this_thread().runs_callbacks) return CUDA_ERROR_NOT_PERMITTED;
  const std::lock_guard held(driver().lock);
  return body();
}

template <class Body>
CUresult enter_device(CUdevice device, Body body) {
  return enter([&] { return driver().has_device(device) ? body() : CUDA_ERROR_INVALID_DEVICE; });
}

/// Gives `body` a healthy context: the one named, or for null the current one.
template <class Body>
CUresult enter_context(Context* named, Body body) {
  return enter([&] {
    if (named && !driver().knows(named)) return CUDA_ERROR_INVALID_CONTEXT;
    Context* context = named ? named : this_thread().current();
    if (const CUresult error = health(context)) return error;
    return body(*context);
  });
}

template <class Body>
CUresult enter_context(Body body) {
  return enter_context(nullptr, body);
}

/// Gives `body` the stream behind a handle that is not null, in a healthy context.
template <class Body>
CUresult enter_stream(CUstream handle, Body body) {
  return enter([&] {
    Stream stream{this_thread().current(), Stream::legacy, true};
    if (handle == CU_STREAM_PER_THREAD) {
      stream.id = this_thread_id();
    } else if (handle != CU_STREAM_LEGACY) {
      if (!driver().streams.find(handle)) return CUDA_ERROR_INVALID_HANDLE;
      stream = *handle;
    }
    if (const CUresult error = health(stream.context)) return error;
    return body(stream);
  });
}

}  // namespace sim
