#include "host/output_file.hpp"

#include <dirent.h>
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
#include <memory>
#include <nlohmann/json.hpp>
#include <utility>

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

bool is_open_here(const struct stat& file) {
  const std::unique_ptr<DIR, int (*)(DIR*)> descriptors(opendir("/proc/self/fd"), closedir);
  while (const dirent* entry = descriptors ? readdir(descriptors.get()) : nullptr) {
    struct stat open {};
    if (fstatat(dirfd(descriptors.get()), entry->d_name, &open, 0) == 0 && open.st_dev == file.st_dev &&
        open.st_ino == file.st_ino)
      return true;
  }
  return false;
}

double written_at(const struct stat& file) {
  return static_cast<double>(file.st_mtim.tv_sec) + static_cast<double>(file.st_mtim.tv_nsec) / 1e9;
}

}  // namespace

OutputFile::OutputFile(std::string path, IsOfKind is_of_kind, bool replace_earlier_run, Identity writer)
    : path_(std::move(path)),
      is_of_kind_(is_of_kind),
      replace_earlier_run_(replace_earlier_run),
      writer_(std::move(writer)),
      stream_(names_stream(path_)) {
  if (!stream_) path_ = follow_links(path_);
}

bool OutputFile::names_stream(const std::string& path) {
  struct stat status {};
  return path.starts_with("/dev/std") || path.starts_with("/dev/fd/") || path.starts_with("/proc/") ||
         (stat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode));
}

int OutputFile::replace(std::string_view text) {
  if (stream_) return append_to_file(path_, text);
  const std::string temporary = fmt::format("{}.corral-{}-{}-{:x}.tmp", directory_of(path_), writer_.host, writer_.pid,
                                            std::hash<std::string>{}(path_) ^ std::hash<double>{}(writer_.started));
  int error = write_file(temporary, text);
  // The program may have written a file of that name since the last time.
  if (error == 0) error = own_head() ? move_over(temporary, path_) : claim(temporary);
  if (error != 0) unlink(temporary.c_str());
  claimed_ = claimed_ || error == 0;
  return error;
}

int OutputFile::append(std::string_view text) const {
  if (stream_ || own_head()) return append_to_file(path_, text);
  return head_of(path_) ? EEXIST : errno;
}

std::optional<std::string> OutputFile::own_head() const {
  std::optional<std::string> head = claimed_ ? head_of(path_) : std::nullopt;
  const std::optional<Identity> writer = head && is_of_kind_(*head) ? writer_of(*head) : std::nullopt;
  return writer && writer->pid == writer_.pid ? head : std::nullopt;
}

std::optional<std::string> OutputFile::take_spared() { return std::exchange(spared_, std::nullopt); }

int OutputFile::claim(const std::string& temporary) {
  const DirectoryLock lock(directory_of(path_) + '.');
  int error = move_to_new(temporary, path_);
  if (error != EEXIST) return error;
  const bool is_of_kind = is_of_kind_(head_of(path_).value_or(""));
  if (replace_earlier_run_ && (is_of_kind ? is_earlier_runs() : is_placeholder())) return move_over(temporary, path_);
  if (!is_of_kind) spared_ = path_;

  const std::string wanted = path_;
  const std::string pid = std::to_string(writer_.pid);
  const bool names_pid = wanted.find(pid, directory_of(wanted).size()) != std::string::npos;
  for (int attempt = names_pid ? 2 : 1; error == EEXIST; ++attempt) {
    path_ = with_suffix(wanted, (names_pid ? "" : '.' + pid) + (attempt == 1 ? "" : '.' + std::to_string(attempt)));
    error = move_to_new(temporary, path_);
  }
  return error;
}

/// An empty file, as mktemp makes; but not one that the program may be about to fill.
bool OutputFile::is_placeholder() const {
  struct stat status {};
  return stat(path_.c_str(), &status) == 0 && status.st_size == 0 && written_at(status) < writer_.started &&
         !is_open_here(status);
}

bool OutputFile::is_earlier_runs() const {
  struct stat status {};
  if (stat(path_.c_str(), &status) != 0) return true;
  const std::optional<Identity> other = writer_of(head_of(path_).value_or(""));
  if (!other) return true;

  const double written = written_at(status);
  if (other->run == writer_.run || written >= writer_.started) return false;
  // Whether a process on another host still runs cannot be told, and its clock may differ from ours.
  if (other->host != writer_.host) return written < writer_.started - 60;
  return other->pid == writer_.pid || (kill(other->pid, 0) != 0 && errno == ESRCH);
}

}  // namespace corral::host
