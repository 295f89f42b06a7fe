// A copy or memset that runs past its allocation is refused, and leaves the neighbours as they were.

#include <map>
#include <vector>

#include "tests/programs/parity/observe.hpp"

namespace scenario::parity::overruns {

/// Each touches a block up to `end` bytes from its start, which is a multiple of 4 above 800.
using Ways = std::map<std::string, std::function<CUresult(CUdeviceptr block, std::size_t end)>>;

constexpr std::size_t roomy = 8 * mib;
constexpr std::size_t pitch = 512;

/// The other side of each copy.
struct Others {
  std::vector<char> host = std::vector<char>(roomy);
  CUdeviceptr device = address_of(allocate(roomy));
  CUstream stream = independent_stream();
  CUcontext context = nullptr;
  CUarray array = nullptr;
  CUgraph graph = nullptr;

  Others() {
    const CUDA_ARRAY_DESCRIPTOR shape{.Width = 256, .Format = CU_AD_FORMAT_UNSIGNED_INT8, .NumChannels = 1};
    must(cuCtxGetCurrent(&context));
    must(cuArrayCreate(&array, &shape));
    must(cuGraphCreate(&graph, 0));
  }
};

Ways plain_copies(Others& other) {
  return {
      {"to", [&](auto block, auto end) { return cuMemcpy(block, other.device, end); }},
      {"from, async",
       [&](auto block, auto end) { return cuMemcpyAsync(other.device, block + 8, end - 8, other.stream); }},
      {"HtoD", [&](auto block, auto end) { return cuMemcpyHtoD(block, other.host.data(), end); }},
      {"HtoD, async",
       [&](auto block, auto end) { return cuMemcpyHtoDAsync(block, other.host.data(), end, other.stream); }},
      {"DtoH", [&](auto block, auto end) { return cuMemcpyDtoH(other.host.data(), block, end); }},
      {"DtoH, async",
       [&](auto block, auto end) { return cuMemcpyDtoHAsync(other.host.data(), block, end, other.stream); }},
      {"DtoD", [&](auto block, auto end) { return cuMemcpyDtoD(other.device, block, end); }},
      {"DtoD, async", [&](auto block, auto end) { return cuMemcpyDtoDAsync(block, other.device, end, other.stream); }},
      {"peer",
       [&](auto block, auto end) { return cuMemcpyPeer(block, other.context, other.device, other.context, end); }},
      {"peer, async",
       [&](auto block, auto end) {
         return cuMemcpyPeerAsync(other.device, other.context, block, other.context, end, other.stream);
       }},
      {"DtoA", [&](auto block, auto end) { return cuMemcpyDtoA(other.array, 0, block + end - 64, 64); }},
      {"AtoD", [&](auto block, auto end) { return cuMemcpyAtoD(block + end - 64, other.array, 0, 64); }},
  };
}

Ways memsets(Others& other) {
  constexpr std::size_t two_rows = pitch + 64;
  return {
      {"D8", [](auto block, auto end) { return cuMemsetD8(block, 0, end); }},
      {"D16", [](auto block, auto end) { return cuMemsetD16(block, 0, end / 2); }},
      {"D32, async", [&](auto block, auto end) { return cuMemsetD32Async(block, 0, end / 4, other.stream); }},
      {"D2D8", [](auto block, auto end) { return cuMemsetD2D8(block + end - two_rows, pitch, 0, 64, 2); }},
      {"D2D32, async",
       [&](auto block, auto end) { return cuMemsetD2D32Async(block + end - two_rows, pitch, 0, 16, 2, other.stream); }},
      {"node",
       [&](auto block, auto end) {
         const CUDA_MEMSET_NODE_PARAMS fill{.dst = block, .elementSize = 4, .width = end / 4, .height = 1};
         CUgraphNode node = nullptr;
         return cuGraphAddMemsetNode(&node, other.graph, nullptr, 0, &fill, other.context);
       }},
  };
}

/// Two layers of two rows, one layer and some bytes into the target: 5 * 128 + 8 + 100 bytes from its pointer.
template <class Description>
Description layers_up_to(const Others& other, CUdeviceptr end) {
  return {.srcMemoryType = CU_MEMORYTYPE_DEVICE,
          .srcDevice = other.device,
          .srcPitch = 128,
          .srcHeight = 2,
          .dstXInBytes = 8,
          .dstZ = 1,
          .dstMemoryType = CU_MEMORYTYPE_DEVICE,
          .dstDevice = end - 748,
          .dstPitch = 128,
          .dstHeight = 2,
          .WidthInBytes = 100,
          .Height = 2,
          .Depth = 2};
}

Ways shaped_copies(Others& other) {
  const auto rows_up_to = [&](CUdeviceptr end) {
    return CUDA_MEMCPY2D{.srcXInBytes = 8,
                         .srcY = 1,
                         .srcMemoryType = CU_MEMORYTYPE_DEVICE,
                         .srcDevice = end - 620,
                         .srcPitch = 256,
                         .dstMemoryType = CU_MEMORYTYPE_HOST,
                         .dstHost = other.host.data(),
                         .dstPitch = 100,
                         .WidthInBytes = 100,
                         .Height = 2};
  };
  const auto given = [](auto copy, auto call, auto... rest) { return call(&copy, rest...); };
  return {
      {"2D", [=](auto block, auto end) { return given(rows_up_to(block + end), cuMemcpy2D); }},
      {"2D, unaligned", [=](auto block, auto end) { return given(rows_up_to(block + end), cuMemcpy2DUnaligned); }},
      {"2D, async",
       [=, &other](auto block, auto end) { return given(rows_up_to(block + end), cuMemcpy2DAsync, other.stream); }},
      {"3D", [=, &other](auto block,
                         auto end) { return given(layers_up_to<CUDA_MEMCPY3D>(other, block + end), cuMemcpy3D); }},
      {"3D, async",
       [=, &other](auto block, auto end) {
         return given(layers_up_to<CUDA_MEMCPY3D>(other, block + end), cuMemcpy3DAsync, other.stream);
       }},
      {"3D, peer",
       [&](auto block, auto end) {
         auto copy = layers_up_to<CUDA_MEMCPY3D_PEER>(other, block + end);
         copy.srcContext = copy.dstContext = other.context;
         return cuMemcpy3DPeer(&copy);
       }},
      {"3D, node",
       [&](auto block, auto end) {
         const auto copy = layers_up_to<CUDA_MEMCPY3D>(other, block + end);
         CUgraphNode node = nullptr;
         return cuGraphAddMemcpyNode(&node, other.graph, nullptr, 0, &copy, other.context);
       }},
      {"3D, batch",
       [&](auto block, auto end) {
         CUDA_MEMCPY3D_BATCH_OP copy{.src = {CU_MEMCPY_OPERAND_TYPE_POINTER, {.ptr = {other.device}}},
                                     .dst = {CU_MEMCPY_OPERAND_TYPE_POINTER, {.ptr = {block + end - 612, 128, 3}}},
                                     .extent = {100, 2, 2},
                                     .srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM};
         return cuMemcpy3DBatchAsync(1, &copy, 0, other.stream);
       }},
  };
}

void every_way() {
  Others other;
  churn_until_shared();
  for (const std::size_t bytes : {std::size_t{1000}, kib, 3 * mib, 4 * mib}) {
    char* block = allocate_filled(bytes, 1);
    char* neighbour = allocate_filled(bytes, 2);
    for (const Ways& ways : {plain_copies(other), memsets(other), shaped_copies(other)}) {
      for (const auto& [name, way] : ways) {
        show(name + ", to the end", way(address_of(block), bytes));
        show(name + ", past the end", way(address_of(block), bytes + 4));
      }
    }
    must(cudaDeviceSynchronize());
    tell("neighbour intact", holds(neighbour, bytes, 2));
    must(cudaFree(block));
    show("into a freed block", cuMemsetD8(address_of(block), 0, 4));
    show("nothing into a freed block", cuMemsetD8(address_of(block), 0, 0));
  }
}

void batch() {
  using FirstVersion = CUresult(CUdeviceptr*, CUdeviceptr*, std::size_t*, std::size_t, CUmemcpyAttributes*,
                                std::size_t*, std::size_t, std::size_t*, CUstream);
  char* source = allocate_filled(4 * kib, 7);
  CUstream stream = independent_stream();
  FirstVersion* first_version = nullptr;
  must(cuGetProcAddress("cuMemcpyBatchAsync", reinterpret_cast<void**>(&first_version), 12080, 0, nullptr));
  for (const bool old : {false, true}) {
    char* blocks[] = {allocate_filled(kib, 1), allocate_filled(kib, 2), allocate_filled(kib, 3)};
    CUdeviceptr to[] = {address_of(blocks[0]), address_of(blocks[1])};
    CUdeviceptr from[] = {address_of(source), address_of(source)};
    std::size_t sizes[] = {kib, 2 * kib};
    CUmemcpyAttributes order{.srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM};
    std::size_t first = 0;
    std::size_t failed = 9;
    show("batch", old ? first_version(to, from, sizes, 2, &order, &first, 1, &failed, stream)
                      : cuMemcpyBatchAsync(to, from, sizes, 2, &order, &first, 1, stream));
    must(cudaDeviceSynchronize());
    show("the one that failed", static_cast<long long>(failed));
    tell("the one before it was made", holds(blocks[0], kib, 7));
    tell("the others are intact", holds(blocks[1], kib, 2) && holds(blocks[2], kib, 3));
  }
}

void circumstances() {
  const CUdeviceptr block = address_of(allocate(1000));
  const CUdeviceptr other = address_of(allocate(4 * kib));
  char* pinned[2] = {};
  for (char*& each : pinned) must(cudaMallocHost(reinterpret_cast<void**>(&each), 1000));
  show("from pinned memory, past its end", cuMemcpyHtoD(other, pinned[0], 1001));
  show("from a block's padding", cuMemcpyDtoD(other, block + 1008, 4));

  cudaStream_t stream = independent_stream();
  cudaGraph_t graph = nullptr;
  must(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  show("a captured copy", cuMemcpyDtoDAsync(block, other, 1001, stream));
  show("a captured memset", cuMemsetD8Async(block, 0, 1001, stream));
  show("the capture", cudaStreamEndCapture(stream, &graph));

  must(launch_fault());
  show("synchronize", cudaDeviceSynchronize());
  show("after a fault", cuMemsetD8(block, 0, 1001));
  must(cuCtxSetCurrent(nullptr));
  show("with no context", cuMemsetD8(block, 0, 1001));
}

const Registration registrations[] = {
    {"parity/overruns", every_way},
    {"parity/overrun-in-a-batch", batch},
    {"parity/overrun-circumstances", circumstances},
};

}  // namespace scenario::parity::overruns
