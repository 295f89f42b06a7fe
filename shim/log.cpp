#include "shim/log.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/sink.h>
#include <unistd.h>

#include "host/files.hpp"
#include "report/text.hpp"
#include "shim/no_cancel.hpp"
#include "shim/startup.hpp"

namespace corral {
namespace {

/// A program that closes stderr gives that number to the next file it opens, which must not get our text.
bool stderr_is_safe() {
  struct stat file {};
  if (fstat(STDERR_FILENO, &file) != 0) return false;
  const struct stat& original = startup.stderr_file;
  return (startup.has_stderr && file.st_dev == original.st_dev && file.st_ino == original.st_ino) ||
         isatty(STDERR_FILENO) != 0;
}

/// spdlog's own sinks buffer, keep their file open, and take locks that a fork would leave held.
class Sink final : public spdlog::sinks::sink {
 public:
  explicit Sink(std::string file) : file_(std::move(file)) {}

  void log(const spdlog::details::log_msg& message) override {
    constexpr std::array labels{"trace: ", "debug: ", "note: ", "warning: ", "error: ", ""};
    std::string text = fmt::format("{} {}{}\n", message.logger_name, labels[message.level], message.payload);
    const NoCancel no_cancel;
    if (!file_.empty()) {
      const int error = host::append_to_file(file_, text);
      if (error == 0) return;
      if (!complained_.exchange(true)) {
        text.insert(0, fmt::format("{} warning: cannot write CORRAL_LOG_FILE {}: {}. Using stderr.\n",
                                   message.logger_name, report::printable(file_), host::error_text(error)));
      }
    }
    if (stderr_is_safe()) host::write_all(STDERR_FILENO, text);
  }

  void flush() override {}
  void set_pattern(const std::string& /*pattern*/) override {}
  void set_formatter(std::unique_ptr<spdlog::formatter> /*formatter*/) override {}

 private:
  std::string file_;
  std::atomic<bool> complained_{false};
};

}  // namespace

Log::Log(LogLevel level, std::string file, const report::Process& process)
    : level_(level),
      logger_(
          std::make_unique<spdlog::logger>(fmt::format("corral[{}:{}{}]", report::printable(process.host), process.pid,
                                                       process.rank ? fmt::format(" rank {}", *process.rank) : ""),
                                           std::make_shared<Sink>(std::move(file)))) {
  logger_->set_level(spdlog::level::trace);
}

Log::~Log() = default;

void Log::write(LogLevel level, std::string_view message) const {
  constexpr std::array levels{spdlog::level::off,  spdlog::level::err,   spdlog::level::warn,
                              spdlog::level::info, spdlog::level::debug, spdlog::level::trace};
  if (shows(level)) logger_->log(levels[static_cast<std::size_t>(level)], spdlog::string_view_t(message));
}

void Log::answer(std::string_view message) const {
  logger_->log(spdlog::level::critical, spdlog::string_view_t(message));
}

}  // namespace corral
