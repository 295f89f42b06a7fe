#include "cli/command_line.hpp"

#include <algorithm>
#include <memory>

#include "base/typed_text.hpp"
#include "cli/console.hpp"
#include "cli/input/report_files.hpp"
#include "cli/install/install.hpp"
#include "cli/verbs/verbs.hpp"
#include "report/text.hpp"
#include "settings/values.hpp"

namespace corral::cli {
namespace {

/// A subcommand, and the options that it fills for its function.
template <class Options>
struct Verb {
  CLI::App& command;
  Options& options;
};

struct Grammar {
  CLI::App& app;
  int& status;

  template <class Options>
  Verb<Options> add(const char* name, int (*perform)(const Options&), const char* purpose, const char* notes) const {
    const auto options = std::make_shared<Options>();
    CLI::App* command = app.add_subcommand(name, purpose)->footer(notes);
    command->callback([options, perform, &result = status] { result = perform(*options); });
    return {*command, *options};
  }
};

/// `--chunk-size` for CORRAL_CHUNK_SIZE.
void add_setting(CLI::App& command, const settings::Setting& setting, Assignments& assignments) {
  const std::string variable(setting.name);
  std::string flag = "--" + lower_case(variable.substr(variable.find('_') + 1));
  std::replace(flag.begin(), flag.end(), '_', '-');
  const std::string help =
      std::string(setting.meaning) + ".\n" + variable + ": " + setting.allowed + " (" + setting.show({}) + ")";
  const auto assign = [variable, &assignments](const std::string& value) { assignments[variable] = value; };
  const std::vector<std::string> words(setting.words.begin(), setting.words.end());
  const bool only_words = CLI::detail::join(words, ", ") == setting.allowed;
  command.add_option_function<std::string>(flag, assign, help)
      ->type_name(only_words ? CLI::detail::join(words, "|") : "VALUE")
      ->group("Settings");
}

void add_choice(CLI::Option* option, const std::vector<std::string>& words) {
  option->transform(CLI::IsMember(words, CLI::ignore_case).description(""))->type_name(CLI::detail::join(words, "|"));
}

void add_severity(CLI::App& command, report::Severity& severity) {
  const std::vector<std::string> words(report::severity_names.begin(), report::severity_names.end());
  const auto assign = [words, &severity](const std::string& word) {
    severity = static_cast<report::Severity>(std::find(words.begin(), words.end(), word) - words.begin());
  };
  add_choice(command.add_option_function<std::string>("--severity", assign, "The least that fails (warning)"), words);
}

void add_size(CLI::App& command, const std::string& flag, std::optional<Bytes>& size, const char* help) {
  const auto assign = [flag, &size](const std::string& text) {
    try {
      size = settings::parse_size(trim(text));
    } catch (const settings::BadValue&) {
      throw Unusable(flag, '"' + text + "\" is not a size such as 512M or 1.5GiB");
    }
  };
  command.add_option_function<std::string>(flag, assign, help)->type_name("SIZE");
}

void add_reports(CLI::App& command, Paths& paths) {
  command.add_option("REPORTS", paths, "Report files, or directories of them")->required()->type_name("");
}

void add_library(CLI::App& command, std::string& path) {
  command.add_option("--library", path, "The libcorral.so to preload (the one beside this command)")->type_name("FILE");
}

void define_run(const Grammar& grammar) {
  const auto [command, options] =
      grammar.add("run", run, "Run a program with corral, and say what was found",
                  "The exit status is the program's: 126 if it cannot be run, 127 if it is not found.\n"
                  "Example: corral run --stray fix -- python train.py");
  command.positionals_at_end();
  command.add_option("PROGRAM", options.command, "The program and its arguments")->type_name("");
  command
      .add_option("--error-exitcode", options.error_exitcode,
                  "Exit with N if the program succeeds, but has findings or leaves no report")
      ->check(CLI::Range(0, 255).description(""))
      ->type_name("N");
  add_severity(command, options.severity);
  command.add_flag("-q,--quiet", options.quiet, "Print no summary of a clean run");
  add_library(command, options.library);
  for (const settings::Setting& setting : settings::table()) add_setting(command, setting, options.settings);
}

void define_summary(const Grammar& grammar) {
  const auto [command, options] = grammar.add("summary", summary, "Show the findings and memory of a process or a job",
                                              "Example: corral summary corral-*.json");
  add_reports(command, options.paths);
  command.add_flag("--json", options.json, "Print JSON");
  command.add_flag("--all", options.all, "Show every row, notes in full, and the detail of every process");
}

void define_top(const Grammar& grammar) {
  const auto [command, options] =
      grammar.add("top", top, "Watch a running job's processes, GPUs, ledger and findings",
                  "Keys: arrows select a process, Tab shows each part in full, s sorts, q quits.\n"
                  "Into a pipe or a file it prints one frame, as with --once.\n"
                  "Example: corral top reports/");
  command.add_option("REPORTS", options.paths, "Report files, or directories of them (.)")->type_name("");
  command.add_flag("--once", options.once, "Print one frame, with every row, and exit");
  command.add_flag("--all", options.all, "Show a directory's reports from before the running job too");
  const auto assign = [&interval = options.interval](const std::string& text) {
    try {
      interval = settings::parse_duration(trim(text));
    } catch (const settings::BadValue&) {
      interval = {};
    }
    if (interval < std::chrono::milliseconds(50))
      throw Unusable("--interval", '"' + text + "\" is not a time of 50 ms or more, such as 2, 0.5 or 200ms");
  };
  command.add_option_function<std::string>("-n,--interval", assign, "How often the reports are read (1)")
      ->type_name("SECONDS");
}

void define_check(const Grammar& grammar) {
  const auto [command, options] =
      grammar.add("check", check, "Fail on findings, or on memory above a budget",
                  "Exits with 0 if all is well, 1 if a check fails, 2 if any input cannot be used.\n"
                  "Example: corral check --severity error --max-total 20G reports/");
  add_reports(command, options.paths);
  add_severity(command, options.severity);
  add_size(command, "--max-total", options.max_total, "The most that nvidia-smi may show for a process on one GPU");
  add_size(command, "--max-peak", options.max_peak, "The most that it may have from cudaMalloc there");
  add_size(command, "--max-reserved", options.max_reserved, "The most that its pool may reserve there");
  command.add_flag("--require-complete", options.require_complete, "Fail if a process was killed or still runs");
}

void define_diff(const Grammar& grammar) {
  const auto [command, options] =
      grammar.add("diff", diff, "Show what changed between two runs", "Example: corral diff before.json after.json");
  command.add_option("BEFORE", options.before, "A report, or a directory of them")->required()->type_name("");
  command.add_option("AFTER", options.after, "The same for the later run")->required()->type_name("");
  command.add_option("-o,--output", options.page, "Write a page instead of text, or - for stdout")->type_name("FILE");
}

void define_html(const Grammar& grammar) {
  const auto [command, options] = grammar.add("html", html, "Write reports as one page that needs no network",
                                              "Example: corral html reports/ -o job.html");
  add_reports(command, options.paths);
  command.add_option("-o,--output", options.output, "The page, or - for stdout (corral.html)")->type_name("FILE");
}

void define_export(const Grammar& grammar) {
  const auto [command, options] = grammar.add("export", export_file, "Convert a report or a trace for another viewer",
                                              "pytorch and perfetto take either; folded takes a report, rmm a trace.\n"
                                              "prometheus takes a report, or a directory of them.\n"
                                              "Example: corral export --format pytorch report.json -o snapshot.pickle");
  command.add_option("FILE", options.path, "A report or a trace")->required()->type_name("");
  add_choice(command.add_option("-f,--format", options.format, "The viewer's format")->required(),
             {"pytorch", "perfetto", "folded", "rmm", "prometheus"});
  command.add_option("-o,--output", options.output, "Where it goes (stdout)")->type_name("FILE");
  add_choice(command.add_option("--at", options.at, "The moment that folded stacks show (peak)"), {"peak", "end"});
}

void define_replay(const Grammar& grammar) {
  const auto [command, options] =
      grammar.add("replay", compare_replays, "Compare pool settings on a trace, with no GPU",
                  "Each setting takes a list, and every combination is tried. With none, a usual set is.\n"
                  "Example: corral replay trace.csv --chunk-size 16M,256M --max-split 64M,1G");
  command.add_option("TRACE", options.path, "From corral run --trace, or an RMM log")->required()->type_name("");
  command.add_option("--headroom", options.headroom_percent, "How far the best may exceed the peak with no pool (10)")
      ->transform([](const std::string& text) { return text.substr(0, text.size() - (text.ends_with('%') ? 1 : 0)); })
      ->check(CLI::Range(0.0, 1000.0).description(""))
      ->type_name("PERCENT");
  command.add_flag("--json", options.json, "Print JSON");
  constexpr std::array replayed{"CORRAL_CHUNK_SIZE",      "CORRAL_MAX_SPLIT", "CORRAL_ROUNDUP_DIVISIONS",
                                "CORRAL_MAX_WASTE",       "CORRAL_MAX_IDLE",  "CORRAL_IDLE_SECONDS",
                                "CORRAL_RELEASE_ON_MISS", "CORRAL_LIMIT"};
  for (const settings::Setting& setting : settings::table()) {
    if (std::count(replayed.begin(), replayed.end(), setting.name) > 0) add_setting(command, setting, options.settings);
  }
}

void define_doctor(const Grammar& grammar) {
  const auto [command, options] =
      grammar.add("doctor", doctor, "Say whether corral works on this machine",
                  "It makes a context on GPU 0 for a moment. Exits with 1 if it does not work.");
  add_library(command, options.library);
}

/// For `doctor`, the build and the Python package, not for people.
void define_hidden(const Grammar& grammar) {
  CLI::App& app = grammar.app;
  app.add_subcommand("probe")->group("")->callback([&status = grammar.status] { status = probe(); });
  app.add_subcommand("read")->group("")->callback([] { write_output(report::to_json(read_report("/dev/stdin"))); });
  app.add_subcommand("parse-size")->group("")->add_option_function<std::string>("TEXT", [](const std::string& text) {
    write_output(std::to_string(settings::parse_size(trim(text))));
  });
  app.add_subcommand("format-size")->group("")->add_option_function<std::int64_t>("BYTES", [](std::int64_t bytes) {
    write_output(report::format_signed_bytes(bytes));
  });
  app.add_subcommand("manual")->group("")->callback([&app] { write_output(manual_page(app)); });
  app.add_subcommand("completion")->group("")->callback([&app] { write_output(bash_completion(app)); });
}

}  // namespace

void define_command_line(CLI::App& app, int& status) {
  app.name("corral");
  app.description("Pool a CUDA program's memory, and find the threads that stray onto the wrong GPU");
  app.set_version_flag("--version", "corral " CORRAL_VERSION, "Print the version and exit");
  app.require_subcommand(0, 1);
  app.get_formatter()->column_width(32);
  for (const auto define : {define_run, define_summary, define_top, define_check, define_diff, define_html,
                            define_export, define_replay, define_doctor, define_hidden}) {
    define({app, status});
  }
  app.footer("Start with: corral run -- ./app\nFor the options of a verb: corral VERB --help");
}

void parse_command_line(CLI::App& app, std::vector<std::string> arguments) {
  // CLI11 would split "[1,2]" into a list. A NUL, which no real argument holds, hides the bracket until it is past.
  for (std::string& argument : arguments) {
    if (argument.ends_with(']')) argument += '\0';
  }
  for (CLI::App* verb : app.get_subcommands({})) {
    for (CLI::Option* option : verb->get_options()) {
      option->transform([](const std::string& value) { return value.substr(0, value.find('\0')); });
    }
  }
  std::reverse(arguments.begin(), arguments.end());
  app.parse(arguments);
}

}  // namespace corral::cli
