// Everything that a user can set, as typed values. table.cpp says how each is spelt.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "host/identity.hpp"
#include "pool/account.hpp"
#include "pool/policy.hpp"

namespace corral::settings {

enum class LogLevel : std::uint8_t { off, error, warn, info, debug, trace };
enum class HostPool : std::uint8_t { off, on, automatic };
enum class FreeMode : std::uint8_t { sync, fence };
enum class OomMode : std::uint8_t { fail, reclaim, spill };
enum class Fill : std::uint8_t { off, zero, poison };
enum class GuardMode : std::uint8_t { off, on, strict };
enum class StrayMode : std::uint8_t { warn, abort, fix, off };
enum class StackMode : std::uint8_t { sampled, all, off };

/// A size, or a share of the device's memory.
struct Limit {
  Bytes bytes = 0;
  double percent = 0;

  Bytes of(Bytes total) const {
    return percent > 0 ? static_cast<Bytes>(static_cast<double>(total) * percent / 100) : bytes;
  }
};

struct DumpOn {
  bool grow = false;
  bool oom = false;
  bool release = false;
  bool exit = false;
};

inline constexpr const char* default_report = "corral-%h-%p.json";

/// Not a setting: a directory in which `corral run` would like these signs, as the names of empty files.
inline constexpr const char* signs_variable = "_CORRAL_SIGNS";
inline constexpr std::string_view sign_of_call = "call";
inline constexpr std::string_view sign_of_context = "context";
inline constexpr std::string_view sign_of_unsaved = "unsaved-";  ///< With the pid, while its latest save has failed.
inline constexpr std::string_view sign_of_interposer =
    "interposer-";  ///< With the library that corral stood aside for.

struct Settings {
  std::string report = default_report;  ///< Paths keep their placeholders. Empty is off.
  Time report_interval = std::chrono::seconds(1);
  bool record_args = false;
  LogLevel log = LogLevel::warn;
  std::string log_file;

  bool pool = true;
  HostPool pool_host = HostPool::automatic;
  FreeMode free = FreeMode::sync;
  pool::Policy policy;
  std::optional<Limit> limit;
  Limit max_waste{.percent = 6.25};  ///< A percentage is of the limit, where that is less than the device.
  Fill fill = Fill::off;

  OomMode oom = OomMode::reclaim;
  std::optional<Limit> gpu_size;

  GuardMode guard = GuardMode::off;
  Limit guard_budget{.percent = 5};
  Bytes guard_align = 512;

  std::vector<int> devices;
  StrayMode stray = StrayMode::warn;
  Time grace = std::chrono::seconds(60);
  std::string suppress;

  StackMode stacks = StackMode::sampled;
  std::string trace;
  Bytes trace_limit = GiB;
  DumpOn dump;
  int signal = 0;

  bool guards() const { return guard != GuardMode::off; }
  bool spills() const { return oom == OomMode::spill; }

  /// What a GPU that has `total` is said to have.
  Bytes size_of_gpu(Bytes total) const { return gpu_size ? std::min(total, gpu_size->of(total)) : total; }

  pool::Policy device_policy() const {
    pool::Policy whole = policy;
    whole.defers_frees = free == FreeMode::fence;
    whole.unearned = whole.defers_frees ? 128 * MiB : 0;
    whole.pads_direct = guards();
    if (spills()) whole.largest_direct = pool::page;
    return whole;
  }

  pool::Policy pinned_policy() const {
    pool::Policy whole = policy;
    whole.unearned = pool_host == HostPool::on ? 2 * pool::page : 0;
    return whole;
  }

  /// Advice and attachment are an allocation's own, so a block is always a whole one.
  pool::Policy managed_policy() const {
    pool::Policy whole = policy;
    whole.release_waits = true;
    whole.max_split = 0;
    return whole;
  }

  /// Sets the bounds of a device with this much memory.
  void bound(pool::Account& account, Bytes total) const {
    if (limit) account.limit.bytes = limit->of(total);
    account.max_waste = max_waste.of(std::min(total, account.limit.bytes));
  }
};

using host::Surroundings;

/// Each bad value and unknown CORRAL_ name adds one sentence to `warnings`, and leaves the default as it is.
Settings read(const Surroundings& surroundings, std::vector<std::string>& warnings);

}  // namespace corral::settings
