// A preload that raises a signal at a known place in other code: where that next allocates on the host.

#include <csignal>
#include <cstddef>
#include <utility>

namespace {
[[gnu::tls_model("initial-exec")]] thread_local int next_signal = 0;
}  // namespace

extern "C" {

void* __libc_malloc(std::size_t size);  // NOLINT(bugprone-reserved-identifier)

void raise_in_next_malloc(int signal) { next_signal = signal; }

void* malloc(std::size_t size) {
  if (next_signal != 0) std::raise(std::exchange(next_signal, 0));
  return __libc_malloc(size);
}

}  // extern "C"
