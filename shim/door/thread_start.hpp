// The pthread_create door, which remembers where each thread came from.
#pragma once

#include <functional>

#include "shim/stacks/capture.hpp"

namespace corral {

class Context;

struct Origin {
  RawStack stack;
  Context* context = nullptr;  ///< The one that its creator had chosen, or would itself have inherited.
  int pid = 0;                 ///< After a fork, `context` is the parent's.
};

namespace door {

/// Null for the main thread, and once the start routine has returned.
const Origin* origin_of_this_thread();

/// Starts a detached thread of corral's, which takes none of the program's signals. Returns an errno, or 0.
int start_own_thread(const char* name, std::function<void()> body);

}  // namespace door
}  // namespace corral
