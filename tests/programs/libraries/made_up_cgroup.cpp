// A preload that has the files of a cgroup read from the working directory.
#include <linux/fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <string_view>

extern "C" int open64(const char* path, int flags, unsigned mode) {
  const std::string_view name = path;
  if (name == "/proc/self/cgroup" || name.starts_with("/sys/fs/cgroup/")) path += name.rfind('/') + 1;
  return static_cast<int>(syscall(SYS_openat, AT_FDCWD, path, flags, mode));
}
