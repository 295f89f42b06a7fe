// Whether the process that wrote a report still runs.
#pragma once

#include <array>
#include <string_view>

#include "report/report.hpp"

namespace corral::cli {

enum class State : std::uint8_t {
  running,
  stopped,
  remote,  ///< On another host, and not known to have ended.
  gone,    ///< Without a final report: it was killed, crashed or called _exit.
  exited,
};
inline constexpr std::array<std::string_view, 5> state_names{"running", "stopped", "remote", "gone", "exited"};

inline std::string_view name_of(State state) { return state_names[static_cast<std::size_t>(state)]; }
inline bool has_ended(State state) { return state == State::gone || state == State::exited; }

/// When the report was made, in seconds since 1970.
inline double saved_at(const report::Report& report) {
  return report.process.started + seconds(report.process.elapsed);
}

State state_of(const report::Report& report, std::string_view this_host);

}  // namespace corral::cli
