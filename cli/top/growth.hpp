// What grows in a job: the leaks that the library has found, and the sites that rose while they were watched.
#pragma once

#include "cli/top/watch.hpp"

namespace corral::cli {

/// One place, in all the processes where it grows. The figures are those of the process where it is worst.
struct Growth {
  Processes processes;
  std::string what;
  std::string place;
  std::optional<report::Severity> severity;  ///< None where there is no finding.
  double bytes_per_second = 0;
  std::string holds;
  std::string rate;  ///< For a minute.
  std::string full_in;
};

/// The gravest first, and then the fastest.
std::vector<Growth> growths_of(const JobWatch& watch);

}  // namespace corral::cli
