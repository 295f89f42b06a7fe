// The libraries that memory is charged to. The row of one that pools for itself is its adapter: all that corral knows
// of that framework.
#pragma once

#include <functional>
#include <span>

#include "report/out_of_memory.hpp"
#include "report/runtime_frames.hpp"

namespace corral {

/// An index into the table of libraries.cpp, and beyond that into the pools that have named themselves.
enum class Library : std::uint8_t { unknown, program, cuda, corral };
inline constexpr std::size_t most_libraries = 29;

/// What a call makes. Only memory can be a framework's own pool.
enum class Purpose : std::uint8_t { other, device_memory, host_memory };

/// Whose code made a call.
struct alignas(2) Owner {
  Library library = Library::unknown;
  bool is_cache : 1 = false;       ///< It was growing its own pool. The line that made it do so is not to blame.
  bool is_for_graphs : 1 = false;  ///< The pool is one that it keeps for CUDA graphs.
  bool is_workspace : 1 = false;
};

/// Sites are summed in a group for each owner.
constexpr std::uint8_t group_of(Owner owner) {
  return static_cast<int>(owner.library) * 4 + (owner.is_for_graphs ? 2 : 0) + (owner.is_cache ? 1 : 0);
}
constexpr Owner owner_of_group(std::uint8_t group) { return {Library(group / 4), (group & 1) != 0, (group & 2) != 0}; }

enum class Pass : std::uint8_t { none, forward, backward, optimizer };

/// What is known of a framework's block as it is made.
struct Intent {
  report::Role role = report::Role::none;
  Pass pass = Pass::none;
  bool is_for_graphs = false;
  bool is_weight_sized = false;  ///< It does not grow with the batch, though a pass makes it.
};

/// What a thread is doing inside a framework, where its Python frames do not show that.
struct Errand {
  const char* name = nullptr;  ///< A constant: the name of a frame, or else a mangled type's.
  report::StackId origin = 0;  ///< In the backward pass, the forward line that this belongs to.
  Intent intent;
};

/// What is learnt of a framework's block later.
enum class News : std::uint8_t {
  parameter,
  optimizer_state,
  gradient,
  computed,  ///< By an operation that will have a backward pass.
  saved,     ///< For that pass.
  saved_result,
  spent,  ///< The operation that computed it has had its backward pass.
};

/// Slow for a module's first frame.
using FunctionAt = std::function<std::string(const report::Frame&)>;

/// The stack of a call that allocates memory, as an adapter is shown it.
struct Allocating {
  std::span<const report::Frame> places;  ///< Innermost first, with only their modules and offsets.
  Purpose purpose;
  const FunctionAt& function_at;
  std::string_view python_file;  ///< Of the innermost Python frame.
  bool is_caller = false;        ///< The adapter's library called CUDA.
};

/// What an adapter makes of such a call.
enum class Claim : std::uint8_t { none, own_block, own_pool };

struct LibraryRow {
  std::string_view name;
  std::array<std::string_view, 7> files;  ///< Its modules, as `is_module` takes them.
  bool by_nvidia = false;
  bool communicates = false;        ///< Other processes and devices reach its memory, in ways that no hook sees.
  std::string_view python_package;  ///< A part of its files' paths, for one that calls CUDA from Python.

  /// Without this, a pool's memory is known only by the blocks that it tells of.
  Claim (*recognise)(const Allocating& call) = nullptr;

  /// For one whose allocations look the same with its pool off. Returns whether it was the other way until now.
  bool (*note_is_on)(bool is_on) = nullptr;

  /// What the Python stack tells of a block's role. It may leave out frames that mean nothing to a user.
  Intent (*read_stack)(std::vector<report::Frame>& frames) = nullptr;

  /// Leaves out of any Python stack the frames of code that it has generated.
  void (*fold_stack)(std::vector<report::Frame>& frames) = nullptr;

  /// Its blocks are called tensors. With its pool off, each of its allocations is one, and it still counts on what the
  /// pool gave it: frees that neither wait nor fail, and allocations that work during a capture.
  bool has_tensors = false;
  bool is_collected = false;   ///< Python's garbage collector frees its blocks at the end, leaked or not.
  bool retries = false;        ///< When its pool cannot grow it tries again, and tells of a failure itself.
  bool tries_twice = false;    ///< The same, but it tells of none. So the second failure in a row counts.
  bool tells_handles = false;  ///< In place of addresses.
  bool has_graph_pools = false;
  const char* without_python = nullptr;  ///< Names the place of a block that a thread without Python asked for.
  const char* on_kept_arrays = nullptr;  ///< Advice on a leak, where its blocks are called arrays.
  report::CacheAdvice (*advise)() = nullptr;
  report::PoolAdvice (*advise_on_pool)() = nullptr;

  /// Returns what releases its unused cache, for another thread to run while the calling one waits. Nothing, if this
  /// release is not known, or if that thread could not run it.
  std::function<void()> (*find_release)(const FunctionAt& function_at) = nullptr;

  const char* thread_prefix = nullptr;  ///< How the names of its own threads begin.

  // For the guard.
  void (*turn_pool_off)() = nullptr;  ///< Before the program starts.
  /// At its first allocation: what the user should know, or nothing.
  std::string (*meet_guard)(Owner owner, bool is_guarded) = nullptr;
  bool passes_stale_pointers = false;  ///< Its kernels take arrays of pointers whose unused places hold earlier ones.
};

const LibraryRow& row_of(Library library);
std::size_t library_count();

/// Adds a row for a name that is new. None if the table is full.
std::optional<Library> library_named(std::string_view name);

bool is_frameworks_thread(std::string_view name);

std::vector<report::Frame> without_generated_code(std::vector<report::Frame> python_frames);

/// What a pool was seen to do. Returns whether that changes who owns its allocations from now on.
bool note_pool_is_on(Library pool, bool is_on);

/// `call.places` decide, and its `is_caller` is ignored.
Owner identify(Allocating call);

/// What the guard says of a framework's pool. `remedy` turns the pool off, and is empty if that is done already.
std::string hidden_from_guard(Owner owner, bool is_guarded, std::string_view remedy, std::string_view remark = "");

/// For the adapter of a library that takes memory from CUDA only to hand it out itself.
inline Claim always_pools(const Allocating& call) { return call.is_caller ? Claim::own_pool : Claim::none; }

bool is_set_to(const char* variable, std::string_view value);

}  // namespace corral
