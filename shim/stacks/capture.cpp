#include "shim/stacks/capture.hpp"

#include <unwind.h>

#include "shim/system/no_fork.hpp"

// The linker marks where this library's code begins and ends.
extern "C" [[gnu::visibility("hidden")]] const char __ehdr_start, __etext;  // NOLINT(bugprone-reserved-identifier)

namespace corral {

RawStack capture_stack(bool with_python) {
  const NoFork no_fork;  // Older unwinders walk the modules.
  RawStack raw;
  _Unwind_Backtrace(
      [](_Unwind_Context* context, void* argument) {
        auto& stack = *static_cast<RawStack*>(argument);
        const std::uintptr_t address = _Unwind_GetIP(context);
        const bool ours = address >= reinterpret_cast<std::uintptr_t>(&__ehdr_start) &&
                          address <= reinterpret_cast<std::uintptr_t>(&__etext);
        if (address != 0 && !ours) stack.storage[stack.depth++] = address - 1;
        return stack.depth < stack.storage.size() ? _URC_NO_REASON : _URC_END_OF_STACK;
      },
      &raw);
  if (with_python) raw.python = python_stack();
  return raw;
}

}  // namespace corral
