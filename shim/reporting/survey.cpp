#include "shim/reporting/survey.hpp"

#include <algorithm>

#include "report/advice.hpp"
#include "shim/process.hpp"
#include "shim/startup.hpp"

namespace corral {
namespace {

void copy_accounts(const Process& process, const Device& device, report::Device& copy) {
  {
    const std::lock_guard lock(device.account.lock);
    copy.stats = device.account.statistics;
    copy.health.counts = device.account.health;
    copy.timeline = device.account.timeline.points();
    copy.recent_calls = device.account.recent_calls.list();
  }
  const std::lock_guard lock(device.pinned_account.lock);
  if (process.settings.pool_host) copy.pinned_stats = device.pinned_account.statistics;
}

void add_context(const Context& context, report::Device& copy) {
  const report::ContextFacts facts = context.facts();
  copy.contexts.push_back({facts.id, facts.primary, facts.chosen,
                           std::string(report::activity_names[static_cast<std::size_t>(facts.activity)]),
                           facts.maker.tid, facts.maker.time, facts.destroyed});
  const pool::Pool::Slack slack = context.memory.blocks.slack();
  report::PoolHealth& health = copy.health;
  health.idle_bytes += slack.idle;
  health.idle_limit += slack.idle_limit;
  health.largest_free_block = std::max(health.largest_free_block, slack.largest_free_block);
  health.acquire_time += context.memory.acquire_time();
  health.release_time += context.memory.release_time();
  health.wait_time += context.waiter.time_waited();
}

}  // namespace

report::Device survey_totals(Process& process, Device& device) {
  report::Device copy{device.ordinal, device.uuid, device.pci_id, device.name, device.total_bytes};
  copy_accounts(process, device, copy);
  for (const Context* context : process.contexts.all()) {
    if (&context->device == &device) add_context(*context, copy);
  }
  return copy;
}

report::Device survey(Process& process, Device& device, std::size_t& room_for_blocks, report::Omitted& omitted) {
  report::Device copy = survey_totals(process, device);
  std::map<std::pair<std::uint32_t, std::uint32_t>, report::Holder> holders;
  for (const Context* context : process.contexts.all()) {
    if (&context->device != &device) continue;
    context->memory.blocks.walk([&](const pool::ChunkView& chunk) {
      for (const pool::BlockView& block : chunk.blocks) {
        if (block.state != pool::BlockState::live) continue;
        report::Holder& holder = holders[{block.tag.thread, block.tag.stack}];
        holder.tid = static_cast<int>(block.tag.thread);
        holder.stack = block.tag.stack;
        ++holder.count;
        holder.bytes += block.requested;
      }
      if (chunk.blocks.size() <= room_for_blocks) {
        room_for_blocks -= copy.chunks.emplace_back(chunk).blocks.size();
      } else {
        ++omitted.chunks;
        omitted.blocks += chunk.blocks.size();
      }
    });
  }
  for (auto& [who, holder] : holders) copy.holders.push_back(std::move(holder));
  copy.peak_holders = device.peak_holders.list();
  copy.outside_pool = process.holdings.totals(device.ordinal);

  const settings::Settings& settings = process.settings;
  report::assess_health(copy,
                        {process.pooling && device.frees_by_stream, settings.free == settings::FreeMode::fence,
                         settings.policy, device.account.max_waste},
                        precise_now());
  return copy;
}

std::size_t keep_largest(std::vector<report::Holder>& holders, std::size_t most,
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
