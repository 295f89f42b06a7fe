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
inline constexpr std::size_t most_libraries = 28;

/// What a call makes. Only memory can be a framework's own pool.
enum class Purpose : std::uint8_t { other, device_memory, host_memory };

/// Whose code made a call.
struct alignas(2) Owner {
  Library library = Library::unknown;
  bool is_cache = false;  ///< It was growing its own pool. The line that made it do so is not to blame.
};

/// The stack of a call that allocates memory, as an adapter is shown it.
struct Allocating {
  std::span<const report::Frame> places;  ///< Innermost first, with only their modules and offsets.
  Purpose purpose;
  const std::function<std::string(const report::Frame&)>& function_at;  ///< Slow for a module's first frame.
  bool is_caller = false;                                               ///< The adapter's library called CUDA.
};

/// What an adapter makes of such a call.
enum class Claim : std::uint8_t { none, own_block, own_pool };

struct LibraryRow {
  std::string_view name;
  std::array<std::string_view, 7> files;  ///< Its modules, as `is_module` takes them.
  bool by_nvidia = false;

  /// Without this, a pool's memory is known only by the blocks that it tells of.
  Claim (*recognise)(const Allocating& call) = nullptr;

  /// Its blocks are called tensors. With its pool off, each of its allocations is one, and it still counts on what the
  /// pool gave it: frees that neither wait nor fail, and allocations that work during a capture.
  bool has_tensors = false;
  bool is_collected = false;             ///< Python's garbage collector frees its blocks at the end, leaked or not.
  bool retries = false;                  ///< When its pool cannot grow it tries again, and tells of a failure itself.
  const char* without_python = nullptr;  ///< Names the place of a block that a thread without Python asked for.
  report::CacheAdvice (*advise)() = nullptr;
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

/// `call.places` decide, and its `is_caller` is ignored.
Owner identify(Allocating call);

/// What the guard says of a framework's pool. `remedy` turns the pool off, and is empty if that is done already.
std::string hidden_from_guard(Owner owner, bool is_guarded, std::string_view remedy, std::string_view remark = "");

/// For the adapter of a library that takes memory from CUDA only to hand it out itself.
inline Claim always_pools(const Allocating& call) { return call.is_caller ? Claim::own_pool : Claim::none; }

bool is_set_to(const char* variable, std::string_view value);

}  // namespace corral
