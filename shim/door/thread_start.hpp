// The pthread_create door, which remembers where each thread came from.
#pragma once

#include <pthread.h>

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

/// pthread_create as it would be without us.
int create_thread(pthread_t* thread, const pthread_attr_t* attributes, void* (*routine)(void*), void* argument);

}  // namespace door
}  // namespace corral
