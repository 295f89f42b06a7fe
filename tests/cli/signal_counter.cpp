// Prints the name of each signal that it gets, and each line of its input. SIGTERM ends it, with status 42.
//
//   signal-counter [own-group]

#include <poll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>

int main(int count, char** /*arguments*/) {
  if (count > 1) setpgid(0, 0);
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGINT, SIGTERM, SIGUSR1, SIGRTMIN, SIGRTMAX}) sigaddset(&signals, signal);
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  std::puts("listening");

  std::array<pollfd, 2> sources{{{signalfd(-1, &signals, 0), POLLIN}, {STDIN_FILENO, POLLIN}}};
  while (poll(sources.data(), sources.size(), -1) > 0) {
    if (signalfd_siginfo got{}; sources[0].revents != 0 && read(sources[0].fd, &got, sizeof got) > 0) {
      const auto signal = static_cast<int>(got.ssi_signo);
      if (signal == SIGTERM) return 42;
      if (got.ssi_code == SI_QUEUE) std::printf("%d with ", got.ssi_int);
      std::puts(signal == SIGINT ? "INT" : signal == SIGUSR1 ? "USR1" : signal == SIGRTMIN ? "RTMIN" : "RTMAX");
    } else if (std::array<char, 256> line{}; read(STDIN_FILENO, line.data(), line.size() - 1) > 0) {
      std::printf("read %s", line.data());
    } else {
      sources[1].fd = -1;
    }
  }
  return 1;
}
