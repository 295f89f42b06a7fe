// Copying a device's pools into the report's form.
#pragma once

#include "report/report.hpp"

namespace corral {

class Process;
struct Device;

/// What can be had without a walk over the blocks.
report::Device survey_totals(Process& process, Device& device);

/// Everything but its stacks' frames, its holders' names and its out-of-memory records. Chunks are listed while
/// `room_for_blocks` lasts, and it is lowered by those listed.
report::Device survey(Process& process, Device& device, std::size_t& room_for_blocks, report::Omitted& omitted);

/// Sorts by size, keeps the first `most`, and names their threads. Returns how many were left out.
std::size_t keep_largest(std::vector<report::Holder>& holders, std::size_t most,
                         const std::vector<report::Thread>& threads);

}  // namespace corral
