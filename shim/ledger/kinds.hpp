// The kinds of memory and handle that are recorded, and the calls that make and end them.
#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "report/leaks.hpp"
#include "shim/stacks/stack_table.hpp"

namespace corral {

enum class Kind : std::uint8_t {
  device,
  pinned,
  managed,
  stream_ordered,
  array,
  physical,
  event,
  graph_memory,  ///< From a cudaMallocAsync that was captured.
  tensor,
  stream,
  graph,
  executable_graph,
  context,
};

struct KindRow {
  Kind kind;
  report::Resource resource;
  std::optional<report::EntryKind> entry;  ///< In the ledger. Pinned memory and events are not there.
  bool outside_pool = false;               ///< It is listed under that key in the report.
  Purpose purpose = Purpose::other;
  Kind freed_as = kind;  ///< Kinds that one call can free are looked up together.
  bool outlives_context = false;
};

// clang-format off
inline constexpr std::array<KindRow, 13> kinds{{
    {Kind::device, {"cudaMalloc", "block", "cudaMalloc", true}, report::EntryKind::malloc, false, Purpose::device_memory},
    {Kind::pinned, {"pinned", "pinned buffer", "cudaMallocHost"}, {}, true, Purpose::host_memory},
    {Kind::managed, {"managed", "managed block", "cudaMallocManaged"}, report::EntryKind::managed, true},
    {Kind::stream_ordered, {"stream-ordered", "stream-ordered block", "cudaMallocAsync", true},
     report::EntryKind::stream_ordered, true, Purpose::other, Kind::stream_ordered, true},
    {Kind::array, {"array", "array", "cudaMallocArray", true}, report::EntryKind::array, true},
    {Kind::physical, {"cuMemCreate", "physical allocation", "cuMemCreate", true},
     report::EntryKind::physical, true, Purpose::device_memory, Kind::physical, true},
    {Kind::event, {"event", "event", "cudaEventCreate"}, {}, true},
    {Kind::graph_memory, {"stream-ordered", "captured allocation", "cudaMallocAsync", true},
     report::EntryKind::stream_ordered, false, Purpose::other, Kind::stream_ordered, true},
    {Kind::tensor, {"tensor", "tensor", "PyTorch's allocator", true},
     report::EntryKind::tensor, false, Purpose::other, Kind::tensor, true},
    {Kind::stream, {"stream", "stream", "cudaStreamCreate", true}, report::EntryKind::stream},
    {Kind::graph, {"graph", "graph", "cudaStreamEndCapture"}, {}, false, Purpose::other, Kind::graph, true},
    {Kind::executable_graph, {"graph", "executable graph", "cudaGraphInstantiate", true}, report::EntryKind::graph},
    {Kind::context, {"context", "context", "cuCtxCreate", true}, report::EntryKind::context},
}};
// clang-format on

constexpr std::size_t index_of(Kind kind) { return static_cast<std::size_t>(kind); }
constexpr const KindRow& row_of(Kind kind) { return kinds[index_of(kind)]; }

/// Its allocations are the blocks of a pool. Those of the others are in the ledger's tables.
constexpr bool has_pools(Kind kind) { return kind <= Kind::managed; }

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
