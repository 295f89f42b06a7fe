// Ends an example when a runtime or driver call fails.
#pragma once

#include <cstdio>
#include <cstdlib>

inline void check(int status) {
  if (status == 0) return;
  std::fprintf(stderr, "CUDA error %d\n", status);
  std::exit(1);
}
