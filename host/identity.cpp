#include "host/identity.hpp"

#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/typed_text.hpp"
#include "host/files.hpp"
#include "host/memory.hpp"

namespace corral::host {
namespace {

/// The innermost launcher comes first: torchrun may itself be started by mpirun or srun.
std::optional<int> first_number(const Surroundings& surroundings, std::initializer_list<const char*> names) {
  for (const char* name : names) {
    if (std::string_view(name).starts_with("SLURM_") && !surroundings.slurm_step()) continue;
    const std::string text = surroundings.variable(name).value_or("");
    if (const auto number = parse_integer<int>(trim(text)); number >= 0) return number;
  }
  return std::nullopt;
}

/// By its mappings, since setproctitle overwrites what /proc shows of a process's environment.
bool has_corral_loaded(int pid) {
  return read_file(fmt::format("/proc/{}/maps", pid), 64 * MiB).value_or("").find("/libcorral.so") != std::string::npos;
}

/// The launcher's name for the job; else the oldest preloaded ancestor, with its start time since pids come round.
std::string run_of(const Surroundings& surroundings) {
  if (const auto job = surroundings.variable("PMIX_NAMESPACE")) return *job;
  if (const auto job = surroundings.variable("FLUX_JOB_ID"); job && surroundings.variable("FLUX_TASK_RANK"))
    return "flux-" + *job;
  if (const auto job = surroundings.variable("PALS_APID")) return "pals-" + *job;
  const auto job = surroundings.variable("SLURM_JOB_ID");
  const auto step = surroundings.slurm_step();
  if (job && step) return fmt::format("slurm-{}.{}", *job, *step);

  constexpr std::size_t parent_field = 4, start_field = 22;
  int oldest = surroundings.pid;
  for (int parent = getppid(); parent > 0 && has_corral_loaded(parent);) {
    oldest = std::exchange(parent, static_cast<int>(stat_field(parent, parent_field).value_or(0)));
  }
  return fmt::format("{}-{}-{}", surroundings.host, oldest, stat_field(oldest, start_field).value_or(0));
}

bool is_interpreter(std::string_view program) {
  const std::string_view name = program.substr(program.rfind('/') + 1);
  return name.starts_with("python") || name == "julia" || name == "node" || name == "ruby" || name == "Rscript";
}

}  // namespace

Surroundings Surroundings::of_this_process() {
  Surroundings surroundings{.pid = getpid()};
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    surroundings.environment.emplace_back(*entry);
  }
  std::array<char, 256> host{};
  gethostname(host.data(), host.size() - 1);
  surroundings.host = host.data();
  return surroundings;
}

std::optional<std::string> Surroundings::variable(std::string_view name) const {
  for (const std::string& entry : environment) {
    if (entry.starts_with(name) && entry[name.size()] == '=') return entry.substr(name.size() + 1);
  }
  return std::nullopt;
}

// Slurm numbers the steps of its own, such as salloc's shell, from just under 2^32.
std::optional<int> Surroundings::slurm_step() const {
  const auto step = parse_integer<int>(variable("SLURM_STEP_ID").value_or(""));
  return step >= 0 ? step : std::nullopt;
}

Identity identify(const Surroundings& surroundings, bool record_args) {
  std::string command_line = read_file("/proc/self/cmdline", 32 * KiB).value_or("");
  if (command_line.ends_with('\0')) command_line.pop_back();
  return {.pid = surroundings.pid,
          .parent_pid = getppid(),
          .command = describe_command(split(command_line, '\0'), record_args),
          .host = surroundings.host,
          .rank = first_number(surroundings, {"RANK", "OMPI_COMM_WORLD_RANK", "FLUX_TASK_RANK", "PALS_RANKID",
                                              "JSM_NAMESPACE_RANK", "PMI_RANK", "PMIX_RANK", "SLURM_PROCID"}),
          .local_rank = first_number(
              surroundings, {"LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "MV2_COMM_WORLD_LOCAL_RANK",
                             "FLUX_TASK_LOCAL_ID", "PALS_LOCAL_RANKID", "JSM_NAMESPACE_LOCAL_RANK", "SLURM_LOCALID"}),
          .run = run_of(surroundings)};
}

bool runs_its_parents_program() {
  struct stat own {
  }, parents{};
  return stat("/proc/self/exe", &own) == 0 && stat(fmt::format("/proc/{}/exe", getppid()).c_str(), &parents) == 0 &&
         own.st_dev == parents.st_dev && own.st_ino == parents.st_ino;
}

// glibc has gettid only from 2.30.
int thread_id() { return static_cast<int>(syscall(SYS_gettid)); }

std::string describe_command(const std::vector<std::string_view>& arguments, bool whole) {
  if (whole || arguments.size() < 2) return fmt::format("{}", fmt::join(arguments, " "));
  const std::string_view program = arguments[0];
  for (std::size_t i = 1; i < arguments.size() && is_interpreter(program); ++i) {
    const std::string_view argument = arguments[i];
    if (argument == "-m" && i + 1 < arguments.size()) return fmt::format("{} -m {}", program, arguments[i + 1]);
    if (argument == "-W" || argument == "-X") {
      ++i;
    } else if (!argument.starts_with('-')) {
      return fmt::format("{} {}", program, argument);
    } else if (argument.find_first_not_of("-bBdiIOqsSuv") != std::string_view::npos) {
      break;  // What follows may be a program's text or an option's value, and so a secret.
    }
  }
  return std::string(program);
}

}  // namespace corral::host
