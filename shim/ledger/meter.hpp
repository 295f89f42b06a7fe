// Holds one device's accounts to what nvidia-smi shows for the process, and finds an owner for the difference.
//
// cuMemGetInfo is cheap, and counts every process. So it only tells that memory moved during a call. NVML, which is
// slower and knows this process's own figure, then says how much of that was ours.
#pragma once

#include "shim/driver/driver.hpp"
#include "shim/driver/nvml.hpp"
#include "shim/ledger/chronicle.hpp"

namespace corral {

/// Memory that the driver took for itself, in one call.
struct Charge {
  int context = 0;
  report::EntryKind kind{};
  report::StackId stack = 0;
  auto operator<=>(const Charge&) const = default;  // NOLINT(modernize-use-nullptr): it sees a 0 in here.
};

class Meter {
 public:
  Meter(const Driver& driver, Attribution& attribution, Accounts& accounts, const pool::Progress& progress,
        CUdevice device, const std::string& uuid, bool is_integrated);

  /// Lasts from before the driver allocates or frees until the accounts have that too. No reading counts meanwhile.
  class Change {
   public:
    explicit Change(Meter& meter) : meter_(meter) { ++meter_.changes_begun_; }
    ~Change() { ++meter_.changes_ended_; }
    Change(const Change&) = delete;
    Change& operator=(const Change&) = delete;

   private:
    Meter& meter_;
  };
  bool is_changing() const;

  /// Lasts through a call in which the driver may take memory for itself, so that no reading leaves that unexplained.
  class Watch {
   public:
    /// A `rationed` call is one that a program may make in a loop. Once such calls have had their share of the time,
    /// they are not measured, and the next reading's growth is theirs.
    Watch(Meter& meter, bool rationed);
    ~Watch();
    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;

    /// After the call: whether there is anything to `charge`. Requires a current context on the device.
    bool moved();
    void charge(const Charge& to);

   private:
    Meter& meter_;
    const bool rationed_;
    std::optional<std::int64_t> before_, after_;
    Time spent_{};
  };

  /// The same for a call that may make a context. NVML is opened meanwhile.
  class Making {
   public:
    explicit Making(Meter& meter);
    ~Making();
    Making(const Making&) = delete;
    Making& operator=(const Making&) = delete;

   private:
    Meter& meter_;
  };

  /// Books an estimate of what a new context costs. It must come before any thread can allocate there.
  void expect_context(int context, report::StackId stack);
  /// Corrects that. Returns the cost, if it could be measured.
  std::optional<Bytes> charge_context(int context, report::StackId stack);
  void forget_context(int context);

  void add_pool(CUmemoryPool pool);
  bool has_pool(CUmemoryPool pool) const;
  /// Before the driver destroys it.
  void remove_pool(CUmemoryPool pool);
  /// Has each give back all that is unused. Requires relaxed capture mode.
  void trim_pools();

  /// After `kind` has grown by `size`, to `live` bytes: the total may be at a new high.
  void note_growth(Kind kind, Bytes size, Bytes live = 0) {
    if (live >= thresholds_[index_of(kind)].load(std::memory_order_relaxed)) note_level(kind, size, live);
  }
  /// After any allocation on the device: the memory in use may be at a new peak, of its phase or of the run.
  void note_use() {
    if (const Bytes bytes = in_use(); bytes > bar_.load(std::memory_order_relaxed)) note_more_in_use(bytes);
  }
  /// Caches apart.
  Bytes in_use() const {
    Bytes bytes = 0;
#pragma GCC unroll 8
    for (const std::atomic<Bytes>& part : in_use_) bytes += part.load(std::memory_order_relaxed);
    return bytes;
  }
  /// The most that has been in use since the last call.
  Bytes take_recent_peak();
  /// What the process has of the GPU itself, as far as is known without a reading.
  Bytes on_device();

  /// The most that has been in use since the phase began.
  Bytes phase_peak() const { return phase_peak_; }
  /// Returns that of the one before.
  Bytes begin_phase();

  /// Makes `change`, after which memory that was taken to be in use is known to be a pool's own. The peak had counted
  /// `at_peak` bytes of it.
  void reclassify(const std::function<void()>& change, Bytes at_peak);
  /// A pool has told of its first block here. If it `is_hidden`, its memory cannot be told from other allocations.
  void hear_from(Library pool, bool is_hidden = false);

  /// Whether readings ask the driver's pools what they hold. Until then, a stream-ordered allocation is a Change.
  bool asks_pools() const { return thresholds_[index_of(Kind::stream_ordered)].load(std::memory_order_relaxed) > 0; }
  /// Before a graph is instantiated: its nodes may allocate, with no call that a hook sees.
  void expect_graphs() { uses_graphs_ = true; }
  void reset_peaks();

  /// Asks NVML if `afresh`, and if it has not stopped.
  report::Ledger read(bool afresh = true);
  /// Takes a last reading. The driver and NVML cannot be used once their destructors have run.
  void stop();

  report::Holdings holdings(report::Moment moment);
  /// Whether the peak is one from before a pool took its memory. Its blocks are not known.
  bool has_former_peak() const;

  /// Adds to the history, if that is due. Returns when it is next.
  Time keep_history();
  report::History history();

  Roles roles;
  Unsampled unsampled;

  /// What the accounts count as the device's, and lies on the host. It moves only during a Change.
  std::atomic<Bytes> spilled{0};

 private:
  struct Reading {
    std::int64_t gap;  ///< NVML's figure, less what the accounts know.
    bool alone;
  };

  /// The kinds on the device that have sizes, pools' blocks first. After their places come the unsampled blocks', and
  /// the driver's own with the unexplained.
  static constexpr std::array sized_kinds{Kind::inner,    Kind::device, Kind::stream_ordered,
                                          Kind::physical, Kind::array,  Kind::graph_memory};

  void note_more_in_use(Bytes bytes);
  std::optional<Reading> take_reading();
  std::optional<std::int64_t> device_gap();
  void note_level(Kind grown, Bytes size = 0, Bytes live = 0);

  // These require the lock.
  Bytes known();
  Bytes known_on_device() {
    const Bytes all = known();
    return less(all, spilled.load());
  }
  void set_bar() { bar_.store(std::min({phase_peak_.load(), recent_peak_, peak_.in_use}), std::memory_order_relaxed); }
  void settle(const Reading& reading, const std::optional<Charge>& to, std::optional<std::int64_t> seen = {});
  void book(const Charge& to, std::int64_t growth);
  Bytes with_unexplained(Bytes explained) const;
  void charge_site(Kind kind, report::StackId stack, std::int64_t growth);
  void set_unexplained(std::int64_t bytes);
  std::int64_t keep_alive(std::int64_t growth);
  Reserves reserves() const { return Reserves::of(accounts_, driver_pools_, unexplained_, unsampled.sum()); }
  void note_highest(const Levels& levels);
  void note_most_of_each();
  void keep_former_peaks(Bytes size);
  void add_to_history();

  const Driver& driver_;
  Attribution& attribution_;
  Accounts& accounts_;
  const CUdevice device_;
  const std::string& uuid_;
  const bool is_integrated_;

  std::atomic<std::uint64_t> changes_begun_{0}, changes_ended_{0};
  std::atomic<int> watches_{0};
  std::atomic<Time::rep> rationed_time_{0};
  std::atomic<bool> stopped_{false};
  std::atomic<bool> uses_graphs_{false};
  std::array<std::atomic<Bytes>, kinds.size()> thresholds_{};
  alignas(64) std::array<std::atomic<Bytes>, sized_kinds.size() + 2> in_use_{};
  std::atomic<Bytes> bar_{0};  // The lowest of the phase's peak, the recent one and the run's.
  std::atomic<Bytes> phase_peak_{0};

  mutable Mutex<Rank::meter> lock_;  // The driver's pools are asked under it.
  std::vector<CUmemoryPool> pools_;
  bool uses_streams_ = false, knows_default_pool_ = false;
  DriverPools driver_pools_;
  nvml::OwnRow own_row_;
  std::map<Charge, Bytes> charges_;
  Bytes charged_ = 0;
  std::optional<Charge> suspect_;  // A call that could not be measured.
  std::int64_t unexplained_ = 0;
  bool measured_ = false;
  std::optional<Bytes> other_processes_;
  Bytes recent_peak_ = SIZE_MAX;  // Until it is first taken.

  struct Peak {
    Bytes in_use = 0;
    Time time{};
    Reserves reserves;
  } peak_;

  /// What stood before a large allocation, which may yet prove to be a pool's own memory.
  struct Former {
    Bytes in_use = 0, in_phase = 0;
    report::Holdings holdings;
  } former_;

  struct Highest {  // Of the total, caches and all.
    Levels levels;
    std::int64_t unexplained = 0;
    Bytes total = 0;
    Time time{};
  } highest_;
  Levels most_of_each_;

  Chronicle chronicle_;
  pool::Range totals_;  // Since its latest entry.
};

}  // namespace corral
