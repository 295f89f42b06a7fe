// The calling thread's Python frames. There are none unless the process is CPython 3.10 to 3.15, with the GIL.
#pragma once

#include <dlfcn.h>

#include "report/finding.hpp"
#include "shim/system/loader.hpp"

namespace corral::python {

bool present();

/// Whether the interpreter is shutting down, or has.
bool has_ended();

/// Innermost first.
std::vector<report::Frame> stack(std::size_t deepest);

/// Equal for calls whose stacks are, and takes a few nanoseconds a frame. 0 for no frames.
std::uint64_t fingerprint(std::size_t deepest);

/// Whether the innermost frame is of that function, in a file whose path ends so. Both must be ASCII.
bool is_running(std::string_view function, std::string_view file);

/// A function of CPython's, or null.
template <class Function>
Function* api(const char* name) {
  return reinterpret_cast<Function*>(plain_dlsym(RTLD_DEFAULT, name));
}

using Object = void*;

/// CPython's PyMethodDef.
struct Method {
  static constexpr int takes_a_tuple = 1, takes_one = 8;

  const char* name;
  Object (*function)(Object, Object);
  int flags;
  const char* text = nullptr;
};

/// Whether the calling thread has the GIL, which the next two require.
bool holds_lock();

/// The module of that name, or null. It imports nothing.
Object imported(const char* name);

/// `method` must last, and gets `first` as its first argument. Null, with an exception set, if that fails.
Object function_of(Method& method, Object first);

/// Has the main thread call `function` before its next line of Python. It needs no GIL.
bool call_soon(int (*function)(void*), void* argument);

/// The same for `source`, which must last.
void run_soon(const char* source);

}  // namespace corral::python
