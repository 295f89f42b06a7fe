// The corral command.

#include <iostream>

#include "cli/command_line.hpp"
#include "cli/console.hpp"

namespace corral::cli {
namespace {

int perform(int count, char** arguments) {
  CLI::App app;
  int status = status_ok;
  define_command_line(app, status);
  try {
    parse_command_line(app, {arguments + std::min(count, 1), arguments + count});
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    const auto chosen = app.get_subcommands();
    throw Unusable(std::string(error.what()) + "; see corral " + (chosen.empty() ? "" : chosen[0]->get_name() + ' ') +
                   "--help");
  }
  if (!app.get_subcommands().empty()) return status;
  std::cerr << app.help();
  return status_unusable;
}

}  // namespace
}  // namespace corral::cli

int main(int count, char** arguments) {
  try {
    return corral::cli::perform(count, arguments);
  } catch (const std::exception& error) {
    corral::cli::complain(error.what());
    return corral::cli::status_unusable;
  }
}
