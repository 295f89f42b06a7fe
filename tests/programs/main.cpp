// `scenarios NAME [ARGUMENTS]` runs one scenario, and `scenarios --list` names them all.

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <span>

#include "tests/programs/scenario.hpp"

namespace scenario {
namespace {

std::span<char*> scenario_arguments;

std::map<std::string_view, void (*)()>& registered() {
  static std::map<std::string_view, void (*)()> scenarios;
  return scenarios;
}

}  // namespace

Registration::Registration(std::string_view name, void (*body)()) noexcept {
  if (registered().emplace(name, body).second) return;
  std::fprintf(stderr, "two scenarios are named %.*s\n", static_cast<int>(name.size()), name.data());
  std::abort();
}

std::string_view argument(int index) {
  return static_cast<std::size_t>(index) < scenario_arguments.size() ? scenario_arguments[index] : "";
}

void must(int status, const char* file, int line) {
  if (status == 0) return;
  const char* slash = std::strrchr(file, '/');
  std::fprintf(stderr, "%s:%d: a call failed with status %d\n", slash ? slash + 1 : file, line, status);
  std::exit(1);
}

}  // namespace scenario

int main(int count, char** words) {
  std::setvbuf(stdout, nullptr, _IONBF, 0);
  const std::string_view wanted = count > 1 ? words[1] : "";
  if (wanted == "--list") {
    for (const auto& [name, body] : scenario::registered()) {
      std::printf("%.*s\n", static_cast<int>(name.size()), name.data());
    }
    return 0;
  }
  const auto found = scenario::registered().find(wanted);
  if (found == scenario::registered().end()) {
    std::fputs("usage: scenarios NAME [ARGUMENTS], with a NAME from scenarios --list\n", stderr);
    return 2;
  }
  scenario::scenario_arguments = {words + 2, words + count};
  found->second();
}
