// What is said of a job that ran out of memory, and went on.
#pragma once

#include "report/report.hpp"

namespace corral::report {

/// The times that one pool released its cache, for the calls from one place.
struct Rescue {
  int device = 0;
  Culprit culprit;
  std::string_view asker;
  std::string_view giver;
  std::uint64_t count = 0;
  Bytes most = 0;
};
Finding rescue_finding(const Rescue& rescue);

// Unless spilling `is_asked_for`, it has only made up for the holes in corral's pool.
std::string first_spill(int device, Bytes bytes, bool is_asked_for);
Finding spill_finding(const Device& device, const Spill& spill, const Culprit& first, bool is_asked_for);

/// Without the caches, and corral's own memory.
Bytes needed_at(const Holdings& moment);

}  // namespace corral::report
