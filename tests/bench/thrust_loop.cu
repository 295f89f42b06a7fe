// Thrust allocates its vectors and its temporary storage with cudaMalloc, on every call.
#include <thrust/device_vector.h>
#include <thrust/reduce.h>
#include <thrust/sequence.h>
#include <thrust/sort.h>

#include "tests/bench/timing.hpp"

int main() {
  constexpr int count = 1 << 20;
  long total = 0;
  bench::end_turn("ready");
  bench::time_calls("Thrust sort and reduce, 1M items", [&] {
    thrust::device_vector<int> items(count);
    thrust::sequence(items.begin(), items.end(), count, -1);
    thrust::sort(items.begin(), items.end());
    total = thrust::reduce(items.begin(), items.end(), 0L);
  });
  return total == long{count} * (count + 1) / 2 ? 0 : 1;
}
