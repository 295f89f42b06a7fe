// A real terminal for a test: a tmux server of its own, with bash in one window.
#pragma once

#include "tests/cli/command.hpp"

namespace cli_test {

class Terminal {
 public:
  /// The shell starts in the workspace, with $CORRAL and $TRAINER set.
  explicit Terminal(const Workspace& space, int width = 120, int height = 40);
  ~Terminal();
  Terminal(const Terminal&) = delete;
  Terminal& operator=(const Terminal&) = delete;

  /// A line, and Enter.
  void type(const std::string& line) const;

  /// Keys as tmux names them: "q", "C-c", "Down".
  void press(Strings keys) const;

  void resize(int width, int height) const;
  std::string screen() const;

  /// The screen, once it has this text. Ends the test if it never does.
  std::string await(const std::string& part) const;
  std::string await_absence(const std::string& part) const;

  /// From now on, all that is written to the terminal goes to this file of the workspace too.
  void record(const std::string& name) const;
  std::string await_recorded(const std::string& name, const std::string& part) const;

  /// One of tmux's formats, such as "#{alternate_on}".
  std::string ask(const std::string& format) const;

 private:
  std::string tmux(Strings arguments) const;

  const Workspace& space_;
  support::Scratch server_;
};

}  // namespace cli_test
