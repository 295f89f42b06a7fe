// Thrust allocates its vectors and its temporary storage with cudaMalloc, on every call: `thrust_loop [profile]`.
#include <thrust/device_vector.h>
#include <thrust/reduce.h>
#include <thrust/sequence.h>
#include <thrust/sort.h>

#include "tests/bench/profile.hpp"
#include "tests/bench/timing.hpp"

int main(int argument_count, char**) {
  constexpr int count = 1 << 20;
  long total = 0;
  const auto step = [&] {
    thrust::device_vector<int> items(count);
    thrust::sequence(items.begin(), items.end(), count, -1);
    thrust::sort(items.begin(), items.end());
    total = thrust::reduce(items.begin(), items.end(), 0L);
  };
  const std::string name = "Thrust sort and reduce, 1M items";
  bench::end_turn("ready");
  argument_count > 1 ? bench::profile(name, step) : bench::time_calls(name, step);
  return total == long{count} * (count + 1) / 2 ? 0 : 1;
}
