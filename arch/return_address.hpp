// A return address on a thread's stack.
#pragma once

#include <cstdint>

namespace corral::arch {

/// Where it lies, and the word that is there for as long as its call lasts.
struct Return {
  const std::uintptr_t* place;
  std::uintptr_t address;
};

}  // namespace corral::arch
