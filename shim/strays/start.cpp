#include "shim/strays/start.hpp"

#include <unistd.h>

#include <cstdlib>

#include "report/start.hpp"

namespace corral {
namespace {

std::optional<std::string> visible_devices() {
  const char* value = std::getenv("CUDA_VISIBLE_DEVICES");
  return value != nullptr ? std::optional<std::string>(value) : std::nullopt;
}

/// A child that only exits runs its parent's destructors, whose calls fail to no one's harm.
bool is_exiting() {
  constexpr std::uintptr_t length_of_exit = 64;
  const RawStack stack = capture_stack(false);
  const auto exit_begins = reinterpret_cast<std::uintptr_t>(&std::exit);
  return std::any_of(stack.addresses().begin(), stack.addresses().end(),
                     [&](std::uintptr_t address) { return address - exit_begins < length_of_exit; });
}

}  // namespace

void StartWatch::note_started(Thread& thread) {
  if (first_ != nullptr) return;
  auto made = std::make_unique<First>(
      First{getpid(), thread.culprit("cuInit"), stacks_.enabled ? capture_stack() : RawStack{}});
  if (const First* none = nullptr; !first_.compare_exchange_strong(none, made.get())) return;
  const First* first = made.release();
  const std::lock_guard lock(mutex_);
  start_ = {first->culprit, visible_devices()};
}

void StartWatch::look_at_environment(std::optional<int> new_context_on) {
  const std::optional<std::string> visible = visible_devices();
  const std::lock_guard lock(mutex_);
  if (start_ && visible != start_->visible && !(start_->change && start_->change->before_context_on))
    start_->change = {visible, new_context_on};
}

bool StartWatch::note_not_initialised(Thread& thread, std::string_view driver_call) {
  const First* first = first_;
  if (first == nullptr || first->pid == getpid() || told_of_fork_ || is_exiting() || told_of_fork_.exchange(true))
    return false;
  report::Culprit start = first->culprit;
  start.stack = stacks_.keep(first->stack);
  start.started_by = 0;
  const std::string named = stacks_.readable(thread.culprit().stack).runtime_call;
  report::Finding finding = report::forked_after(start, first->pid, !named.empty() ? named : std::string(driver_call));
  const std::lock_guard lock(mutex_);
  forked_ = std::move(finding);
  return true;
}

std::vector<report::Finding> StartWatch::findings() const {
  const std::lock_guard lock(mutex_);
  const std::optional<report::Finding> finding = start_ ? report::judge_visible_devices(*start_) : forked_;
  return finding ? std::vector{*finding} : std::vector<report::Finding>();
}

}  // namespace corral
