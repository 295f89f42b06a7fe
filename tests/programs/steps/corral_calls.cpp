// Verbs for corral's own functions, which print their status.

#include <unistd.h>

#include "shim/corral.h"
#include "tests/programs/steps/script.hpp"

namespace scenario::steps {
namespace {

/// A statistic of device 0, or -1.
long long statistic(const Step& step) {
  uint64_t value = 0;
  return corral_stat(0, step.value.c_str(), &value) == 0 ? static_cast<long long>(value) : -1;
}

void await_zero(const Step& step) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
  for (; statistic(step) != 0; usleep(5000)) must(std::chrono::steady_clock::now() > deadline);
}

const Vocabulary corral_verbs{
    {"stat", [](const Step& step) { show("stat", statistic(step)); }},
    {"await-zero", await_zero},
    {"write-report", [](const Step&) { show("corral", corral_write_report()); }},
    {"dump", [](const Step&) { show("corral", corral_dump()); }},
    {"reset-peaks", [](const Step&) { show("corral", corral_reset_peaks()); }},
    {"release-idle", [](const Step&) { show("corral", corral_release_idle()); }},
    {"mark", [](const Step& step) { show("corral", corral_mark(step.value.c_str())); }},
};

}  // namespace
}  // namespace scenario::steps
