#include "report/advice.hpp"

#include <fmt/format.h>

#include "report/access.hpp"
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

std::string advice_for(const Device& device, const Tuning& tuning, Time elapsed, bool thrashes) {
  const PoolHealth& health = device.health;
  const pool::Statistics& stats = device.stats;
  const pool::Policy& policy = tuning.policy;
  if (thrashes) {
    const Bytes peak = stats.reserved_bytes.all.peak;
    if (stats.num_alloc_retries > 0 || health.counts.crowded * 4 >= health.counts.misses ||
        peak > device.total_bytes / 10 * 9) {
      return "The device is nearly full, so the pool cannot keep memory for reuse.";
    }
    if (policy.max_idle && *policy.max_idle < peak) return "Raise CORRAL_MAX_IDLE, or leave it at auto.";
    if (stats.trappable_bytes.peak + std::min(policy.max_split, peak) > tuning.max_waste) {
      return "Sizes vary, and CORRAL_MAX_WASTE allows no more sharing: raise it, if the device has memory to spare.";
    }
    if (share(elapsed.count(), health.counts.misses) > static_cast<double>(policy.idle_time.count()) / 4) {
      return "Memory lies unused for longer than it is kept: raise CORRAL_IDLE_SECONDS.";
    }
    return fmt::format("Sizes vary too much to be reused: try {}a larger CORRAL_MAX_SPLIT.",
                       policy.roundup_divisions == 0 ? "CORRAL_ROUNDUP_DIVISIONS=4, or " : "");
  }
  const Bytes requested = stats.requested_bytes.all.peak;
  if (stats.reserved_bytes.all.peak > requested + requested / 2 + 256 * MiB) {
    return stats.allocated_bytes.all.peak > requested + requested / 4
               ? "Much is lost to rounding: sizes just over a multiple of 2 MiB cost the most."
               : "Much is reserved beyond what is used: try a lower CORRAL_MAX_WASTE.";
  }
  if (!policy.defers_frees && health.fence_gain > std::max<Time>(elapsed / 20, std::chrono::milliseconds(50))) {
    return fmt::format(
        "Frees waited {} for the GPU; CORRAL_FREE=fence would let the program run ahead, and save an estimated "
        "{}.",
        format_time(health.wait_time), format_time(health.fence_gain));
  }
  return "";
}

std::string describe(const Reuse& reuse) {
  const bool is_managed = reuse.kind == row_of(EntryKind::managed).key;
  const std::string saving =
      fmt::format(", saving {}an estimated {}{}", is_managed ? "up to " : "", format_time(reuse.saved_time),
                  is_managed ? " if kernels touch all of it first" : "");
  return fmt::format(" Memory was kept for {} of {}{}.", reuse.served,
                     counted(reuse.allocations, reuse.kind + " allocation"),
                     reuse.saved_time >= std::chrono::microseconds(10) ? saving : "");
}

std::uint64_t contexts_made(const Device& device) {
  std::uint64_t count = 0;
  for (const Context& context : device.contexts) count += context.count;
  return count;
}

std::string beyond_the_guard(const Device& device) {
  std::string text;
  for (const Outside& outside : device.outside_pool) {
    const EntryKindRow kind = entry_kind_named(outside.kind);
    if (kind.key == row_of(EntryKind::stream_ordered).key || kind.key == row_of(EntryKind::physical).key)
      text += fmt::format(" It did not cover up to {} from {}.", format_bytes(outside.peak_bytes), kind.label);
  }
  return text;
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
  const pool::Gauge& reserved = device.stats.reserved_bytes.all;
  const Bytes extra = less(reserved.peak, device.stats.allocated_bytes.all.peak);
  const std::string cost = fmt::format("Its peak was {} above the program's own.", format_bytes(extra));
  constexpr std::uint64_t enough = 32;
  bool thrashes = false;
  if (device.guard) return conclude("off", describe(*device.guard) + beyond_the_guard(device));
  if (!tuning.pooling) {
    conclude("off", "The pool is off: every allocation went to the driver.");
  } else if (counts.gets() == 0) {
    conclude("unused", health.other_kinds.empty()
                           ? "The pool was not used: the program made no cudaMalloc call that it could serve."
                           : "The program made no cudaMalloc call that the pool could serve.");
  } else if (counts.evictions >= enough && contexts_made(device) * 8 >= counts.misses &&
             counts.unsatisfied_rate() > 0.2) {
    conclude("no-gain", "The program keeps ending its contexts, and what the pool could reuse goes with each. " + cost);
  } else if (!tuning.policy.shares && counts.evictions >= enough && counts.unsatisfied_rate() > 0.2) {
    conclude("no-gain",
             "The program gives memory to other processes, so its blocks share no chunk, and an exported one is never "
             "reused. " +
                 cost);
  } else if (counts.evictions >= enough && counts.largest_yet * 4 >= counts.misses && counts.unsatisfied_rate() > 0.5) {
    conclude(
        "no-gain",
        "The program's sizes keep growing, so what it has freed seldom fits the next, whatever the settings. " + cost);
  } else if (counts.evictions >= enough && counts.unsatisfied_rate() > 0.2 && reserved.allocated >= 8 * reserved.peak) {
    thrashes = true;
    conclude("thrashing", fmt::format("The pool is thrashing: it gave back {} and kept asking for more; {}. {}",
                                      counted(counts.evictions, "chunk"), served, cost));
  } else if (counts.puts >= enough && share(counts.hits, counts.gets()) >= 0.8) {
    conclude("healthy", fmt::format("The pool is healthy: {}. {}", served, cost));
  } else if (counts.puts * 10 < counts.gets() ||
             ((counts.puts >= enough || elapsed > std::chrono::seconds(5)) && health.served_share < 0.1)) {
    conclude("no-gain",
             "The program seldom asks again for what it has freed, as with a cache of its own, so the pool gains it "
             "little. " +
                 cost);
  } else {
    conclude("warming-up", fmt::format("It is too soon to judge the pool: {}. {}", served, cost));
  }
  for (const Reuse& reuse : health.other_kinds) health.summary += describe(reuse);
  health.advice = tuning.pooling ? advice_for(device, tuning, elapsed, thrashes) : "";
}

}  // namespace corral::report
