// Loads more code at each call, which takes no memory on the simulator.

#include <cuda.h>

#include <array>

extern "C" int load_more() {
  static std::array<char, 1000> images;
  static std::size_t count = 0;
  CUlibrary library = nullptr;
  return cuLibraryLoadData(&library, &images.at(count++), nullptr, nullptr, 0, nullptr, nullptr, 0) == CUDA_SUCCESS;
}
