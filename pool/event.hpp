// What is recorded of each allocation and free.
#pragma once

#include "base/units.hpp"

namespace corral::pool {

/// Who asked for a block. The pool only keeps it.
struct Tag {
  std::uint32_t thread = 0;
  std::uint32_t stack = 0;
};

/// A stack's id has its slot in the low bits. The rest tell it from those that had the slot before.
inline constexpr std::uint32_t slots = 1 << 18;
constexpr std::uint32_t slot_of(std::uint32_t stack) { return stack % slots; }

/// A call on a pool: who makes it, and when.
struct Caller {
  Tag tag;
  Time now{};
};

/// The start or the end of an allocation of any kind, or of a handle: the one event that everything is counted from.
struct Event {
  Time time{};
  Address address = 0;  ///< Or the handle.
  Bytes size = 0;
  Tag tag;  ///< The thread that caused this; and the call site that made the allocation.
  bool is_free = false;
  std::uint32_t born = 0;  ///< The peaks that its device had had when the allocation was made.
};

}  // namespace corral::pool
