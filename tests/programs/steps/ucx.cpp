// A verb that starts UCX, as CUDA-aware MPI does, and shows each free that reaches its registration caches.

#include <dlfcn.h>

#include <array>
#include <cstdint>

#include "tests/programs/steps/script.hpp"

namespace scenario::steps {
namespace {

/// The part of ucm_event_t that tells of a GPU's memory.
struct MemoryEvent {
  void* address;
  std::size_t size;
};

void show_free(int /*type*/, MemoryEvent* event, void* /*argument*/) {
  show("ucx saw a free", static_cast<long long>(event->size));
}

/// The value is UCX's prefix.
void start_ucx(const Step& step) {
  constexpr int memory_type_free = 1 << 21;
  void* ucp = dlopen((step.value + "/lib/libucp.so.0").c_str(), RTLD_NOW);
  must(ucp == nullptr);
  const std::array<std::uint64_t, 32> tag_matching_only{1, 1};  // A ucp_params_t: its fields, and its features.
  void* context = nullptr;
  using Init = signed char(unsigned, unsigned, const void*, const void*, void**);
  show("ucp_init",
       reinterpret_cast<Init*>(dlsym(ucp, "ucp_init_version"))(1, 18, &tag_matching_only, nullptr, &context));
  using Listen = signed char(int, int, decltype(&show_free), void*);
  show("listening",
       reinterpret_cast<Listen*>(dlsym(ucp, "ucm_set_event_handler"))(memory_type_free, 0, show_free, nullptr));
}

const Vocabulary ucx_verbs{{"ucx", start_ucx}};

}  // namespace
}  // namespace scenario::steps
