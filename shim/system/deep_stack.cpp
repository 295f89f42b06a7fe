#include "shim/system/deep_stack.hpp"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <memory>

#include "arch/arch.hpp"
#include "base/units.hpp"
#include "host/identity.hpp"

asm("corral_define_call_on_stack");
extern "C" [[gnu::visibility("hidden")]] void corral_call_on_stack(const void* argument, void (*function)(const void*),
                                                                   char* top);

namespace corral {
namespace {

constexpr Bytes largest_shallow_stack = 256 * KiB;
constexpr Bytes second_stack_size = 2 * MiB;

constinit thread_local std::uintptr_t own_stack_top = 0;
constinit thread_local char* second_stack = nullptr;

// The main thread's stack grows, and asking about it would read a file.
bool own_stack_is_shallow() {
  pthread_attr_t attributes;
  if (host::thread_id() == getpid() || pthread_getattr_np(pthread_self(), &attributes) != 0) return false;
  void* bottom = nullptr;
  Bytes size = 0;
  pthread_attr_getstack(&attributes, &bottom, &size);
  pthread_attr_destroy(&attributes);
  own_stack_top = reinterpret_cast<std::uintptr_t>(bottom) + size;
  return size <= largest_shallow_stack;
}

void unmap_second_stack(void* stack) {
  second_stack = nullptr;
  munmap(stack, second_stack_size);
}

bool has_second_stack() {
  static constinit pthread_key_t at_thread_exit = 0;
  static constinit pthread_once_t key_made = PTHREAD_ONCE_INIT;
  if (second_stack != nullptr) return true;
  void* stack = mmap(nullptr, second_stack_size, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
  if (stack == MAP_FAILED) return false;
  mprotect(stack, getpagesize(), PROT_NONE);
  pthread_once(&key_made, [] { pthread_key_create(&at_thread_exit, unmap_second_stack); });
  pthread_setspecific(at_thread_exit, stack);
  second_stack = static_cast<char*>(stack);
  return true;
}

}  // namespace

[[gnu::noinline]] void DeepStack::move_and_run(const std::function<void()>& action) {
  if (depth_ == Depth::unknown) {
    depth_ = Depth::deep;  // Finding out allocates, and an allocator may come through a door.
    if (own_stack_is_shallow()) depth_ = Depth::shallow;
  }
  // Beyond the thread's own stack, the caller is a fiber or a signal handler, and nothing is known of its room.
  const Bytes used = own_stack_top - reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0));
  if (is_at_hand() || used > largest_shallow_stack || !has_second_stack()) return action();

  const std::unique_ptr<Depth, void (*)(Depth*)> back(&depth_, [](Depth* depth) { *depth = Depth::shallow; });
  depth_ = Depth::deep;
  // A SiteFinder knows a call by the height of its stack, so that must go on telling how high the caller was.
  corral_call_on_stack(
      &action, [](const void* given) { (*static_cast<const std::function<void()>*>(given))(); },
      second_stack + second_stack_size - round_up(used, 16));
}

}  // namespace corral
