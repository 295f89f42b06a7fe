// A device's past in bounded space: memory over time, and the latest calls.
#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "pool/event.hpp"

namespace corral::pool {

/// Memory over time. As the run grows longer, neighbouring intervals merge and keep the higher peak.
class Timeline {
 public:
  static constexpr std::size_t capacity = 512;

  struct Point {
    Time start;
    Bytes peak_requested, peak_reserved;  ///< The most at any change in the interval.
    Bytes requested, reserved;            ///< From the last change in it until the next point.
  };

  Timeline() { points_.reserve(capacity); }

  void note(Time now, Bytes requested, Bytes reserved) {
    if (now >= interval_end_) open_interval(now);
    Point& point = points_.back();
    if (requested > point.peak_requested) point.peak_requested = requested;
    if (reserved > point.peak_reserved) point.peak_reserved = reserved;
    point.requested = requested;
    point.reserved = reserved;
  }

  const std::vector<Point>& points() const { return points_; }

 private:
  void open_interval(Time now);
  void widen();

  std::vector<Point> points_;
  Time width_ = std::chrono::milliseconds(1);
  Time interval_end_ = Time::min();
};

class RecentCalls {
 public:
  static constexpr std::size_t capacity = 128;

  // Member by member: a wide copy of what has only just been written would stall the processor.
  void note(const Event& call) {
    Event& kept = ring_[count_++ % capacity];
    kept.time = call.time;
    kept.address = call.address;
    kept.size = call.size;
    kept.tag.thread = call.tag.thread;
    kept.tag.stack = call.tag.stack;
    kept.is_free = call.is_free;
  }

  /// Oldest first.
  std::vector<Event> list() const;

 private:
  std::array<Event, capacity> ring_{};
  std::uint64_t count_ = 0;
};

}  // namespace corral::pool
