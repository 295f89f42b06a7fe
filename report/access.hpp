// The guard's findings: what a fault, a spoilt pattern or a refused copy says about the program.
#pragma once

#include "report/report.hpp"

namespace corral::report {

/// A launch, with the call that made it.
struct Candidate {
  SuspectLaunch launch;
  Culprit culprit;
  bool passes_freed = false;  ///< An argument leads into a freed block, and is no mere leftover in a structure.
};

/// The GPU has stopped with `error` while `suspects` were running. `witness` made the call that first saw that.
Finding judge_fault(int device, int error, std::vector<Candidate> suspects, const Culprit& witness);

/// The pattern beside `block` was changed, at its `offset`. `users` are launches that were given the block, the
/// latest first, and `has_neighbour` says that a write meant for another block could have landed there.
Finding judge_spoilt_pattern(const AccessedBlock& block, std::vector<Candidate> users, bool has_neighbour,
                             const Culprit& allocator);

/// A copy or memset of `size` bytes, from the block's `offset` on, was refused.
Finding judge_refused_copy(const AccessedBlock& block, Bytes size, const Culprit& culprit);

/// A launch on `device` was given the first of its blocks, which that GPU cannot reach.
Finding judge_stale_device(int device, Candidate suspect);

/// Indented lines, each after a newline.
std::string describe(const Access& access);

/// A sentence or two on how much was guarded.
std::string describe(const GuardCounts& counts);

}  // namespace corral::report
