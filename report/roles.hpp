// What a framework's memory is for. docs/peak.md explains each role, and docs/report.md each field.
#pragma once

#include <array>
#include <string_view>

#include "base/units.hpp"

namespace corral::report {

enum class Role : std::uint8_t {
  none,  ///< Its pool does not tell.
  parameter,
  gradient,
  optimizer_state,
  activation,
  temporary,
  workspace,
  other,
};

struct RoleRow {
  std::string_view key;
  std::string_view label;
  std::string_view meaning;
};

inline constexpr std::array<RoleRow, 8> roles{{
    {"", "", ""},
    {"parameter", "parameters", "weights, and a model's buffers"},
    {"gradient", "gradients", "of the parameters"},
    {"optimizer-state", "optimizer state", "kept from one step to the next"},
    {"activation", "activations", "saved for the backward pass"},
    {"temporary", "temporaries", "made and freed within one pass, or one step of the optimizer"},
    {"workspace", "workspaces", "kept for cuBLAS or cuFFT"},
    {"other", "other", "inputs, outputs, KV caches, and whatever else the program keeps"},
}};

constexpr const RoleRow& row_of(Role role) { return roles[static_cast<std::size_t>(role)]; }

/// A role that this release does not know is `other`.
constexpr Role role_named(std::string_view key) {
  std::size_t index = 0;
  while (index + 1 < roles.size() && roles[index].key != key) ++index;
  return Role(index);
}

/// The highs of a device's tensors beside its peak. They tell how far a change could lower that before another moment
/// is the highest.
struct Highs {
  Bytes forward = 0;
  Bytes backward = 0;
  Bytes optimizer = 0;
  Bytes without_batch = 0;  ///< Leaving out what grows with the batch.
  Bytes batch = 0;          ///< Of what grows with it.
  Bytes beside_batch = 0;   ///< The rest, at that moment.
  Bytes gradients_in_forward = 0;
  Bytes one_graph = 0;           ///< What the graphs' pools grew by in one capture.
  Bytes unused_activations = 0;  ///< Of those at the peak: no backward pass has used them.
  std::uint64_t backward_passes = 0;
  std::uint64_t optimizer_steps = 0;  ///< That allocated anything.
};

inline constexpr std::string_view
    advice_on_graph_pools =
        "Capture all graphs into one pool, the largest first: pass the same pool=torch.cuda.graph_pool_handle() to "
        "each. They must then run one at a time, and each may overwrite the others' outputs.",
    advice_on_workspaces =
        "PyTorch keeps a cuBLAS workspace for every stream that has run a product. Make a stream once, and use it "
        "again.";

// The frames that corral puts innermost in a Python stack, beside those that name an operation of the backward pass.
inline constexpr const char *blas_workspace = "cuBLAS's workspace", *fft_plan = "an FFT plan",
                            *cast_weight = "autocast's copy of a weight",
                            *computations_temporaries = "a computation's temporaries";
/// The file of the frame that stands for all that a compiler has generated.
inline constexpr const char* compiled_file = "<compiled>";

}  // namespace corral::report
