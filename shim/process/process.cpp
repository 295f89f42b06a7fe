#include "shim/process/process.hpp"

#include <cstdlib>

#include "base/no_cancel.hpp"
#include "host/files.hpp"
#include "host/startup.hpp"
#include "report/text.hpp"
#include "settings/values.hpp"
#include "shim/ledger/spans.hpp"
#include "shim/system/deep_stack.hpp"
#include "shim/system/no_fork.hpp"

namespace corral {
namespace {

host::Identity identity_of(const settings::Surroundings& surroundings, bool record_args, const Driver& driver) {
  host::Identity identity = host::identify(surroundings, record_args);
  identity.started = seconds(startup.wall);
  identity.driver_version = driver.version();
  return identity;
}

std::optional<std::string> obstacle_of(const Driver& driver, const std::string& interposer) {
  if (interposer.empty()) return driver.obstacle_to_pooling();
  return report::printable(interposer) + " wraps the driver too, and must see every allocation";
}

std::string expanded(const std::string& pattern, const settings::Surroundings& surroundings) {
  return pattern.empty() ? "" : host::absolute(settings::expand(pattern, surroundings), startup.directory.data());
}

/// As when a signal handler calls exit.
bool is_inside_hook() { return Busy::now() || (Thread::current != nullptr && Thread::current->hook_depth > 0); }

void run_at_exit(auto action) {
  if (Process::existing() != nullptr) guarded([&] { DeepStack::run(action); });
}

[[gnu::constructor]] void on_load() {
  const int error = errno;
  guarded(Process::prepare);
  errno = error;
}

}  // namespace

void Process::prepare() {
  take_startup();
  // Other threads may have had any of the parent's locks, and CUDA does not work in the child of a process that has
  // used it. So the child touches none of that state.
  pthread_atfork(NoFork::before_fork, NoFork::in_parent, [] {
    NoFork::in_child();
    the_process_ = nullptr;
    was_forked_ = true;
    fault_log = nullptr;
    ReportThread::running = nullptr;
    ThreadList::forget_current();
    Spans::abandon();
  });
  // A handler registered this early, and for no library, runs after every destructor, so the frees in them count.
  on_exit(finish, nullptr);

  if (std::getenv("CORRAL_SIGNAL") == nullptr && std::getenv("CORRAL_GUARD") == nullptr) return;
  std::vector<std::string> complaints;  // They are made again at the first CUDA call.
  const settings::Settings early = settings::read(settings::Surroundings::of_this_process(), complaints);
  // From the start, or the signal would kill a program that has not got as far as CUDA, or the script around it.
  if (early.signal != 0) ReportThread::listen_for(early.signal);
  if (early.guards()) Guard::prepare_environment();
}

Process::Process(const std::string& interposer)
    : surroundings_(settings::Surroundings::of_this_process()),
      settings(settings::read(surroundings_, complaints_)),
      identity_(identity_of(surroundings_, settings.record_args, driver)),
      obstacle_to_pooling_(settings.pool || settings.guards() ? obstacle_of(driver, interposer) : std::nullopt),
      stacks_((settings.guards() || settings.spills()) && settings.stacks == settings::StackMode::off
                  ? settings::StackMode::sampled
                  : settings.stacks),
      log(make_log(settings.log, path_for(settings.log_file), identity_)),
      trace(path_for(settings.trace), settings.trace_limit, identity_, log),
      file(records, path_for(settings.report), signs_,
           {[this] { return reporter.has_anything(); }, std::bind_front(&Reporter::assemble, &reporter)}),
      strays(records, was_forked_ || identity_.rank || host::runs_its_parents_program()) {
  stacks_.dead_sites = [this] { return ledger.dead_sites(); };
  if (guard) {
    contexts.mind_work();
    contexts.keep_every_record();
  }
  findings.load_suppressions(path_for(settings.suppress), complaints_);
}

// The program is likely to die next, so the report is saved whatever the timer's setting.
std::unique_ptr<Guard> Process::make_guard() {
  if (!settings.guards() || obstacle_to_pooling_) return nullptr;
  return std::make_unique<Guard>(settings, contexts, stacks_, log, [this] {
    findings.announce(false);
    file.save(false, ReportFile::few_blocks);
  });
}

// No lock, which a fork could leave held: of two threads that come first together, one throws its copy away.
Process& Process::get(const std::string& interposer) {
  Process* process = existing();
  if (process != nullptr) return *process;
  const NoCancel no_cancel;
  take_startup();
  const Busy busy;
  std::unique_ptr<Process> made(new Process(interposer));
  if (!the_process_.compare_exchange_strong(process, made.get())) return *process;
  process = made.release();
  fault_log = &process->log;
  process->signs_.leave(settings::sign_of_call);
  for (const std::string& complaint : process->complaints_) process->log.warn(complaint);
  return *process;
}

void Process::stand_aside_for(const std::string& interposer, bool comes_first) {
  const NoCancel no_cancel;
  take_startup();
  const auto surroundings = settings::Surroundings::of_this_process();
  std::vector<std::string> complaints;
  const settings::Settings chosen = settings::read(surroundings, complaints);
  Signs(surroundings).leave(std::string(settings::sign_of_interposer) + interposer);
  make_log(chosen.log, expanded(chosen.log_file, surroundings), host::identify(surroundings, false))
      .warn("{} wraps the driver too, {}. corral stands aside, and records nothing. {}", report::printable(interposer),
            comes_first ? "and leads calls past corral" : "but only for code that links to it",
            comes_first ? "Put libcorral.so first in LD_PRELOAD, as corral run does."
                        : "Add libcuda.so.1 to the end of LD_PRELOAD, and every call goes through both.");
}

void Process::context_began(Context& context) {
  // Registered after the runtime that made this context registered its own clean-up, and so run before that.
  if (!contexts.exiting && context.life() == 1) std::atexit(begin_exit);
  if (Device& device = context.device; allocator.pooling && !device.frees_by_stream && !device.warned.exchange(true)) {
    log.warn("GPU {} has no stream-ordered frees, so its pool is off; calls are still recorded.", device.ordinal);
  }
  for (Context& other : contexts.live()) {
    if (&other.device == &context.device) continue;
    for (const auto& heap : ContextHeaps::of(other).all) heap->backing->admit(context.device);
  }
  if (Spans* spans = Spans::existing()) spans->update_listeners(context.device, stacks_);
  if (!contexts.exiting) ContextHeaps::of(context).device().context_began();
  strays.start.look_at_environment(context.device.ordinal);
  if (started_.exchange(true)) return;
  signs_.leave(settings::sign_of_context);
  if (obstacle_to_pooling_)
    log.warn("{}, so the {} off; calls are still recorded.", *obstacle_to_pooling_,
             settings.guards()   ? "pool and the guard are"
             : settings.spills() ? "pool and spilling are"
                                 : "pool is");
  if (const auto intended = strays.intended_devices(); intended != settings.devices) {
    log.warn("CORRAL_DEVICES={} goes beyond the {} that this process sees. Using {}.",
             settings::show_devices(settings.devices), report::counted(strays.device_count(), "GPU"),
             settings::show_devices(intended));
  }
  // Not left to the report's thread: the program may die at once.
  if (settings.report_interval > Time{}) file.save(false);
  report_thread_.start();
  if (allocator.serves()) trimmer_.start();
}

void Process::context_ended(Context& context) {
  guarded([&] { leaks_.before_context_ends(context.device); });
  allocator.drop(context);
  ledger.forget_context(context.id);
  ledger.first_sight.clear();
  context.device.meter.forget_context(context.id);
}

void Process::begin_exit() {
  run_at_exit([] {
    const NoCancel no_cancel;
    Process* process = existing();
    if (!process->started_ || process->contexts.exiting.exchange(true) || is_inside_hook()) return;
    wait_until([&] { return !process->report_thread_.in_driver() && !process->trimmer_.in_driver(); },
               std::chrono::seconds(2));
    for (const Context& context : process->contexts.live()) ContextHeaps::of(context).device().before_end();
    process->strays.look_for_foreign_contexts(false);
    for (Device* device : process->ledger.devices()) device->meter.stop();
  });
}

void Process::finish(int status, void* /*argument*/) {
  run_at_exit([status] {
    const NoCancel no_cancel;
    Process* process = existing();
    if (process->identity_.pid != getpid()) return;
    if (!is_inside_hook()) process->strays.start.look_at_environment({});
    is_inside_hook() ? process->report_thread_.finish_for_us(status, std::chrono::seconds(2))
                     : process->reporter.finish(status);
  });
}

// A thread that is busy has a lock that the other may need.
void Process::before_sudden_end(std::optional<int> status) {
  constexpr std::chrono::seconds longest(10);
  if (identity_.pid != getpid() || is_own_thread || Busy::now()) return;
  if (status) return report_thread_.finish_for_us(*status, longest);
  wait_until([&] { return failures.is_settled(); }, longest);
}

std::string Process::path_for(const std::string& pattern) const { return expanded(pattern, surroundings_); }

}  // namespace corral
