// Running a whole program under the shim, and reading its report.
#pragma once

#include <unistd.h>

#include <nlohmann/json.hpp>

#include "tests/support/catch.hpp"
#include "tests/support/run.hpp"

namespace gpu {

/// Skips the test if there is no GPU, or nothing was built for one.
inline bool present() {
  const bool built = access(support::in_build("examples/driver-api").c_str(), X_OK) == 0;
  if (!support::has_gpu() || !built)
    support::skip(built ? "no GPU" : "the GPU programs were not built: they need nvcc");
  return support::has_gpu() && built;
}

struct Observed {
  support::Outcome outcome;
  nlohmann::json report;  ///< Of the process that was started, not of its children.

  int calls(const std::string& name) const {
    int count = 0;
    for (const auto& thread : report.at("threads")) {
      for (const auto& entry : thread.at("calls")) count += entry.at("call") == name ? entry.at("count").get<int>() : 0;
    }
    return count;
  }
};

inline Observed observe(support::Command command) {
  const support::Scratch scratch;
  command.environment["LD_PRELOAD"] = support::in_build("shim/libcorral.so");
  command.environment["CORRAL_REPORT"] = scratch.path() + "/%p.json";
  Observed observed{support::run(command)};
  const std::string text = support::read_text(scratch.path() + '/' + std::to_string(observed.outcome.pid) + ".json");
  observed.report = nlohmann::json::parse(text, nullptr, false);
  return observed;
}

}  // namespace gpu
