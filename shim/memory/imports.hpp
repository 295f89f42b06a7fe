// Blocks that other processes under corral have shared with this one. The driver maps the whole chunk of each.
#pragma once

#include <cuda.h>

#include <atomic>
#include <map>
#include <mutex>
#include <optional>

#include "pool/units.hpp"

namespace corral {

struct Import {
  Address address = 0;
  Bytes size = 0;
  Address chunk = 0;
  CUcontext context = nullptr;
  std::uint64_t serial = 0;
  int opens = 0;
};

class Imports {
 public:
  /// Opening the same block again only counts.
  void open(Import import);

  /// Takes one opening of the block that starts at `address`.
  std::optional<Import> close(Address address);

  /// The block that contains `address`.
  std::optional<Import> find(Address address) const;

  void forget(CUcontext context);

 private:
  mutable std::mutex mutex_;
  std::map<Address, Import> blocks_;
  std::atomic<std::uint64_t> opened_{0};
};

}  // namespace corral
