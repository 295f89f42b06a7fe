// The processes that this one started, directly or not, as /proc shows them from time to time.
#pragma once

#include <map>
#include <string>

#include "base/units.hpp"

namespace corral::cli {

class Descendants {
 public:
  struct Process {
    std::string name;
    Bytes peak_resident = 0;
  };

  /// Finds new descendants and reads every living one's peak. One that lives only between two calls is missed.
  void sample();

  /// For a child that is no part of the program.
  void leave_out(int pid) { living_[pid] = false; }

  /// For a child that has been waited for.
  void note_exit(int pid, Bytes peak_resident);

  /// By pid, living or not.
  const std::map<int, Process>& all() const { return all_; }

 private:
  bool is_descendant(int pid);

  std::map<int, Process> all_;
  std::map<int, bool> living_;  ///< Every pid of the last sample, and whether it is a descendant.
};

}  // namespace corral::cli
