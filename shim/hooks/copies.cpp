#include "shim/hooks/copies.hpp"

namespace corral::hooks {
namespace {

/// One side of a 2D or 3D copy. The driver takes a pitch or a height of 0 to be the copy's own.
struct Side {
  CUmemorytype type;
  const void* host;
  CUdeviceptr device;
  Bytes pitch, height;
  Bytes x, y, z;

  Extent extent(Bytes copied_width, Bytes copied_height, Bytes copied_depth) const {
    if (type == CU_MEMORYTYPE_ARRAY || copied_width == 0 || copied_height == 0 || copied_depth == 0) return {};
    const Bytes last_row = (z + copied_depth - 1) * (height != 0 ? height : copied_height) + y + copied_height - 1;
    return {type == CU_MEMORYTYPE_HOST ? reinterpret_cast<Address>(host) : device,
            last_row * (pitch != 0 ? pitch : copied_width) + x + copied_width};
  }
};

bool overruns_3d(const CallBase& call, const auto& copy) {
  const Side from{copy.srcMemoryType, copy.srcHost,     copy.srcDevice, copy.srcPitch,
                  copy.srcHeight,     copy.srcXInBytes, copy.srcY,      copy.srcZ};
  const Side to{copy.dstMemoryType, copy.dstHost,     copy.dstDevice, copy.dstPitch,
                copy.dstHeight,     copy.dstXInBytes, copy.dstY,      copy.dstZ};
  return overruns(call, from.extent(copy.WidthInBytes, copy.Height, copy.Depth)) ||
         overruns(call, to.extent(copy.WidthInBytes, copy.Height, copy.Depth));
}

/// Between two pointers the elements are bytes. The least that an array's can be is taken where its format is unusual.
Bytes element_size(const CallBase& call, const CUmemcpy3DOperand& operand) {
  CUDA_ARRAY3D_DESCRIPTOR shape{};
  if (operand.type != CU_MEMCPY_OPERAND_TYPE_ARRAY ||
      call.process.driver.array_shape(&shape, operand.op.array.array) != CUDA_SUCCESS)
    return 1;
  const Bytes channel = channel_bytes(shape.Format);
  return shape.Format <= CU_AD_FORMAT_FLOAT ? channel * shape.NumChannels : 1;
}

/// A copy in one context may be all that another's memory is there for.
void note_touched(const CallBase& call, Address address) {
  const Contexts& contexts = call.process.contexts;
  for (Context& context : contexts.live()) {
    if (context.in_use || &context == call.thread.binder.latest_context()) continue;
    CUcontext owner = nullptr;
    contexts.driver.pointer_attribute(&owner, CU_POINTER_ATTRIBUTE_CONTEXT, address);
    if (owner != context.handle) continue;
    note_fact(&context, &report::ContextFacts::touched);
    context.in_use = true;
  }
}

}  // namespace

bool overruns(const CallBase& call, Extent extent) {
  if (extent.size == 0) return false;
  if (call.process.contexts.live().size() > 1) note_touched(call, extent.start);
  const AddressMap::Found found = call.process.addresses.find(extent.start);
  // Between pinned blocks, and in a freed managed one, lies what the driver would take for ordinary host memory.
  const bool is_overrun =
      found.ownership == pool::Ownership::invalid
          ? found.heap->kind == Kind::device
          : found.ownership == pool::Ownership::block && extent.size > found.start + found.size - extent.start;
  if (is_overrun) found.heap->note_overrun(call.thread, call.variant.symbol, extent);
  return is_overrun;
}

bool overruns(const CallBase& call, const CUDA_MEMCPY2D* copy) {
  if (copy == nullptr) return false;
  const Side from{
      copy->srcMemoryType, copy->srcHost, copy->srcDevice, copy->srcPitch, 0, copy->srcXInBytes, copy->srcY, 0};
  const Side to{
      copy->dstMemoryType, copy->dstHost, copy->dstDevice, copy->dstPitch, 0, copy->dstXInBytes, copy->dstY, 0};
  return overruns(call, from.extent(copy->WidthInBytes, copy->Height, 1)) ||
         overruns(call, to.extent(copy->WidthInBytes, copy->Height, 1));
}

bool overruns(const CallBase& call, const CUDA_MEMCPY3D* copy) { return copy != nullptr && overruns_3d(call, *copy); }

bool overruns(const CallBase& call, const CUDA_MEMCPY3D_PEER* copy) {
  return copy != nullptr && overruns_3d(call, *copy);
}

bool overruns(const CallBase& call, const CUDA_MEMCPY3D_BATCH_OP* copy) {
  if (copy == nullptr) return false;
  const Bytes element = std::max(element_size(call, copy->src), element_size(call, copy->dst));
  const auto is_overrun = [&](const CUmemcpy3DOperand& operand) {
    if (operand.type != CU_MEMCPY_OPERAND_TYPE_POINTER) return false;
    const Side side{CU_MEMORYTYPE_UNIFIED, nullptr, operand.op.ptr.ptr, operand.op.ptr.rowLength * element,
                    operand.op.ptr.layerHeight};
    return overruns(call, side.extent(copy->extent.width * element, copy->extent.height, copy->extent.depth));
  };
  return is_overrun(copy->src) || is_overrun(copy->dst);
}

bool overruns(const CallBase& call, const CUDA_MEMSET_NODE_PARAMS* fill) {
  return fill != nullptr && overruns(call, rows(fill->dst, fill->pitch, fill->width * fill->elementSize, fill->height));
}

bool overruns(const CallBase& call, const CUgraphNodeParams* node) {
  if (node == nullptr) return false;
  if (node->type == CU_GRAPH_NODE_TYPE_MEMCPY) return overruns(call, &node->memcpy.copyParams);
  const CUDA_MEMSET_NODE_PARAMS_v2& fill = node->memset;
  return node->type == CU_GRAPH_NODE_TYPE_MEMSET &&
         overruns(call, rows(fill.dst, fill.pitch, fill.width * fill.elementSize, fill.height));
}

// A missing or faulted context comes first.
CUresult refuse(CallBase& call) {
  const CUresult health = call.process.driver.health();
  return call.outcome = health != CUDA_SUCCESS ? health : CUDA_ERROR_INVALID_VALUE;
}

}  // namespace corral::hooks
