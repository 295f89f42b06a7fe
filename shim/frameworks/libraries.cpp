#include "shim/frameworks/libraries.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

#include "base/locks.hpp"
#include "base/typed_text.hpp"
#include "shim/frameworks/cupy.hpp"
#include "shim/frameworks/jax.hpp"
#include "shim/frameworks/pytorch.hpp"
#include "shim/frameworks/tensorflow.hpp"
#include "shim/stacks/modules.hpp"

namespace corral {
namespace {

constexpr std::array<LibraryRow, most_libraries> built_in{{
    {report::unknown_library},
    {report::program_library},
    {"CUDA"},
    {report::corral_library},
    pytorch::adapter,
    cupy::adapter,
    jax::adapter,
    tensorflow::adapter,
    {.name = "ONNX Runtime", .files = {"libonnxruntime", "libonnxruntime_providers_*"}, .recognise = always_pools},
    {"cuBLAS", {"libcublas", "libcublasLt"}, true},
    {"cuDNN",
     {"libcudnn", "libcudnn_adv*", "libcudnn_cnn*", "libcudnn_engines*", "libcudnn_ops*", "libcudnn_graph",
      "libcudnn_heuristic"},
     true},
    {"NCCL", {"libnccl", "libnccl-net*"}, true, true},
    {"cuFFT", {"libcufft", "libcufftw", "libcufftMp"}, true},
    {"cuSOLVER", {"libcusolver", "libcusolverM[gp]"}, true},
    {"cuSPARSE", {"libcusparse", "libcusparseLt"}, true},
    {"cuRAND", {"libcurand"}, true},
    {"cuFile", {"libcufile", "libcufile_rdma"}, true, true},
    {"TensorRT", {"libnvinfer", "libnvinfer_*"}, true},
    {"NVSHMEM", {"libnvshmem", "libnvshmem_host"}, true, true},
    {"UCX", {"libuct", "libuct_*", "libucp"}, false, true},
    {.name = report::numba_library, .python_package = "/numba/cuda/"},
}};

// A row is written before it is counted, and never again.
constinit std::array library_rows = built_in;
constinit std::atomic<std::size_t> rows_in_use =
    std::count_if(built_in.begin(), built_in.end(), [](const LibraryRow& row) { return !row.name.empty(); });

std::span<const LibraryRow> libraries() { return std::span(library_rows).first(library_count()); }

Library library_of(const LibraryRow& row) { return Library(&row - library_rows.data()); }

Library caller_in(std::span<const report::Frame> frames, std::string_view python_file) {
  const auto caller = std::find_if(frames.begin(), frames.end(), [](const report::Frame& frame) {
    return !report::is_system_library(frame.module) && !report::is_module(frame.module, "libcudart");
  });
  if (caller == frames.end()) return Library::unknown;
  for (const LibraryRow& row : libraries()) {
    for (const std::string_view file : row.files) {
      if (!file.empty() && report::is_module(caller->module, file)) return library_of(row);
    }
  }
  for (const LibraryRow& row : libraries()) {
    if (!row.python_package.empty() && python_file.find(row.python_package) != std::string_view::npos)
      return library_of(row);
  }
  return Library::program;
}

}  // namespace

const LibraryRow& row_of(Library library) { return library_rows[static_cast<std::size_t>(library)]; }

std::size_t library_count() { return rows_in_use.load(std::memory_order_acquire); }

std::optional<Library> library_named(std::string_view name) {
  static constinit SpinLock<> adding;
  static constinit std::array<std::array<char, 64>, most_libraries> names{};
  name = first_bytes(name, names[0].size());
  for (;;) {
    const std::span<const LibraryRow> known = libraries();
    for (const LibraryRow& row : known) {
      if (row.name == name) return library_of(row);
    }
    if (known.size() == most_libraries) return std::nullopt;
    const std::lock_guard lock(adding);
    if (library_count() > known.size()) continue;
    char* kept = names[known.size()].data();
    library_rows[known.size()].name = {kept, name.copy(kept, name.size())};
    ++rows_in_use;
  }
}

bool is_frameworks_thread(std::string_view name) {
  for (std::size_t index = 0; index < library_count(); ++index) {
    const char* prefix = row_of(Library(index)).thread_prefix;
    if (prefix != nullptr && name.starts_with(prefix)) return true;
  }
  return false;
}

std::vector<report::Frame> without_generated_code(std::vector<report::Frame> python_frames) {
  for (const LibraryRow& row : libraries()) {
    if (row.fold_stack != nullptr) row.fold_stack(python_frames);
  }
  return python_frames;
}

bool note_pool_is_on(Library pool, bool is_on) {
  const bool is_news = row_of(pool).note_is_on != nullptr && row_of(pool).note_is_on(is_on);
  if (is_news) ++version_of_places;
  return is_news;
}

Owner identify(Allocating call) {
  const Library caller = caller_in(call.places, call.python_file);
  for (const LibraryRow& row : libraries()) {
    call.is_caller = library_of(row) == caller;
    const Claim claim = call.purpose != Purpose::other && row.recognise != nullptr ? row.recognise(call) : Claim::none;
    if (claim != Claim::none) return {library_of(row), claim == Claim::own_pool};
  }
  return {caller};
}

std::string hidden_from_guard(Owner owner, bool is_guarded, std::string_view remedy, std::string_view remark) {
  const std::string_view name = row_of(owner.library).name;
  if (!is_guarded)
    return fmt::format("this {} does not take its memory from cudaMalloc, so the guard cannot cover it{}.", name,
                       remark);
  return remedy.empty() ? "" : fmt::format("{}'s own pool hides its blocks from the guard. {}", name, remedy);
}

bool is_set_to(const char* variable, std::string_view value) {
  const char* set = std::getenv(variable);
  return set != nullptr && set == value;
}

}  // namespace corral
