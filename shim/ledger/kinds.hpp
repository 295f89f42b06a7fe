// The kinds of memory and handle that are recorded.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <string_view>

#include "report/calls.hpp"
#include "report/leaks.hpp"
#include "shim/sites/stack_table.hpp"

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
  inner,         ///< A block inside a library's pool, which has told of it.
  stream,
  graph,
  executable_graph,
  context,
  pinned_in_order,  ///< From a stream-ordered pool on the host.
  managed_in_order,
  host_physical,  ///< From cuMemCreate, on the host.
  module,         ///< With what the driver takes for any code.
  library,
  local_memory,  ///< This and the next are bytes alone.
  unexplained,
  imported,  ///< An IPC handle that has been opened.
  registered,
  texture,
  surface,
  memory_pool,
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
inline constexpr std::array<KindRow, 25> kinds{{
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
    {Kind::inner, {"block", "block", "", true}, report::EntryKind::block, false, Purpose::other, Kind::inner, true},
    {Kind::stream, {"stream", "stream", "cudaStreamCreate", true}, report::EntryKind::stream},
    {Kind::graph, {"graph", "graph", "cudaStreamEndCapture"}, {}, false, Purpose::other, Kind::graph, true},
    {Kind::executable_graph, {"graph", "executable graph", "cudaGraphInstantiate", true}, report::EntryKind::graph},
    {Kind::context, {"context", "context", "cuCtxCreate", true, report::Resource::Special::context},
     report::EntryKind::context},
    {Kind::pinned_in_order, {"pinned", "pinned buffer", "cudaMallocAsync"},
     {}, true, Purpose::other, Kind::stream_ordered, true},
    {Kind::managed_in_order, {"managed", "managed block", "cudaMallocAsync"},
     report::EntryKind::managed, true, Purpose::other, Kind::stream_ordered, true},
    {Kind::host_physical, {"pinned", "pinned buffer", "cuMemCreate"}, {}, true, Purpose::other, Kind::physical, true},
    {Kind::module, {"code", "module", "cuModuleLoad", true, report::Resource::Special::code}, report::EntryKind::code},
    {Kind::library, {"code", "module", "cuLibraryLoadData", true, report::Resource::Special::code},
     report::EntryKind::code, false, Purpose::other, Kind::library, true},
    {Kind::local_memory, {"local-memory", "", "cudaLaunchKernel", true}, report::EntryKind::local_memory},
    {Kind::unexplained, {"unexplained", "", "", true, report::Resource::Special::unexplained}},
    {Kind::imported, {"imported", "IPC mapping", "cudaIpcOpenMemHandle", false, report::Resource::Special::imported},
     report::EntryKind::imported},
    {Kind::registered,
     {"registered", "registered buffer", "cudaHostRegister", false, report::Resource::Special::registered}},
    {Kind::texture, {"texture", "texture object", "cudaCreateTextureObject"}},
    {Kind::surface, {"surface", "surface object", "cudaCreateSurfaceObject"}},
    {Kind::memory_pool, {"memory-pool", "memory pool", "cudaMemPoolCreate"},
     {}, false, Purpose::other, Kind::memory_pool, true},
}};
// clang-format on

/// What stands for that resource where a framework calls its blocks so.
inline constexpr report::Resource tensors{"tensor", "tensor", "", true, report::Resource::Special::tensor};
inline constexpr report::Resource workspaces{"tensor", "workspace", "", true, report::Resource::Special::workspace};

constexpr std::size_t index_of(Kind kind) { return static_cast<std::size_t>(kind); }
constexpr const KindRow& row_of(Kind kind) { return kinds[index_of(kind)]; }

constexpr bool is_on_host(Kind kind) {
  return kind == Kind::pinned || kind == Kind::pinned_in_order || kind == Kind::host_physical;
}

/// It is part of what nvidia-smi shows for the process. Managed memory is not, even while it lies on the GPU.
constexpr bool is_on_device(Kind kind) { return row_of(kind).entry && row_of(kind).resource.fills_device; }

/// The kind whose sites have what the driver takes for itself under that entry.
constexpr Kind charged_as(report::EntryKind entry) {
  return std::find_if(kinds.begin(), kinds.end(), [&](const KindRow& row) { return row.entry == entry; })->kind;
}

/// Its allocations are the blocks of a pool. Those of the others are in the ledger's tables.
constexpr bool has_pools(Kind kind) { return kind <= Kind::managed; }

}  // namespace corral
