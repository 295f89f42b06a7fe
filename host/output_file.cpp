#include "host/output_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdio>
#include <nlohmann/json.hpp>

#include "host/files.hpp"

namespace corral::host {
namespace {

/// Keeps siblings from both replacing the same old file. Where it cannot be had soon, they go on without it.
class DirectoryLock {
 public:
  explicit DirectoryLock(const std::string& directory)
      : descriptor_(open(directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)) {
    for (int tries = 0; tries < 500 && flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK; ++tries) {
      usleep(1000);
    }
  }
  ~DirectoryLock() {
    if (descriptor_ < 0) return;
    flock(descriptor_, LOCK_UN);  // A child forked meanwhile shares the lock, so closing would not be enough.
    close(descriptor_);
  }

 private:
  int descriptor_;
};

std::string directory_of(const std::string& path) { return path.substr(0, path.rfind('/') + 1); }

std::string with_suffix(const std::string& path, const std::string& suffix) {
  const std::size_t dot = path.rfind('.');
  const bool has_extension = dot != std::string::npos && dot > directory_of(path).size();
  return has_extension ? path.substr(0, dot) + suffix + path.substr(dot) : path + suffix;
}

/// Renaming onto a link would replace the link.
std::string follow_links(std::string path) {
  std::array<char, PATH_MAX> target{};
  for (int depth = 0; depth < 16; ++depth) {
    const ssize_t length = readlink(path.c_str(), target.data(), target.size());
    if (length <= 0) break;
    path = (target[0] == '/' ? "" : directory_of(path)).append(target.data(), length);
  }
  return path;
}

/// From the start of a file's JSON, which is cut off.
std::optional<Identity> writer_of(std::string_view head) {
  using Json = nlohmann::json;
  Identity writer;
  Json key;
  const auto note = [&](int /*depth*/, Json::parse_event_t event, const Json& value) {
    if (event == Json::parse_event_t::key) key = value;
    if (event != Json::parse_event_t::value) return true;
    if (key == "pid" && value.is_number_integer() && writer.pid == 0) writer.pid = value;
    if (key == "host" && value.is_string() && writer.host.empty()) writer.host = value;
    if (key == "run" && value.is_string() && writer.run.empty()) writer.run = value;
    return true;
  };
  std::ignore = Json::parse(head.substr(std::min(head.find('{'), head.size())), note, false);
  return writer.pid != 0 ? std::optional(writer) : std::nullopt;
}

/// Fails with EEXIST rather than replace a file.
int move_to_new(const std::string& from, const std::string& to) {
  if (link(from.c_str(), to.c_str()) == 0) {
    unlink(from.c_str());
    return 0;
  }
  if (errno == EEXIST || access(to.c_str(), F_OK) == 0) return EEXIST;
  return rename(from.c_str(), to.c_str()) == 0 ? 0 : errno;  // Not every file system has hard links.
}

}  // namespace

OutputFile::OutputFile(std::string path, bool replace_earlier_run, Identity writer)
    : path_(std::move(path)), replace_earlier_run_(replace_earlier_run), writer_(std::move(writer)) {
  struct stat status {};
  const bool names_descriptor =
      path_.starts_with("/dev/std") || path_.starts_with("/dev/fd/") || path_.starts_with("/proc/");
  stream_ = names_descriptor || (stat(path_.c_str(), &status) == 0 && !S_ISREG(status.st_mode));
  if (!stream_) path_ = follow_links(path_);
}

int OutputFile::replace(std::string_view text) {
  if (stream_) return append_to_file(path_, text);
  const std::string temporary = fmt::format("{}.corral-{}-{}-{:x}.tmp", directory_of(path_), writer_.host, writer_.pid,
                                            std::hash<std::string>{}(path_) ^ std::hash<double>{}(writer_.started));
  int error = write_file(temporary, text);
  if (error == 0 && !claimed_) {
    error = claim(temporary);
    claimed_ = error == 0;
  } else if (error == 0 && rename(temporary.c_str(), path_.c_str()) != 0) {
    error = errno;
  }
  if (error != 0) unlink(temporary.c_str());
  return error;
}

int OutputFile::claim(const std::string& temporary) {
  const DirectoryLock lock(directory_of(path_) + '.');
  int error = move_to_new(temporary, path_);
  if (error == EEXIST && replace_earlier_run_ && is_earlier_runs()) {
    return rename(temporary.c_str(), path_.c_str()) == 0 ? 0 : errno;
  }

  const std::string wanted = path_;
  const std::string pid = std::to_string(writer_.pid);
  const bool names_pid = wanted.find(pid, directory_of(wanted).size()) != std::string::npos;
  for (int attempt = names_pid ? 2 : 1; error == EEXIST; ++attempt) {
    path_ = with_suffix(wanted, (names_pid ? "" : '.' + pid) + (attempt == 1 ? "" : '.' + std::to_string(attempt)));
    error = move_to_new(temporary, path_);
  }
  return error;
}

bool OutputFile::is_earlier_runs() const {
  struct stat status {};
  if (stat(path_.c_str(), &status) != 0) return true;
  const std::optional<Identity> other = writer_of(read_file(path_, KiB).value_or(""));
  if (!other) return true;

  const double written = static_cast<double>(status.st_mtim.tv_sec) + static_cast<double>(status.st_mtim.tv_nsec) / 1e9;
  if (other->run == writer_.run || written >= writer_.started) return false;
  // Whether a process on another host still runs cannot be told, and its clock may differ from ours.
  if (other->host != writer_.host) return written < writer_.started - 60;
  return other->pid == writer_.pid || (kill(other->pid, 0) != 0 && errno == ESRCH);
}

}  // namespace corral::host
