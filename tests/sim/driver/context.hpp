// Contexts and streams: the types behind CUcontext and CUstream.
#pragma once

#include <cuda.h>

#include <atomic>
#include <cstdint>
#include <set>
#include <tuple>

/// Never deleted, so that a thread may keep a destroyed context current, and a wait may outlast one.
struct CUctx_st {
  enum class Origin { primary, created, green };

  CUctx_st(Origin made_as, CUdevice on) : origin(made_as), device(on) {}

  const Origin origin;
  const CUdevice device;
  /// Whose memory and errors this context uses: itself, or a green context's primary one.
  CUctx_st* owner = this;
  bool active = false;
  std::atomic<bool> attached_to_runtime = false;
  std::uint64_t id = 0;
  unsigned flags = 0;
  int retains = 0;
  /// What stream-ordered frees of its cuMemAlloc memory have freed. The device gets it back only in a wait.
  std::size_t unreturned = 0;
  /// Of each GPU thread. Launches raise it.
  std::size_t stack_size = 0;
  int streams = 0, most_streams = 0;
  CUresult sticky_error = CUDA_SUCCESS;
  /// The contexts that have peer access to this one's memory.
  std::set<CUctx_st*> accessors;
};

/// A plain value, so that default streams need no storage.
struct CUstream_st {
  /// Ids that every context has. Work on `whole_context` follows all earlier work; all later work follows `barrier`.
  enum : std::uint64_t { legacy, whole_context, barrier, first_free_id };

  CUctx_st* context = nullptr;
  std::uint64_t id = legacy;
  /// Whether it synchronises with the legacy stream.
  bool blocking = false;

  bool operator==(const CUstream_st&) const = default;
  bool operator<(const CUstream_st& other) const { return std::tie(id, context) < std::tie(other.id, other.context); }
};

namespace sim {

using Context = CUctx_st;
using Stream = CUstream_st;

}  // namespace sim
