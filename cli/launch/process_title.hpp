// This process's command line, as ps and pkill -f see it.
#pragma once

#include <string_view>

namespace corral::cli {

/// Writes over the arguments of main, and is cut to their length.
void set_process_title(std::string_view title);

}  // namespace corral::cli
