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
  const ContextPool& memory = ContextPools::of(context).device;
  const pool::Pool::Slack slack = memory.blocks.slack();
  report::PoolHealth& health = copy.health;
  health.idle_bytes += slack.idle;
  health.idle_limit += slack.idle_limit;
  health.largest_free_block = std::max(health.largest_free_block, slack.largest_free_block);
  health.acquire_time += memory.backing->acquire_time();
  health.release_time += memory.backing->release_time();
  if (memory.guard != nullptr) memory.guard->add_counts(copy.guard ? *copy.guard : copy.guard.emplace());
  health.wait_time += context.waiter.times.waited();
  health.fence_gain += context.waiter.times.to_gain();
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
    ContextPools::of(*context).for_each([&](const ContextPool& pool) {
      if (pool.kind == kind && &pool.device == &device)
        price += share(pool.backing->acquire_time().count(), statistics.reserved_bytes.all.allocated);
    });
  }
  const pool::Account& account = device.account(kind);
  const std::lock_guard lock(account.lock);
  return {std::string(row_of(kind).resource.key), account.statistics.allocation.all.allocated, account.health.hits,
          Time(static_cast<Time::rep>(price * static_cast<double>(account.health.hit_bytes)))};
}

}  // namespace

report::Device Reporter::survey_totals(Device& device) {
  report::Device copy{device.ordinal, device.uuid, device.pci_id, device.name, device.total_bytes};
  const pool::Account& account = device.account();
  std::unique_lock lock(account.lock);
  copy.stats = account.statistics;
  copy.health.counts = account.health;
  copy.timeline = account.timeline.points();
  copy.recent_calls = account.recent_calls.list();
  lock.unlock();
  const bool pools_pinned = with_.settings.pool_host == settings::HostPool::on;
  if (const pool::Statistics pinned = device.statistics(Kind::pinned);
      pools_pinned ||
      (with_.settings.pool_host == settings::HostPool::automatic && pinned.allocation.all.allocated > 0))
    copy.pinned_stats = pinned;
  const std::vector<Context*> contexts = with_.contexts.all();
  for (const Context* context : contexts) {
    if (&context->device == &device) add_context(*context, copy);
  }
  for (const report::Reuse& reuse : {reuse_of(device, Kind::pinned, contexts),
                                     reuse_of(device, Kind::managed, contexts), with_.stream_pools.reuse_on(device)}) {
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

report::Device Reporter::survey(Device& device, std::size_t& room_for_blocks, report::Omitted& omitted) {
  report::Device copy = survey_totals(device);
  copy.holders = with_.ledger.holders(device, [&](const pool::ChunkView& chunk) {
    if (chunk.blocks.size() <= room_for_blocks) {
      room_for_blocks -= copy.chunks.emplace_back(chunk).blocks.size();
    } else {
      ++omitted.chunks;
      omitted.blocks += chunk.blocks.size();
    }
  });
  copy.peak_holders = SiteSurvey::holders(device, report::Moment::peak);
  report::Tuning tuning{with_.pooling && device.frees_by_stream, with_.settings.device_policy(),
                        device.account().max_waste};
  for (const Heap& heap : with_.addresses.heaps()) tuning.policy.shares = tuning.policy.shares && heap.blocks.shares();
  report::assess_health(copy, tuning, precise_now());
  return copy;
}

std::size_t Reporter::keep_largest(std::vector<report::Holder>& holders, std::size_t most,
                                   const std::vector<report::Thread>& threads) {
  std::stable_sort(holders.begin(), holders.end(), [](const auto& one, const auto& other) {
    return std::pair(one.bytes, one.count) > std::pair(other.bytes, other.count);
  });
  const std::size_t left_out = holders.size() - std::min(holders.size(), most);
  holders.resize(holders.size() - left_out);
  for (report::Holder& holder : holders) {
    for (const report::Thread& thread : threads) {
      if (thread.tid == holder.tid) holder.thread_name = thread.name;
    }
  }
  return left_out;
}

}  // namespace corral
