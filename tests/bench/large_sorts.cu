// Sorts vectors that take 4 GiB together. It takes a step for each argument, and prints what large_jobs.py does.
#include <thrust/device_vector.h>
#include <thrust/functional.h>
#include <thrust/sequence.h>
#include <thrust/sort.h>

#include <chrono>
#include <cstdio>
#include <vector>

int main(int argument_count, char**) {
  std::vector<thrust::device_vector<int>> vectors(16);
  for (auto& items : vectors) items.resize(64 << 20);
  for (int step = 1; step < argument_count; ++step) {
    const auto start = std::chrono::steady_clock::now();
    long result = 0;
    for (auto& items : vectors) {
      thrust::sequence(items.begin(), items.end(), step);
      thrust::sort(items.begin(), items.end(), thrust::greater<int>());
      result += items[items.size() / 3];
    }
    std::printf("%ld %ld\n", (std::chrono::steady_clock::now() - start).count(), result);
  }
}
