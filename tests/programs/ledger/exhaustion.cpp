// Programs that die for lack of memory, each for another reason.

#include <cstdlib>

#include "tests/programs/parity/observe.hpp"

namespace scenario::ledger::exhaustion {

using namespace parity;

[[gnu::noinline]] void load_weights(std::size_t bytes) { allocate(bytes); }
[[gnu::noinline]] void take_frame(std::size_t bytes) { allocate(bytes); }

void live_data() {
  const std::size_t tenth = free_memory() / 10;
  load_weights(8 * tenth);
  must(launch_nothing());
  take_frame(3 * tenth);
}

void leak() {
  const std::size_t hundredth = free_memory() / 100;
  load_weights(60 * hundredth);
  for (;;) {
    take_frame(hundredth);
    must(launch_nothing());
  }
}

void too_large() {
  load_weights(mib);
  take_frame(2 * free_memory());
}

/// Something else must be holding more than a tenth of the GPU.
void other_process() {
  std::size_t unused = 0, total = 0;
  must(cudaMemGetInfo(&unused, &total));
  take_frame(total / 10 * 9);
}

void stream_ordered() {
  const std::size_t tenth = free_memory() / 10;
  void* block = nullptr;
  load_weights(8 * tenth);
  if (cudaMallocAsync(&block, 3 * tenth, nullptr) != cudaSuccess) std::abort();
}

const Registration scenarios[] = {{"exhaustion/live-data", live_data},
                                  {"exhaustion/leak", leak},
                                  {"exhaustion/too-large", too_large},
                                  {"exhaustion/other-process", other_process},
                                  {"exhaustion/stream-ordered", stream_ordered}};

}  // namespace scenario::ledger::exhaustion
