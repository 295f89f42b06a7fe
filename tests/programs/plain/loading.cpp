// Scenarios of a program that links no CUDA library, and finds what it needs at run time.

#include <dlfcn.h>
#include <unistd.h>

#include <cstdio>
#include <string>
#include <thread>

#include "tests/programs/scenario.hpp"

namespace scenario::loading {

void* open_library(std::string_view path, int flags = RTLD_LOCAL) {
  void* library = dlopen(std::string(path).c_str(), RTLD_NOW | flags);
  if (library == nullptr) std::fprintf(stderr, "%s\n", dlerror());
  must(library == nullptr);
  return library;
}

template <class... Arguments>
int call(void* library, const char* name, Arguments... arguments) {
  void* function = dlsym(library, name);
  must(function == nullptr);
  return reinterpret_cast<int (*)(Arguments...)>(function)(arguments...);
}

void look_up(const char* where, void* handle, const char* name) {
  dlerror();
  const bool found = dlsym(handle, name) != nullptr;
  const char* error = dlerror();
  const bool named = error != nullptr && std::string_view(error).find(name) != std::string_view::npos;
  std::printf("%s in %s: %s, %s\n", name, where, found ? "found" : "missing",
              named   ? "an error that names it"
              : error ? "another error"
                      : "no error");
}

void probe_for_cuda() {
  for (const char* name : {"cuInit", "cuMemAlloc_v2", "cuGetProcAddress_v2", "cuMemAlloc_v2x", "cu", "getpid"}) {
    look_up("every library", RTLD_DEFAULT, name);
    look_up("the next libraries", RTLD_NEXT, name);
    look_up("the program", dlopen(nullptr, RTLD_NOW), name);
    look_up("libm", open_library("libm.so.6"), name);
  }
}

void use_local_plugin() { must(call(open_library(argument(0)), "look_around")); }

void reload_cuda_plugin() {
  for (int round = 0; round < 3; ++round) {
    void* plugin = open_library(argument(0));
    must(call(plugin, "use_gpu"));
    must(dlclose(plugin));
  }
}

/// Works in a context of its own through the runtime at the given path, while a worker never chooses one.
void use_runtime() {
  void* driver = open_library("libcuda.so.1");
  void* runtime = open_library(argument(0));
  void* context = nullptr;
  must(call(driver, "cuInit", 0U));
  must(call(driver, "cuCtxCreate_v2", &context, 0U, 0));
  for (int round = 0; round < 10; ++round) {
    constexpr std::size_t bytes = 4 << 20;
    void* block = nullptr;
    must(call(runtime, "cudaMalloc", &block, bytes));
    must(call(runtime, "cudaMemset", block, round, bytes));
    must(call(runtime, "cudaFree", block));
  }
  std::thread([&] {
    void* event = nullptr;
    must(call(runtime, "cudaEventCreate", &event));
    must(call(runtime, "cudaEventDestroy", event));
  }).join();
  unsigned flags = 0;
  int active = 0;
  must(call(driver, "cuDevicePrimaryCtxGetState", 0, &flags, &active));
  std::printf("primary contexts: %s\n", active ? "0" : "none");
}

/// Each argument is a library that leads to the driver. What the first allocates, each in turn frees.
void use_drivers() {
  void* first = open_library(argument(0));
  void* context = nullptr;
  must(call(first, "cuInit", 0U));
  must(call(first, "cuCtxCreate_v2", &context, 0U, 0));
  unsigned long long neighbour = 0;
  for (int index = 0; !argument(index).empty(); ++index) {
    unsigned long long block = 0;
    must(call(first, "cuMemAlloc_v2", &block, std::size_t{1000}));
    must(call(first, "cuMemAlloc_v2", &neighbour, std::size_t{1000}));
    std::printf("free: %d\n", call(open_library(argument(index)), "cuMemFree_v2", block));
  }
  std::printf("neighbour: %d\n", call(first, "cuMemsetD8_v2", neighbour, 0, std::size_t{1000}));
}

const Registration registrations[] = {
    {"nothing", [] { std::printf("parent: %s\n", getppid() > 0 ? "yes" : "no"); }},
    {"probe-for-cuda", probe_for_cuda},
    {"local-plugin", use_local_plugin},
    {"cuda-plugin", reload_cuda_plugin},
    {"runtime", use_runtime},
    {"drivers", use_drivers},
};

}  // namespace scenario::loading
