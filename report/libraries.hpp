// The libraries that memory is charged to, and how each is known in a stack.
#pragma once

#include <span>

#include "report/finding.hpp"

namespace corral::report {

struct LibraryRow {
  std::string_view name;
  std::array<std::string_view, 3> paths;  ///< A module is the library's if its path has one of these in it.
  bool always_pools = false;              ///< What it takes from CUDA, it hands out itself.
  bool by_nvidia = false;
};

inline constexpr std::array<LibraryRow, 20> libraries{{
    {"unknown"},
    {"program"},
    {"CUDA"},
    {"corral"},
    {"PyTorch", {"/libc10", "/libtorch"}},
    {"CuPy", {"/cupy/", "/cupy_backends/"}},
    {"JAX", {"/jaxlib/", "/jax_plugins/", "/jax_cuda"}, true},
    {"TensorFlow", {"/libtensorflow", "/_pywrap_tensorflow"}, true},
    {"ONNX Runtime", {"/libonnxruntime"}, true},
    {"cuBLAS", {"/libcublas"}, false, true},
    {"cuDNN", {"/libcudnn"}, false, true},
    {"NCCL", {"/libnccl"}, false, true},
    {"cuFFT", {"/libcufft"}, false, true},
    {"cuSOLVER", {"/libcusolver"}, false, true},
    {"cuSPARSE", {"/libcusparse"}, false, true},
    {"cuRAND", {"/libcurand"}, false, true},
    {"cuFile", {"/libcufile"}, false, true},
    {"TensorRT", {"/libnvinfer"}, false, true},
    {"NVSHMEM", {"/libnvshmem"}, false, true},
    {"UCX", {"/libuct", "/libucp"}},
}};

/// An index into `libraries`. Those that the code speaks of have names.
enum class Library : std::uint8_t { unknown, program, cuda, corral, pytorch, cupy };

constexpr const LibraryRow& row_of(Library library) { return libraries[static_cast<std::size_t>(library)]; }

/// Whose code called CUDA. `frames` need only their modules, and come innermost first.
Library library_of(std::span<const Frame> frames);

}  // namespace corral::report
