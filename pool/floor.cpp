#include "pool/floor.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <new>

namespace corral::pool {

void Floor::note(Step now) noexcept {
  if (now.level() < level()) {
    const std::uint64_t rounds_before = rounds();
    lower_to(now.count, now.bytes);
    longest_fall = std::max(longest_fall, rounds_before - rounds());
    if (rounds_before - rounds() >= longest_fall / 2) deep_trough = now;
    if (now.level() <= trough.level()) rises_ = 0;
    ++falls_;
    trough = now;
    return;
  }
  if (++rises_ > capacity / 2) falls_ = 0;
  if (!steps_.empty()) {
    Step& top = steps_.back();
    if (now.progress <= top.progress) {
      top.count = now.count;
      top.bytes = now.bytes;
      top.made = now.made;
      return;
    }
    now.round = top.round + 1;
    now.longest_gap = {now.progress - top.progress, now.made - top.made};
  }
  if (steps_.size() == capacity) thin_out();
  try {
    steps_.push_back(now);
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the next step stands for this one too.
  }
}

void Floor::lower_to(std::uint64_t count, Bytes bytes) noexcept {
  const std::uint64_t lower = bytes + count;
  while (steps_.size() > 1 && steps_[steps_.size() - 2].level() >= lower) steps_.pop_back();
  if (lower == 0) steps_.clear();
  if (level() <= lower) return;

  Step& top = steps_.back();
  if (const Step& below = steps_.size() > 1 ? *(&top - 1) : top; top.round > below.round + 1) {
    const std::uint64_t rounds = top.round - below.round;
    const auto kept = static_cast<std::uint64_t>(
        std::ceil(share(lower - below.level(), top.level() - below.level()) * static_cast<double>(rounds)));
    const auto between = [part = share(kept, rounds)]<class Number>(Number from, Number to) {
      return from + static_cast<Number>(static_cast<double>(to - from) * part);
    };
    top.progress = between(below.progress, top.progress);
    top.time = Time(between(below.time.count(), top.time.count()));
    top.made = between(below.made, top.made);
    top.round = below.round + kept;
  }
  top.count = count;
  top.bytes = bytes;
}

// The steps that bend the line least go, but no two neighbours. So corners stay, however old they are.
void Floor::thin_out() {
  const auto bend = [&](std::size_t index) {
    const Step &from = steps_[index - 1], &at = steps_[index], &to = steps_[index + 1];
    const auto area = [](std::uint64_t width, std::uint64_t height) {
      return static_cast<double>(width) * static_cast<double>(height);
    };
    return std::abs(area(at.progress - from.progress, to.level() - at.level()) -
                    area(to.progress - at.progress, at.level() - from.level()));
  };
  std::array<double, capacity> bends{};
  for (std::size_t index = 1; index + 1 < capacity; ++index) bends[index] = bend(index);
  std::array<double, capacity> sorted = bends;
  std::nth_element(sorted.begin(), sorted.begin() + capacity / 2, sorted.end());

  std::size_t kept = 1;
  for (std::size_t index = 1; index < capacity; ++index) {
    if (index + 2 < capacity && bends[index] <= sorted[capacity / 2]) {
      const Gap gap = steps_[index].longest_gap;
      steps_[++index].longest_gap.take_in(gap);
    }
    steps_[kept++] = steps_[index];
  }
  steps_.resize(kept);
}

}  // namespace corral::pool
