#include "shim/guard/quarantine.hpp"

#include "base/wait_until.hpp"

namespace corral {
namespace {

using Turn = std::unique_ptr<std::atomic<bool>, decltype([](std::atomic<bool>* busy) { *busy = false; })>;

/// Null if another has it.
Turn take_turn(std::atomic<bool>& busy) { return Turn(busy.exchange(true) ? nullptr : &busy); }

}  // namespace

void Quarantine::add(const GuardedBlock& block, bool is_unused) {
  const std::lock_guard lock(mutex_);
  is_unused ? unused_.push_back(block) : unfenced_.push_back(block);
  unused_count_ += is_unused ? 1 : 0;
  bytes_ += block.high - block.low;
}

void Quarantine::advance() {
  const Turn turn = bytes_ > 0 ? take_turn(busy_) : nullptr;
  if (!turn) return;
  if (!inspected_.empty() && pattern_.has_finished()) conclude_inspection();

  const bool has_passed = has_passed_fence();
  std::unique_lock lock(mutex_);
  if (has_passed) {
    unused_.insert(unused_.end(), fenced_.begin(), fenced_.end());
    unused_count_ += fenced_.size();
    fenced_.clear();
    fenced_.swap(unfenced_);
  }
  const auto count =
      static_cast<std::ptrdiff_t>(inspected_.empty() ? std::min(unused_.size(), Pattern::most_blocks) : 0);
  inspected_.insert(inspected_.end(), unused_.begin(), unused_.begin() + count);
  unused_.erase(unused_.begin(), unused_.begin() + count);
  lock.unlock();

  if (has_passed && !fenced_.empty() && !set_fence()) {
    lock.lock();
    unfenced_.insert(unfenced_.end(), fenced_.begin(), fenced_.end());
    fenced_.clear();
    lock.unlock();
  }
  if (count > 0) pattern_.begin_inspection(inspected_);
}

// While this has the turn, no block can leave, so all that are listed stay mapped.
void Quarantine::inspect_live(const std::function<std::vector<GuardedBlock>()>& list, Time patience) {
  Turn turn;
  const auto finish_inspection = [&] {
    if (!wait_until([&] { return pattern_.has_finished(); }, patience)) return false;
    conclude_inspection();
    return true;
  };
  if (!wait_until([&] { return (turn = take_turn(busy_)) != nullptr; }, patience)) return;
  if (set_fence()) wait_until([&] { return has_passed_fence(); }, patience);
  if (!inspected_.empty() && !finish_inspection()) return;
  std::vector<GuardedBlock> live = list();
  std::unique_lock lock(mutex_);
  live.insert(live.end(), unfenced_.begin(), unfenced_.end());
  live.insert(live.end(), unused_.begin(), unused_.end());
  lock.unlock();
  live.insert(live.end(), fenced_.begin(), fenced_.end());
  for (GuardedBlock& block : live) block.freed.reset();  // So that they are only looked at.
  std::erase_if(live, [](const GuardedBlock& block) { return block.protection == Protection::none; });
  while (!live.empty()) {
    const auto first = live.end() - static_cast<std::ptrdiff_t>(std::min(live.size(), Pattern::most_blocks));
    inspected_.assign(first, live.end());
    live.erase(first, live.end());
    pattern_.begin_inspection(inspected_);
    if (!finish_inspection()) return;
  }
}

// Any context may be copying from a block. One that has ended or faulted does no more.
bool Quarantine::set_fence() {
  std::erase_if(fence_, [](const Mark& mark) { return mark.context->gone(); });
  for (Context& context : contexts_.live()) {
    const auto known =
        std::find_if(fence_.begin(), fence_.end(), [&](const Mark& mark) { return mark.context == &context; });
    Mark& mark = known != fence_.end() ? *known : fence_.emplace_back(Mark{&context});
    CUresult result = CUDA_ERROR_NOT_SUPPORTED;
    context.unless_ending([&] { result = context.waiter.set_mark(mark.event); });
    mark.pending = mark.pending || result == CUDA_SUCCESS;
    if (result != CUDA_SUCCESS && !is_sticky(result) && !context.failed()) return false;
  }
  return true;
}

bool Quarantine::has_passed_fence() {
  for (Mark& mark : fence_) {
    if (!mark.pending || mark.context->gone()) continue;
    CUresult result = CUDA_ERROR_NOT_READY;
    mark.context->unless_ending([&] { result = mark.context->waiter.query_mark(mark.event); });
    if (result != CUDA_SUCCESS && !is_sticky(result)) return false;
    mark.pending = false;
  }
  return true;
}

void Quarantine::conclude_inspection() {
  const std::vector<GuardedBlock> blocks = std::exchange(inspected_, {});
  for (std::size_t index = 0; index < blocks.size(); ++index) {
    const GuardedBlock& block = blocks[index];
    verdict_(block, pattern_.is_spoilt(index) ? pattern_.find_change(block) : std::nullopt);
    if (!block.freed) continue;
    bytes_ -= block.high - block.low;
    --unused_count_;
  }
}

}  // namespace corral
