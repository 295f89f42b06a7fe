// The report as plain data. docs/report.md explains each field, under the name that it has here.
#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "host/identity.hpp"
#include "host/memory.hpp"
#include "pool/history.hpp"
#include "pool/snapshot.hpp"
#include "pool/statistics.hpp"
#include "report/finding.hpp"
#include "report/ledger.hpp"

namespace corral::report {

inline constexpr int schema_version = 1;

using Process = host::Identity;
using HostMemory = host::Memory;

/// Who holds memory or events: one thread, at one call site.
struct Holder {
  int tid = 0;
  std::string thread_name;
  StackId stack = 0;
  std::uint64_t count = 0;
  Bytes bytes = 0;
};

/// What one place in the program has of one kind of memory, whichever threads asked.
struct Site {
  std::string kind;
  std::string library;
  StackId stack = 0;
  std::uint64_t count = 0;
  Bytes bytes = 0;
  std::uint64_t count_at_peak = 0;  ///< When that kind was at its highest.
  Bytes bytes_at_peak = 0;
};

/// What keeping one kind of memory has gained.
struct Reuse {
  std::string kind;
  std::uint64_t allocations = 0;
  std::uint64_t served = 0;  ///< From memory that corral had kept.
  Time saved_time{};
};

struct PoolHealth {
  pool::Health counts;
  Bytes idle_bytes = 0;
  Bytes idle_limit = 0;
  Bytes largest_free_block = 0;
  Time acquire_time{};
  Time release_time{};
  Time wait_time{};
  std::string verdict;
  std::string summary;
  double served_share = 0;
  Time saved_time{};
  Time fence_gain{};
  std::vector<Reuse> other_kinds;
  std::string advice;
};

/// How many blocks got which protection.
struct GuardCounts {
  std::uint64_t guarded = 0;
  std::uint64_t margins_only = 0;
  std::uint64_t unguarded = 0;
  std::uint64_t reused_early = 0;  ///< Of the guarded.
  Bytes budget = 0;
};

/// What lay on the host behind a GPU's addresses.
struct Spill {
  Time began{};
  Bytes peak_bytes = 0;
  Time time_on_host{};  ///< While anything did.
  Bytes moved_out_bytes = 0;
  Bytes moved_back_bytes = 0;
  Time moving_time{};
  Bytes needed_bytes = 0;  ///< The peak, caches apart.
};

struct OutOfMemory {
  Time time{};
  int tid = 0;
  std::string thread_name;
  Bytes requested = 0;
  Bytes live = 0;
  Bytes idle = 0;
  Bytes holes = 0;
  Bytes largest_free_block = 0;
  Bytes outside_pool = 0;
  Bytes other_processes = 0;
  bool other_processes_measured = false;
  Bytes device_free = 0;
  Bytes device_total = 0;
  std::optional<Bytes> limit;
  std::vector<Holder> holders;
  std::string verdict;
  std::string message;
  std::string call;
  std::string cause;
  std::string advice;
  std::optional<bool> recovered;
  Bytes leaked = 0;
  Ledger ledger;
  std::vector<Site> sites;
  std::string library;   ///< That made the call.
  Bytes releasable = 0;  ///< Of the framework's cache, where the call was not its allocator's.
  Bytes page_cache = 0;  ///< On an integrated GPU: the host's, which the driver counts as used.
  Holdings moment;
  bool size_is_set = false;  ///< By CORRAL_GPU_SIZE.
  Bytes would_spill = 0;     ///< What CORRAL_OOM=spill would have put on the host, to let the call through.
};

/// Allocations that the driver serves itself, or events.
struct Outside {
  std::string kind;
  std::uint64_t count = 0;
  Bytes bytes = 0;
  Bytes peak_bytes = 0;
};

struct Context {
  int id = 0;
  bool primary = false;
  bool chosen = false;
  std::string activity;
  int tid = 0;
  Time created{};
  std::optional<Time> destroyed;
  int count = 1;  ///< Above 1, this stands for that many contexts, one after another, and the times are the latest's.
};

struct Device {
  int ordinal = 0;
  std::string uuid;
  std::string pci_id;
  std::string name;
  Bytes total_bytes = 0;
  std::vector<Context> contexts;
  pool::Statistics stats;
  std::optional<pool::Statistics> pinned_stats;
  PoolHealth health;
  std::vector<Outside> outside_pool;
  std::vector<Holder> holders;
  std::vector<Holder> peak_holders;
  std::vector<OutOfMemory> out_of_memory;
  std::vector<pool::Timeline::Point> timeline;
  std::vector<pool::Event> recent_calls;
  std::vector<pool::ChunkView> chunks;
  Ledger ledger;
  std::vector<Site> sites;
  std::optional<GuardCounts> guard;
  Holdings peak;  ///< When the memory in use, caches apart, was highest.
  Holdings end;
  History history;
  std::optional<Highs> highs;
  std::vector<pool::ChunkView> segments;  ///< Of the pools that tell of their blocks.
  std::optional<Spill> spill;
};

struct CallCount {
  int device = 0;
  std::string call;
  bool chosen = false;
  std::uint64_t count = 0;
  Bytes bytes = 0;
};

struct Thread {
  int tid = 0;
  std::string name;
  bool main = false;
  bool exited = false;
  std::uint64_t count = 1;  ///< Above 1, this stands for that many threads which ended and were alike.
  std::vector<CallCount> calls;
};

struct Phase {
  Time time{};
  std::string name;
  std::optional<Bytes> peak_bytes;  ///< In use, on the GPU that had the most.
};

struct Stack {
  StackId id = 0;
  std::vector<Frame> frames;
  std::vector<Frame> python_frames;
};

/// What was left out to keep the report small.
struct Omitted {
  std::uint64_t chunks = 0;
  std::uint64_t blocks = 0;
  std::uint64_t holders = 0;
  std::uint64_t threads = 0;
  std::uint64_t findings = 0;
  std::uint64_t stacks = 0;
  std::uint64_t phases = 0;
};

using Config = std::vector<std::pair<std::string, std::string>>;

struct Report {
  int schema_version = report::schema_version;
  bool complete = false;
  std::string corral_version;
  bool outdated = false;  ///< A later report could not be saved.
  Process process;
  Config config;
  std::vector<Finding> findings;
  std::vector<Device> devices;
  std::vector<Thread> threads;
  HostMemory host_memory;
  std::vector<Phase> phases;
  bool stacks_sampled = true;
  std::vector<Stack> stacks;
  Omitted omitted;
};

}  // namespace corral::report
