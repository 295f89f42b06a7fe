#include "shim/reporting/keeper.hpp"

#include <fmt/format.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

#include "host/files.hpp"
#include "settings/values.hpp"
#include "shim/door/thread_start.hpp"
#include "shim/process.hpp"
#include "shim/wait_until.hpp"

namespace corral {
namespace {

constexpr Time patience_at_exit = std::chrono::seconds(2);

void on_signal(int /*signal*/) {
  const int error = errno;
  if (Process* process = Process::existing()) process->keeper.ask_for_dump();
  errno = error;
}

}  // namespace

void Keeper::start() {
  if (const int signal = process_.settings.signal; signal != 0 && !listen_for(signal)) {
    process_.log.warn(fmt::format("CORRAL_SIGNAL={} is not used: the program handles or ignores that signal.",
                                  settings::show_signal(signal)));
  }

  if (const int error = door::start_own_thread("corral", [this] { run(); })) {
    process_.log.warn(
        fmt::format("cannot start a thread: {}. The report is written at exit only.", host::error_text(error)));
  }
}

bool Keeper::listen_for(int signal) {
  struct sigaction action {};
  sigaction(signal, nullptr, &action);
  if (action.sa_handler != SIG_DFL) return action.sa_handler == on_signal;
  action.sa_flags = SA_RESTART;
  action.sa_handler = on_signal;
  return sigaction(signal, &action, nullptr) == 0;
}

void Keeper::ask(Request request) {
  requests_ |= request;
  syscall(SYS_futex, &requests_, FUTEX_WAKE_PRIVATE, 1);
}

void Keeper::await_driver_calls() const {
  wait_until([&] { return !in_driver_; }, patience_at_exit);
}

void Keeper::finish_for_us() {
  ask(finish);
  wait_until([&] { return finished_.load(); }, patience_at_exit);
}

void Keeper::run() {
  using std::chrono::milliseconds;
  const Time interval = process_.settings.report_interval;
  const Time round = std::clamp<Time>(interval > Time{} ? interval : Time::max(), milliseconds(5), milliseconds(100));
  while (!finished_) {
    const unsigned requests = requests_.exchange(0);
    guarded([&] {
      if ((requests & finish) != 0) return process_.reporter.finish();
      if ((requests & dump) != 0) {
        process_.reporter.save(false);
        process_.reporter.dump("on a signal");
      }
      process_.trace.flush();
      process_.reporter.refresh();
    });
    if ((requests & finish) != 0) finished_ = true;

    in_driver_ = true;
    if (!process_.exiting()) guarded([&] { use_driver(); });
    in_driver_ = false;

    const timespec timeout{.tv_nsec = round.count()};
    syscall(SYS_futex, &requests_, FUTEX_WAIT_PRIVATE, 0, &timeout);
  }
}

void Keeper::use_driver() {
  if (now() - last_foreign_look_ >= std::max<Time>(process_.settings.grace, std::chrono::milliseconds(100))) {
    process_.review.look_for_foreign_contexts(last_foreign_look_ == Time{});
    last_foreign_look_ = now();
  }
}

}  // namespace corral
