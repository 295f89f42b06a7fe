#include "cli/install/install.hpp"

#include <algorithm>

namespace corral::cli {
namespace {

std::string case_arm(const std::string& pattern, const std::string& words) {
  return "    " + pattern + ") words='" + words + "' ;;\n";
}

/// Arms that match "VERB PREVIOUS-WORD CURRENT-WORD".
std::string arms_of(const CLI::App& verb) {
  std::string arms;
  std::string flags;
  for (const CLI::Option* option : verb.get_options()) {
    for (const std::string& name : option->get_lnames()) {
      flags += " --" + name;
      std::string choices = option->get_type_name();
      if (choices.find('|') == std::string::npos) continue;
      std::replace(choices.begin(), choices.end(), '|', ' ');
      arms += case_arm("'" + verb.get_name() + " --" + name + " '*", choices);
    }
  }
  return arms + case_arm("'" + verb.get_name() + " '*' -'*", flags.substr(1));
}

}  // namespace

std::string bash_completion(const CLI::App& app) {
  std::string verbs = "--help --version";
  std::string arms;
  for (const CLI::App* verb : app.get_subcommands({})) {
    if (verb->get_group().empty()) continue;
    verbs += ' ' + verb->get_name();
    arms += arms_of(*verb);
  }
  return R"(# shellcheck shell=bash
_corral() {
  local current=${COMP_WORDS[COMP_CWORD]} verb='' words=''
  ((COMP_CWORD > 1)) && verb=${COMP_WORDS[1]}
  COMPREPLY=()
  case "$verb ${COMP_WORDS[COMP_CWORD - 1]} $current" in
    'run -- '*) mapfile -t COMPREPLY < <(compgen -c -- "$current"); return ;;
)" + case_arm("' '*", verbs) +
         arms + R"(  esac
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}
complete -o default -F _corral corral
)";
}

}  // namespace corral::cli
