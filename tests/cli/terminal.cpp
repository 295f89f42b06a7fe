#include "tests/cli/terminal.hpp"

#include <chrono>
#include <thread>

namespace cli_test {
namespace {

std::string await_in(auto read, const std::string& part, bool present) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(60);
  for (;; std::this_thread::sleep_for(std::chrono::milliseconds(20))) {
    std::string text = read();
    if ((text.find(part) != std::string::npos) == present) {
      SUCCEED();
      return text;
    }
    if (std::chrono::steady_clock::now() > deadline)
      FAIL('"' << part << (present ? "\" never came:\n" : "\" never went:\n") << text);
  }
}

}  // namespace

Terminal::Terminal(const Workspace& space, int width, int height) : space_(space) {
  tmux({"-f", server_.write("configuration", "set -g status off\nset -g default-terminal screen\n"), "new-session",
        "-d", "-x", std::to_string(width), "-y", std::to_string(height), "env", "PS1=ready> ", "HISTFILE=", "bash",
        "--norc"});
  await("ready>");
}

Terminal::~Terminal() { tmux({"kill-server"}); }

std::string Terminal::tmux(Strings arguments) const {
  arguments.insert(arguments.begin(), {"tmux", "-u", "-S", server_.path() + "/socket"});
  // ncurses loses a few bytes as it starts, and a sanitized command would exit with another status for that.
  const support::Environment environment{{"LSAN_OPTIONS", "detect_leaks=0"},
                                         {"LC_ALL", "C.UTF-8"},
                                         {"CORRAL", corral_path()},
                                         {"TRAINER", trainer_path()}};
  return space_.run(arguments, environment).out;
}

void Terminal::type(const std::string& line) const { tmux({"send-keys", "-l", line + '\r'}); }

void Terminal::press(Strings keys) const {
  keys.insert(keys.begin(), "send-keys");
  tmux(keys);
}

void Terminal::resize(int width, int height) const {
  tmux({"resize-window", "-x", std::to_string(width), "-y", std::to_string(height)});
}

std::string Terminal::screen() const { return tmux({"capture-pane", "-p"}); }

std::string Terminal::ask(const std::string& format) const {
  return replaced(tmux({"display-message", "-p", format}), "\n", "");
}

std::string Terminal::await(const std::string& part) const {
  return await_in([&] { return screen(); }, part, true);
}

std::string Terminal::await_absence(const std::string& part) const {
  return await_in([&] { return screen(); }, part, false);
}

void Terminal::record(const std::string& name) const { tmux({"pipe-pane", "cat > '" + space_.write(name, "") + "'"}); }

std::string Terminal::await_recorded(const std::string& name, const std::string& part) const {
  return await_in([&] { return space_.read(name); }, part, true);
}

}  // namespace cli_test
