#include "shim/stacks/capture.hpp"

#include <unwind.h>

#include "arch/arch.hpp"
#include "shim/stacks/python.hpp"
#include "shim/system/no_fork.hpp"

// The linker marks where this library's code begins and ends.
extern "C" [[gnu::visibility("hidden")]] const char __ehdr_start, __etext;  // NOLINT(bugprone-reserved-identifier)

namespace corral {

RawStack capture_native_stack(std::size_t deepest, std::vector<Return>* returns) {
  const NoFork no_fork;  // Older unwinders walk the modules.
  if (returns != nullptr) returns->reserve(deepest + 32);
  RawStack stack;
  arch::StackWalk walk;
  auto visit = [&](_Unwind_Context* context) {
    const std::uintptr_t address = _Unwind_GetIP(context);
    if (address == 0) return false;
    if (returns != nullptr) {
      if (returns->size() == returns->capacity()) return false;
      returns->push_back(walk.return_address_of(context));
    }
    const bool ours = address >= reinterpret_cast<std::uintptr_t>(&__ehdr_start) &&
                      address <= reinterpret_cast<std::uintptr_t>(&__etext);
    if (!ours) stack.storage[stack.depth++] = address - 1;
    return stack.depth < deepest;
  };
  _Unwind_Backtrace(
      [](_Unwind_Context* context, void* argument) {
        return (*static_cast<decltype(visit)*>(argument))(context) ? _URC_NO_REASON : _URC_END_OF_STACK;
      },
      &visit);
  return stack;
}

RawStack capture_stack(bool with_python) {
  RawStack stack = capture_native_stack(deepest_stack, nullptr);
  if (with_python) stack.python = python::stack(python_depth(deepest_stack));
  return stack;
}

}  // namespace corral
