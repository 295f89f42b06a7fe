// Recording what the driver allocates and frees for the program.
#pragma once

#include "shim/hooks/call.hpp"

namespace corral::hooks {

/// After the driver has made `key`. `exists` is false for a graph's node, which has no memory until it runs.
CUresult record_creation(CallBase& call, ApiCall name, Kind kind, Address key, Bytes size, bool exists = true);

/// Calls `driver_call`, which destroys `key`, and records that if it succeeds.
CUresult record_destruction(CallBase& call, ApiCall name, Kind kind, Address key,
                            const std::function<CUresult()>& driver_call);

}  // namespace corral::hooks
