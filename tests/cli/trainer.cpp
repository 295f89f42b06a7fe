// A small CUDA program shaped like a training job. It works on the GPU of its local rank, or else on GPU 1.
//
//   trainer clean|stray|leaky|killed [STEPS]

#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <string_view>
#include <thread>
#include <vector>

#include "base/units.hpp"
#include "shim/corral.h"
#include "tests/programs/kernels.hpp"

using corral::KiB;
using corral::MiB;

void must(cudaError_t status) {
  if (status != cudaSuccess) std::abort();
}

class Model {
 public:
  void load_weights() {
    for (std::size_t layer = 0; layer < 12; ++layer) {
      must(cudaMalloc(&weights_.emplace_back(), (6 + layer % 3 * 8) * MiB));
      must(cudaMalloc(&weights_.emplace_back(), 96 * KiB));
    }
  }

  void forward(std::size_t batch) {
    for (std::size_t layer = 1; layer <= 8; ++layer) {
      must(cudaMalloc(&activations_.emplace_back(), batch * layer * MiB / 2));
      must(scenario::launch_nothing());
      usleep(2000);
    }
  }

  void backward() {
    for (; !activations_.empty(); activations_.pop_back()) {
      must(cudaFree(activations_.back()));
      usleep(2000);
    }
  }

  void unload() {
    for (void* block : weights_) must(cudaFree(block));
  }

 private:
  std::vector<void*> weights_;
  std::vector<void*> activations_;
};

void prefetch_batches() {
  cudaEvent_t ready = nullptr;
  void* batch = nullptr;
  must(cudaEventCreate(&ready));
  must(cudaMalloc(&batch, 24 * MiB));
  must(cudaFree(batch));
  must(cudaEventDestroy(ready));
}

void run_loader(int device, bool forgets_device) {
  std::thread([=] {
    pthread_setname_np(pthread_self(), "prefetch");
    if (!forgets_device) must(cudaSetDevice(device));
    prefetch_batches();
  }).join();
}

void log_loss() {
  void* kept = nullptr;
  must(cudaMalloc(&kept, 2 * MiB));
}

int main(int count, char** arguments) {
  const std::string_view mode = count > 1 ? arguments[1] : "clean";
  const int steps = count > 2 ? std::atoi(arguments[2]) : 2;
  const char* rank = std::getenv("OMPI_COMM_WORLD_LOCAL_RANK");
  const int device = rank != nullptr ? std::atoi(rank) : 1;

  must(cudaSetDevice(device));
  Model model;
  model.load_weights();
  corral_mark("train");
  if (mode == "leaky") run_loader(device, true);
  for (int step = 0; step < steps; ++step) {
    model.forward(4 + step * 5 % 9);
    model.backward();
    if (mode == "leaky") log_loss();
  }
  run_loader(device, mode != "clean");
  if (mode == "killed") {
    corral_write_report();
    raise(SIGKILL);
  }
  if (mode == "clean") model.unload();
}
