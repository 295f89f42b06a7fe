// Copying a device's records into the report's form.
#include <algorithm>

#include "host/startup.hpp"
#include "report/advice.hpp"
#include "shim/reporting/reporter.hpp"

namespace corral {
namespace {

void add_context(const Context& context, report::Device& copy) {
  const report::ContextFacts facts = context.facts();
  copy.contexts.push_back({facts.id, facts.primary, facts.chosen, std::string(name_of(facts.activity)), facts.maker.tid,
                           facts.maker.time, facts.destroyed, context.life()});
  ContextHeaps::of(context).device().describe(copy);
  copy.health.wait_time += context.waiter.times.waited();
  copy.health.fence_gain += context.waiter.times.to_gain();
}

/// Of pinned or managed memory, whose cost goes by the byte.
report::Reuse reuse_of(Device& device, Kind kind, const std::vector<Context*>& contexts) {
  const bool has_worked = std::any_of(contexts.begin(), contexts.end(), [](const Context* context) {
    return context->facts().activity == report::Activity::work;
  });
  // What the GPU's first touch of a managed page costs is not seen, so it is priced as on an H100.
  double price = kind == Kind::managed && has_worked ? share(Time(std::chrono::microseconds(90)).count(), MiB) : 0;
  const pool::Statistics statistics = device.statistics(kind);
  for (const Context* context : contexts) {
    for (const auto& heap : ContextHeaps::of(*context).all) {
      if (heap->kind == kind && &heap->device == &device)
        price += share(heap->backing->acquire_time().count(), statistics.reserved_bytes.all.allocated);
    }
  }
  const pool::Account& account = device.account(kind);
  const std::lock_guard lock(account.lock);
  return {std::string(row_of(kind).resource.key), account.statistics.allocation.all.allocated, account.health.hits,
          Time(static_cast<Time::rep>(price * static_cast<double>(account.health.hit_bytes)))};
}

/// What can be had without a walk over the blocks.
report::Device survey_totals(const Records& with, Device& device) {
  report::Device copy{device.ordinal, device.uuid, device.pci_id, device.name, device.total_bytes};
  const pool::Account& account = device.account();
  std::unique_lock lock(account.lock);
  copy.stats = account.statistics;
  copy.health.counts = account.health;
  copy.timeline = account.timeline.points();
  copy.recent_calls = account.recent_calls.list();
  lock.unlock();
  const bool pools_pinned = with.settings.pool_host == settings::HostPool::on;
  if (const pool::Statistics pinned = device.statistics(Kind::pinned);
      pools_pinned || (with.settings.pool_host == settings::HostPool::automatic && pinned.allocation.all.allocated > 0))
    copy.pinned_stats = pinned;
  const std::vector<Context*> contexts = with.contexts.all();
  for (const Context* context : contexts) {
    if (&context->device == &device) add_context(*context, copy);
  }
  for (const report::Reuse& reuse : {reuse_of(device, Kind::pinned, contexts),
                                     reuse_of(device, Kind::managed, contexts), with.stream_pools.reuse_on(device)}) {
    if (reuse.served > 0) copy.health.other_kinds.push_back(reuse);
  }
  for (const KindRow& row : kinds) {
    if (row.kind == Kind::pinned && pools_pinned) continue;
    const pool::Statistics statistics = device.statistics(row.kind);
    const pool::Gauge& bytes = statistics.requested_bytes.all;
    if (!row.outside_pool || (statistics.allocation.all.current == 0 && bytes.peak == 0)) continue;
    std::vector<report::Outside>& all = copy.outside_pool;
    const auto same =
        std::find_if(all.begin(), all.end(), [&](const auto& one) { return one.kind == row.resource.key; });
    report::Outside& outside =
        same != all.end() ? *same : all.emplace_back(report::Outside{std::string(row.resource.key)});
    outside.count += statistics.allocation.all.current;
    outside.bytes += bytes.current;
    outside.peak_bytes = std::max({outside.peak_bytes, bytes.peak, outside.bytes});
  }
  return copy;
}

}  // namespace

void list_chunk(const pool::ChunkView& chunk, std::vector<pool::ChunkView>& list, std::size_t& room_for_blocks,
                report::Omitted& omitted) {
  if (chunk.blocks.size() <= room_for_blocks) {
    room_for_blocks -= list.emplace_back(chunk).blocks.size();
  } else {
    ++omitted.chunks;
    omitted.blocks += chunk.blocks.size();
  }
}

report::Device survey(const Records& with, Device& device, std::size_t& room_for_blocks, report::Omitted& omitted) {
  report::Device copy = survey_totals(with, device);
  std::map<std::pair<std::uint32_t, std::uint32_t>, report::Holder> holders;
  with.addresses.walk(device, [&](const pool::ChunkView& chunk) {
    for (const pool::BlockView& block : chunk.blocks) {
      if (block.state != pool::BlockState::live) continue;
      report::Holder& holder = holders[{block.tag.thread, block.tag.stack}];
      holder = {static_cast<int>(block.tag.thread), "", block.tag.stack, holder.count + 1,
                holder.bytes + block.requested};
    }
    list_chunk(chunk, copy.chunks, room_for_blocks, omitted);
  });
  for (auto& [site, holder] : holders) copy.holders.push_back(std::move(holder));
  copy.peak_holders = SiteSurvey::holders(device, report::Moment::peak);
  report::Tuning tuning{with.settings.pool && device.frees_by_stream, with.settings.device_policy(),
                        device.account().max_waste};
  for (const Context* context : with.contexts.all()) {
    if (&context->device == &device) tuning.pooling = ContextHeaps::of(*context).device().reuses();
  }
  for (const Heap& heap : with.addresses.heaps()) tuning.policy.shares = tuning.policy.shares && heap.blocks.shares();
  report::assess_health(copy, tuning, precise_now());
  return copy;
}

}  // namespace corral
