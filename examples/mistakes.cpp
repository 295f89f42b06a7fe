// The mistakes that the manual shows: `mistakes NAME`. Those about a wrong GPU need two.
#include <cuda_runtime.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <map>
#include <string>
#include <thread>

#include "check.hpp"

__global__ void compute(float* values) {
  for (int round = 0; round < 200'000; ++round) values[0] = values[0] * values[1] + 1;
}

void launch(float* values) {
  void* arguments[] = {&values};
  check(cudaLaunchKernel(reinterpret_cast<void*>(compute), 1, 1, arguments, 0, nullptr));
}

float* allocate(std::size_t count) {
  float* values = nullptr;
  check(cudaMalloc(&values, count * sizeof *values));
  return values;
}

void step() {
  float* scratch = allocate(1024);
  launch(scratch);
  check(cudaFree(scratch));
}

void count_devices() {
  int count = 0;
  check(cudaGetDeviceCount(&count));
}

void late_visible_devices() {
  count_devices();
  setenv("CUDA_VISIBLE_DEVICES", "1", 1);
  step();
}

void fork_after_cuda() {
  step();
  if (fork() == 0) std::exit(cudaSetDevice(0) == cudaSuccess ? 0 : 1);
  wait(nullptr);
}

void list_free_memory() {
  for (const int device : {0, 1}) {
    std::size_t unused = 0, total = 0;
    check(cudaSetDevice(device));
    check(cudaMemGetInfo(&unused, &total));
  }
}

void query_every_gpu() {
  list_free_memory();
  check(cudaSetDevice(1));
  step();
}

void submit_task() {
  int device = 0;
  check(cudaGetDevice(&device));
  std::thread([device] {
    check(cudaSetDevice(device));
    check(cudaFree(allocate(1024)));
  }).join();
}

void hand_on_default() {
  check(cudaSetDevice(1));
  step();
  std::thread(submit_task).join();
}

void slow_free() {
  for (int round = 0; round < 1000; ++round) {
    step();
    usleep(300);  // The host's own work.
  }
}

void leak() {
  for (int round = 0; round < 2000; ++round) {
    launch(allocate(1 << 19));
    usleep(30'000);
  }
}

void late_leak() {
  for (int request = 0; request < 1500; ++request) {
    float* reply = allocate(1 << 19);
    step();
    usleep(2000);
    if (request < 1000) check(cudaFree(reply));  // Later requests take a path that forgets this.
  }
}

float* matrix(std::size_t rows, std::size_t columns) { return allocate(rows * columns); }

void long_batch() {
  for (std::size_t batch = 0; batch < 80; ++batch) {
    const std::size_t tokens = batch == 60 ? 60'000 : 2000 + batch * 37 % 61;
    float* hidden = matrix(tokens, 12'000);
    float* logits = matrix(tokens, 50'000);
    float* gradients = matrix(tokens, 50'000);
    launch(logits);
    for (float* each : {gradients, logits, hidden}) check(cudaFree(each));
  }
}

void large_model() {
  float* moments = matrix(8192, 10240);
  float* weights = matrix(8192, 10240);
  float* activations = matrix(8192, 10240);
  launch(activations);
  for (float* each : {activations, weights, moments}) check(cudaFree(each));
}

int main(int count, char** arguments) {
  const std::map<std::string, void (*)()> mistakes{{"late-visible-devices", late_visible_devices},
                                                   {"fork-after-cuda", fork_after_cuda},
                                                   {"query-every-gpu", query_every_gpu},
                                                   {"hand-on-default", hand_on_default},
                                                   {"slow-free", slow_free},
                                                   {"leak", leak},
                                                   {"late-leak", late_leak},
                                                   {"long-batch", long_batch},
                                                   {"large-model", large_model}};
  if (const auto found = mistakes.find(count == 2 ? arguments[1] : ""); found != mistakes.end()) {
    found->second();
    return 0;
  }
  for (const auto& [name, mistake] : mistakes) std::fprintf(stderr, "mistakes %s\n", name.c_str());
  return 2;
}
