#include "cli/replay/replay.hpp"

#include <map>
#include <unordered_map>

#include "pool/pool.hpp"

namespace corral::cli {
namespace {

using Change = PoolStep::Change;

using pool::driver_size;

/// A pool and the driver under it. A free takes no time here, so no block is ever pending.
class ReplayedDevice final : pool::Upstream {
 public:
  ReplayedDevice(const settings::Settings& settings, PoolStep::Visit visit)
      : pool_(settings.policy, account_, *this), visit_(std::move(visit)) {
    settings.bound(account_, pool::largest_request);
  }

  /// 0 where the limit refuses it.
  Address allocate(const TracedCall& call) {
    const pool::Caller caller{.now = now_ = call.time};
    Address address = pool_.reuse(call.bytes, caller);
    if (address == 0) {
      const pool::Attempt attempt = pool_.grow(call.bytes, caller);
      if (attempt.error != 0) pool_.release_idle(now_);
      address = attempt.error != 0 ? pool_.retry(call.bytes, caller, attempt).address : attempt.address;
    }
    if (address == 0) pool_.note_refusal();
    if (address != 0) note(Change::block_allocated, address, call.bytes);
    return address;
  }

  void free(Address address, const TracedCall& call) {
    const pool::Caller caller{.now = now_ = call.time};
    note(Change::block_freed, address, call.bytes);
    const pool::Freeing freeing = pool_.begin_free(address);
    if (freeing.direct) release({{&address, 1}});
    if (pool_.finish_free(freeing, caller)) pool_.trim(now_);
  }

  void expire(Time now) {
    if (pool_.review(now_ = now)) pool_.trim(now);
  }

  void add_to(ReplayResult& result) const {
    result.peak_reserved += reserved_.peak;
    result.misses += account_.health.misses;
    result.evictions += account_.health.evictions;
    result.failures += account_.statistics.num_ooms;
  }

  void add_to(std::vector<pool::ChunkView>& chunks) const {
    pool_.walk([&](const pool::ChunkView& chunk) { chunks.push_back(chunk); });
  }

 private:
  pool::Grant acquire(Bytes size, bool /*direct*/, pool::Tag /*asker*/) override {
    // Addresses are used again, or a long trace would outgrow the 53 bits that viewers can hold.
    const Bytes span = round_up(size, pool::page);
    const auto spare = spare_ranges_.extract(span);
    if (!spare && next_address_ + span < next_address_) return {.error = pool::out_of_memory};
    const Address address = spare ? spare.mapped() : std::exchange(next_address_, next_address_ + span);
    chunk_sizes_.emplace(address, size);
    reserved_.rise(driver_size(size));
    note(Change::chunk_acquired, address, size);
    return {address};
  }

  void release(const pool::Release& idle) noexcept override {
    for (const Address address : idle.chunks) {
      const Bytes size = chunk_sizes_.extract(address).mapped();
      spare_ranges_.emplace(round_up(size, pool::page), address);
      reserved_.fall(driver_size(size));
      note(Change::chunk_released, address, size);
    }
  }

  Bytes room() override { return pool::largest_request; }

  void note(Change change, Address address, Bytes size) {
    if (visit_) visit_({change, now_, address, size});
  }

  pool::Account account_;
  pool::Pool pool_;
  const PoolStep::Visit visit_;
  Time now_{};
  pool::Gauge reserved_;
  Address next_address_ = TiB;
  std::unordered_map<Address, Bytes> chunk_sizes_;
  std::multimap<Bytes, Address> spare_ranges_;
};

/// Of all devices, or of `only` that one.
template <class Result>
Result replay_into(const Trace& trace, const settings::Settings& settings, Progress* progress,
                   std::optional<int> only = {}, const PoolStep::Visit& visit = {}) {
  constexpr Time expiry_interval = std::chrono::milliseconds(10);
  std::map<int, ReplayedDevice> devices;
  std::vector<Address> blocks(trace.slots);
  Time next_expiry{};
  for (std::size_t done = 0; const TracedCall& call : trace.calls) {
    if (progress != nullptr) progress->advance(++done, trace.calls.size());
    if (call.effect == Effect::none) continue;
    if (call.time >= next_expiry) {
      for (auto& [ordinal, device] : devices) device.expire(call.time);
      next_expiry = call.time + expiry_interval;
    }
    if (only && call.device != only) continue;
    ReplayedDevice& device = devices.try_emplace(call.device, settings, visit).first->second;
    if (call.effect == Effect::allocate) {
      blocks[call.slot] = device.allocate(call);
    } else if (blocks[call.slot] != 0) {
      device.free(blocks[call.slot], call);
    }
  }
  Result result;
  for (const auto& [ordinal, device] : devices) device.add_to(result);
  return result;
}

}  // namespace

Bytes driver_peak(const Trace& trace) {
  std::vector<pool::Gauge> devices(trace.devices);
  for (const TracedCall& call : trace.calls) {
    if (call.effect == Effect::allocate) devices[call.device].rise(driver_size(call.bytes));
    if (call.effect == Effect::free) devices[call.device].fall(driver_size(call.bytes));
  }
  Bytes peak = 0;
  for (const pool::Gauge& device : devices) peak += device.peak;
  return peak;
}

ReplayResult replay(const Trace& trace, const settings::Settings& settings, Progress* progress) {
  return replay_into<ReplayResult>(trace, settings, progress);
}

std::vector<pool::ChunkView> replay_device(const Trace& trace, int device, const PoolStep::Visit& visit) {
  Progress progress(visit ? "converting" : "placing the blocks");
  return replay_into<std::vector<pool::ChunkView>>(trace, {}, &progress, device, visit);
}

}  // namespace corral::cli
