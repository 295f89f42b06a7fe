// Sharing a driver call among the threads that wait for it.
#include "shim/contexts/combiner.hpp"

#include <future>
#include <thread>

#include "tests/support/catch.hpp"

namespace unit::combiner {

using corral::Combiner;

/// Has eight threads ask during a first run that succeeds, each with calls that give `answer`. Returns how many made
/// their calls.
int runs_after_first(CUresult answer) {
  Combiner combiner;
  Combiner::Success latest{0};
  std::atomic<int> runs{0};
  std::vector<std::future<CUresult>> results;
  combiner.share(latest, [&] {
    while (results.size() < 8) {
      results.push_back(
          std::async(std::launch::async, [&] { return combiner.share(latest, [&] { return ++runs, answer; }); }));
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    return CUDA_SUCCESS;
  });
  for (auto& result : results) CHECK(result.get() == answer);
  return runs;
}

TEST_CASE("A run that began before a thread asked does not answer for it, nor does one that failed") {
  CHECK(runs_after_first(CUDA_SUCCESS) >= 1);
  CHECK(runs_after_first(CUDA_ERROR_NOT_READY) == 8);
}

TEST_CASE("A thread that asks again inside its own run is refused, and does not hang") {
  Combiner combiner;
  CHECK(combiner.run_alone([&] { return combiner.run_alone([] { return CUDA_SUCCESS; }); }) ==
        CUDA_ERROR_NOT_SUPPORTED);
  CHECK(combiner.run_alone([] { return CUDA_SUCCESS; }) == CUDA_SUCCESS);
}

}  // namespace unit::combiner
