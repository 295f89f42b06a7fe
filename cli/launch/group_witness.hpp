// Telling a signal that was sent to this process from one that was sent to its whole process group.
//
// The kernel gives both the same siginfo. So an idle child stays in the group, and is asked whether it got one too.
#pragma once

#include <csignal>

namespace corral::cli {

class GroupWitness {
 public:
  /// Requires that this process has one thread. If the child cannot be started, it never sees anything.
  GroupWitness();
  ~GroupWitness();
  GroupWitness(const GroupWitness&) = delete;
  GroupWitness& operator=(const GroupWitness&) = delete;

  /// Whether the same sender has sent it this signal too. The witness then forgets it. Where it has not, the answer
  /// takes a moment: `timeout` signals its child before the group, and Slurm and systemd one process after another.
  bool saw(const siginfo_t& received) const;

  int pid() const { return pid_; }

 private:
  int pid_ = -1;
  int socket_ = -1;
};

}  // namespace corral::cli
