// The way into a function of corral.h.
#pragma once

#include "shim/process/process.hpp"
#include "shim/system/deep_stack.hpp"

namespace corral {

/// `action` returns whether it succeeded.
int status_of(auto action) {
  bool succeeded = false;
  if (!Busy::now()) guarded([&] { DeepStack::run([&] { succeeded = action(); }); });
  return succeeded ? 0 : -1;
}

int with_process(auto action) {
  Process* process = Process::existing();
  return process != nullptr ? status_of([&] { return action(*process); }) : -1;
}

}  // namespace corral
