#include "tests/sim/runtime/driver_table.hpp"

#include <dlfcn.h>
#include <driver_types.h>

#include <algorithm>

namespace cudart {
namespace {

using Resolver = decltype(&cuGetProcAddress);

void* ask(Resolver resolver, const char* name, int version, cuuint64_t flags = 0) {
  void* function = nullptr;
  CUdriverProcAddressQueryResult status{};
  resolver(name, &function, version, flags, &status);
  return function;
}

void* ask_for_both_forms(Resolver resolver, const char* name, int version) {
  constexpr int first_version_with_per_thread_streams = 7000;
  void* legacy = ask(resolver, name, version);
  ask(resolver, name, std::max(version, first_version_with_per_thread_streams),
      CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM);
  return legacy;
}

template <class Function>
void keep(Function& member, void* function) {
  member = reinterpret_cast<Function>(function);
}

void resolve_all(Resolver resolver, DriverTable& table) {
  void* nothing = nullptr;
  resolver("", &nothing, 0, 0, nullptr);
#define CUDART_KEEP(name, version) keep(table.name, ask(resolver, #name, version));
#define CUDART_KEEP_LEGACY(name, version) keep(table.name, ask_for_both_forms(resolver, #name, version));
#define CUDART_KEEP_NEWER(name, version) keep(table.name##_v2, ask(resolver, #name, version));
#define CUDART_ASK(name, version) ask(resolver, #name, version);
  CUDART_DRIVER_CALLS(CUDART_KEEP, CUDART_KEEP_LEGACY, CUDART_KEEP_NEWER, CUDART_ASK)
}

}  // namespace

int load(DriverTable& table) {
  void* library = dlopen("libcuda.so.1", RTLD_NOW);
  const auto resolver = reinterpret_cast<Resolver>(library ? dlsym(library, "cuGetProcAddress_v2") : nullptr);
  if (!resolver) return cudaErrorInsufficientDriver;
  resolve_all(resolver, table);

  // Only the simulated driver has the private table, so this runtime refuses a real one.
  const void* private_calls = nullptr;
  if (!table.cuGetProcAddress || table.cuGetExportTable(&private_calls, &sim::private_table_id) != CUDA_SUCCESS) {
    return cudaErrorInsufficientDriver;
  }
  table.private_calls = static_cast<const sim::PrivateTable*>(private_calls);
  if (const CUresult error = table.cuInit(0)) return error;
  return table.cuDeviceGetCount(&table.device_count);
}

}  // namespace cudart
