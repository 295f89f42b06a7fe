// Who holds a device's memory at one moment, down to the stacks.
#pragma once

#include "shim/ledger/levels.hpp"
#include "shim/ledger/roles.hpp"

namespace corral {

/// `reserves` are of that moment. It has no time yet, and no blocks.
report::Holdings holdings_of(const Accounts& accounts, const Roles& roles, const Reserves& reserves,
                             const Attribution& attribution, report::Moment moment);

}  // namespace corral
