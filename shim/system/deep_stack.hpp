// Unwinding, reading symbols and writing a report take more stack than a thread may have been given. On such a thread,
// whatever comes through a door runs on a second stack.
#pragma once

#include <cstdint>
#include <functional>

namespace corral {

class DeepStack {
 public:
  /// Whether the calling thread is known to be on a stack that is deep enough.
  static bool is_at_hand() { return depth_ == Depth::deep; }

  /// Runs `action` on such a stack.
  static void run(auto action) { is_at_hand() ? action() : move_and_run(std::ref(action)); }

 private:
  enum class Depth : std::uint8_t { unknown, shallow, deep };

  static void move_and_run(const std::function<void()>& action);

  static constinit inline thread_local Depth depth_ = Depth::unknown;
};

}  // namespace corral
