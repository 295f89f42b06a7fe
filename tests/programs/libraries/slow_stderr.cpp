// A preload under which any thread but the first lingers after it has written to stderr.

#include <sys/syscall.h>
#include <unistd.h>

extern "C" ssize_t write(int file, const void* bytes, size_t count) {
  const ssize_t written = syscall(SYS_write, file, bytes, count);
  if (file == STDERR_FILENO && gettid() != getpid()) usleep(100'000);
  return written;
}
