// What differs between processors. Each has one file, which defines the same names.
#pragma once

#if defined(__x86_64__)
#include "arch/x86_64.hpp"
#elif defined(__aarch64__)
#include "arch/aarch64.hpp"
#else
#error "arch/ has no file for this processor"
#endif
