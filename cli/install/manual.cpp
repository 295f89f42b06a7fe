#include "cli/install/install.hpp"

namespace corral::cli {
namespace {

/// Running text, with its line breaks kept.
std::string roff(const std::string& text) {
  std::string escaped = "\\&";
  for (const char letter : text) {
    if (letter == '\n') {
      escaped += "\n.br\n\\&";
    } else if (letter == '\\') {
      escaped += "\\e";
    } else {
      escaped += letter == '-' ? "\\-" : std::string(1, letter);
    }
  }
  return escaped + '\n';
}

std::string verb_section(const CLI::App& verb) {
  std::string text = ".SS corral " + verb.get_name() + '\n' + roff(verb.get_description() + '.');
  for (const CLI::Option* option : verb.get_options()) {
    if (option == verb.get_help_ptr()) continue;
    const std::string name = option->get_name(option->get_positional(), !option->get_positional());
    const std::string value = option->get_expected_min() == 0 ? "" : ' ' + option->get_type_name();
    text += ".TP\n.B " + roff(name + value) + roff(option->get_description());
  }
  return text + ".PP\n" + roff(verb.get_footer());
}

}  // namespace

std::string manual_page(const CLI::App& app) {
  std::string text = ".TH CORRAL 1 \"\" \"corral " CORRAL_VERSION "\"\n.nh\n.ad l\n";
  text += ".SH NAME\ncorral \\- " + roff(app.get_description());
  text += ".SH SYNOPSIS\n" + roff("corral VERB [OPTIONS] ARGUMENTS\nLD_PRELOAD=libcorral.so PROGRAM");
  text += ".SH DESCRIPTION\n" +
          roff(
              "libcorral.so gives an unmodified CUDA program a memory pool, and writes a report of which thread put "
              "what on which GPU. This command runs programs with the library, and reads the reports.");
  text += ".SH VERBS\n";
  for (const CLI::App* verb : app.get_subcommands({})) {
    if (!verb->get_group().empty()) text += verb_section(*verb);
  }
  text += ".SH ENVIRONMENT\n" + roff("Each setting of corral run is also the CORRAL_ variable named under it.");
  return text + ".SH EXIT STATUS\n" +
         roff("0 on success, 1 if a check fails, 2 if an argument or a file cannot be used.");
}

}  // namespace corral::cli
