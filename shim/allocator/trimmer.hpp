// The thread that releases idle chunks. It is not the report's, which a slow disk or a large library's symbols can
// stall.
#pragma once

#include "shim/allocator/context_pool.hpp"

namespace corral {

class Trimmer {
 public:
  Trimmer(const Allocator& allocator, Log& log) : allocator_(allocator), log_(log) {}

  void start();
  bool in_driver() const { return in_driver_; }

 private:
  void run();

  const Allocator& allocator_;
  Log& log_;
  std::atomic<bool> in_driver_{false};
};

}  // namespace corral
