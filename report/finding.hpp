// A finding: something that a person should look at, and who did it.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/units.hpp"

namespace corral::report {

/// Names a recorded stack; 0 is none.
using StackId = std::uint32_t;

struct Frame {
  std::string function;  ///< Empty where the module has no symbols.
  std::string file;      ///< Empty where it has no debug information.
  int line = 0;
  std::string module;
  std::uint64_t offset = 0;
  std::string build_id;
  std::string scope;  ///< The class of a Python method.
};

enum class Severity : std::uint8_t { note, warning, error };

inline constexpr std::array<std::string_view, 3> severity_names{"note", "warning", "error"};

inline std::string_view name_of(Severity severity) { return severity_names[static_cast<std::size_t>(severity)]; }

namespace kind {
inline constexpr const char* unset_device = "unset-device";
inline constexpr const char* late_set_device = "late-set-device";
inline constexpr const char* idle_context = "idle-context";
inline constexpr const char* unexpected_device = "unexpected-device";
inline constexpr const char* foreign_context = "foreign-context";
inline constexpr const char* double_free = "double-free";
inline constexpr const char* invalid_free = "invalid-free";
inline constexpr const char* live_at_exit = "live-at-exit";
inline constexpr const char* steady_growth = "steady-growth";
inline constexpr const char* out_of_memory = "out-of-memory";
inline constexpr const char* late_visible_devices = "late-visible-devices";
inline constexpr const char* fork_after_init = "fork-after-init";
inline constexpr const char* slow_free = "slow-free";
inline constexpr const char* stuck_call = "stuck-call";
inline constexpr const char* out_of_bounds = "out-of-bounds";
inline constexpr const char* use_after_free = "use-after-free";
inline constexpr const char* device_fault = "device-fault";
inline constexpr const char* stale_device = "stale-device";
inline constexpr const char* garbage = "garbage";
inline constexpr const char* still_registered = "still-registered";
inline constexpr const char* rescue = "rescue";
inline constexpr const char* spill = "spill";

inline constexpr std::array all{unset_device,
                                late_set_device,
                                idle_context,
                                unexpected_device,
                                foreign_context,
                                double_free,
                                invalid_free,
                                live_at_exit,
                                steady_growth,
                                out_of_memory,
                                late_visible_devices,
                                fork_after_init,
                                slow_free,
                                stuck_call,
                                out_of_bounds,
                                use_after_free,
                                device_fault,
                                stale_device,
                                garbage,
                                still_registered,
                                rescue,
                                spill};
}  // namespace kind

/// A thread, at the call that a finding is about.
struct Culprit {
  int tid = 0;
  std::string thread_name;
  std::string call;
  Time time{};
  StackId stack = 0;
  StackId started_by = 0;
  bool is_unnamed = false;  ///< The driver call that follows has yet to tell which call it is.
};

/// The context that a stray made or used.
struct StrayContext {
  int id = 0;
  bool made_here = false;  ///< By the finding's own call.
  Bytes bytes = 0;
  bool measured = false;
};

/// How fast a leak grows. Too short a one has no rates by time.
struct Trend {
  std::string resource;
  std::uint64_t rounds = 0;
  Bytes bytes_per_round = 0;
  std::optional<double> count_per_second;
  std::optional<double> bytes_per_second;
  std::optional<double> seconds_left;
};

/// Where something was done. Its text is filled in once the finding is to be shown.
struct Spot {
  StackId stack = 0;
  std::string text;
};

/// A block that a bad access has, or may have, to do with.
struct AccessedBlock {
  Address address = 0;
  Bytes size = 0;
  int device = 0;
  std::optional<int> argument;  ///< That points into it, counted from 1.
  std::int64_t offset = 0;      ///< Of that pointer, or of the byte that was written.
  bool freed = false;
  Spot allocated_at;
  Spot freed_at;
};

struct SuspectLaunch {
  std::string kernel;  ///< Demangled. Empty for a graph.
  int tid = 0;
  Spot launched_at;
  std::vector<AccessedBlock> blocks;
};

/// What the guard knows of a bad access.
struct Access {
  bool certain = false;  ///< That the first of the launches made it.
  int error = 0;         ///< The driver's, if there was a fault.
  std::optional<AccessedBlock> block;
  std::vector<SuspectLaunch> launches;
};

struct Finding {
  std::string kind;
  Severity severity = Severity::note;
  int device = 0;  ///< -1 for a GPU that this process's CUDA cannot see.
  std::string device_uuid;
  Culprit culprit;
  std::string message;
  std::string advice;
  std::uint64_t count = 1;  ///< Of threads with this fault; for frees and leaks, of calls or objects.
  Bytes bytes = 0;          ///< That they allocated there, or leaked.
  std::optional<StrayContext> context;
  bool fixed = false;
  bool suppressed = false;
  std::optional<Trend> trend;
  std::optional<Access> access;

  // The culprit's stacks, innermost first, filled in once the finding is to be shown.
  std::vector<Frame> stack;
  std::vector<Frame> python_stack;
  std::vector<Frame> started_by;
  std::vector<Frame> python_started_by;

  /// Whether it is shown in full, unasked. Most notes are not.
  bool is_urgent() const {
    return severity > Severity::note || trend || kind == kind::slow_free || kind == kind::stuck_call ||
           kind == kind::garbage || kind == kind::still_registered || kind == kind::rescue;
  }
};

}  // namespace corral::report
