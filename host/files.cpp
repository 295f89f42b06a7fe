#include "host/files.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <system_error>
#include <tuple>

namespace corral::host {
namespace {

/// Holds back the signals that a failed write sends to its thread, and discards one that did come.
class QuietWrites {
 public:
  QuietWrites() {
    sigset_t signals = set_of(SIGPIPE);
    sigaddset(&signals, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &signals, &before_);
  }
  ~QuietWrites() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

  static void discard_signal_for(int error) {
    if (error != EPIPE && error != EFBIG) return;
    const sigset_t signals = set_of(error == EPIPE ? SIGPIPE : SIGXFSZ);
    const timespec at_once{};
    sigtimedwait(&signals, nullptr, &at_once);
  }

 private:
  static sigset_t set_of(int signal) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, signal);
    return signals;
  }

  sigset_t before_{};
};

/// Never one of the standard three, even where they are closed: the program's output must not land in our file.
int open_file(const std::string& path, int flags) {
  const int descriptor = open(path.c_str(), flags | O_CLOEXEC | O_NONBLOCK | O_NOCTTY, 0666);
  if (descriptor < 0 || descriptor > STDERR_FILENO) return descriptor;
  const int moved = fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  close(descriptor);
  return moved;
}

int write_with(int flags, const std::string& path, std::string_view text) {
  const int descriptor = open_file(path, O_WRONLY | O_CREAT | flags);
  if (descriptor < 0) return errno;
  const int error = write_all(descriptor, text);
  return close(descriptor) != 0 && error == 0 ? errno : error;
}

bool becomes_writable(int descriptor) {
  pollfd wanted{.fd = descriptor, .events = POLLOUT};
  return poll(&wanted, 1, 2000) > 0;
}

}  // namespace

std::optional<std::string> read_file(const std::string& path, Bytes most) {
  const int descriptor = open_file(path, O_RDONLY);
  if (descriptor < 0) return std::nullopt;
  fcntl(descriptor, F_SETFL, 0);
  std::string text;
  std::array<char, 4096> buffer{};
  ssize_t count = 0;
  while (text.size() < most &&
         (count = read(descriptor, buffer.data(), std::min(buffer.size(), most - text.size()))) != 0) {
    if (count < 0 && errno != EINTR) break;
    if (count > 0) text.append(buffer.data(), count);
  }
  const int error = errno;
  close(descriptor);
  errno = error;
  return count < 0 ? std::nullopt : std::optional(std::move(text));
}

int write_all(int descriptor, std::string_view text) {
  const QuietWrites quiet;
  while (!text.empty()) {
    const ssize_t count = write(descriptor, text.data(), text.size());
    if (count >= 0) {
      text.remove_prefix(count);
    } else if (const int error = errno; error != EINTR && !(error == EAGAIN && becomes_writable(descriptor))) {
      QuietWrites::discard_signal_for(error);
      return error;
    }
  }
  return 0;
}

int write_file(const std::string& path, std::string_view text) { return write_with(O_TRUNC, path, text); }

int append_to_file(const std::string& path, std::string_view text) { return write_with(O_APPEND, path, text); }

int overwrite_start(const std::string& path, std::string_view text) { return write_with(0, path, text); }

int move_over(const std::string& from, const std::string& to) {
  if (struct stat old{}; stat(to.c_str(), &old) == 0) {
    if (chown(from.c_str(), old.st_uid, old.st_gid) != 0) std::ignore = chown(from.c_str(), -1, old.st_gid);
    chmod(from.c_str(), old.st_mode & ACCESSPERMS);
  }
  return rename(from.c_str(), to.c_str()) == 0 ? 0 : errno;
}

bool holds_other_data(const std::string& path, const std::function<bool(std::string_view)>& is_ours) {
  struct stat status {};
  return stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) && status.st_size > 0 &&
         !is_ours(head_of(path).value_or(""));
}

std::string error_text(int error) { return std::generic_category().message(error); }

std::string absolute(const std::string& path, const std::string& directory) {
  return path.starts_with('/') || directory.empty() ? path : directory + '/' + path;
}

void make_directories(const std::string& path) {
  for (std::size_t end = path.find('/', 1); end != std::string::npos; end = path.find('/', end + 1)) {
    mkdir(path.substr(0, end).c_str(), 0777);
  }
}

}  // namespace corral::host
