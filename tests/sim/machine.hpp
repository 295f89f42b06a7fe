// The simulated machine's physical GPUs, as the environment describes them to the driver and to NVML.
#pragma once

#include <array>
#include <cstddef>
#include <cstdlib>
#include <string>

namespace sim {

constexpr std::size_t mebibyte = std::size_t{1} << 20;
constexpr std::size_t gibibyte = std::size_t{1} << 30;
constexpr unsigned multiprocessor_count = 132;

/// The whole number in an environment variable, with an optional K, M or G after it.
inline long long setting(const char* variable, long long fallback) {
  const char* text = std::getenv(variable);
  if (!text || !*text) return fallback;
  char* suffix = nullptr;
  const long long number = std::strtoll(text, &suffix, 10);
  switch (*suffix) {
    case 'K':
    case 'k':
      return number << 10;
    case 'M':
    case 'm':
      return number << 20;
    case 'G':
    case 'g':
      return number << 30;
    default:
      return number;
  }
}

inline int gpu_count() { return static_cast<int>(setting("CUDA_SIM_DEVICES", 2)); }

inline std::size_t gpu_memory() { return setting("CUDA_SIM_MEMORY", 16 * gibibyte); }

/// What another process holds on each GPU.
inline std::size_t neighbours_memory() { return setting("CUDA_SIM_NEIGHBOUR", 0); }

/// Such a GPU counts the host's page cache as used, and so says that little is free.
inline bool is_integrated() { return setting("CUDA_SIM_INTEGRATED", 0) != 0; }

inline int gpu_pci_bus(int gpu) { return 0x10 + gpu; }

inline std::array<unsigned char, 16> gpu_uuid(int gpu) {
  const auto own = static_cast<unsigned char>(gpu);
  return {0x51, 0x30, 0x00, own, 0xc0, 0x44, 0x4a, 0x10, 0x80, 0, 0, 0, 0, 0, 0, own};
}

/// The UUID as nvidia-smi prints it.
inline std::string gpu_uuid_text(int gpu) {
  std::string text = "GPU";
  int index = 0;
  for (const unsigned char byte : gpu_uuid(gpu)) {
    if (index == 0 || index == 4 || index == 6 || index == 8 || index == 10) text += '-';
    text += "0123456789abcdef"[byte >> 4];
    text += "0123456789abcdef"[byte & 15];
    ++index;
  }
  return text;
}

}  // namespace sim
