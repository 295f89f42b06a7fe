// corral top: a job as it runs.

#include <unistd.h>

#include "cli/console.hpp"
#include "cli/launch/child.hpp"
#include "cli/progress.hpp"
#include "cli/top/screen.hpp"
#include "cli/verbs/verbs.hpp"
#include "host/startup.hpp"

namespace corral::cli {
namespace {

int print_once(JobWatch& watch) {
  watch.refresh();
  for (const std::string& problem : watch.files().problems) complain(problem);
  if (!watch.files().reports.empty()) write_output(whole_frame(watch));
  return watch.files().exit_status();
}

#if CORRAL_HAS_NCURSES
void show_until_quit(JobWatch& watch, Time interval) {
  const auto clock = [] { return read_clock(CLOCK_MONOTONIC); };
  watch.refresh();
  Progress::silence();
  const Screen screen;
  View view(watch);
  for (Time next = clock() + interval;;) {
    const Lines lines = view.frame(screen.extent());
    screen.draw(lines, view.shift());
    const std::optional<Key> key = screen.await_key(next - clock());
    if (key == Key::quit) return;
    if (key) view.press(*key);
    if (clock() < next) continue;
    watch.refresh();
    next = clock() + interval;
  }
}

int show_live(JobWatch& watch, Time interval) {
  show_until_quit(watch, interval);
  if (Screen::ending_signal() != 0) die_by(Screen::ending_signal());
  return status_ok;
}
#else
int show_live(JobWatch& /*watch*/, Time /*interval*/) {
  throw Unusable("this corral was built without ncurses, so it has no live view. Use: watch corral top --once");
}
#endif

}  // namespace

int top(const TopOptions& options) {
  JobWatch watch(options.paths.empty() ? Paths{"."} : options.paths, options.all);
  return options.once || isatty(STDOUT_FILENO) == 0 ? print_once(watch) : show_live(watch, options.interval);
}

}  // namespace corral::cli
