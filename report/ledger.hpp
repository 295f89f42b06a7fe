// The ledger: who owns each byte that nvidia-smi shows for a process on one GPU. docs/report.md explains each field.
#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <vector>

#include "report/finding.hpp"
#include "report/roles.hpp"

namespace corral::report {

enum class EntryKind : std::uint8_t {
  tensor,
  malloc,
  stream_ordered,
  physical,
  array,
  managed,
  framework_cache,
  stream_ordered_cache,
  context,
  code,
  local_memory,
  stream,
  graph,
  page_slack,
  pool_idle,
  pool_waste,
  guard,
  block,
  block_cache,
  imported,
  graph_pool,
  kept_alive,
  unexplained,  ///< Only a holder has this kind.
};

/// Kinds that a picture or a sentence takes together.
enum class Group : std::uint8_t { tensors, allocations, caches, driver, corral, unexplained };
inline constexpr std::array<std::string_view, 6> group_names{"tensors", "allocations", "caches",
                                                             "driver",  "corral",      "unexplained"};

struct EntryKindRow {
  std::string_view key;
  std::string_view label;
  Group group;
  std::string_view meaning;
};

inline constexpr std::array<EntryKindRow, 23> entry_kinds{{
    {"tensor", "live tensors", Group::tensors, "PyTorch's tensors, as torch.cuda.memory_allocated() counts them"},
    {"cudaMalloc", "cudaMalloc", Group::allocations,
     "allocations that are not yet freed, rounded as the driver rounds them"},
    {"stream-ordered", "cudaMallocAsync", Group::allocations, "stream-ordered allocations that are not yet freed"},
    {"cuMemCreate", "cuMemCreate", Group::allocations, "physical pages that the program maps itself"},
    {"array", "arrays", Group::allocations, "CUDA arrays, as for textures"},
    {"managed", "managed memory", Group::allocations, "moves between host and GPU, and is in no total"},
    {"framework-cache", "cache, holding no tensor", Group::caches,
     "what PyTorch has taken from the driver and keeps for later tensors"},
    {"stream-ordered-cache", "cache of cudaMallocAsync", Group::caches, "what the driver's pools keep unused"},
    {"context", "context", Group::driver, "what the driver takes for each process on each GPU"},
    {"code", "loaded code", Group::driver, "kernels, and what the driver sets aside for them"},
    {"local-memory", "kernels' local memory", Group::driver, "a stack for every thread that the GPU could run"},
    {"stream", "streams", Group::driver, "what the driver takes for streams"},
    {"graph", "graphs", Group::driver, "what the driver takes for CUDA graphs"},
    {"page-slack", "pages around small blocks", Group::driver,
     "the rest of the 2 MiB pages that hold blocks of up to 1 MiB"},
    {"pool-idle", "idle chunks", Group::corral, "freed memory that corral keeps for reuse"},
    {"pool-waste", "unused parts of chunks", Group::corral, "holes between live blocks in corral's pool"},
    {"guard", "the guard's pages", Group::corral, "what CORRAL_GUARD keeps around blocks"},
    {"block", "blocks in use", Group::allocations, "what a pool such as CuPy's or JAX's has handed out"},
    {"block-cache", "cache, holding no block", Group::caches, "the rest of such a pool"},
    {"imported", "another process's memory", Group::allocations, "opened through an IPC handle, and in no total"},
    {"graph-pool", "graphs' pools, holding no tensor", Group::caches,
     "what PyTorch took during captures, and frees only with the graphs"},
    {"kept-alive", "others' memory, kept alive", Group::allocations,
     "what another process has freed, and this one still has open through an IPC handle"},
    {"unexplained", "unexplained", Group::unexplained, "what changed in no call that corral watches"},
}};

inline constexpr std::string_view numba_library = "Numba";

// The libraries that stand for no particular one.
inline constexpr std::string_view unknown_library = "unknown", program_library = "program", corral_library = "corral";

/// Stands for the call, where a pool hands out a block.
inline std::string allocator_of(std::string_view library) { return std::string(library) + "'s allocator"; }

constexpr const EntryKindRow& row_of(EntryKind kind) { return entry_kinds[static_cast<std::size_t>(kind)]; }

/// A kind that this release does not know stands for itself, among the allocations.
EntryKindRow entry_kind_named(std::string_view key);

/// Whether memory of that kind is part of what nvidia-smi shows for a process.
bool is_in_total(std::string_view kind);

struct LedgerEntry {
  std::string kind;
  std::string library;
  Bytes bytes = 0;
  Bytes bytes_at_peak = 0;  ///< When the total was highest.
  Bytes peak_bytes = 0;     ///< Its own highest.
  std::uint64_t count = 0;
};

struct Ledger {
  Bytes total_bytes = 0;
  bool measured = false;
  std::int64_t unexplained_bytes = 0;
  Bytes peak_total_bytes = 0;
  std::int64_t unexplained_at_peak = 0;
  Time peak_time{};
  std::optional<Bytes> other_processes;
  Bytes spilled_bytes = 0;          ///< Of the total, on the host.
  std::vector<std::string> unseen;  ///< Frameworks whose pools are entries like any other.
  std::vector<LedgerEntry> entries;

  Bytes on_device() const { return less(total_bytes, spilled_bytes); }
};

/// Who has all of a process's memory on one GPU, at one moment.
struct Holdings {
  /// One stack's part of a row of the ledger, in one role; or with no stack, the rest of that.
  struct Holder {
    std::string kind;
    std::string library;
    StackId stack = 0;
    std::uint64_t count = 0;
    Bytes bytes = 0;
    std::string role;
  };

  Time time{};
  Bytes total_bytes = 0;
  std::vector<Holder> holders;  ///< The largest first. They add up to the total.
  std::vector<Holder> largest_blocks;
  std::optional<Bytes> releasable;  ///< Of a framework's cache, if it were emptied then.
  bool estimated = false;           ///< Made up on reading, for a report that has none.
};

/// The least and the most in each interval of the run.
struct History {
  struct Series {
    std::string kind;
    std::string library;
    StackId stack = 0;
    std::uint64_t first = 0;  ///< The interval that its figures start at.
    std::vector<Bytes> least;
    std::vector<Bytes> most;
    std::string role;
  };

  /// Whether each series has figures until the last interval, and no further.
  bool is_whole() const;

  std::vector<Time> times;  ///< Where the first interval starts, and then where each ends.
  Series total;
  std::vector<Series> rows;
  std::vector<Series> sites;
  std::vector<Series> roles;
};

enum class Moment : std::uint8_t { peak, end };

/// Indexed by Group. An unexplained part below zero counts as none.
using GroupSums = std::array<Bytes, group_names.size()>;
GroupSums sum_by_group(const Ledger& ledger, Moment moment);

/// Of all libraries.
Bytes bytes_of(const Ledger& ledger, EntryKind kind);

/// Indexed by Role.
using RoleSums = std::array<Bytes, roles.size()>;
RoleSums sum_by_role(const Holdings& moment);

/// Whether any role is known: a pool's blocks may all be `other`.
bool has_roles(const Holdings& moment);

/// "9 GiB activations, 4 GiB parameters and 1 GiB other", without those that are too small to matter. Empty unless it
/// `has_roles`.
std::string describe_roles(const Holdings& moment);
/// The same after "The tensors:" or "The arrays:".
std::string roles_sentence(const Holdings& moment);

/// The ledger, with its figures at the peak taken from `peak`, and not from when its total was highest.
Ledger with_peak(Ledger ledger, const Holdings& peak);

/// The largest at the peak first.
void sort_entries(Ledger& ledger);

/// "60 GiB in tensors, 15 GiB in caches and 1 GiB for the driver", without the groups that are too small to matter.
std::string describe_groups(const Ledger& ledger, Moment moment);

}  // namespace corral::report
