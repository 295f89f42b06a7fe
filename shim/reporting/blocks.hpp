// What takes a walk over a device's single blocks: the largest, and where a pool's blocks lie in its own memory.
#pragma once

#include "shim/strays/records.hpp"

namespace corral {

class Blocks {
 public:
  /// Copies all that are alive.
  Blocks(const Records& with, Device& device);

  std::vector<report::Holdings::Holder> largest(report::Moment moment) const;

  /// The own memory of a pool that tells of its blocks, tiled by those, in address order.
  std::vector<pool::ChunkView> segments(Library pool) const;

  /// The part of that in which none lies: whole segments, and the pages of expandable ones.
  Bytes releasable_by(Library pool) const;

 private:
  struct Block {
    Kind kind;
    pool::Event event;  // At its address, where it has one.
    Attribution::Entry entry;
  };
  void add(Kind kind, pool::Event event);
  std::vector<pool::Event> of_pool(Library pool, bool is_own_memory) const;

  Device& device_;
  std::vector<Block> blocks_;
};

}  // namespace corral
