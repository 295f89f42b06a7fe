// What parity scenarios share: printing an observation, checking contents, and telling whether a call waited.
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <condition_variable>
#include <cstddef>
#include <functional>
#include <mutex>
#include <string>
#include <thread>

#include "tests/programs/kernels.hpp"
#include "tests/programs/scenario.hpp"

namespace scenario::parity {

constexpr std::size_t kib = 1024;
constexpr std::size_t mib = 1024 * kib;

/// Prints "what: value", for a status code or a size.
void show(const std::string& what, long long value);

/// Prints "what: yes" or "what: no".
void tell(const std::string& what, bool holds);

inline CUdeviceptr address_of(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

/// On the current device.
std::size_t free_memory();

char* allocate(std::size_t bytes);

/// Frees and asks again, in changing sizes, until a pool would cut the next large blocks from one chunk.
void churn_until_shared();

/// A block with `value` in every byte by the time this returns.
char* allocate_filled(std::size_t bytes, unsigned char value);

/// Whether every byte is `value`, read through the legacy stream.
bool holds(const void* block, std::size_t bytes, unsigned char value);

/// Whether the driver describes the allocation around `inside` as starting at `base` and having `bytes` bytes.
bool has_range(const void* inside, const void* base, std::size_t bytes);

/// The driver's own function. corral does not see calls of it, so they change nothing.
void* unhooked(const char* name);

/// How much of a block the driver itself says lies on the host.
std::size_t bytes_on_host(const void* block, std::size_t bytes);

/// A stream that does not synchronise with the legacy one.
cudaStream_t independent_stream();

/// On device 0.
CUgreenCtx create_green_context();

/// Runs `body` to its end on a new thread that has chosen device 0.
void on_another_thread(const std::function<void()>& body);

/// Keeps a stream busy until it is let go or destroyed, so that a scenario can ask afterwards whether a call waited for
/// it. So that a call which should not wait is reported rather than hung, it gives up after some seconds.
class BusyStream {
 public:
  explicit BusyStream(cudaStream_t stream = independent_stream());
  ~BusyStream();

  /// For just before a call that should wait: the stream is busy now, and ends some milliseconds later.
  void let_go_soon() const;

  /// Makes no CUDA call.
  bool finished() const;

 private:
  struct Signals {
    int stop;
    unsigned char finished;
  };

  cudaStream_t stream_;
  Signals* signals_ = nullptr;
  mutable std::mutex lock_;
  mutable std::condition_variable changed_;
  mutable bool letting_go_ = false;
  bool destroyed_ = false;
  std::thread stopper_;
};

}  // namespace scenario::parity
