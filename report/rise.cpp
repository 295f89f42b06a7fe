#include "report/rise.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

namespace corral::report {
namespace {

using Step = pool::Floor::Step;
using Steps = std::span<const Step>;

double real(std::uint64_t number) { return static_cast<double>(number); }

/// A figure of the floor at any progress, with straight lines between its steps.
double figure_at(Steps steps, double progress, auto figure) {
  const auto next =
      std::find_if(steps.begin(), steps.end(), [&](const Step& step) { return real(step.progress) >= progress; });
  if (next == steps.begin() || next == steps.end())
    return real(std::invoke(figure, next == steps.end() ? steps.back() : *next));
  const Step& before = *std::prev(next);
  return std::lerp(real(std::invoke(figure, before)), real(std::invoke(figure, *next)),
                   (progress - real(before.progress)) / real(next->progress - before.progress));
}

/// The part of its rise in that figure that a stretch has made by a `part` of its work.
double risen_by(Steps stretch, double part, auto figure) {
  const double from = real(std::invoke(figure, stretch.front())), to = real(std::invoke(figure, stretch.back()));
  const double progress = std::lerp(real(stretch.front().progress), real(stretch.back().progress), part);
  return (figure_at(stretch, progress, figure) - from) / (to - from);
}

pool::Floor::Gap longest_gap_in(Steps stretch) {
  pool::Floor::Gap longest;
  for (const Step& step : stretch.subspan(1)) longest.take_in(step.longest_gap);
  return longest;
}

/// It rises in every quarter. It may gather speed, but has not lost much.
bool is_even(Steps stretch) {
  const auto in = [&](auto figure, bool may_soar) {
    const double first = risen_by(stretch, 0.25, figure), half = risen_by(stretch, 0.5, figure),
                 third = risen_by(stretch, 0.75, figure);
    return half <= 0.625 && third <= 0.875 &&
           (may_soar || (half >= 0.25 && std::min({first, half - first, third - half}) >= 1.0 / 16));
  };
  const std::uint64_t work = stretch.back().progress - stretch.front().progress;
  // Inputs may come sorted by size, the largest first.
  const bool keeps_one_each_time = stretch.back().count >= stretch.front().count + 100 &&
                                   stretch.back().round >= stretch.front().round + 100 &&
                                   std::abs(risen_by(stretch, 0.5, &Step::round) - 0.5) <= 0.02;
  return longest_gap_in(stretch).progress <= work / 3 && in(&Step::round, false) &&
         (keeps_one_each_time || in(&Step::level, stretch.back().count <= stretch.front().count));
}

bool is_straight(Steps stretch) {
  const Step &first = stretch.front(), &last = stretch.back();
  return std::all_of(stretch.begin(), stretch.end(), [&](const Step& step) {
    return std::abs(share(step.level() - first.level(), last.level() - first.level()) -
                    share(step.progress - first.progress, last.progress - first.progress)) < 0.05;
  });
}

/// Any short stretch of a cache that levels off is even, but it is much slower than the stretch before it. Loading is
/// faster too, but takes little work.
bool has_slowed(Steps all, Steps stretch, const Rise& rise) {
  if (rise.rounds() >= 100 && risen_by(stretch, 0.5, &Step::round) <= 0.52) return false;
  const auto was_faster_within = [&](std::uint64_t work) {
    const std::uint64_t earlier = std::min(rise.first.progress - all.front().progress, work);
    const double before = real(rise.first.round) - figure_at(all, real(rise.first.progress - earlier), &Step::round);
    const double at_this_pace = real(rise.rounds()) * share(earlier, rise.work());
    return earlier >= rise.work() / 8 && before > 1.2 * at_this_pace + std::sqrt(at_this_pace);
  };
  return was_faster_within(rise.work()) || was_faster_within(2 * rise.work());
}

/// A site that frees much of what it makes drifts up and down by chance.
bool may_be_drift(Steps stretch, const Rise& rise) {
  const bool frees_much = rise.last.made - rise.first.made + 2 * rise.first.count > 2 * rise.last.count;
  if (!frees_much || (rise.last.count >= rise.first.count + 100 && is_straight(stretch))) return false;
  return rise.last.level() < rise.first.level() / 2 * 3 ||
         (rise.last.level() < rise.first.level() * 4 && !is_straight(stretch));
}

/// Whether it is more than a burst, as of a checkpoint at the end.
bool is_long(const Rise& rise, std::uint64_t progress) {
  constexpr std::uint64_t beyond_any_burst = 200, a_step_of_a_job = 100;
  return progress - rise.first.progress >= progress / 5 || rise.rounds() >= beyond_any_burst ||
         (rise.rounds() >= 30 && rise.work() >= rise.rounds() * a_step_of_a_job);
}

bool has_ended(Steps stretch, const Rise& rise, std::uint64_t progress, std::uint64_t made) {
  const pool::Floor::Gap gap = longest_gap_in(stretch);
  // A buffer that has filled is still allocated for. So is a leak between its bursts.
  if (made - rise.last.made > std::max(gap.made, 8 + 8 * (rise.last.made - rise.first.made) / rise.rounds()))
    return true;
  const std::uint64_t since = progress - rise.last.progress;
  const bool is_followed_by_last_stage = rise.rounds() >= 98 && since <= rise.work() / 3;  // Such as validation.
  return since > 2 * gap.progress && !is_followed_by_last_stage;
}

/// The longest stretch that is straight, so that its rate is the present one; or else the longest.
std::optional<Rise> rise_in(Steps steps, std::uint64_t progress, std::uint64_t made) {
  std::optional<Rise> longest;
  for (Steps stretch = steps; stretch.size() > 1; stretch = stretch.subspan(1)) {
    Rise rise{stretch.front(), stretch.back()};
    if (rise.rounds() < pool::Floor::fewest_rounds || rise.work() == 0) break;
    const std::uint64_t now = std::max(progress, rise.last.progress);
    if (!is_long(rise, now) || has_ended(stretch, rise, now, made) || may_be_drift(stretch, rise)) continue;
    const double halfway = real(rise.first.progress) + real(rise.work()) / 2;
    rise.is_regrown = rise.last.count > 0 && real(rise.last.count) < figure_at(stretch, halfway, &Step::count) + 1;
    const bool doubles_as_it_fills =
        rise.last.count == rise.first.count && is_straight(stretch) && rise.last.bytes / 16 > rise.first.bytes;
    if (!doubles_as_it_fills && (!is_even(stretch) || has_slowed(steps, stretch, rise))) continue;
    // It may have gone on after such pauses before, as after each epoch's validation.
    rise.has_paused = (!longest || longest->has_paused) &&
                      now - rise.last.progress > std::max(2 * longest_gap_in(stretch).progress, rise.work() / 10);
    if (is_straight(stretch)) return rise;
    if (!longest) longest = rise;
  }
  return longest;
}

}  // namespace

// A site that has risen as often before, and come down again, is making one more pass. What it leaks lies below that.
std::optional<Rise> rise_of(const pool::Floor& floor, std::uint64_t progress, std::uint64_t made) {
  const auto is_no_pass = [&](const std::optional<Rise>& rise) {
    return rise && rise->rounds() > floor.longest_fall + floor.longest_fall / 8;
  };
  const auto settled_to = [&](const Step& trough) {
    pool::Floor settled = floor;
    settled.lower_to(trough.count, trough.bytes);
    return settled;
  };
  // A pass shows what it has left only when the next begins, so the wait for that counts half.
  const auto below = [&](const Step& trough) {
    return rise_in(settled_to(trough).steps(), std::midpoint(trough.progress, progress),
                   std::midpoint(trough.made, made));
  };
  // The steps of a pass that is under way would hide that the rise beneath them has ended. One stays after its fall.
  const bool is_in_a_pass = floor.rounds() - settled_to(floor.trough).rounds() <= floor.longest_fall + 1;
  if (const auto rise = is_in_a_pass ? std::nullopt : rise_in(floor.steps(), progress, made); is_no_pass(rise))
    return rise;
  if (const std::optional<Rise> rise = below(floor.trough); is_no_pass(rise)) return rise;
  return below(floor.deep_trough);
}

}  // namespace corral::report
