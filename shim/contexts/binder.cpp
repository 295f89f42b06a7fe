#include "shim/contexts/binder.hpp"

#include <algorithm>

#include "report/runtime_frames.hpp"
#include "shim/contexts/thread.hpp"

constinit thread_local bool corral_binding_in_progress = false;

namespace corral {
namespace {

/// What the runtime calls while it binds a thread, before the call that the program asked for.
bool is_preparation(std::string_view call) {
  constexpr std::array prefixes{"cuCtxGetCurrent",     "cuCtxGetDevice", "cuCtxGetApiVersion",         "cuCtxGetId",
                                "cuDeviceGet",         "cuLibrary",      "cuDevicePrimaryCtxRetain",   "cuModule",
                                "cuKernelGetFunction", "cuGet",          "cuDevicePrimaryCtxGetState", "cuDriver"};
  return std::any_of(prefixes.begin(), prefixes.end(), [&](const char* prefix) { return call.starts_with(prefix); });
}

}  // namespace

void Binder::move_to(Step step) {
  step_ = step;
  corral_binding_in_progress = step != Step::settled || repaired_in_this_call_;
}

void Binder::before(std::string_view driver_call) {
  if (step_ == Step::settled) {
    repaired_in_this_call_ = false;
    move_to(Step::settled);
  } else if (step_ == Step::found_unbound) {
    if (driver_call != "cuCtxSetCurrent") move_to(Step::settled);
  } else if (step_ == Step::naming) {
    if (!is_preparation(driver_call)) name_call(driver_call);
  } else if (driver_call == "cuCtxGetApiVersion" || driver_call == "cuDevicePrimaryCtxRetain") {
    default_ = candidate_;
    move_to(Step::naming);
    use_through(default_);
  } else {
    move_to(Step::settled);
    choose(candidate_);
  }
}

void Binder::note_unbound() {
  default_ = nullptr;
  repaired_to_.reset();
  use_ = nullptr;
  move_to(Step::found_unbound);
}

void Binder::note_device_asked() {
  if (std::exchange(asked_device_, true) || ever_chose() || !uses_.empty()) return;
  default_read_ = thread_.culprit("cudaGetDevice");
  contexts_.default_reads.add(*default_read_);
}

void Binder::note_set(CUcontext handle) {
  // Frameworks set the same device over and over.
  if (use_ != nullptr && handle == chosen_ && use_->handle == handle && default_ == nullptr) return;
  if (step_ == Step::found_unbound) {
    candidate_ = handle;
    move_to(handle != nullptr ? Step::set : Step::settled);
  } else if (handle == nullptr) {
    note_pop();
  } else {
    choose(handle);
  }
}

void Binder::choose(CUcontext handle) {
  chosen_ = handle;
  const bool was_default = pushes_ == 0 && std::exchange(default_, nullptr) != nullptr;
  const bool is_first = !ever_chose();
  if (is_first || was_default) {
    ever_chose_ = true;
    const std::lock_guard lock(mutex_);
    for (Binding& binding : bindings_)
      binding.facts.chose_later |= pushes_ == 0 && !binding.facts.selects_a_read_default;
  }
  use_through(handle);
}

// A push is for a while, so it does not end a default binding; but the context pushed has been asked for.
void Binder::note_push(CUcontext handle, bool created) {
  if (created) {
    choose(handle);
  } else {
    use_through(handle);
  }
  ++pushes_;
}

void Binder::note_pop() {
  if (pushes_ == 0) default_ = nullptr;
  pushes_ = std::max(pushes_ - 1, 0);
  use_ = nullptr;
}

Context* Binder::note_made(CUcontext handle, CUdevice device, bool primary, const std::optional<std::string>& call) {
  if (contexts_.find(handle) != nullptr) return nullptr;
  // The runtime sets a primary context's handle first, and makes the context afterwards.
  const bool by_default = handle == default_;
  Context* context =
      contexts_.add(handle, device, primary, thread_.culprit(primary && handle == chosen_ ? "cudaSetDevice" : call));
  if (by_default) made_ = context;
  if (by_default || handle == chosen_) use_through(handle);
  if (context != nullptr && !by_default) contexts_.listener.facts_changed();
  return context;
}

void Binder::note_repair(CUcontext handle, int device) {
  default_ = handle;
  repaired_to_ = device;
  repaired_in_this_call_ = true;
  move_to(Step::naming);
  use_through(handle);
}

void Binder::note_promise(int device) {
  if (!bindings_.empty()) return;
  Binding promise{{.culprit = thread_.culprit("cudaGetDevice"), .main_thread = thread_.is_main, .repaired_to = device}};
  const std::lock_guard lock(mutex_);
  bindings_.push_back(std::move(promise));
}

bool Binder::was_only_redirected_to(const Context* context) {
  const Use* use = current_use();
  return use != nullptr && &use->context == context && !use->chosen && repaired_to_ && context->chosen_by_program;
}

Use* Binder::current_use() {
  CUcontext handle = nullptr;
  contexts_.driver.get_current(&handle);
  if (use_ != nullptr && use_->handle == handle && use_->is_current()) [[likely]] {
    return use_;
  }
  return use_through(handle);
}

Use* Binder::proven_use() {
  Use* use = current_use();
  return use != nullptr ? use : use_of_unseen();
}

[[gnu::noinline]] Use* Binder::use_of_unseen() {
  const Driver& driver = contexts_.driver;
  CUcontext handle = nullptr;
  CUdevice device = 0;
  if (driver.get_current(&handle) != CUDA_SUCCESS || driver.current_device(&device) != CUDA_SUCCESS) return nullptr;
  unsigned flags = 0;
  int active = 0;
  driver.primary_state(device, &flags, &active);
  note_made(handle, device, active != 0 && contexts_.primary_of(device) == nullptr, {});
  return use_through(handle);
}

[[gnu::noinline]] Use* Binder::use_through(CUcontext handle) {
  use_ = nullptr;
  if (handle == nullptr) return nullptr;
  for (Use& use : uses_) {
    if (use.handle == handle && use.chosen == (handle != default_) && use.is_current()) return use_ = &use;
  }
  Context* context = contexts_.find(handle);
  if (CUdevice device = 0; context == nullptr && contexts_.driver.current_device(&device) == CUDA_SUCCESS) {
    context = contexts_.primary_of(device);
    if (context != nullptr && context->green_contexts == 0) context = nullptr;
  }
  if (context == nullptr) return nullptr;

  // A default other than device 0 is one that the program set, with cudaSetValidDevices.
  if (handle == default_ && !repaired_to_ && !(context->primary && context->device.ordinal == 0)) default_ = nullptr;
  for (Use& use : uses_) {
    if (&use.context != context || use.chosen != (handle != default_) || use.life == context->life()) continue;
    use.begin_again(handle);
    if (use.chosen) context->chosen_by_program = true;
    return use_ = &use;
  }
  const bool is_first = uses_.empty();
  if (is_first && default_read_) contexts_.default_reads.withdraw(thread_.tid);
  use_ = &add_use(*context, handle, handle != default_);
  if (use_->chosen) {
    note_choice(*use_, is_first);
    context->chosen_by_program = true;
  } else {
    note_default(*use_);
  }
  if ((use_->chosen || repaired_to_) &&
      !context->amend([](auto& facts) { return std::exchange(facts.chosen, true); })) {
    contexts_.listener.facts_changed();
  }
  return use_;
}

[[gnu::noinline]] Use& Binder::use_of(Context& context) {
  for (Use& use : uses_) {
    if (&use.context == &context) return use;
  }
  return add_use(context, nullptr, true);
}

Use& Binder::add_use(Context& context, CUcontext handle, bool chosen) {
  const std::lock_guard lock(mutex_);
  return uses_.emplace_front(context, handle, chosen);
}

void Binder::note_default(Use& use) {
  Binding binding{{.culprit = thread_.culprit(),
                   .context = use.context.id,
                   .main_thread = thread_.is_main,
                   .made_context = made_ == &use.context,
                   .asked_first = asked_device_,
                   .repaired_to = repaired_to_},
                  &use};
  move_to(Step::naming);
  const std::lock_guard lock(mutex_);
  // A record with no use says only that a repair answered cudaGetDevice. This binding takes its place.
  if (!bindings_.empty() && bindings_.front().use == nullptr) bindings_.pop_front();
  unnamed_ = &bindings_.emplace_back(std::move(binding));
}

/// A first choice of GPU 0 may only repeat what some thread read there by default, unless the thread goes on to
/// another.
void Binder::note_choice(const Use& use, bool is_first) {
  const bool is_default = use.context.primary && use.context.device.ordinal == 0;
  const std::optional<report::Culprit> read = !is_first || !is_default ? std::nullopt
                                              : default_read_          ? default_read_
                                                                       : contexts_.default_reads.latest();
  const std::lock_guard lock(mutex_);
  if (suspect_choice_ != nullptr && !is_default) suspect_choice_->facts.chose_later = true;
  if (read)
    suspect_choice_ = &bindings_.emplace_back(
        Binding{{.culprit = *read, .context = use.context.id, .selects_a_read_default = true}, &use});
}

void Binder::name_call(std::string_view driver_call) {
  move_to(Step::settled);
  Binding* binding = std::exchange(unnamed_, nullptr);
  Context* made = std::exchange(made_, nullptr);
  if (binding == nullptr) return;
  report::Culprit& culprit = binding->facts.culprit;
  const report::StackId stack = culprit.stack != 0 ? stacks_.compare(culprit.stack, capture_stack(false)) : 0;
  {
    const std::lock_guard lock(mutex_);
    culprit.stack = stack;
    culprit.is_unnamed = driver_call == "cuCtxSetCurrent";
    if (!culprit.is_unnamed) culprit.call = report::runtime_name(driver_call);
  }
  if (made != nullptr) made->amend([&](auto& facts) { facts.maker = culprit; });
  contexts_.listener.facts_changed(&binding->facts);
}

[[gnu::noinline]] void Binder::raise_activity(report::Activity activity) {
  Use* use = current_use();
  if (use == nullptr || use->activity >= activity) return;
  use->activity = activity;
  if (activity >= report::Activity::copies) use->context.in_use = true;
  const bool raised = use->context.amend(
      [&](auto& facts) { return std::exchange(facts.activity, std::max(facts.activity, activity)) < activity; });
  if (raised) contexts_.listener.facts_changed();
}

std::optional<Context*> Binder::meant_context() const {
  if (use_ == nullptr) return std::nullopt;
  return use_->chosen || repaired_to_ ? &use_->context : nullptr;
}

std::vector<report::DefaultBinding> Binder::bindings() const {
  const std::lock_guard lock(mutex_);
  std::vector<report::DefaultBinding> all;
  for (const Binding& binding : bindings_) {
    report::DefaultBinding& facts = all.emplace_back(binding.facts);
    facts.is_frameworks = is_frameworks_thread(facts.culprit.thread_name);
    if (binding.use == nullptr) continue;
    facts.activity = binding.use->activity;
    facts.allocated = binding.use->allocated();
  }
  return all;
}

}  // namespace corral
