// Recording what the driver allocates and frees for the program.
#pragma once

#include "shim/hooks/call.hpp"

namespace corral::hooks {

/// After the driver has made `key`. `held` is false for a graph's node, which has no memory until it runs.
void record_creation(CallBase& call, ApiCall name, HoldingKind kind, std::uint64_t key, Bytes size, bool held = true);

/// Counts a call under the thread's current context; or, if it has none, under `owner`.
void count_call(CallBase& call, ApiCall name, Bytes size, Context* owner);

/// Calls `driver_call`, which destroys `key`, and records that if it succeeds.
CUresult record_destruction(CallBase& call, ApiCall name, HoldingKind kind, std::uint64_t key,
                            const std::function<CUresult()>& driver_call);

}  // namespace corral::hooks
