// Saying how far a long piece of work is.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace corral::cli {

/// One line on stderr, rewritten in place and wiped at the end. It shows only while the command is in the foreground
/// of that terminal, and only once it has been at work for a second.
class Progress {
 public:
  explicit Progress(std::string task) : task_(std::move(task)) {}
  ~Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  /// "TASK: 12 of 64".
  void count(std::uint64_t done, std::uint64_t total);

  /// "TASK: 37%", or "TASK: 12 MiB" where the total is 0. Cheap enough for the innermost loop.
  void advance(std::uint64_t done, std::uint64_t total) {
    if (++calls_ % calls_between_looks == 0) show_share(done, total);
  }

  /// For the rest of the command, since something else draws on the terminal.
  static void silence();

 private:
  static constexpr std::uint32_t calls_between_looks = 1024;

  bool is_due();
  void show_share(std::uint64_t done, std::uint64_t total);
  void show(const std::string& figure);

  std::string task_;
  std::uint32_t calls_ = 0;
  std::chrono::steady_clock::time_point next_;
  std::size_t columns_used_ = 0;
};

}  // namespace corral::cli
