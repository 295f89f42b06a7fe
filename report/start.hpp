// Findings about how CUDA was started: before CUDA_VISIBLE_DEVICES was set, or before a fork.
#pragma once

#include "report/facts.hpp"

namespace corral::report {

/// None unless the variable has changed.
std::optional<Finding> judge_visible_devices(const Start& start);

/// `start` is the parent's call, and `failed_call` the child's.
Finding forked_after(const Culprit& start, int parent_pid, std::string_view failed_call);

}  // namespace corral::report
