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

/// A pool that cuts its blocks from the latest allocation, one after another.
struct Teller {
  std::string name;
  std::vector<std::size_t> offsets{0};

  const void* next() const { return static_cast<const char*>(latest_block().start) + offsets.back(); }
};
Teller& teller() {
  static Teller current;
  return current;
}

void tell_of_block(const Step& step) {
  show("corral", corral_pool_allocated(teller().name.c_str(), 0, teller().next(), step.number));
  teller().offsets.push_back(teller().offsets.back() + step.number);
}

void tell_of_free(const Step& /*step*/) {
  if (teller().offsets.size() > 1) teller().offsets.pop_back();
  show("corral", corral_pool_freed(teller().name.c_str(), teller().next()));
}

const Vocabulary corral_verbs{
    {"pool", [](const Step& step) { teller() = {step.value}; }},
    {"tell", tell_of_block},
    {"untell", tell_of_free},
    {"refuse",
     [](const Step& step) { show("corral", corral_pool_allocated(teller().name.c_str(), 0, nullptr, step.number)); }},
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
