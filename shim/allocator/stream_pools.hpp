// The driver's own pools, which serve cudaMallocAsync. As they come, they give everything back at each wait. While a
// program churns one whose release threshold it has not set, corral sets that instead.
#pragma once

#include <map>

#include "pool/demand.hpp"
#include "report/report.hpp"
#include "shim/contexts/contexts.hpp"

namespace corral {

class StreamPools {
 public:
  StreamPools(const Contexts& contexts, const pool::Policy& policy) : contexts_(contexts), policy_(policy) {}

  /// The GPU whose own memory `pool` is known to hold, if it has a context.
  Device* device_of(CUmemoryPool pool) const;

  /// Whether a wait has followed the latest free, so that the driver may have to get the next allocation's pages anew.
  bool may_regrow() const { return waits_at_free_.load(std::memory_order_relaxed) < contexts_.waits.begun(); }

  /// `pool` is null for the current one of the thread's `device`. `took` is how long the driver did, if it
  /// `may_regrow`. Returns the pool, if it is followed.
  CUmemoryPool note_allocation(CUmemoryPool pool, const Device& device, Bytes size, std::optional<Time> took);
  void note_free(CUmemoryPool pool, Bytes size);

  /// Makes `driver_call`, in which the program sets the threshold. From then on the pool is left alone.
  CUresult leave_to_program(CUmemoryPool pool, const std::function<CUresult()>& driver_call);

  /// Makes `driver_call`, which asks for the threshold, and corrects its answer.
  CUresult ask_threshold(CUmemoryPool pool, cuuint64_t* value, const std::function<CUresult()>& driver_call);

  /// Before the driver destroys it.
  void forget(CUmemoryPool pool);

  /// For a timer, so that most calls read no clock: releases what is no longer worth keeping.
  void review(Device& device, const std::function<bool()>& has_room);

  /// Releases all that only corral's threshold keeps: on one device, or all if null.
  void release_idle(const Device* device);
  void release_idle(CUmemoryPool pool);

  report::Reuse reuse_on(const Device& device) const;

 private:
  struct Record {
    explicit Record(const pool::Policy& policy) : demand(policy.idle_time) {}

    pool::Demand demand;
    Device* device = nullptr;
    Bytes threshold = 0;  ///< As corral has set it.
    Bytes highest = 0;    ///< Since the pool was last trimmed.
    bool is_programs = false;
    bool crowded = false;
  };

  /// What allocations cost that followed a free and a wait, with nothing kept.
  struct Usage {
    report::Reuse reuse{"stream-ordered"};
    std::uint64_t regrowths = 0;
    Time regrowth_time{};
  };

  Bytes wanted_by(const Record& record) const { return record.demand.release_threshold(policy_.max_idle); }
  void set_threshold(CUmemoryPool pool, Record& record, Bytes threshold);
  void release(CUmemoryPool pool, Record& record, Bytes down_to);

  const Contexts& contexts_;
  const pool::Policy policy_;
  mutable Mutex<> lock_;  // Held through calls on a pool, so that corral never overwrites the program's threshold.
  std::map<CUmemoryPool, Record> records_;
  std::map<const Device*, Usage> usage_;
  std::atomic<std::uint64_t> waits_at_free_{UINT64_MAX};  // Until the next allocation.
};

}  // namespace corral
