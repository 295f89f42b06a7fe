// corral run: a program under the library, and a few lines on what it did.

#include <fmt/format.h>
#include <unistd.h>

#include <cstring>
#include <memory>
#include <set>

#include "cli/console.hpp"
#include "cli/formats/table.hpp"
#include "cli/job/ledgers.hpp"
#include "cli/job/sentences.hpp"
#include "cli/launch/launch.hpp"
#include "cli/launch/process_title.hpp"
#include "cli/launch/scratch_directory.hpp"
#include "cli/verbs/verbs.hpp"
#include "host/files.hpp"
#include "host/memory.hpp"
#include "host/output_file.hpp"
#include "report/json.hpp"
#include "report/text.hpp"
#include "report/trace_format.hpp"
#include "settings/table.hpp"

namespace corral::cli {
namespace {

/// Puts the flags into the environment, and returns the settings that then hold. A bad flag is refused, though a
/// bad variable only gets the library's warning.
settings::Settings export_settings(const Assignments& flags) {
  for (const auto& [name, value] : flags) setenv(name.c_str(), value.c_str(), 1);
  settings::Settings settings;
  for (const settings::Setting& setting : settings::table()) {
    auto surroundings = settings::Surroundings::of_this_process();
    const std::string value = surroundings.variable(setting.name).value_or("");
    // A launcher that is yet to run may be the one to set the variables in %q{VAR}.
    for (std::size_t at = 0; (at = value.find("%q{", at)) != std::string::npos;) {
      at += 3;
      surroundings.environment.push_back(value.substr(at, value.find('}', at) - at) + "=0");
    }
    if (value == "--") throw Unusable(fmt::format("the flag for {} needs a value: {}", setting.name, setting.allowed));
    const auto problem = settings::apply(setting, value, settings, surroundings);
    if (problem && flags.contains(std::string(setting.name))) throw Unusable(*problem);
  }
  return settings;
}

/// A name with a placeholder is known only to the library, which then takes another.
void refuse_to_replace(const std::string& path, const char* what, host::OutputFile::IsOfKind is_of_kind) {
  if (!host::OutputFile::names_stream(path) && host::holds_other_data(path, is_of_kind))
    throw Unusable(path,
                   fmt::format("is not a {0} of corral's, and is left as it is; give the {0} another name", what));
}

/// Sets CORRAL_REPORT to an absolute path, since the program's children may start in other directories. Returns the
/// pattern of the files that are then written.
std::string direct_reports(std::string wanted) {
  namespace fs = std::filesystem;
  if (wanted == settings::default_report) wanted.clear();
  const bool has_placeholder = wanted.find('%') != std::string::npos;
  if (wanted.ends_with('/') && !has_placeholder) fs::create_directories(wanted);
  const bool is_directory = wanted.empty() || wanted.ends_with('/') || fs::is_directory(wanted);

  std::string here;
  for (const char letter : fs::current_path().string()) here.append(letter == '%' ? 2 : 1, letter);
  const std::string path = wanted.starts_with("%q") ? wanted : host::absolute(wanted, here);
  setenv("CORRAL_REPORT", path.c_str(), 1);
  return is_directory ? (fs::path(path) / settings::default_report).string() : path;
}

void tell_of_oom_kills(std::uint64_t kills_before, const Ending& ending) {
  const report::HostMemory memory = host::read_memory();
  if (memory.cgroup_oom_kills <= kills_before) return;
  complain(
      fmt::format("the kernel's OOM killer struck {} in this cgroup during the run{}. This is host memory, not "
                  "the GPU's. The largest processes were:",
                  report::counted(*memory.cgroup_oom_kills - kills_before, "time"),
                  memory.cgroup_limit ? ", whose limit is " + report::format_bytes(*memory.cgroup_limit) : ""));
  std::multimap<Bytes, Table::Row, std::greater<>> largest;
  for (const auto& [pid, process] : ending.descendants.all()) {
    largest.insert(
        {process.peak_resident, {report::format_bytes(process.peak_resident), std::to_string(pid), process.name}});
  }
  Table table{{">Peak resident", ">Pid", "Name"}};
  for (const auto& [peak, row] : largest) {
    if (table.rows.size() < 20) table.rows.push_back(row);
  }
  host::write_all(STDERR_FILENO, to_text(table));
}

/// Where the library says that it saw a call, and a context. The run goes on without, if it cannot be made.
std::unique_ptr<ScratchDirectory> ask_for_signs() try {
  auto signs = std::make_unique<ScratchDirectory>();
  setenv(settings::signs_variable, signs->path().c_str(), 1);
  return signs;
} catch (const std::exception&) {
  return nullptr;
}

/// What follows `prefix` in the name of each sign that starts with it.
std::set<std::string> signs_of(const ScratchDirectory* signs, std::string_view prefix) {
  std::set<std::string> found;
  std::error_code gone;
  for (const auto& entry : std::filesystem::directory_iterator(signs != nullptr ? signs->path() : "", gone)) {
    if (const std::string name = entry.path().filename(); name.starts_with(prefix))
      found.insert(name.substr(prefix.size()));
  }
  return found;
}

void tell_of_silence(const std::string& pattern, const ScratchDirectory* signs) {
  if (!signs_of(signs, settings::sign_of_context).empty()) {
    complain(
        "THE REPORT IS MISSING. This is not a clean result: CUDA calls were intercepted, but there is nothing at " +
        pattern);
    return complain(
        "Either the program could not write there; or it changed CORRAL_REPORT; or, with --report-seconds 0, it did "
        "not exit normally.");
  }
  if (!signs_of(signs, settings::sign_of_call).empty())
    return complain("THERE IS NO REPORT: CUDA calls were intercepted, but the program made no context.");
  complain("NOTHING WAS INTERCEPTED. This is not a clean result: no process left a report at " + pattern);
  complain(
      "Either the program made no CUDA call; or it ran without the library, as a static or setuid program does, and "
      "one in a container or with a cleared environment.");
  complain("Next: corral doctor");
}

/// Short enough to type: their directory where it holds nothing else, or where they are many.
std::string arguments_for(const Job& job) {
  namespace fs = std::filesystem;
  std::error_code unlisted;
  const fs::directory_iterator neighbours(fs::path(job.reports.front().path).parent_path(), unlisted);
  const auto count = std::ssize(job.reports);
  const bool by_directory = count > 8 || (count > 1 && std::distance(neighbours, {}) == count);

  std::set<std::string> words;
  for (const ReportFile& report : job.reports) {
    const fs::path file = fs::absolute(report.path).lexically_normal();
    const fs::path path = by_directory ? file.parent_path() : file;
    const std::string relative = path.lexically_proximate(fs::current_path());
    words.insert(shell_quoted(relative.starts_with("..") || relative.starts_with('-') ? path.string() : relative));
  }
  return fmt::format("{}", fmt::join(words, " "));
}

void tell_of_job(const Job& job) {
  constexpr std::size_t most = 5;
  complain(fmt::format("{}. {}.", headline(job), tally(job)));
  std::size_t told = 0;
  for (const Cause& cause : job.causes) {
    const report::Finding& finding = *cause.example;
    if (!finding.is_urgent()) continue;
    if (++told > most) continue;
    const std::vector<std::string> spread = spread_of(cause, job);
    // Only for a stray does the spread say what was found.
    const bool is_stray = finding.context && finding.severity > report::Severity::note;
    const std::string what = message_with_place(finding);
    complain(fmt::format("  {}: {}", name_of(finding.severity),
                         spread.empty() ? what
                         : is_stray     ? spread.front()
                                        : process_list(cause.processes) + ": " + what));
  }
  if (told > most) complain(fmt::format("  and {} more", told - most));
  const std::vector<DeviceLedger> ledgers = ledgers_of(job);
  const bool is_alone = job.reports.size() == 1;
  for (const DeviceLedger& one : is_alone || ledgers.empty() ? ledgers : std::vector{largest_of(ledgers)}) {
    const report::Ledger& ledger = one.ledger;
    complain(fmt::format("  {}GPU {}: {}{} at the peak: {}.",
                         is_alone ? "" : "The largest, " + process_label(one.report->process) + ", ",
                         one.device->ordinal, ledger.measured ? "" : "an estimated ",
                         report::format_bytes(ledger.peak_total_bytes),
                         report::describe_groups(ledger, report::Moment::peak)));
    if (const std::string roles = report::roles_sentence(one.device->peak); !roles.empty()) complain("    " + roles);
    const report::PoolHealth& health = one.device->health;
    if (is_alone && is_worth_a_remark(*one.device)) complain("    " + health.summary);
    if (!health.advice.empty()) complain("    " + health.advice);
  }
  for (const std::string& caveat : caveats(job)) complain("  " + caveat);
}

/// Runs the program, and returns its ending with the status that this command should have.
Ending run_and_tell(const RunOptions& options) {
  const settings::Settings settings = export_settings(options.settings);
  refuse_to_replace(settings.report, "report", report::starts_report);
  refuse_to_replace(settings.trace, "trace", report::starts_trace);
  // The verdict comes from the reports, so there must be some even where none is wanted.
  std::optional<ScratchDirectory> scratch;
  const std::string pattern = direct_reports(settings.report.empty() ? scratch.emplace().path() : settings.report);
  const auto signs = ask_for_signs();
  preload(find_library(options.library));

  const std::uint64_t kills_before = host::read_memory().cgroup_oom_kills.value_or(0);
  const auto start = std::chrono::system_clock::now();
  // `pkill -f train.py` would otherwise signal both the program and this process, which would pass that on.
  set_process_title("corral run");
  Ending ending = run_child(options.command);
  if (ending.start_error != 0) {
    complain(fmt::format("{}: {}", options.command.front(), host::error_text(ending.start_error)));
    return ending;
  }

  const std::vector<ReportFile> reports = own_reports(pattern, start, ending);
  const Job job(reports);
  const std::set<std::string> unsaved = signs_of(signs.get(), settings::sign_of_unsaved);
  const std::set<std::string> others = signs_of(signs.get(), settings::sign_of_interposer);
  const bool is_whole = !reports.empty() && unsaved.empty() && others.empty() && !job.is_outdated();
  const bool clean = is_whole && job.count_from(options.severity) == 0;
  if (ending.signal != 0) complain(fmt::format("the program was ended by a signal: {}", strsignal(ending.signal)));
  if (reports.empty() && (pattern.starts_with("/dev/") && !pattern.starts_with("/dev/shm/"))) {
    complain(fmt::format("reports went to {}, so there is no telling here what was intercepted or found", pattern));
  } else if (reports.empty()) {
    if (others.empty()) tell_of_silence(pattern, signs.get());
  } else if (!clean || !options.quiet) {
    tell_of_job(job);
    if (!scratch) complain("Next: corral summary " + arguments_for(job));
  }
  if (!reports.empty() && !unsaved.empty()) {
    complain(fmt::format("THE LAST REPORT COULD NOT BE SAVED, by pid {}. This is not a clean result.",
                         fmt::join(unsaved, ", ")));
  }
  if (!others.empty()) {
    complain(fmt::format("{} WAS RECORDED. This is not a clean result: corral stood aside for {}.",
                         reports.empty() ? "NOTHING" : "NOT EVERY PROCESS", fmt::join(others, ", ")));
  }
  tell_of_oom_kills(kills_before, ending);
  if (ending.status == 0 && !clean) ending.status = options.error_exitcode;
  return ending;
}

}  // namespace

int run(const RunOptions& options) {
  if (options.command.empty()) throw Unusable("no program to run; for example: corral run -- ./app");
  const Ending ending = run_and_tell(options);
  if (ending.signal != 0) die_by(ending.signal);
  return ending.status;
}

}  // namespace corral::cli
