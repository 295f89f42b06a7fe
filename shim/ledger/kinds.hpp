// The kinds of memory and handle that are recorded, and the calls that make and end them.
#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "report/leaks.hpp"

namespace corral {

enum class Kind : std::uint8_t { device, pooled_pinned, managed, stream_ordered, pinned, array, physical, event };

struct KindRow {
  Kind kind;
  const char* name = nullptr;  ///< Under `outside_pool` in the report. A kind without one lives in pools.
  Kind freed_as = kind;        ///< Kinds that one call can free are looked up together.
  bool on_device = false;      ///< Managed memory is not: it may lie anywhere.
  bool outlives_context = false;
  std::optional<report::Resource> leaks;  ///< It has call sites, holders and leak findings.
};

inline constexpr std::array<KindRow, 8> kinds{{
    {.kind = Kind::device, .on_device = true, .leaks = report::Resource::blocks},
    {.kind = Kind::pooled_pinned},
    {.kind = Kind::managed, .name = "managed"},
    {.kind = Kind::stream_ordered,
     .name = "stream-ordered",
     .freed_as = Kind::managed,
     .on_device = true,
     .outlives_context = true},
    {.kind = Kind::pinned, .name = "pinned"},
    {.kind = Kind::array, .name = "array", .on_device = true},
    {.kind = Kind::physical, .name = "cuMemCreate", .on_device = true, .outlives_context = true},
    {.kind = Kind::event, .name = "event", .leaks = report::Resource::events},
}};

constexpr std::size_t index_of(Kind kind) { return static_cast<std::size_t>(kind); }
constexpr const KindRow& row_of(Kind kind) { return kinds[index_of(kind)]; }

/// Under the names that people write.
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

}  // namespace corral
