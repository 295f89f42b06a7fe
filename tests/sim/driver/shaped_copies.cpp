// Copies in two and three dimensions, in batches and as a graph's nodes, all made of copies of rows.

#include "tests/sim/driver/calls.hpp"

namespace sim {
namespace {

struct Side {
  CUmemorytype type;
  const void* host;
  CUdeviceptr device;
  std::size_t pitch, height, x, y, z;

  /// The driver looks the allocation up by the pointer, before it adds the offsets.
  Rows layer(std::size_t number, const CUextent3D& extent) const {
    const CUdeviceptr origin = type == CU_MEMORYTYPE_HOST ? address_of(host) : device;
    const std::size_t step = pitch != 0 ? pitch : extent.width;
    const std::size_t row = (z + number) * (height != 0 ? height : extent.height) + y;
    return {origin + row * step + x, type != CU_MEMORYTYPE_DEVICE, step, origin};
  }
};

Side source_of(const CUDA_MEMCPY3D& asked) {
  return {asked.srcMemoryType, asked.srcHost,     asked.srcDevice, asked.srcPitch,
          asked.srcHeight,     asked.srcXInBytes, asked.srcY,      asked.srcZ};
}

Side target_of(const CUDA_MEMCPY3D& asked) {
  return {asked.dstMemoryType, asked.dstHost,     asked.dstDevice, asked.dstPitch,
          asked.dstHeight,     asked.dstXInBytes, asked.dstY,      asked.dstZ};
}

Side side_of(const CUmemcpy3DOperand& operand) {
  const bool is_array = operand.type == CU_MEMCPY_OPERAND_TYPE_ARRAY;
  return {is_array ? CU_MEMORYTYPE_ARRAY : CU_MEMORYTYPE_UNIFIED, nullptr, operand.op.ptr.ptr, operand.op.ptr.rowLength,
          operand.op.ptr.layerHeight};
}

CUresult check(const Side& to, const Side& from, const CUextent3D& extent) {
  if (to.type == CU_MEMORYTYPE_ARRAY || from.type == CU_MEMORYTYPE_ARRAY) return CUDA_ERROR_NOT_SUPPORTED;
  if (extent.width == 0 || extent.height == 0 || extent.depth == 0) return CUDA_SUCCESS;
  if (const CUresult error = check_bounds(to.layer(extent.depth - 1, extent), extent.width, extent.height))
    return error;
  return check_bounds(from.layer(extent.depth - 1, extent), extent.width, extent.height);
}

CUresult copy_layers(const Side& to, const Side& from, const CUextent3D& extent, CUstream handle, Timing timing) {
  CUresult result = check(to, from, extent);
  for (std::size_t layer = 0; layer < extent.depth && result == CUDA_SUCCESS; ++layer) {
    result = copy(to.layer(layer, extent), from.layer(layer, extent), extent.width, extent.height, handle, timing);
  }
  return result;
}

}  // namespace

CUresult copy_2d(const CUDA_MEMCPY2D* asked, CUstream handle, Timing timing) {
  if (!asked) return CUDA_ERROR_INVALID_VALUE;
  const Side to{asked->dstMemoryType, asked->dstHost, asked->dstDevice, asked->dstPitch, 0,
                asked->dstXInBytes,   asked->dstY};
  const Side from{asked->srcMemoryType, asked->srcHost, asked->srcDevice, asked->srcPitch, 0,
                  asked->srcXInBytes,   asked->srcY};
  return copy_layers(to, from, {asked->WidthInBytes, asked->Height, 1}, handle, timing);
}

CUresult copy_3d(const CUDA_MEMCPY3D* asked, CUstream handle, Timing timing) {
  if (!asked) return CUDA_ERROR_INVALID_VALUE;
  return copy_layers(target_of(*asked), source_of(*asked), {asked->WidthInBytes, asked->Height, asked->Depth}, handle,
                     timing);
}

CUresult copy_batch(const CUdeviceptr* to, const CUdeviceptr* from, const std::size_t* sizes, std::size_t count,
                    std::size_t* failed, CUstream handle) {
  for (std::size_t index = 0; index < count; ++index) {
    if (const CUresult error =
            copy(anywhere(to[index]), anywhere(from[index]), sizes[index], 1, handle, Timing::asynchronous)) {
      answer(failed, index);
      return error;
    }
  }
  return CUDA_SUCCESS;
}

CUresult copy_batch_3d(const CUDA_MEMCPY3D_BATCH_OP* copies, std::size_t count, CUstream handle) {
  CUresult result = CUDA_SUCCESS;
  for (const auto* each = copies; each != copies + count && result == CUDA_SUCCESS; ++each) {
    result = copy_layers(side_of(each->dst), side_of(each->src), each->extent, handle, Timing::asynchronous);
  }
  return result;
}

// These nodes are checked, and do nothing.
extern "C" {

CUresult cuGraphCreate(CUgraph* graph, unsigned) {
  return enter([&] { return answer(graph, reinterpret_cast<CUgraph>(driver().graphs.add({}))); });
}

CUresult cuGraphAddMemcpyNode(CUgraphNode*, CUgraph, const CUgraphNode*, std::size_t, const CUDA_MEMCPY3D* asked,
                              CUcontext) {
  return check(target_of(*asked), source_of(*asked), {asked->WidthInBytes, asked->Height, asked->Depth});
}

CUresult cuGraphAddMemsetNode(CUgraphNode*, CUgraph, const CUgraphNode*, std::size_t,
                              const CUDA_MEMSET_NODE_PARAMS* asked, CUcontext) {
  return check_bounds({asked->dst, false, asked->pitch}, asked->width * asked->elementSize, asked->height);
}

}  // extern "C"
}  // namespace sim
