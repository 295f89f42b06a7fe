// Where a pool gets its chunks: the driver, or a stand-in for it.
#pragma once

#include "pool/units.hpp"

namespace corral::pool {

/// The one upstream error that a pool acts on. Any other is passed to the caller as it is.
inline constexpr int out_of_memory = 2;

struct Grant {
  Address address = 0;
  int error = 0;
};

/// Never called under a pool's lock, so it may call back into any pool.
class Upstream {
 public:
  virtual Grant acquire(Bytes size) = 0;

  /// May wait for the GPU.
  virtual void release(Address address) = 0;

  /// Whether taking `size` more would leave too little for everyone else.
  virtual bool scarce_after(Bytes size) = 0;

  /// Has the pool release `size` idle bytes, if that can be done without a wait.
  virtual void shed(Bytes size) = 0;

  /// Out of memory: has every pool of the device release its idle chunks.
  virtual void make_room() = 0;

 protected:
  ~Upstream() = default;
};

}  // namespace corral::pool
