#include "shim/reporting/evidence.hpp"

#include <algorithm>

#include "shim/reporting/blocks.hpp"

namespace corral {

Evidence::Evidence(const Records& with, const LeakSurvey& leaks, Device& on, const report::Culprit& culprit,
                   Library asker, Bytes size, std::span<const report::StackId> stacks)
    : device(on), stack_(culprit.stack), antecedents_(on, stacks) {
  report::Device heaps;
  for (const Context& context : with.contexts.live()) {
    if (&context.device == &device) ContextHeaps::of(context).device().describe(heaps);
  }
  pool::Statistics stats = device.statistics();
  // Nothing that anyone holds explains a request for more than the device has.
  const bool impossible = size > device.total_bytes;
  event_ = {.time = culprit.time,
            .tid = culprit.tid,
            .thread_name = culprit.thread_name,
            .requested = size,
            .live = stats.active_bytes.all.current,
            .idle = heaps.health.idle_bytes,
            .holes = stats.inactive_split_bytes.all.current,
            .largest_free_block = heaps.health.largest_free_block,
            .device_total = device.total_bytes,
            .call = culprit.call,
            .recovered = true,
            .ledger = device.meter.read(!impossible && !with.contexts.exiting),
            .library = std::string(row_of(asker).name)};
  if (with.settings.limit) event_.limit = device.account().limit.bytes;
  event_.outside_pool = less(event_.ledger.total_bytes, stats.reserved_bytes.all.current);
  measure_device(with);
  event_.size_is_set = device.is_shrunk();
  if (impossible) return;

  // A pool that cannot grow, as JAX's, refuses by itself.
  const bool takes_pages =
      culprit.call == row_of(Kind::device).resource.call || culprit.call == row_of(Kind::physical).resource.call;
  const bool is_pools_own = culprit.call == report::allocator_of(row_of(asker).name);
  const Bytes movable = stats.allocated_bytes.of(pool::SizeClass::large).current +
                        device.statistics(Kind::physical).requested_bytes.all.current;
  if (!with.settings.spills() && (!is_pools_own || row_of(asker).retries))
    background_.could_spill =
        std::min(MovablePages::host_can_take(device), takes_pages || is_pools_own ? SIZE_MAX : movable);

  const Blocks blocks(with, device);
  event_.moment = device.meter.holdings(report::Moment::end);
  event_.moment.largest_blocks = blocks.largest(report::Moment::end);
  background_.small_holes = stats.inactive_split_bytes.of(pool::SizeClass::small).current;
  for (std::size_t index = 0; index < library_count(); ++index) {
    const Library pool{static_cast<std::uint8_t>(index)};
    if (const auto advise = row_of(pool).advise_on_pool) background_.pools.emplace(row_of(pool).name, advise());
    if (row_of(pool).advise == nullptr || !device.attribution.hears_from(pool)) continue;
    background_.cache = row_of(pool).advise();
    event_.moment.releasable = blocks.releasable_by(pool);
    if (culprit.call != report::allocator_of(row_of(pool).name)) event_.releasable = *event_.moment.releasable;
  }
  suspects_ = leaks.suspects(device, event_.ledger, false);
  sites_ = SiteSurvey::all(device);
  event_.holders = SiteSurvey::holders(device, report::Moment::end);
}

void Evidence::measure_device(const Records& with) {
  const report::Ledger& ledger = event_.ledger;
  event_.other_processes_measured = ledger.measured;
  // A context that could not be made leaves no way to ask CUDA.
  const Context* current = with.contexts.find(with.contexts.driver.current());
  const Bytes not_ours = less(device.total_bytes, ledger.on_device());
  const bool can_ask = current != nullptr && &current->device == &device;
  if (const auto memory = can_ask ? device.memory(with.contexts.driver) : std::nullopt) {
    event_.device_free = memory->unused;
    event_.device_total = memory->total;
    event_.page_cache = memory->available - memory->unused;
  } else {
    event_.device_free = less(not_ours, ledger.other_processes.value_or(not_ours));
  }
  // NVML leaves out the processes of other containers; and CUDA counts a few MiB of each context that NVML does not.
  Bytes& others = event_.other_processes = less(not_ours, event_.device_free + event_.page_cache);
  if (others < ledger.other_processes.value_or(0) + 64 * MiB)
    others = std::min(others, ledger.other_processes.value_or(0));
}

bool Evidence::covers(Device& on, const report::Culprit& culprit, Library asker, Bytes size) const {
  const auto level = [](const report::Ledger& ledger) { return report::sum_by_group(ledger, report::Moment::end); };
  return &on == &device && culprit.stack == stack_ && culprit.call == event_.call &&
         row_of(asker).name == event_.library && culprit.time - event_.time < std::chrono::seconds(1) &&
         (size > device.total_bytes) == (event_.requested > device.total_bytes) &&
         level(device.meter.read(false)) == level(event_.ledger);
}

report::OutOfMemory Evidence::judge(const Records& with, SiteSurvey& sites, LeakSurvey& leaks, Bytes size,
                                    const Evidence* earlier) {
  constexpr std::size_t most_sites = 5;
  if (!std::exchange(is_judged_, true)) {
    const bool follows = earlier != nullptr && &earlier->device == &device && suspects_;
    antecedents_.blame(background_, size, follows ? &earlier->antecedents_ : nullptr, sites);
  }
  if (const auto suspects = std::exchange(suspects_, std::nullopt)) {
    background_.leak = leaks.leaks(*suspects).on_device;
    event_.leaked = background_.leak.bytes;
    for (const report::Holdings::Holder& holder : event_.moment.holders) with.stacks.pin(holder.stack);
    SiteSurvey::keep_largest(event_.holders, most_sites, with.threads.list());
    std::vector<report::Site>& largest = event_.sites = sites.largest(std::exchange(sites_, {}));
    std::erase_if(largest, [&](const report::Site& site) {
      const bool is_drivers = report::entry_kind_named(site.kind).group == report::Group::driver;
      return site.bytes <= event_.ledger.total_bytes / (is_drivers ? 4 : 100) || !report::is_in_total(site.kind);
    });
    std::stable_sort(largest.begin(), largest.end(),
                     [](const auto& one, const auto& other) { return one.bytes > other.bytes; });
    largest.resize(std::min(largest.size(), most_sites));
  }
  report::OutOfMemory event = event_;
  event.requested = size;
  report::assess(event, device.ordinal, background_);
  return event;
}

}  // namespace corral
