// The calls that are counted for each thread, under the names that people write.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace corral {

enum class ApiCall : std::uint8_t {
  malloc,
  malloc_pitch,
  free,
  event_create,
  event_destroy,
  malloc_async,
  free_async,
  malloc_managed,
  malloc_host,
  host_alloc,
  free_host,
  malloc_array,
  free_array,
  mem_create,
  mem_release,
  context_destroy,  ///< Only in traces: a block that was lost with its context.
};

inline constexpr std::array<std::string_view, 16> api_call_names{
    "cudaMalloc",    "cudaMallocPitch",   "cudaFree",       "cudaEventCreate", "cudaEventDestroy", "cudaMallocAsync",
    "cudaFreeAsync", "cudaMallocManaged", "cudaMallocHost", "cudaHostAlloc",   "cudaFreeHost",     "cudaMallocArray",
    "cudaFreeArray", "cuMemCreate",       "cuMemRelease",   "contextDestroy"};

constexpr std::string_view name_of(ApiCall call) { return api_call_names[static_cast<std::size_t>(call)]; }

constexpr bool allocates_on_device(ApiCall call) {
  return call == ApiCall::malloc || call == ApiCall::malloc_pitch || call == ApiCall::malloc_async ||
         call == ApiCall::malloc_managed || call == ApiCall::malloc_array || call == ApiCall::mem_create;
}

/// Whether a call of this name takes memory of any kind. The bytes of the others are what they gave back.
constexpr bool allocates(std::string_view name) {
  for (std::size_t index = 0; index < api_call_names.size(); ++index) {
    const auto call = static_cast<ApiCall>(index);
    if (name == name_of(call))
      return allocates_on_device(call) || call == ApiCall::malloc_host || call == ApiCall::host_alloc;
  }
  return false;
}

}  // namespace corral
