#include "shim/strays/repair.hpp"

namespace corral {
namespace {

struct Target {
  int device;
  Context* context;  ///< Null if the device's primary context has yet to be made.
};

std::optional<Target> repair_target(const Contexts& contexts, const std::vector<int>& intended) {
  if (contexts.exiting) return std::nullopt;
  std::vector<Context*> chosen;
  for (Context& context : contexts.live()) {
    const report::ContextFacts facts = context.facts();
    const bool is_default = facts.primary && facts.device == 0;
    if (intended.empty() && is_default && facts.activity == report::Activity::work) return std::nullopt;
    if (facts.chosen && (intended.empty() || facts.device == intended.front())) chosen.push_back(&context);
  }

  Context* context = chosen.size() == 1 ? chosen.front() : Thread::inherited_context();
  if (std::find(chosen.begin(), chosen.end(), context) == chosen.end()) context = nullptr;
  if (context == nullptr && intended.empty()) return std::nullopt;
  const int device = context != nullptr ? context->device.ordinal : intended.front();
  if (device == 0 && (context == nullptr || context->primary)) return std::nullopt;
  return Target{device, context != nullptr ? context : contexts.primary_of(device)};
}

}  // namespace

std::optional<int> repair_device(const Contexts& contexts, const std::vector<int>& intended) {
  const auto target = repair_target(contexts, intended);
  return target && target->device != 0 ? std::optional(target->device) : std::nullopt;
}

CUcontext repair_binding(Contexts& contexts, const std::vector<int>& intended, Thread& thread) {
  const auto target = repair_target(contexts, intended);
  if (!target) return nullptr;
  CUcontext handle = target->context != nullptr ? target->context->handle.load() : nullptr;
  if (handle == nullptr) {
    const auto making = contexts.prepare_for(target->device);
    if (contexts.driver.primary_retain(&handle, target->device) != CUDA_SUCCESS) return nullptr;
    contexts.add(handle, target->device, true, thread.culprit("CORRAL_STRAY=fix"));
  }
  if (contexts.driver.set_current(handle) != CUDA_SUCCESS) return nullptr;
  thread.binder.note_repair(handle, target->device);
  return handle;
}

}  // namespace corral
