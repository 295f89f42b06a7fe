// The call sites that grow while they are watched.
#pragma once

#include <deque>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "report/report.hpp"

namespace corral::cli {

struct GrowingSite {
  int device = 0;
  std::string kind;
  std::string place;
  Bytes bytes = 0;
  double bytes_per_second = 0;
};

/// The latest sizes of one process's sites.
class SiteHistory {
 public:
  /// Sites that the report no longer lists are forgotten.
  void add(const report::Report& report, Time now);

  /// Those whose floor keeps rising: neither a single step nor memory that comes and goes.
  std::vector<GrowingSite> growing() const;

 private:
  struct Sample {
    Time time;
    Bytes bytes;
  };
  /// Device, kind and place. A stack's id will not do: a site is known by whichever of its stacks holds the most.
  using Key = std::tuple<int, std::string, std::string>;

  std::map<Key, std::deque<Sample>> samples_;
};

}  // namespace corral::cli
