// Finding libcorral.so, and having child processes load it.
#pragma once

#include <string>

namespace corral::cli {

std::string own_executable();

/// `given`, or else the library beside this executable, installed or in a build directory. Throws Unusable.
std::string find_library(const std::string& given);

/// Changes this process's environment. What LD_PRELOAD names already stays first, as a sanitizer must.
void preload(const std::string& library);

}  // namespace corral::cli
