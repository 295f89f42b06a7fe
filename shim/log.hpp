// Messages for a person: on stderr or in CORRAL_LOG_FILE, each in one write, with host, pid and rank.
#pragma once

#include <memory>

#include "report/report.hpp"
#include "settings/settings.hpp"

namespace spdlog {
class logger;
}

namespace corral {

using settings::LogLevel;

class Log {
 public:
  /// `file` is empty for stderr.
  Log(LogLevel level, std::string file, const report::Process& process);
  ~Log();

  bool shows(LogLevel level) const { return level <= level_; }

  void write(LogLevel level, std::string_view message) const;
  void warn(std::string_view message) const { write(LogLevel::warn, message); }

  /// For what the user asked for by name, such as a chunk map: written whatever the level.
  void answer(std::string_view message) const;

 private:
  LogLevel level_;
  std::unique_ptr<spdlog::logger> logger_;
};

}  // namespace corral
