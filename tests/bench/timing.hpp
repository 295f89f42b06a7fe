// Timing a call, and printing the result for run.py.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <string>
#include <vector>

namespace bench {

inline double nanoseconds() {
  return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

inline double median(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  return values[values.size() / 2];
}

/// The median, over 31 batches of about 2 ms, of the nanoseconds that one call takes.
template <class Action>
double time_of(Action action) {
  int batch = 0;
  for (int warm_up = 0; warm_up < 3; ++warm_up) action();
  for (const double start = nanoseconds(); nanoseconds() - start < 2e6; ++batch) action();
  std::vector<double> times;
  while (times.size() < 31) {
    const double start = nanoseconds();
    for (int call = 0; call < batch; ++call) action();
    times.push_back((nanoseconds() - start) / batch);
  }
  return median(times);
}

inline void print(const std::string& name, double value) { std::printf("%s\t%.1f\n", name.c_str(), value); }

}  // namespace bench
