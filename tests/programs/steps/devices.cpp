// Verbs that choose devices and contexts, or ask about them.

#include <cstdio>

#include "tests/programs/steps/script.hpp"

namespace scenario::steps {
namespace {

CUcontext own_context = nullptr;
int device_read = -1;

int current_device() {
  int device = -1;
  must(cudaGetDevice(&device));
  return device;
}

int device_count() {
  int count = 0;
  must(cudaGetDeviceCount(&count));
  return count;
}

void set_device(const Step& step) { must(cudaSetDevice(step.integer())); }

void read_device(const Step&) { device_read = current_device(); }

void guard(const Step& step) {
  const int before = current_device();
  set_device(step);
  step.run_body();
  must(cudaSetDevice(before));
}

void ask_properties(const Step& step) {
  cudaDeviceProp properties{};
  must(cudaGetDeviceProperties(&properties, step.integer()));
}

void create_context(const Step& step) {
  must(cuInit(0));
  must(cuCtxCreate(&own_context, nullptr, 0, step.integer()));
}

void retain_primary(const Step& step) {
  must(cuInit(0));
  must(cuDevicePrimaryCtxRetain(&own_context, step.integer()));
}

void ask_context(const Step&) {
  CUcontext context = nullptr;
  must(cuCtxGetCurrent(&context));
}

/// Names the devices whose primary context exists, and makes none.
void show_primary_contexts(const Step&) {
  std::string devices;
  for (int device = 0; device < device_count(); ++device) {
    unsigned flags = 0;
    int active = 0;
    must(cuDevicePrimaryCtxGetState(device, &flags, &active));
    if (active) devices.append(" ").append(std::to_string(device));
  }
  std::printf("primary contexts:%s\n", devices.empty() ? " none" : devices.c_str());
}

const Vocabulary device_verbs{
    {"set", set_device},
    {"guard", guard},
    {"get", [](const Step&) { show("device", current_device()); }},
    {"read", read_device},
    {"set-read", [](const Step&) { must(cudaSetDevice(device_read)); }},
    {"try-set", [](const Step& step) { show("set", cudaSetDevice(step.integer())); }},
    {"count", [](const Step&) { show("devices", device_count()); }},
    {"properties", ask_properties},
    {"flags", [](const Step&) { must(cudaSetDeviceFlags(cudaDeviceScheduleAuto)); }},
    {"reset", [](const Step&) { must(cudaDeviceReset()); }},
    {"enable-peer", [](const Step& step) { must(cudaDeviceEnablePeerAccess(step.integer(), 0)); }},
    {"green-context", [](const Step&) { parity::create_green_context(); }},
    {"primary-contexts", show_primary_contexts},

    // The context of the latest `create-context` or `retain` is the one that the others mean.
    {"create-context", create_context},
    {"retain", retain_primary},
    {"ask-context", ask_context},
    {"set-context", [](const Step&) { must(cuCtxSetCurrent(own_context)); }},
    {"push-context", [](const Step&) { must(cuCtxPushCurrent(own_context)); }},
    {"pop-context", [](const Step&) { must(cuCtxPopCurrent(nullptr)); }},
    {"destroy-context", [](const Step&) { must(cuCtxDestroy(own_context)); }},
};

}  // namespace
}  // namespace scenario::steps
