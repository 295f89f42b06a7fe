#include "shim/system/log.hpp"

#include <spdlog/details/null_mutex.h>
#include <spdlog/pattern_formatter.h>
#include <spdlog/sinks/base_sink.h>
#include <unistd.h>

#include "base/no_cancel.hpp"
#include "host/files.hpp"
#include "host/startup.hpp"
#include "report/text.hpp"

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

/// spdlog's file sinks buffer, keep a descriptor that the program may close, and take locks that a fork would leave
/// held. The pattern has no time in it, so formatting changes nothing and needs no lock.
class Sink final : public spdlog::sinks::base_sink<spdlog::details::null_mutex> {
 public:
  explicit Sink(std::string file)
      : base_sink(std::make_unique<spdlog::pattern_formatter>("%n %l%v")), file_(std::move(file)) {}

 private:
  std::string format(const spdlog::details::log_msg& message) {
    spdlog::memory_buf_t text;
    formatter_->format(message, text);
    return {text.data(), text.size()};
  }

  void sink_it_(const spdlog::details::log_msg& message) override {
    const NoCancel no_cancel;
    std::string text = format(message);
    const int error = file_.empty() ? 0 : host::append_to_file(file_, text);
    if (error != 0 && !complained_.exchange(true)) {
      const std::string complaint = fmt::format("cannot write CORRAL_LOG_FILE {}: {}. Using stderr.",
                                                report::printable(file_), host::error_text(error));
      text.insert(0, format({message.logger_name, spdlog::level::warn, complaint}));
    }
    if ((file_.empty() || error != 0) && stderr_is_safe()) host::write_all(STDERR_FILENO, text);
  }

  void flush_() override {}

  std::string file_;
  std::atomic<bool> complained_{false};
};

}  // namespace

Log make_log(settings::LogLevel level, std::string file, const host::Identity& process) {
  constexpr std::array levels{spdlog::level::critical, spdlog::level::err,   spdlog::level::warn,
                              spdlog::level::info,     spdlog::level::debug, spdlog::level::trace};
  Log log(fmt::format("corral[{}:{}{}]", report::printable(process.host), process.pid,
                      process.rank ? fmt::format(" rank {}", *process.rank) : ""),
          std::make_shared<Sink>(std::move(file)));
  log.set_level(levels[static_cast<std::size_t>(level)]);
  log.set_error_handler([](const std::string&) {});  // spdlog's own would write to whatever is in stderr's place.
  return log;
}

}  // namespace corral
