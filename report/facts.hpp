// What was recorded about contexts and the threads bound to them: all that the stray rules look at.
#pragma once

#include "report/finding.hpp"

namespace corral::report {

/// The most that has happened in a context. Work is running something: a kernel, a graph, a video codec.
enum class Activity : std::uint8_t { none, allocations, copies, work };

inline constexpr std::array<std::string_view, 4> activity_names{"none", "allocations", "copies", "work"};

constexpr std::string_view name_of(Activity activity) { return activity_names[static_cast<std::size_t>(activity)]; }

struct ContextFacts {
  int id = 0;  ///< Its index in `Facts::contexts`.
  int device = 0;
  bool primary = true;
  Culprit maker;
  bool chosen = false;  ///< Some thread asked for it.
  Activity activity = Activity::none;
  bool shared = false;         ///< Its memory was given to another process, or copied to or from a peer.
  bool opened_handle = false;  ///< Of another process's memory.
  bool enabled_peers = false;  ///< Was given access to others' memory.
  bool has_peers = false;      ///< Others were given access to its memory.
  bool touched = false;        ///< A copy in another context has used an address of its.
  bool made_objects = false;   ///< Events, or pinned memory.
  bool pinned = false;
  Bytes allocated = 0;
  std::optional<Time> destroyed;  ///< Before the process began to exit.
  bool destroyed_by_maker = false;
  std::optional<Bytes> measured_cost;
};

/// The runtime bound a thread that had chosen no device, or would have but for a repair.
struct DefaultBinding {
  Culprit culprit;
  int context = 0;  ///< For a repair, see `repaired_to`.
  std::uint64_t threads = 1;
  bool main_thread = false;
  bool made_context = false;
  bool asked_first = false;  ///< It had called cudaGetDevice, so it may have known where it was going.
  bool chose_later = false;
  bool is_frameworks = false;          ///< A framework's own thread, which the program cannot make choose.
  Activity activity = Activity::none;  ///< Its own, while bound by default.
  Bytes allocated = 0;
  /// This is no binding: the culprit read the default device, and a thread then chose that.
  bool selects_a_read_default = false;
  std::optional<int> repaired_to;  ///< The device that it was given instead; `context` then means nothing.
};

/// NVML shows the process on a GPU where CUDA made no context.
struct ForeignContext {
  int device = -1;
  std::string uuid;
  std::optional<Bytes> bytes;
  std::string libraries;  ///< Those loaded that open GPUs on their own.
};

/// The call that started CUDA, which read CUDA_VISIBLE_DEVICES once and for all.
struct Start {
  Culprit culprit;
  std::optional<std::string> visible;

  struct Change {
    std::optional<std::string> visible;
    std::optional<int> before_context_on;  ///< The device of the first context that was made after it.
  };
  std::optional<Change> change;
};

struct Facts {
  std::vector<ContextFacts> contexts;
  std::vector<DefaultBinding> bindings;
  std::vector<DefaultBinding> chosen_defaults;
  std::vector<ForeignContext> foreign_contexts;
  std::vector<int> intended_devices;  ///< CORRAL_DEVICES.
  std::optional<int> local_rank;
  bool is_one_of_many = false;  ///< Processes of its job.
  bool repairs = false;         ///< CORRAL_STRAY=fix.
  bool main_thread_chose = false;

  Time now{};
  bool final = false;      ///< The process is exiting, so nothing can change.
  Time grace{};            ///< How long a context may wait for its first use.
  bool impatient = false;  ///< A late choice of device is an error at once, if nothing is held on the default.
};

}  // namespace corral::report
