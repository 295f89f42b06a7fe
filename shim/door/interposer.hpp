// Other preloads that wrap the driver's calls, as one that holds a container to a quota does. None is ever bypassed.
//
// Where every call that corral sees can go on to the other library, corral records, and pools nothing: a reused block
// would be a call that the other never saw. Where not, corral stands aside, and passes each call on untouched.
#pragma once

#include <string>

namespace corral::door {

struct Interposer {
  std::string file;
  const void* module;
  bool takes_any_call;  ///< And not only those of programs that link to the driver.
};

/// The first one that is loaded after corral. Null if there is none, or no driver yet.
const Interposer* later_interposer();

/// Whether that one, or one that is loaded before corral, leaves no way to see every call. It says so once.
bool stands_aside();

}  // namespace corral::door
