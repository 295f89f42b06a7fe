#include "report/intent.hpp"

#include <algorithm>

namespace corral::report {

Intent::Intent(const Facts& facts) : facts_(facts) {
  // What a stray worker does must not set the standard: it could make the chosen device look idle.
  for (const ContextFacts& context : facts.contexts) {
    if (!context.chosen || is_probe(context)) continue;
    anything_chosen_ = true;
    level_ = std::max(level_, context.activity);
  }
  for (const DefaultBinding& binding : facts.bindings) {
    if (binding.main_thread && !binding.repaired_to) level_ = std::max(level_, binding.activity);
  }

  for (const ContextFacts& context : facts.contexts) {
    if (context.chosen && !is_probe(context) && (counts_as_use(context.activity) || serves_others(context))) {
      own_contexts_.insert(context.id);
    }
  }
  for (const DefaultBinding& binding : facts.bindings) {
    if (adopts_default(binding)) own_contexts_.insert(binding.context);
  }
  for (const int id : own_contexts_) {
    OwnContexts& on_device = devices_[facts.contexts[id].device];
    ++(facts.contexts[id].primary ? on_device.primary : on_device.created);
  }
}

bool Intent::serves_others(const ContextFacts& context) {
  const bool is_connected = context.opened_handle || context.enabled_peers || context.has_peers;
  const bool is_reached = context.touched || (context.has_peers && !context.enabled_peers);
  return context.shared || (is_connected && context.activity >= Activity::copies) ||
         (is_reached && context.allocated > 0);
}

bool Intent::adopts_default(const DefaultBinding& binding) const {
  if (!binding.main_thread || binding.repaired_to) return false;
  return serves_others(facts_.contexts[binding.context]) ||
         (binding.activity != Activity::none && counts_as_use(binding.activity));
}

bool Intent::is_probe(const ContextFacts& context) const {
  if (!context.destroyed || !context.destroyed_by_maker || context.activity > Activity::allocations) return false;
  return *context.destroyed - context.maker.time < facts_.grace;
}

bool Intent::is_unintended(int device) const {
  const std::vector<int>& intended = facts_.intended_devices;
  return !intended.empty() && std::find(intended.begin(), intended.end(), device) == intended.end();
}

std::set<int> Intent::own_gpus_besides(const ContextFacts& context) const {
  std::set<int> devices;
  for (auto [device, own] : devices_) {
    // A device's primary context is the same one to the program before and after a reset.
    if (device == context.device && context.primary) own.primary = 0;
    if (device == context.device && !context.primary && works_in(context)) --own.created;
    if (own.primary + own.created > 0) devices.insert(device);
  }
  return devices;
}

}  // namespace corral::report
