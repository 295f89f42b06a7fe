// Stand-ins for the entry points that have no hook. They are how a finding names whichever call bound a thread,
// in a program without symbols too, and they cost a test and a jump.
#pragma once

#include <string_view>

namespace corral::door {

/// A function that goes on to `function`, whatever its signature; or `function` itself when there are none left.
void* watched(std::string_view name, void* function);

}  // namespace corral::door
