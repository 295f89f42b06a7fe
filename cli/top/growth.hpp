// What grows in a job: the leaks that the library has found.
#pragma once

#include <cmath>

#include "cli/top/watch.hpp"

namespace corral::cli {

/// One place, in all the processes where it grows. The figures are those of the process where it is worst.
struct Growth {
  Processes processes;
  std::string what;
  std::string place;
  report::Severity severity{};
  double bytes_per_second = 0;
  std::string holds;
  std::string rate;                ///< For a minute.
  double seconds_left = HUGE_VAL;  ///< Until the job's leaks together have filled the first of its GPUs.
};

/// The gravest first, and then the fastest.
std::vector<Growth> growths_of(const JobWatch& watch);

}  // namespace corral::cli
