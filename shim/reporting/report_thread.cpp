#include "shim/reporting/report_thread.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

#include "base/wait_until.hpp"
#include "host/files.hpp"
#include "host/startup.hpp"
#include "settings/values.hpp"
#include "shim/reporting/chunk_maps.hpp"
#include "shim/system/own_thread.hpp"

namespace corral {

void ReportThread::on_signal(int /*signal*/) {
  const int error = errno;
  if (ReportThread* thread = running) thread->ask(dump);
  errno = error;
}

void ReportThread::start() {
  running = this;
  if (const int signal = with_.settings.signal; signal != 0 && !listen_for(signal)) {
    with_.log.warn("CORRAL_SIGNAL={} is not used: the program handles or ignores that signal.",
                   settings::show_signal(signal));
  }

  const int error = start_own_thread("corral", [this] { run(); });
  if (error != 0)
    with_.log.warn("cannot start a thread: {}. The report is written at exit only.", host::error_text(error));
  started_ = error == 0;
}

bool ReportThread::listen_for(int signal) {
  struct sigaction action {};
  sigaction(signal, nullptr, &action);
  if (action.sa_handler != SIG_DFL) return action.sa_handler == on_signal;
  action.sa_flags = SA_RESTART;
  action.sa_handler = on_signal;
  return sigaction(signal, &action, nullptr) == 0;
}

void ReportThread::ask(Request request) {
  requests_ |= request;
  syscall(SYS_futex, &requests_, FUTEX_WAKE_PRIVATE, 1);
}

void ReportThread::finish_for_us(int exit_status, Time longest) {
  if (!started_) return;
  exit_status_ = exit_status;
  ask(finish);
  // It may be waiting for a lock that the caller holds, such as malloc's under a signal handler.
  constexpr std::chrono::seconds patience(1);
  for (Time waited{}, worked = Time::min(); waited < longest && !finished_; waited += patience) {
    const Time now = clock_ != CLOCK_REALTIME ? read_clock(clock_) : waited;
    if (now < worked + std::chrono::milliseconds(1)) return;
    worked = now;
    wait_until([&] { return finished_.load(); }, patience);
  }
}

void ReportThread::run() {
  using std::chrono::milliseconds;
  if (clockid_t own{}; pthread_getcpuclockid(pthread_self(), &own) == 0) clock_ = own;
  const Time interval = with_.settings.report_interval;
  const Time round = std::clamp<Time>(interval > Time{} ? interval : Time::max(), milliseconds(5), milliseconds(100));
  while (!finished_) {
    const unsigned requests = requests_.exchange(0);
    Time history_due = Time::max();
    in_driver_ = true;
    guarded([&] {
      if ((requests & finish) != 0) return reporter_.finish(exit_status_);
      if ((requests & dump) != 0) {
        file_.save(false);
        dump_chunks(with_, "on a signal");
      }
      failures_.settle();
      if (!with_.contexts.exiting) history_due = reporter_.keep_history();
      with_.trace.flush();
      reporter_.refresh();
    });
    if ((requests & finish) != 0) finished_ = true;

    if (!with_.contexts.exiting) guarded([&] { look_for_foreign_contexts(); });
    in_driver_ = false;

    const timespec timeout{.tv_nsec = std::clamp<Time>(history_due - precise_now(), milliseconds(4), round).count()};
    syscall(SYS_futex, &requests_, FUTEX_WAIT_PRIVATE, 0, &timeout);
  }
}

void ReportThread::look_for_foreign_contexts() {
  if (now() - last_foreign_look_ >= std::max<Time>(with_.settings.grace, std::chrono::milliseconds(100))) {
    strays_.look_for_foreign_contexts(last_foreign_look_ == Time{});
    last_foreign_look_ = now();
  }
}

}  // namespace corral
