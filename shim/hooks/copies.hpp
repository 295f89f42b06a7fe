// Copies and memsets. The driver refuses one that runs past its allocation, but knows only of chunks: so the same is
// done here for blocks.
#pragma once

#include "shim/hooks/call.hpp"

namespace corral::hooks {

bool overruns(const CallBase& call, Extent extent);
bool overruns(const CallBase& call, const CUDA_MEMCPY2D* copy);
bool overruns(const CallBase& call, const CUDA_MEMCPY3D* copy);
bool overruns(const CallBase& call, const CUDA_MEMCPY3D_PEER* copy);
bool overruns(const CallBase& call, const CUDA_MEMCPY3D_BATCH_OP* copy);
bool overruns(const CallBase& call, const CUDA_MEMSET_NODE_PARAMS* fill);
bool overruns(const CallBase& call, const CUgraphNodeParams* node);

/// What the driver says to an overrun.
CUresult refuse(CallBase& call);

inline Extent extent_of(CUdeviceptr start, Bytes size) { return {start, size}; }
inline Extent extent_of(const void* start, Bytes size) { return {reinterpret_cast<Address>(start), size}; }
inline Extent rows(Address start, Bytes pitch, Bytes width, Bytes height) {
  return {start, width == 0 || height == 0 ? 0 : (height - 1) * pitch + width};
}

template <class... Arguments>
CUresult transfer(Call<Arguments...>& call, Arguments... arguments) {
  const auto pass = call.process.contexts.pass_gate();
  if (call.real_with_room(arguments...) == CUDA_SUCCESS) call.thread.binder.note_activity(report::Activity::copies);
  return call.outcome;
}

template <class To, class From, class... Rest>
CUresult copy(Call<To, From, size_t, Rest...>& call, To to, From from, size_t size, Rest... rest) {
  if (overruns(call, extent_of(to, size)) || overruns(call, extent_of(from, size))) return refuse(call);
  return transfer(call, to, from, size, rest...);
}

template <class... Rest>
CUresult copy_between(Call<CUdeviceptr, CUcontext, CUdeviceptr, CUcontext, size_t, Rest...>& call, CUdeviceptr to,
                      CUcontext to_context, CUdeviceptr from, CUcontext from_context, size_t size, Rest... rest) {
  if (overruns(call, {to, size}) || overruns(call, {from, size})) return refuse(call);
  if (transfer(call, to, to_context, from, from_context, size, rest...) == CUDA_SUCCESS && to_context != from_context) {
    note_fact(call.process.contexts.find(to_context), &report::ContextFacts::shared);
    note_fact(call.process.contexts.find(from_context), &report::ContextFacts::shared);
  }
  return call.outcome;
}

template <class From, class... Rest>
CUresult copy_to_array(Call<CUarray, size_t, From, size_t, Rest...>& call, CUarray to, size_t offset, From from,
                       size_t size, Rest... rest) {
  return overruns(call, extent_of(from, size)) ? refuse(call) : transfer(call, to, offset, from, size, rest...);
}

template <class To, class... Rest>
CUresult copy_from_array(Call<To, CUarray, size_t, size_t, Rest...>& call, To to, CUarray from, size_t offset,
                         size_t size, Rest... rest) {
  return overruns(call, extent_of(to, size)) ? refuse(call) : transfer(call, to, from, offset, size, rest...);
}

template <class Description, class... Rest>
CUresult copy_described(Call<Description*, Rest...>& call, Description* copy, Rest... rest) {
  return overruns(call, copy) ? refuse(call) : transfer(call, copy, rest...);
}

/// The driver makes the copies that come before a bad one, and its first version says which that was.
template <class... Rest>
CUresult refuse_batch(CallBase& call, size_t sound, Rest... rest) {
  if (sound > 0 && call.outcome != CUDA_SUCCESS) return call.outcome;
  const auto tell = [&](auto argument) {
    if constexpr (std::is_same_v<decltype(argument), size_t*>) {
      if (argument != nullptr) *argument = sound;
    }
  };
  (tell(rest), ...);
  return refuse(call);
}

template <class... Rest>
CUresult copy_batch(
    Call<CUdeviceptr*, CUdeviceptr*, size_t*, size_t, CUmemcpyAttributes*, size_t*, size_t, Rest...>& call,
    CUdeviceptr* to, CUdeviceptr* from, size_t* sizes, size_t count, CUmemcpyAttributes* attributes, size_t* firsts,
    size_t attribute_count, Rest... rest) {
  size_t sound = to != nullptr && from != nullptr && sizes != nullptr && firsts != nullptr ? 0 : count;
  while (sound < count && !overruns(call, {to[sound], sizes[sound]}) && !overruns(call, {from[sound], sizes[sound]}))
    ++sound;
  if (sound == count) return transfer(call, to, from, sizes, count, attributes, firsts, attribute_count, rest...);
  while (attribute_count > 0 && firsts[attribute_count - 1] >= sound) --attribute_count;
  if (sound > 0) transfer(call, to, from, sizes, sound, attributes, firsts, attribute_count, rest...);
  return refuse_batch(call, sound, rest...);
}

template <class... Rest>
CUresult copy_batch_3d(Call<size_t, CUDA_MEMCPY3D_BATCH_OP*, Rest...>& call, size_t count,
                       CUDA_MEMCPY3D_BATCH_OP* copies, Rest... rest) {
  size_t sound = copies != nullptr ? 0 : count;
  while (sound < count && !overruns(call, &copies[sound])) ++sound;
  if (sound == count) return transfer(call, count, copies, rest...);
  if (sound > 0) transfer(call, sound, copies, rest...);
  return refuse_batch(call, sound, rest...);
}

// The driver does not check a memset that is being captured.
template <class Value, class... Stream>
CUresult fill(Call<CUdeviceptr, Value, size_t, Stream...>& call, CUdeviceptr to, Value value, size_t count,
              Stream... stream) {
  if (overruns(call, {to, count * sizeof value}) && !(call.is_capturing(stream) || ...)) return refuse(call);
  return transfer(call, to, value, count, stream...);
}

template <class Value, class... Stream>
CUresult fill_2d(Call<CUdeviceptr, size_t, Value, size_t, size_t, Stream...>& call, CUdeviceptr to, size_t pitch,
                 Value value, size_t width, size_t height, Stream... stream) {
  if (overruns(call, rows(to, pitch, width * sizeof value, height)) && !(call.is_capturing(stream) || ...))
    return refuse(call);
  return transfer(call, to, pitch, value, width, height, stream...);
}

/// Adds or changes a graph's node. One of the arguments describes it.
template <class... Arguments>
CUresult describe_node(Call<Arguments...>& call, Arguments... arguments) {
  const auto is_overrun = [&](auto argument) {
    if constexpr (std::is_pointer_v<decltype(argument)> && requires { overruns(call, argument); })
      return overruns(call, argument);
    return false;
  };
  return (is_overrun(arguments) || ...) ? refuse(call) : call.real(arguments...);
}

}  // namespace corral::hooks
