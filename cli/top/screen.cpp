#include "cli/top/screen.hpp"

#include <fmt/format.h>
#include <langinfo.h>
#include <poll.h>
#include <unistd.h>

#include <clocale>
#include <csignal>
#include <cstring>
#include <cwchar>

#include "cli/console.hpp"
#include "cli/launch/child.hpp"

#define NCURSES_NOMACROS
#define NCURSES_WIDECHAR 1
#include <curses.h>

namespace corral::cli {
namespace {

volatile std::sig_atomic_t received_signal = 0;

/// In the background, as after Ctrl-Z, the terminal is the shell's. Touching it would only stop this process again.
void on_ending_signal(int signal) {
  const int error = errno;
  if (const int owner = tcgetpgrp(STDOUT_FILENO); owner > 0 && owner != getpgrp()) die_by(signal);
  received_signal = signal;
  errno = error;
}

/// Before ncurses starts, which would otherwise exit from a handler of its own with status 1.
void catch_ending_signals() {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT}) {
    struct sigaction action {};
    sigaction(signal, nullptr, &action);
    if (action.sa_handler == SIG_IGN) continue;
    action.sa_handler = on_ending_signal;
    sigaction(signal, &action, nullptr);
  }
}

/// An ncurses that is linked statically looks where the machine that built it kept descriptions of terminals.
void look_in_usual_terminfo_directories() {
  const char* given = std::getenv("TERMINFO_DIRS");
  const std::string usual = "/etc/terminfo:/lib/terminfo:/usr/share/terminfo:/usr/lib/terminfo:";
  setenv("TERMINFO_DIRS", (given != nullptr ? given + (':' + usual) : usual).c_str(), 1);
}

/// Keys come from the terminal even where stdin is a pipe, as under xargs.
std::FILE* open_keyboard() {
  if (isatty(STDIN_FILENO) != 0) return fdopen(dup(STDIN_FILENO), "r");
  std::FILE* terminal = std::fopen("/dev/tty", "re");
  return terminal != nullptr ? terminal : std::fopen("/dev/null", "re");
}

constexpr short warning_pair = 1, error_pair = 2;

void start_colours() {
  const char* no_colour = std::getenv("NO_COLOR");
  if (!has_colors() || (no_colour != nullptr && *no_colour != '\0')) return;
  start_color();
  const short background = use_default_colors() == OK ? -1 : COLOR_BLACK;
  init_pair(warning_pair, COLOR_YELLOW, background);
  init_pair(error_pair, COLOR_RED, background);
}

int attributes_of(Tone tone) {
  const std::array<attr_t, 6> by_tone{A_NORMAL,
                                      A_BOLD,
                                      A_DIM,
                                      static_cast<attr_t>(COLOR_PAIR(warning_pair)),
                                      static_cast<attr_t>(COLOR_PAIR(error_pair)),
                                      A_REVERSE};
  return static_cast<int>(by_tone[static_cast<std::size_t>(tone)]);
}

/// Requires well-formed UTF-8. What the terminal cannot show becomes a question mark, and a bar becomes hashes.
std::wstring wide_text(std::string_view text, bool is_utf8) {
  std::wstring wide;
  while (!text.empty()) {
    std::size_t length = 1;
    while (length < text.size() && (text[length] & 0xC0) == 0x80) ++length;
    wchar_t letter = static_cast<unsigned char>(text[0]);
    std::mbstate_t state{};
    if (length > 1 && (!is_utf8 || std::mbrtowc(&letter, text.data(), length, &state) != length))
      letter = text.starts_with("\xE2\x96") ? L'#' : L'?';
    wide += wcwidth(letter) < 0 ? L'?' : letter;
    text.remove_prefix(length);
  }
  return wide;
}

std::optional<Key> meaning_of(int code) {
  constexpr int escape = 27;
  static const std::map<int, Key> keys{{KEY_UP, Key::up},         {'k', Key::up},
                                       {KEY_DOWN, Key::down},     {'j', Key::down},
                                       {KEY_PPAGE, Key::page_up}, {KEY_NPAGE, Key::page_down},
                                       {' ', Key::page_down},     {KEY_HOME, Key::home},
                                       {'g', Key::home},          {KEY_END, Key::end},
                                       {'G', Key::end},           {KEY_LEFT, Key::left},
                                       {'h', Key::left},          {KEY_RIGHT, Key::right},
                                       {'l', Key::right},         {'\t', Key::next},
                                       {KEY_BTAB, Key::previous}, {escape, Key::back},
                                       {'s', Key::sort},          {'q', Key::quit},
                                       {'Q', Key::quit}};
  const auto found = keys.find(code);
  return found != keys.end() ? std::optional(found->second) : std::nullopt;
}

}  // namespace

Screen::Screen() : keyboard_(open_keyboard(), std::fclose) {
  std::setlocale(LC_CTYPE, "");
  is_utf8_ = std::strcmp(nl_langinfo(CODESET), "UTF-8") == 0;
  look_in_usual_terminfo_directories();
  catch_ending_signals();

  const char* name = std::getenv("TERM");
  const auto refusal = [&](const char* cause) {
    return Unusable(fmt::format("TERM={}", name != nullptr ? name : ""),
                    fmt::format("{}. Set it to a name such as xterm, or use corral top --once", cause));
  };
  if (keyboard_ == nullptr) throw Unusable("the keyboard cannot be opened; use corral top --once");
  screen_ = newterm(nullptr, stdout, keyboard_.get());
  if (screen_ == nullptr) throw refusal("this machine has no description of that terminal");
  if (tigetstr("cup") == nullptr) {
    endwin();
    delscreen(screen_);
    throw refusal("that terminal cannot move its cursor");
  }
  cbreak();
  noecho();
  keypad(stdscr, true);
  nodelay(stdscr, true);
  set_escdelay(50);
  curs_set(0);
  start_colours();
}

Screen::~Screen() {
  endwin();
  delscreen(screen_);
}

Extent Screen::extent() const {
  return {static_cast<std::size_t>(getmaxx(stdscr)), static_cast<std::size_t>(getmaxy(stdscr))};
}

void Screen::draw(const Lines& lines, std::size_t shift) const {
  const std::size_t width = extent().width;
  werase(stdscr);
  for (int row = 0; const Line& line : lines) {
    std::wstring shown;
    std::size_t column = 0;
    for (const wchar_t letter : wide_text(line.text, is_utf8_)) {
      const std::size_t start = std::exchange(column, column + wcwidth(letter));
      if (column > shift + width) break;
      if (column > shift) shown += start < shift ? L' ' : letter;
    }
    wattrset(stdscr, attributes_of(line.tone));
    mvwaddwstr(stdscr, row++, 0, shown.c_str());
  }
  // A job that was started from this terminal writes to it too, so neither the screen nor the cursor is as it was left.
  redrawwin(stdscr);
  mvcur(-1, -1, 0, 0);
  std::fflush(stdout);  // mvcur writes through stdio, and the rest of ncurses does not.
  wrefresh(stdscr);
}

std::optional<Key> Screen::await_key(Time longest) const {
  // A signal that came just before the wait would otherwise go unnoticed for all of it.
  constexpr std::chrono::milliseconds slice(200);
  const int keyboard = fileno(keyboard_.get());
  for (Time left = longest; received_signal == 0; left -= slice) {
    if (const int code = wgetch(stdscr); code != ERR) return meaning_of(code);
    if (left <= Time{}) return std::nullopt;
    std::array<pollfd, 2> ends{{{STDOUT_FILENO, 0}, {isatty(keyboard) != 0 ? keyboard : -1, POLLIN}}};
    const auto wait = std::min(std::chrono::ceil<std::chrono::milliseconds>(left), slice);
    poll(ends.data(), ends.size(), static_cast<int>(wait.count()));
    if (((ends[0].revents | ends[1].revents) & (POLLHUP | POLLERR | POLLNVAL)) != 0) break;
  }
  return Key::quit;
}

int Screen::ending_signal() { return received_signal; }

}  // namespace corral::cli
