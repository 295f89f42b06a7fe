// The test programs are scenarios: small CUDA programs that share one executable and are picked by name.
#pragma once

#include <string_view>

namespace scenario {

/// Declared at namespace scope, makes `scenarios NAME` run `body`.
struct Registration {
  Registration(std::string_view name, void (*body)()) noexcept;
};

/// The arguments after the scenario's name; empty where there are fewer.
std::string_view argument(int index);

/// Ends the program with status 1, naming the line, unless a runtime or driver call returned success.
void must(int status, const char* file = __builtin_FILE(), int line = __builtin_LINE());

}  // namespace scenario
