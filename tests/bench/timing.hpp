// Timing a call in the turns that turns.py gives. With no input, a program takes all its turns at once.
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

/// Prints a line, and waits for the next turn.
inline void end_turn(const std::string& line) {
  std::puts(line.c_str());
  std::fflush(stdout);
  std::getchar();
}

inline void report(const std::string& name, double value) { end_turn(name + '\t' + std::to_string(value)); }

/// Reports one result of `measure` in each turn.
template <class Measure>
void sample(const std::string& name, Measure measure, int turns = 31) {
  for (int turn = 0; turn < turns; ++turn) report(name, measure());
}

/// Another process has had the GPU and the caches. Warms them again for 2 ms, and returns how many calls that took.
template <class Action>
int warm_up(Action action) {
  int calls = 0;
  for (const double start = nanoseconds(); nanoseconds() - start < 2e6; ++calls) action();
  return calls;
}

/// Samples the nanoseconds that one call takes, in batches of about 2 ms.
template <class Action>
void time_calls(const std::string& name, Action action) {
  for (int call = 0; call < 4; ++call) action();
  sample(name, [&] {
    const int batch = warm_up(action);
    const double start = nanoseconds();
    for (int call = 0; call < batch; ++call) action();
    return (nanoseconds() - start) / batch;
  });
}

}  // namespace bench
