#include "cli/launch/group_witness.hpp"

#include <fmt/format.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <string_view>

#include "base/typed_text.hpp"
#include "cli/launch/process_title.hpp"
#include "host/files.hpp"

namespace corral::cli {
namespace {

/// `pkill corral` must not hit the witness as well, or it would pass for a signal to the group.
void take_another_name() {
  constexpr std::string_view name = "signal-witness";
  prctl(PR_SET_NAME, name.data());
  prctl(PR_SET_DUMPABLE, 0);  // Hides /proc/PID/exe, which some kinds of pidof go by.
  set_process_title(name);
}

/// Answers each signal's number with the pid that sent it one, or -1. Ends when the socket closes.
[[noreturn]] void bear_witness(int socket) {
  constexpr timespec patience{.tv_nsec = 50'000'000};
  sigset_t signals;
  sigfillset(&signals);
  sigprocmask(SIG_SETMASK, &signals, nullptr);
  take_another_name();
  int sender = -1;
  for (int signal = 0; write(socket, &sender, sizeof sender) > 0 && read(socket, &signal, sizeof signal) > 0;) {
    sigemptyset(&signals);
    sigaddset(&signals, signal);
    siginfo_t seen{};
    int taken = 0;
    while ((taken = sigtimedwait(&signals, &seen, &patience)) < 0 && errno == EINTR) continue;
    sender = taken > 0 ? seen.si_pid : -1;
  }
  _exit(0);
}

int await_answer(int socket, int witness) {
  // The whole group may have been stopped, and only this process continued.
  constexpr int stopped_after_ms = 500;
  for (pollfd answer{socket, POLLIN}; poll(&answer, 1, stopped_after_ms) <= 0;) kill(witness, SIGCONT);
  int sender = -1;
  return read(socket, &sender, sizeof sender) > 0 ? sender : -1;
}

/// Signal N is bit N - 1.
std::uint64_t pending_signals(int pid) {
  constexpr std::string_view key = "\nShdPnd:\t";
  const std::string status = host::read_file(fmt::format("/proc/{}/status", pid)).value_or("");
  const std::size_t at = status.find(key);
  if (at == std::string::npos) return 0;
  return parse_integer<std::uint64_t>(status.substr(at + key.size(), 16), 16).value_or(0);
}

}  // namespace

GroupWitness::GroupWitness() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) return;
  socket_ = ends[0];
  pid_ = fork();
  if (pid_ == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    close(socket_);
    bear_witness(ends[1]);
  }
  close(ends[1]);
  if (pid_ > 0) await_answer(socket_, pid_);
}

GroupWitness::~GroupWitness() {
  // One that has died may have been reaped, and its pid be another's.
  if (pid_ > 0 && waitpid(pid_, nullptr, WNOHANG) == 0) {
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
  }
  if (socket_ >= 0) close(socket_);
}

bool GroupWitness::saw(const siginfo_t& received) {
  held_before_wait_ = 0;
  return take(received.si_signo) == received.si_pid;
}

void GroupWitness::forget_unshared() {
  const std::uint64_t held = pending_signals(pid_);
  const std::uint64_t unshared = held & held_before_wait_;
  held_before_wait_ = held & ~unshared;
  for (int bit = 0; bit < 64; ++bit) {
    if ((unshared >> bit & 1) != 0) take(bit + 1);
  }
}

int GroupWitness::take(int signal) const {
  return pid_ > 0 && send(socket_, &signal, sizeof signal, MSG_NOSIGNAL) > 0 ? await_answer(socket_, pid_) : -1;
}

}  // namespace corral::cli
