// A set of free address ranges, handed out by best fit.
#pragma once

#include <cuda.h>

#include <cstddef>
#include <iterator>
#include <map>
#include <set>
#include <utility>

namespace sim {

class FreeRanges {
 public:
  /// Ranges never merge across a multiple of `boundary`; zero means no such limit.
  explicit FreeRanges(std::size_t boundary = 0) : boundary_(boundary) {}

  /// Zero if no range is large enough.
  CUdeviceptr take(std::size_t bytes) {
    const auto best = by_size_.lower_bound({bytes, 0});
    if (best == by_size_.end()) return 0;
    const auto [size, start] = *best;
    remove(start);
    if (size > bytes) insert(start + bytes, size - bytes);
    return start;
  }

  void give(CUdeviceptr start, std::size_t bytes) {
    if (may_merge_at(start + bytes) && by_start_.contains(start + bytes)) bytes += remove(start + bytes);
    const auto after = by_start_.lower_bound(start);
    if (may_merge_at(start) && after != by_start_.begin()) {
      const auto [before, size] = *std::prev(after);
      if (before + size == start) {
        bytes += remove(before);
        start = before;
      }
    }
    insert(start, bytes);
  }

  /// Drops the range that begins at `start`, and returns its size.
  std::size_t remove(CUdeviceptr start) {
    const std::size_t size = by_start_.extract(start).mapped();
    by_size_.erase({size, start});
    return size;
  }

 private:
  bool may_merge_at(CUdeviceptr address) const { return boundary_ == 0 || address % boundary_ != 0; }

  void insert(CUdeviceptr start, std::size_t size) {
    by_start_.emplace(start, size);
    by_size_.emplace(size, start);
  }

  std::size_t boundary_;
  std::map<CUdeviceptr, std::size_t> by_start_;
  std::set<std::pair<std::size_t, CUdeviceptr>> by_size_;
};

}  // namespace sim
