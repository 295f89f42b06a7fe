#include "report/advice.hpp"

#include <fmt/format.h>

#include "report/text.hpp"

namespace corral::report {
namespace {

// Only blocks of whole pages count: the driver serves smaller ones from a cache of its own in a few microseconds.
Time estimate_saving(const PoolHealth& health) {
  const pool::Health& counts = health.counts;
  const double acquire = share(health.acquire_time.count(), counts.misses);
  const double release =
      std::min(share(health.release_time.count(), counts.evictions), acquire);  // It may have waited.
  return Time(static_cast<Time::rep>((acquire + release) * static_cast<double>(counts.large_hits)));
}

std::string advice_for(const Device& device, const Tuning& tuning, Time elapsed) {
  const PoolHealth& health = device.health;
  const pool::Statistics& stats = device.stats;
  if (health.verdict == "thrashing") {
    if (stats.num_alloc_retries > 0) return "The device is nearly full, so the pool cannot keep memory for reuse.";
    const bool limit_binds = tuning.fixed_idle_limit && health.idle_limit < stats.reserved_bytes.all.peak;
    return limit_binds ? "Raise CORRAL_MAX_IDLE, or leave it at auto."
                       : "Sizes vary too much to be reused: try CORRAL_ROUNDUP_DIVISIONS=4, or a larger "
                         "CORRAL_MAX_SPLIT.";
  }
  const Bytes requested = stats.requested_bytes.all.peak;
  if (stats.reserved_bytes.all.peak > requested + requested / 2 + 256 * MiB) {
    return stats.allocated_bytes.all.peak > requested + requested / 4
               ? "Much is lost to rounding: sizes just over a multiple of 2 MiB cost the most."
               : "Much is reserved beyond what is used: try CORRAL_RELEASE_ON_MISS=on, or a smaller CORRAL_CHUNK_SIZE.";
  }
  if (!tuning.fence && health.wait_time > std::max<Time>(elapsed / 10, std::chrono::milliseconds(100))) {
    return fmt::format("Frees waited {} for the GPU; CORRAL_FREE=fence would let the program run ahead.",
                       format_time(health.wait_time));
  }
  return "";
}

}  // namespace

void assess_health(Device& device, const Tuning& tuning, Time elapsed) {
  PoolHealth& health = device.health;
  const pool::Health& counts = health.counts;
  health.served_share = share(counts.hit_bytes, device.stats.requested_bytes.all.allocated);
  health.saved_time = estimate_saving(health);
  std::string served = fmt::format("it served {} of {} and {:.0f}% of the bytes without the driver", counts.hits,
                                   counted(counts.gets() + counts.forwarded, "allocation"), health.served_share * 100);
  if (health.saved_time >= std::chrono::microseconds(10)) {
    served += ", saving an estimated " + format_time(health.saved_time);
  }

  const auto conclude = [&](const char* verdict, std::string summary) {
    health.verdict = verdict;
    health.summary = std::move(summary);
  };
  constexpr std::uint64_t enough = 32;
  if (!tuning.pooling) {
    conclude("off", "The pool is off: every allocation went to the driver.");
  } else if (counts.gets() == 0) {
    conclude("unused", "The pool was not used: the program made no cudaMalloc call that it could serve.");
  } else if (counts.evictions >= enough && counts.unsatisfied_rate() > 0.2 &&
             share(counts.evictions, counts.misses) > 0.5) {
    conclude("thrashing", fmt::format("The pool is thrashing: it gave back {} and kept asking for more; {}.",
                                      counted(counts.evictions, "chunk"), served));
  } else if (counts.puts >= enough && share(counts.hits, counts.gets()) >= 0.8) {
    conclude("healthy", fmt::format("The pool is healthy: {}.", served));
  } else if (counts.puts * 10 < counts.gets() || (counts.puts < enough && elapsed > std::chrono::seconds(5))) {
    conclude("no-gain",
             "The program keeps what it allocates, as one that pools for itself does, so this pool gains it nothing.");
  } else {
    conclude("warming-up", fmt::format("The pool is warming up: {}.", served));
  }
  health.advice = tuning.pooling ? advice_for(device, tuning, elapsed) : "";
}

void assess(OutOfMemory& event, int device) {
  const Bytes needed = event.requested > event.device_total ? event.requested : round_up(event.requested, pool::page);
  const Bytes held = event.live + event.holes + event.idle;
  const Bytes unused = event.device_free + event.holes + event.idle;
  // Without NVML, a GiB of this process's own modules and stacks can look like someone else's.
  const Bytes others_floor = event.other_processes_measured ? 64 * MiB : GiB;

  std::string reason;
  if (event.limit && needed <= event.device_free && held + needed > *event.limit) {
    event.verdict = "limit";
    reason = fmt::format("that would pass CORRAL_LIMIT, {}", format_bytes(*event.limit));
  } else if (event.idle > 0 && needed <= event.device_free + event.idle) {
    event.verdict = "busy";
    reason = "idle chunks would make room, but cannot go back while a kernel runs on. CORRAL_MAX_IDLE=0 keeps none";
  } else if (event.holes > 0 && needed <= unused) {
    event.verdict = "fragmented";
    reason = "enough is unused, but it lies between live blocks. CORRAL_MAX_SPLIT=0 leaves no such holes";
  } else if (event.other_processes > others_floor && needed <= unused + event.other_processes) {
    event.verdict = "other-processes";
    reason = "it would fit, but for what other processes hold";
  } else {
    event.verdict = "full";
    reason = needed > event.device_total ? "that is more than the device has" : "the device is really full";
  }
  event.message = fmt::format("out of memory on GPU {}: {} asked for {}; {}.", device,
                              thread_label(event.tid, event.thread_name), format_bytes(event.requested), reason);
}

}  // namespace corral::report
