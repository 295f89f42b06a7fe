#include "pool/history.hpp"

namespace corral::pool {

[[gnu::noinline]] void Timeline::open_interval(Time now) {
  while (points_.size() == capacity) widen();
  const Time start = now - now % width_;
  if (points_.empty() || points_.back().start != start) points_.push_back({.start = start});
  interval_end_ = start + width_;
}

void Timeline::widen() {
  width_ *= 2;
  std::size_t kept = 0;
  for (Point point : points_) {
    point.start -= point.start % width_;
    if (kept > 0 && points_[kept - 1].start == point.start) {
      const Point& earlier = points_[--kept];
      point.peak_requested = std::max(point.peak_requested, earlier.peak_requested);
      point.peak_reserved = std::max(point.peak_reserved, earlier.peak_reserved);
    }
    points_[kept++] = point;
  }
  points_.resize(kept);
}

std::vector<Event> RecentCalls::list() const {
  std::vector<Event> calls;
  for (auto i = count_ - std::min<std::uint64_t>(count_, capacity); i < count_; ++i) {
    calls.push_back(ring_[i % capacity]);
  }
  return calls;
}

}  // namespace corral::pool
