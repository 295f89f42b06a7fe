// Telling a signal that was sent to this process from one that was sent to its whole process group.
//
// The kernel gives both the same siginfo. So an idle child stays in the group, and is asked whether it got one too.
#pragma once

#include <csignal>
#include <cstdint>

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
  bool saw(const siginfo_t& received);

  /// To be called after each wait in which this process got no signal. What the witness has held through a whole such
  /// wait did not go to the group, as with `pkill -P`. It forgets that, lest it pass for part of a later signal.
  void forget_unshared();

  int pid() const { return pid_; }

 private:
  /// Takes one such signal from the witness. Returns its sender, or -1.
  int take(int signal) const;

  int pid_ = -1;
  int socket_ = -1;
  std::uint64_t held_before_wait_ = 0;
};

}  // namespace corral::cli
