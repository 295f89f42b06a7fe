// What takes a walk over a device's single blocks: the largest, and where a pool's blocks lie in its own memory.
#pragma once

#include "shim/strays/records.hpp"

namespace corral {

class Blocks {
 public:
  /// Of those that are alive, it keeps the largest, and those of pools that tell of their blocks.
  Blocks(const Records& with, Device& device);

  std::vector<report::Holdings::Holder> largest(report::Moment moment) const;

  /// The own memory of a pool that tells of its blocks, tiled by those, in address order.
  std::vector<pool::ChunkView> segments(Library pool) const;

  /// The part of that in which none lies: whole segments, and the pages of expandable ones.
  Bytes releasable_by(Library pool) const;

 private:
  using Largest = std::multimap<Bytes, report::Holdings::Holder, std::greater<>>;

  /// Each in address order.
  struct OfPool {
    std::vector<pool::Event> own_memory, blocks;
  };

  void add(Kind kind, pool::Event event);
  void consider(Largest& largest, const pool::Event& event, const Attribution::Entry& entry) const;

  Device& device_;
  Largest largest_now_, largest_from_peak_;
  std::array<OfPool, most_libraries> pools_;
};

}  // namespace corral
