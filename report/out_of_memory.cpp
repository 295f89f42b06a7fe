#include "report/out_of_memory.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "report/leaks.hpp"
#include "report/text.hpp"

namespace corral::report {
namespace {

struct Cause {
  const char* name;
  const char* verdict;
  std::string reason;
  std::string advice;
  Bytes bytes = 0;  ///< That it keeps from the request.
};

std::string advice_by_role(const OutOfMemory& event) {
  const Holdings& moment = event.moment;
  const RoleSums sums = sum_by_role(moment);
  const auto of = [&](Role role) { return sums[static_cast<std::size_t>(role)]; };
  const Bytes tensors = std::accumulate(sums.begin() + 1, sums.end(), Bytes{0});
  const Bytes model = of(Role::parameter) + of(Role::gradient) + of(Role::optimizer_state);
  if (tensors > moment.total_bytes / 4 && of(Role::activation) > tensors / 2) {
    return "If this pass needs no gradients, as in validation or inference, run it under torch.no_grad(). Otherwise "
           "use a smaller batch, or checkpointing.";
  }
  if (tensors > moment.total_bytes / 4 && model > (tensors + event.requested) / 10 * 9) {
    return "Nearly all of it is weights and their state, which a smaller batch does not lower. Look for earlier models "
           "that are still alive; or use a narrower type, or a smaller model.";
  }
  return "Keep less alive at once: a smaller batch, a narrower type, or freeing sooner.";
}

Cause live_data(const OutOfMemory& event) {
  const Ledger& ledger = event.ledger;
  if (!ledger.unseen.empty()) {
    return {"live-data", "full",
            fmt::format("the process has filled the device, and corral does not see how much of {}'s pool is in use",
                        ledger.unseen.front()),
            "Use less at a time, or have the framework release its unused memory first."};
  }
  const GroupSums sums = sum_by_group(ledger, Moment::end);
  if (sums[static_cast<std::size_t>(Group::driver)] > ledger.total_bytes / 2) {
    return {"live-data", "full", "most of the process's memory is the driver's, for contexts, code, streams or graphs",
            "Make fewer of whichever the ledger shows to be largest."};
  }
  return {"live-data", "full", "what the program has in use leaves too little", advice_by_role(event)};
}

bool is_pools_own(const OutOfMemory& event) { return event.call == allocator_of(event.library); }

/// A framework empties its cache only when its own allocator fails.
Cause starved(const OutOfMemory& event, const CacheAdvice& cache) {
  return {"starved", "full",
          fmt::format("{}'s cache holds {} unused, and gives that up only for its own tensors", cache.framework,
                      format_bytes(event.releasable)),
          fmt::format("Call {} just before that call.", cache.release), event.releasable};
}

Cause cache_in_pieces(const OutOfMemory& event, const CacheAdvice& cache) {
  const Bytes cached = bytes_of(event.ledger, EntryKind::framework_cache);
  const Bytes stuck = less(cached, event.releasable);
  const std::string release =
      is_pools_own(event) ? "" : fmt::format(", and call {} just before that call", cache.release);
  return {"framework-cache", "full",
          fmt::format("{}'s cache has {} unused, but in pieces that it can neither join nor release", cache.framework,
                      format_bytes(stuck)),
          cache.join.empty() ? "Look for streams, which each have a cache of their own."
                             : fmt::format("Set {}{}.", cache.join, release),
          stuck};
}

PoolAdvice advice_on(const std::string& pool, const Background& background) {
  const auto own = background.pools.find(pool);
  return own != background.pools.end() ? own->second : PoolAdvice{};
}

Cause pool_in_pieces(const std::string& pool, Bytes unused, const Background& background) {
  return {"framework-cache", "full",
          fmt::format("{}'s pool has {} unused, but found no piece for it", pool, format_bytes(unused)),
          std::string(advice_on(pool, background).join), unused};
}

/// Of the pools that tell of their blocks, the one with the most unused.
Cause unused_pool(const OutOfMemory& event, const Ledger& ledger, const Background& background) {
  LedgerEntry most;
  for (const LedgerEntry& entry : ledger.entries) {
    if (entry.kind == row_of(EntryKind::block_cache).key && entry.bytes > most.bytes) most = entry;
  }
  // One that asks for more has given back what it could.
  if (most.library == event.library) return pool_in_pieces(most.library, most.bytes, background);
  return {"framework-cache", "full", fmt::format("{}'s pool keeps {} unused", most.library, format_bytes(most.bytes)),
          std::string(advice_on(most.library, background).give_back), most.bytes};
}

Cause spike(const Background& past) {
  return {"spike", "full",
          fmt::format("the requests of {} have jumped to {}, from at most {}",
                      past.spike.place.empty() ? "one line" : past.spike.place, format_bytes(past.spike_request),
                      format_bytes(past.largest_before_spike)),
          "One input is far larger than those before it. Truncate, split or skip such inputs.", past.spike.bytes};
}

/// Where two explain the same bytes, the earlier is the better answer.
std::vector<Cause> causes_in_history(const OutOfMemory& event, const Background& past) {
  const auto from = [](const Blame& blame) { return blame.place.empty() ? "" : ", from " + blame.place; };
  return {
      {"garbage", "full",
       fmt::format("up to {} waits for Python's garbage collector{}", format_bytes(past.garbage.bytes),
                   from(past.garbage)),
       std::string(advice_on_garbage), past.garbage.bytes},
      {"leak", "full", fmt::format("a leak has taken {}{}", format_bytes(event.leaked), from(past.leak)),
       past.leak.advice, event.leaked},
      {"failed-attempt", "full",
       fmt::format("{} that an attempt allocated before it ran out is still held{}",
                   format_bytes(past.failed_attempt.bytes), from(past.failed_attempt)),
       "Let go of the failed attempt before the next. In Python, try again after the except block: inside it, the "
       "exception holds every frame that it came through.",
       past.failed_attempt.bytes},
      spike(past),
  };
}

/// Of a pool other than a framework's, which has refused a block for reasons of its own.
std::optional<Cause> refusing_pool(const OutOfMemory& event, const Background& background) {
  const auto own = [&](EntryKind kind) {
    const auto entry = std::find_if(event.ledger.entries.begin(), event.ledger.entries.end(), [&](const auto& each) {
      return each.kind == row_of(kind).key && each.library == event.library;
    });
    return entry != event.ledger.entries.end() ? entry->bytes : 0;
  };
  const Bytes unused = own(EntryKind::block_cache), size = unused + own(EntryKind::block);
  if (!is_pools_own(event) || size == 0) return std::nullopt;
  for (const Cause& cause : causes_in_history(event, background)) {
    if (cause.bytes >= std::max(less(event.requested, unused), size / 10)) return cause;
  }
  if (unused >= event.requested) return pool_in_pieces(event.library, unused, background);
  if (event.requested - unused + 64 * MiB > event.device_free) return std::nullopt;
  return Cause{"limit", "limit",
               fmt::format("{}'s pool is full at {}, though {} of the GPU is free", event.library, format_bytes(size),
                           format_bytes(event.device_free)),
               std::string(advice_on(event.library, background).take_more)};
}

/// What else could have made room, had it not been there.
std::vector<Cause> obstacles(const OutOfMemory& event, const Ledger& ledger, const Background& background) {
  const Bytes pooled = bytes_of(ledger, EntryKind::stream_ordered_cache);
  const Bytes for_graphs = bytes_of(ledger, EntryKind::graph_pool);
  const Bytes slack = bytes_of(ledger, EntryKind::page_slack) + background.small_holes;
  return {
      cache_in_pieces(event, background.cache),
      {"graph-pools", "full",
       fmt::format("the private pools of CUDA graphs keep {} that holds no tensor", format_bytes(for_graphs)),
       std::string(advice_on_graph_pools) + " A pool goes back only once its graphs are deleted.", for_graphs},
      unused_pool(event, ledger, background),
      {"fragmentation", "fragmented",
       fmt::format("{} lies unused in pages that small blocks keep", format_bytes(slack)),
       "Allocate the small blocks that last together, or as parts of one large block.", slack},
      {"framework-cache", "full", fmt::format("the pools of cudaMallocAsync keep {} unused", format_bytes(pooled)),
       "Synchronise and call cudaMemPoolTrimTo first, or lower the pool's release threshold. For what graphs have "
       "allocated, call cudaDeviceGraphMemTrim.",
       pooled},
      {"other-process", "other-processes",
       fmt::format("the host's page cache holds {} of this GPU's memory", format_bytes(event.page_cache)),
       "Drop it, as root: sync; echo 3 > /proc/sys/vm/drop_caches", event.page_cache},
      {"other-process", "other-processes",
       fmt::format("it would fit, but for the {} that other processes hold", format_bytes(event.other_processes)),
       "nvidia-smi lists them. Stop them, or choose another GPU with CUDA_VISIBLE_DEVICES.", event.other_processes},
  };
}

/// Where the driver does not say what it needed, it was more than is free.
Bytes needed_by(const OutOfMemory& event) {
  return event.requested == 0 ? event.device_free + pool::page
                              : round_up(std::min(event.requested, pool::largest_request), pool::page);
}

bool is_too_large(const OutOfMemory& event) {
  const Bytes context = std::min(bytes_of(event.ledger, EntryKind::context), GiB);
  return event.requested == 0 ? event.device_free > event.device_total / 2
                              : needed_by(event) + context > event.device_total;
}

Cause cause_of(const OutOfMemory& event, const Ledger& ledger, const Background& background) {
  const Bytes needed = needed_by(event);
  if (is_too_large(event)) {
    if (event.requested > 0 && background.spike_request == event.requested) return spike(background);
    return {"too-large", "full",
            event.requested == 0 ? "the driver needed most of the device for it" : "that is more than the device has",
            event.requested == 0 ? "Look for a kernel with very large local arrays, or a large cudaDeviceSetLimit."
                                 : "No free would help. Check how the size is worked out, or split the work."};
  }
  if (event.limit && needed <= event.device_free && event.live + event.holes + event.idle + needed > *event.limit) {
    return {"limit", "limit", fmt::format("that would pass CORRAL_LIMIT, {}", format_bytes(*event.limit)),
            "Raise CORRAL_LIMIT, or keep less alive at once."};
  }
  if (const std::optional<Cause> cause = refusing_pool(event, background)) return *cause;
  // Other processes may have freed some since the call.
  if (needed + 64 * MiB + event.other_processes / 16 <= event.device_free) {
    return {"limit", "limit", fmt::format("{} is free, so a limit refused it", format_bytes(event.device_free)),
            "Look for PyTorch's set_per_process_memory_fraction, a memory pool's maxSize, or a quota from MPS or a "
            "container."};
  }

  const Bytes lacking = less(needed, event.device_free);
  // Where the last request was small, almost anything would have made room for it. So a cause is blamed only if it also
  // holds a tenth of the device.
  const Bytes enough = std::max(lacking, event.device_total / 10);
  const std::vector<Cause> causes = obstacles(event, ledger, background);
  const Cause& largest = *std::max_element(
      causes.begin(), causes.end(), [](const Cause& one, const Cause& other) { return one.bytes < other.bytes; });
  for (const Cause& cause : causes_in_history(event, background)) {
    if (cause.bytes >= std::max({enough, largest.bytes, event.releasable})) return cause;
  }

  if (const Bytes holes = event.holes - background.small_holes; holes > 0 && holes + event.idle >= lacking) {
    return {"fragmentation", "fragmented", "enough is unused, but it lies between live blocks",
            "CORRAL_MAX_WASTE=0 leaves none."};
  }
  if (const Bytes guard = bytes_of(ledger, EntryKind::guard); guard >= lacking && guard > 0) {
    return {
        "guard", "full", fmt::format("it would fit, but for the {} that the guard holds", format_bytes(guard)),
        "Lower CORRAL_GUARD_BUDGET. Or a capture, or a kernel that does not end, keeps freed blocks from going back."};
  }
  // But a cache that one call would release is worth naming well before that.
  if (event.releasable >= std::max(lacking, event.device_total / 100)) return starved(event, background.cache);
  return largest.bytes >= enough ? largest : live_data(event);
}

std::string site_line(Bytes bytes, const std::string& what, StackId id, std::span<const Stack> stacks) {
  const auto stack = std::find_if(stacks.begin(), stacks.end(), [&](const Stack& one) { return one.id == id; });
  const std::string place = stack == stacks.end() ? "" : place_of(*stack);
  return fmt::format("\n    {:>9} {}{}{}", format_bytes(bytes), what, place.empty() ? "" : ", from ", place);
}

}  // namespace

void assess(OutOfMemory& event, int device, const Background& background) {
  Cause cause = cause_of(event, event.ledger, background);
  event.cause = cause.name;
  event.verdict = cause.verdict;
  event.advice = std::move(cause.advice);
  const Bytes lacking = std::max(less(event.requested, event.device_free), pool::page);
  const bool is_beyond_help = is_too_large(event) || event.cause == "limit";
  event.would_spill = !is_beyond_help && lacking <= background.could_spill ? lacking : 0;
  const std::string thread = thread_label(event.tid, event.thread_name);
  const bool names_library =
      !is_pools_own(event) && event.library != unknown_library && event.library != program_library;
  event.message = fmt::format(
      "out of memory on GPU {}: {} {}; {}.", device,
      names_library ? fmt::format("{}, on {},", event.library, thread) : thread,
      event.requested > 0 ? "asked for " + format_bytes(event.requested) : "called " + event.call, cause.reason);
}

std::string describe_memory(const OutOfMemory& event) {
  std::string text;
  if ((event.verdict == "fragmented" && event.holes > 0) || event.limit) {
    text += fmt::format("\n  In the pool: {} live, {} in holes between blocks, {} idle; the largest free block is {}.",
                        format_bytes(event.live), format_bytes(event.holes), format_bytes(event.idle),
                        format_bytes(event.largest_free_block));
  }
  const char* hedge = event.other_processes_measured ? "" : "an estimated ";
  text += fmt::format("\n  This process held {}{}: {}.", hedge, format_bytes(event.ledger.total_bytes),
                      describe_groups(event.ledger, Moment::end));
  if (event.ledger.spilled_bytes > 0)
    text += fmt::format(" Of that, {} lay on the host.", format_bytes(event.ledger.spilled_bytes));
  if (const std::string parts = roles_sentence(event.moment); !parts.empty()) text += "\n  " + parts;
  text += fmt::format("\n  Others held {}{}, and {} of {} was free.", hedge, format_bytes(event.other_processes),
                      format_bytes(event.device_free), format_bytes(event.device_total));
  if (event.size_is_set) text += " That size is CORRAL_GPU_SIZE.";
  if (event.would_spill > 0)
    text += "\n  With CORRAL_OOM=spill this call would have gone through, with some memory on the host.";
  return text;
}

std::string describe(const OutOfMemory& event, std::span<const Stack> stacks) {
  std::string text = printable(event.message) + describe_memory(event);
  for (const Site& site : event.sites) {
    text += site_line(site.bytes, "of " + printable(entry_kind_named(site.kind).label), site.stack, stacks);
  }
  return event.advice.empty() ? text : text + "\n  " + printable(event.advice);
}

}  // namespace corral::report
