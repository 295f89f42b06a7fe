// Sharing a driver call among the threads that wait for it.
#include "shim/memory/turns.hpp"

#include <future>
#include <thread>

#include "tests/support/catch.hpp"

namespace unit::turns {

using corral::Turns;

/// Has `followers` threads ask during a first turn that succeeds. Returns how many of them were told `answer`.
int told_after_first_turn(int followers, CUresult answer) {
  Turns turns;
  Turns::Success latest{0};
  std::vector<std::future<CUresult>> results;
  turns.share(latest, [&] {
    while (std::ssize(results) < followers) {
      results.push_back(std::async(std::launch::async, [&] { return turns.share(latest, [&] { return answer; }); }));
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    return CUDA_SUCCESS;
  });
  int told = 0;
  for (auto& result : results) told += result.get() == answer ? 1 : 0;
  return told;
}

TEST_CASE("A turn that began before a thread asked does not answer for it, nor does one that failed") {
  CHECK(told_after_first_turn(8, CUDA_ERROR_NOT_READY) == 8);
  CHECK(told_after_first_turn(8, CUDA_SUCCESS) == 8);
}

TEST_CASE("A thread that asks again inside its own turn is refused, and does not hang") {
  Turns turns;
  CHECK(turns.take([&] { return turns.take([] { return CUDA_SUCCESS; }); }) == CUDA_ERROR_NOT_SUPPORTED);
  CHECK(turns.take([] { return CUDA_SUCCESS; }) == CUDA_SUCCESS);
}

}  // namespace unit::turns
