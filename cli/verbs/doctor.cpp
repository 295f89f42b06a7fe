// corral doctor: whether interception works here, shown by doing it.

#include <fmt/format.h>

#include "cli/console.hpp"
#include "cli/formats/table.hpp"
#include "cli/input/report_files.hpp"
#include "cli/launch/child.hpp"
#include "cli/launch/launch.hpp"
#include "cli/launch/scratch_directory.hpp"
#include "cli/verbs/verbs.hpp"
#include "report/text.hpp"
#include "settings/table.hpp"

namespace corral::cli {
namespace {

std::string effective_settings() {
  std::vector<std::string> warnings;
  const settings::Settings settings = settings::read(settings::Surroundings::of_this_process(), warnings);
  Table table{{"Setting", "Value", ""}};
  for (const settings::Setting& setting : settings::table()) {
    const std::string value = setting.show(settings);
    const std::string usual = setting.show({});
    table.rows.push_back({std::string(setting.name), value, value == usual ? "" : "the default is " + usual});
    unsetenv(std::string(setting.name).c_str());  // The probe must not abort, or replace the user's trace.
  }
  std::string text = to_text(table);
  for (const std::string& warning : warnings) text += "  warning: " + warning + '\n';
  return text;
}

/// Empty if all is well.
std::string fault_in(const Ending& ending, const std::string& report_path) {
  if (ending.status == status_unusable) return "CUDA itself does not work here, so interception cannot be tried.";
  if (ending.status != status_ok) return fmt::format("The trial program ended with status {}.", ending.status);
  if (!std::filesystem::exists(report_path)) return "Interception does not work: the library saw no CUDA call.";
  const ReportFile report = read_report(report_path);
  if (report.devices.empty() || report.devices[0].stats.allocation.all.allocated == 0) {
    return "Interception does not work: the library saw no allocation.";
  }
  return report.devices[0].health.counts.hits > 0
             ? ""
             : "Calls are intercepted, but the pool is off here. The warning above says why.";
}

}  // namespace

int doctor(const DoctorOptions& options) {
  const std::string library = find_library(options.library);
  const std::string settings = effective_settings();
  write_output(fmt::format("Command  corral {}\nLibrary  {}\n", CORRAL_VERSION, report::printable(library)));

  const ScratchDirectory scratch;
  const std::string report_path = scratch.path() + "/probe.json";
  setenv("CORRAL_REPORT", report_path.c_str(), 1);
  preload(library);
  const std::string fault = fault_in(run_child({own_executable(), "probe"}), report_path);
  write_output(
      fmt::format("\n{}\n{}\n", settings,
                  fault.empty() ? "Interception works: a freed block was served again from the pool." : fault));
  return fault.empty() ? status_ok : status_failed;
}

}  // namespace corral::cli
