// A preload that keeps corral's reporting thread inside dl_iterate_phdr, and so on the loader's lock, for a while. The
// file "walking" says that it is there.

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <array>
#include <string_view>

extern "C" int dl_iterate_phdr(int (*visit)(dl_phdr_info*, std::size_t, void*), void* argument) {
  static const auto next = reinterpret_cast<decltype(&dl_iterate_phdr)>(dlsym(RTLD_NEXT, "dl_iterate_phdr"));
  std::array<char, 16> thread{};
  prctl(PR_GET_NAME, thread.data());
  const auto linger = [](dl_phdr_info*, std::size_t, void*) {
    close(creat("walking", 0600));
    usleep(300'000);
    return 1;
  };
  if (std::string_view(thread.data()) == "corral" && access("walking", F_OK) != 0) next(linger, nullptr);
  return next(visit, argument);
}
