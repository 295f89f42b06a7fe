// The rules of docs/out-of-memory.md: why an allocation failed, and what to do about it.
#pragma once

#include <span>

#include "report/pytorch_options.hpp"
#include "report/report.hpp"

namespace corral::report {

/// Fills in the cause, the verdict, the message and the advice. Requires the event's ledger.
void assess(OutOfMemory& event, int device, const PyTorchOptions& pytorch);

/// The message, then indented lines for what held the device, the largest call sites, and the advice.
std::string describe(const OutOfMemory& event, std::span<const Stack> stacks);

}  // namespace corral::report
