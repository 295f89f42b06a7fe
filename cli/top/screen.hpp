// The terminal, taken over by ncurses. This is the only part of the command that needs that library.
#pragma once

#include <cstdio>
#include <memory>

#include "cli/top/view.hpp"

struct screen;

namespace corral::cli {

class Screen {
 public:
  /// Requires that stdout is a terminal. Throws Unusable if it cannot be drawn on.
  Screen();
  /// Leaves the terminal as it was.
  ~Screen();
  Screen(const Screen&) = delete;
  Screen& operator=(const Screen&) = delete;

  Extent extent() const;

  /// Each line without its first `shift` columns, and cut at the edge.
  void draw(const Lines& lines, std::size_t shift) const;

  /// None if the time passes, or anything else happens after which the frame should be drawn again. A signal that ends
  /// programs, and a terminal that has closed, count as `quit`.
  std::optional<Key> await_key(Time longest) const;

  /// Such a signal, or 0.
  static int ending_signal();

 private:
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> keyboard_;
  ::screen* screen_ = nullptr;
  bool is_utf8_ = false;
};

}  // namespace corral::cli
