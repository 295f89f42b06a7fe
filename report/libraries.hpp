// The libraries that memory is charged to, and how each is known in a stack.
#pragma once

#include <span>

#include "report/finding.hpp"

namespace corral::report {

struct LibraryRow {
  std::string_view name;
  std::array<std::string_view, 7> files;  ///< Its modules, as `is_module` takes them.
  bool always_pools = false;              ///< What it takes from CUDA, it hands out itself.
  bool by_nvidia = false;
};

inline constexpr std::array<LibraryRow, 20> libraries{{
    {"unknown"},
    {"program"},
    {"CUDA"},
    {"corral"},
    {"PyTorch",
     {"libc10", "libc10_cuda", "libtorch", "libtorch_cpu", "libtorch_cuda*", "libtorch_python", "libtorch_nvshmem"}},
    {"CuPy", {"cupy/*.cpython-*", "cupy_backends/*"}},
    {"JAX", {"jaxlib/*", "jax_plugins/xla_cuda*", "jax_cuda[0-9][0-9]_plugin/*"}, true},
    {"TensorFlow", {"libtensorflow", "libtensorflow_framework", "libtensorflow_cc", "_pywrap_tensorflow_*"}, true},
    {"ONNX Runtime", {"libonnxruntime", "libonnxruntime_providers_*"}, true},
    {"cuBLAS", {"libcublas", "libcublasLt"}, false, true},
    {"cuDNN",
     {"libcudnn", "libcudnn_adv*", "libcudnn_cnn*", "libcudnn_engines*", "libcudnn_ops*", "libcudnn_graph",
      "libcudnn_heuristic"},
     false,
     true},
    {"NCCL", {"libnccl", "libnccl-net*"}, false, true},
    {"cuFFT", {"libcufft", "libcufftw", "libcufftMp"}, false, true},
    {"cuSOLVER", {"libcusolver", "libcusolverM[gp]"}, false, true},
    {"cuSPARSE", {"libcusparse", "libcusparseLt"}, false, true},
    {"cuRAND", {"libcurand"}, false, true},
    {"cuFile", {"libcufile", "libcufile_rdma"}, false, true},
    {"TensorRT", {"libnvinfer", "libnvinfer_*"}, false, true},
    {"NVSHMEM", {"libnvshmem", "libnvshmem_host"}, false, true},
    {"UCX", {"libuct", "libuct_*", "libucp"}},
}};

/// Stands for the call, where it is PyTorch that hands out a tensor.
inline constexpr std::string_view pytorch_allocator = "PyTorch's allocator";

/// An index into `libraries`. Those that the code speaks of have names.
enum class Library : std::uint8_t { unknown, program, cuda, corral, pytorch, cupy, jax, tensorflow };

constexpr const LibraryRow& row_of(Library library) { return libraries[static_cast<std::size_t>(library)]; }

/// Whether `path` is the shared library called `name`, of any version. `name` has no .so, and may be a shell pattern.
/// One that starts with a package's directory, as "jaxlib/*" does, covers the libraries under that.
bool is_module(std::string_view path, std::string_view name);

/// Whose code called CUDA. `frames` need only their modules, and come innermost first.
Library library_of(std::span<const Frame> frames);

}  // namespace corral::report
