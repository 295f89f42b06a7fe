#include "shim/process.hpp"

#include <fmt/format.h>

#include <cstdlib>

#include "host/files.hpp"
#include "host/identity.hpp"
#include "report/text.hpp"
#include "settings/values.hpp"
#include "shim/no_cancel.hpp"
#include "shim/no_fork.hpp"
#include "shim/startup.hpp"

namespace corral {
namespace {

std::atomic<Process*> the_process{nullptr};

report::Process identity_of(const settings::Surroundings& surroundings, bool record_args, const Driver& driver) {
  report::Process identity = host::identify(surroundings, record_args);
  identity.started = seconds(startup.wall);
  identity.driver_version = driver.version();
  return identity;
}

// Other threads may have held any of the parent's locks, and CUDA does not work in the child of a process that has
// used it. So the child touches none of that state.
void forget_after_fork() {
  NoFork::in_child();
  the_process = nullptr;
  Thread::forget_current();
}

void finish(int /*status*/, void* /*argument*/) {
  guarded([] {
    const NoCancel no_cancel;
    Process* process = Process::existing();
    if (process == nullptr || process->identity.pid != getpid()) return;
    const Thread* thread = Thread::current();
    if (thread != nullptr && thread->hook_depth > 0) {
      // exit() from a signal handler, over a hook that may hold a lock.
      process->keeper.finish_for_us();
    } else {
      process->reporter.finish();
    }
  });
}

// From the start, or the signal would kill a program that has not got as far as CUDA, or the script around it.
void listen_for_signal() {
  if (std::getenv("CORRAL_SIGNAL") == nullptr) return;
  std::vector<std::string> complaints;  // They are made again at the first CUDA call.
  const int signal = settings::read(settings::Surroundings::of_this_process(), complaints).signal;
  if (signal != 0) Keeper::listen_for(signal);
}

// A handler registered this early, and for no library, runs after every destructor, so the frees in them count.
[[gnu::constructor]] void on_load() {
  const int error = errno;
  take_startup();
  pthread_atfork(NoFork::before_fork, NoFork::in_parent, forget_after_fork);
  on_exit(finish, nullptr);
  guarded(listen_for_signal);
  errno = error;
}

}  // namespace

Process::Process()
    : surroundings(settings::Surroundings::of_this_process()),
      settings(settings::read(surroundings, complaints_)),
      identity(identity_of(surroundings, settings.record_args, driver)),
      log(settings.log, path_for(settings.log_file), identity),
      obstacle_to_pooling(settings.pool ? driver.obstacle_to_pooling() : std::nullopt),
      pooling(settings.pool && !obstacle_to_pooling),
      stacks(settings.stacks != settings::StackMode::off) {}

// No lock, which a fork could leave held: of two threads that come first together, one throws its copy away.
Process& Process::get() {
  Process* process = existing();
  if (process != nullptr) return *process;
  const NoCancel no_cancel;
  take_startup();
  std::unique_ptr<Process> made(new Process);
  if (!the_process.compare_exchange_strong(process, made.get())) return *process;
  process = made.release();
  for (const std::string& complaint : process->complaints_) process->log.warn(complaint);
  return *process;
}

Process* Process::existing() { return the_process.load(std::memory_order_acquire); }

void Process::note_new_context() {
  // Registered after the runtime that made this context registered its own clean-up, and so run before that.
  if (!exiting()) std::atexit(begin_exit);
  if (started_.exchange(true)) return;
  if (obstacle_to_pooling)
    log.warn(fmt::format("{}, so the pool is off; calls are still recorded.", *obstacle_to_pooling));
  if (const auto intended = intended_devices(); intended != settings.devices) {
    log.warn(fmt::format("CORRAL_DEVICES={} goes beyond the {} that this process sees. Using {}.",
                         settings::show_devices(settings.devices), report::counted(device_count_, "GPU"),
                         settings::show_devices(intended)));
  }
  review.load_suppressions();
  // Not left to the keeper: the program may die at once.
  if (settings.report_interval > Time{}) reporter.save(false);
  keeper.start();
  if (pooling) trimmer.start();
}

std::vector<int> Process::intended_devices() {
  if (int count = 0; device_count_ == 0 && driver.device_count(&count) == CUDA_SUCCESS) device_count_ = count;
  std::vector<int> devices = settings.devices;
  std::erase_if(devices, [&](int device) { return device >= device_count_; });
  return devices;
}

void Process::begin_exit() {
  guarded([] {
    const NoCancel no_cancel;
    Process* process = existing();
    if (process == nullptr || !process->started_ || process->exiting_.exchange(true)) return;
    const Thread* thread = Thread::current();
    if (thread != nullptr && thread->hook_depth > 0) return;
    process->keeper.await_driver_calls();
    process->trimmer.await_driver_calls();
    process->review.take_last_measurements();
  });
}

std::string Process::path_for(const std::string& pattern) const {
  return pattern.empty() ? "" : host::absolute(settings::expand(pattern, surroundings), startup.directory.data());
}

void Process::note_fault(const std::exception& fault) noexcept {
  try {
    if (!faulted_.exchange(true)) log.warn(fmt::format("corral failed ({}); the report may have gaps.", fault.what()));
  } catch (const std::exception&) {
    // There is no memory even to say so.
  }
}

}  // namespace corral
