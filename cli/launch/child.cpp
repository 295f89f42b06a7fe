#include "cli/launch/child.hpp"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <optional>
#include <system_error>

#include "cli/launch/group_witness.hpp"

namespace corral::cli {
namespace {

/// Job control is left alone, so that a shell sees this process stop together with the program.
sigset_t relayed_signals() {
  sigset_t signals;
  sigfillset(&signals);
  for (const int signal : {SIGTSTP, SIGTTIN, SIGTTOU}) sigdelset(&signals, signal);
  return signals;
}

/// Holds the relayed signals back for `sigtimedwait`, and returns the child's pid or why it could not start.
///
/// The witness starts after the child, so that it sees no signal which the child missed, and before the program.
Ending start_child(std::vector<std::string> command, std::optional<GroupWitness>& witness) {
  std::vector<char*> arguments(command.size() + 1);
  for (std::size_t index = 0; index < command.size(); ++index) arguments[index] = command[index].data();
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) return {.start_error = errno};

  const sigset_t relayed = relayed_signals();
  sigset_t inherited_mask;
  sigprocmask(SIG_BLOCK, &relayed, &inherited_mask);
  const auto inherited_action = std::signal(SIGCHLD, SIG_DFL);  // Were it ignored, there would be no status to read.
  prctl(PR_SET_CHILD_SUBREAPER, 1);                             // Orphans stay descendants.

  Ending ending{.pid = fork()};
  if (ending.pid < 0) ending.start_error = errno;
  if (ending.pid == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);  // The one signal that cannot be relayed.
    close(ends[0]);
    if (char go = 0; read(ends[1], &go, 1) <= 0) _exit(126);
    std::signal(SIGCHLD, inherited_action);
    sigprocmask(SIG_SETMASK, &inherited_mask, nullptr);
    execvp(arguments[0], arguments.data());
    const int error = errno;
    _exit(write(ends[1], &error, sizeof error) > 0 ? 126 : 127);
  }
  close(ends[1]);
  ending.descendants.leave_out(witness.emplace().pid());
  send(ends[0], "", 1, MSG_NOSIGNAL);
  if (int error = 0; read(ends[0], &error, sizeof error) > 0) ending.start_error = error;
  close(ends[0]);
  return ending;
}

/// The terminal signals the whole process group. Not so a hangup, which goes to the session's leader alone.
bool is_from_terminal(const siginfo_t& received) {
  return received.si_code == SI_KERNEL && received.si_signo != SIGALRM &&
         !(received.si_signo == SIGHUP && getsid(0) == getpid());
}

/// `timeout` signals this process and then the group. If the witness has told of the second while the first was being
/// looked into, the second is still pending here, and must not pass for a new one.
void drop_pending_twin(int signal, GroupWitness& witness) {
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, signal);
  constexpr timespec at_once{};
  if (siginfo_t twin{}; signal < SIGRTMIN && sigtimedwait(&only, &twin, &at_once) > 0) witness.saw(twin);
}

/// Unless the program has had it already, as a member of the same process group.
void relay(const siginfo_t& received, int child, GroupWitness& witness) {
  if (received.si_signo == SIGCHLD) return;
  if (received.si_code == SI_QUEUE) {
    if (received.si_pid != child) sigqueue(child, received.si_signo, received.si_value);
    return;
  }
  const bool went_to_group = witness.saw(received) || is_from_terminal(received);
  if (went_to_group) drop_pending_twin(received.si_signo, witness);
  if (received.si_pid != child && !(went_to_group && getpgid(child) == getpgrp())) kill(child, received.si_signo);
}

/// Returns whether the program itself has ended.
bool reap(Ending& ending) {
  int status = 0;
  rusage usage{};
  for (int pid = 0; (pid = wait4(-1, &status, WNOHANG, &usage)) > 0;) {
    ending.descendants.note_exit(pid, usage.ru_maxrss * KiB);
    if (pid != ending.pid) continue;
    ending.signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    ending.status = WIFSIGNALED(status) ? 128 + ending.signal : WEXITSTATUS(status);
    return true;
  }
  return false;
}

}  // namespace

Ending run_child(const std::vector<std::string>& command) {
  std::optional<GroupWitness> witness;
  Ending ending = start_child(command, witness);
  if (ending.start_error != 0 || !witness) {
    ending.status = ending.start_error == ENOENT ? 127 : 126;
    return ending;
  }
  const sigset_t relayed = relayed_signals();
  const timespec sampling_interval{.tv_nsec = 100'000'000};
  do {
    if (siginfo_t received{}; sigtimedwait(&relayed, &received, &sampling_interval) > 0) {
      relay(received, ending.pid, *witness);
    } else if (errno == EAGAIN) {
      witness->forget_unshared();
    }
    ending.descendants.sample();
  } while (!reap(ending));
  return ending;
}

void die_by(int signal) {
  prctl(PR_SET_DUMPABLE, 0);
  std::signal(signal, SIG_DFL);
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, signal);
  sigprocmask(SIG_UNBLOCK, &only, nullptr);
  raise(signal);
  _exit(128 + signal);
}

}  // namespace corral::cli
