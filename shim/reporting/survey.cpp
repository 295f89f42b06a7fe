// Copying a device's records into the report's form.
#include <algorithm>

#include "host/startup.hpp"
#include "report/advice.hpp"
#include "shim/reporting/reporter.hpp"

namespace corral {
namespace {

void add_context(const Context& context, report::Device& copy) {
  const report::ContextFacts facts = context.facts();
  copy.contexts.push_back({facts.id, facts.primary, facts.chosen,
                           std::string(report::activity_names[static_cast<std::size_t>(facts.activity)]),
                           facts.maker.tid, facts.maker.time, facts.destroyed});
  const ContextPool& memory = ContextPools::of(context).device;
  const pool::Pool::Slack slack = memory.blocks.slack();
  report::PoolHealth& health = copy.health;
  health.idle_bytes += slack.idle;
  health.idle_limit += slack.idle_limit;
  health.largest_free_block = std::max(health.largest_free_block, slack.largest_free_block);
  health.acquire_time += memory.backing->acquire_time();
  health.release_time += memory.backing->release_time();
  if (memory.guard != nullptr) memory.guard->add_counts(copy.guard ? *copy.guard : copy.guard.emplace());
  health.wait_time += context.waiter.time_waited();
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
  if (with_.settings.pool_host) copy.pinned_stats = device.statistics(Kind::pooled_pinned);
  for (const Context* context : with_.contexts.all()) {
    if (&context->device == &device) add_context(*context, copy);
  }
  for (const KindRow& row : kinds) {
    const pool::Statistics statistics = device.statistics(row.kind);
    const report::Outside outside{std::string(row.resource.key), statistics.allocation.all.current,
                                  statistics.requested_bytes.all.current, statistics.requested_bytes.all.peak};
    if (row.outside_pool && (outside.count > 0 || outside.peak_bytes > 0)) copy.outside_pool.push_back(outside);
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
  const report::Tuning tuning{with_.pooling && device.frees_by_stream, with_.settings.policy_for(false),
                              device.account().max_waste};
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
