// Verbs for memory that is not a block of cudaMalloc's, and for what a program is told of the GPU and its pointers.

#include "tests/programs/steps/script.hpp"

namespace scenario::steps {
namespace {

constexpr std::size_t usual_piece = 20 * parity::mib;
constexpr CUmemLocation first_gpu{CU_MEM_LOCATION_TYPE_DEVICE, 0};
std::vector<CUmemGenericAllocationHandle> handles;

/// One block of pieces that the program maps itself, as in an expandable segment of PyTorch's.
void map_pieces(const Step& step, std::size_t piece) {
  const CUmemAllocationProp properties{.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location = first_gpu};
  const CUmemAccessDesc access{first_gpu, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CUdeviceptr start = 0;
  must(cudaFree(nullptr));
  must(cuMemAddressReserve(&start, step.number, 0, 0, 0));
  for (std::size_t done = 0; done < step.number; done += piece) {
    const CUresult result = cuMemCreate(&handles.emplace_back(), piece, &properties, 0);
    if (result != CUDA_SUCCESS) return show("mapped", result);
    must(cuMemMap(start + done, piece, 0, handles.back(), 0));
  }
  must(cuMemSetAccess(start, step.number, &access, 1));
  keep({reinterpret_cast<void*>(start), step.number});
  show("mapped", 0);
}

void unmap_pieces(const Step&) {
  const std::size_t bytes = latest_block().bytes;
  const CUdeviceptr start = address_of(take_block());
  for (std::size_t left = bytes; left > 0; left -= usual_piece) {
    must(cuMemUnmap(start + left - usual_piece, usual_piece));
    must(cuMemRelease(handles.back()));
    handles.pop_back();
  }
  must(cuMemAddressFree(start, bytes));
}

void try_array(const Step& step) {
  const CUDA_ARRAY_DESCRIPTOR shape{16384, step.number / 16384, CU_AD_FORMAT_UNSIGNED_INT8, 1};
  CUarray array = nullptr;
  show("array", cuArrayCreate(&array, &shape));
}

void try_in_stream_order(const Step& step) {
  Block block{.bytes = step.number};
  show("malloc-async", cudaMallocAsync(&block.start, block.bytes, nullptr));
  if (block.start) keep(block);
}

void show_sizes(const Step&) {
  std::size_t unused = 0, total = 0;
  cudaDeviceProp properties{};
  must(cudaMemGetInfo(&unused, &total));
  must(cudaGetDeviceProperties(&properties, 0));
  for (const std::size_t size : {total, properties.totalGlobalMem}) show("size", static_cast<long long>(size));
  must(cuDeviceTotalMem(&total, 0));
  show("size", static_cast<long long>(total));
}

/// Asks about every MiB of the latest block.
void tell_if_on_device(const Step&) {
  const Block block = latest_block();
  bool is_on_device = true;
  for (std::size_t offset = 0; offset < block.bytes; offset += parity::mib) {
    cudaPointerAttributes attributes{};
    must(cudaPointerGetAttributes(&attributes, static_cast<char*>(block.start) + offset));
    is_on_device &= attributes.type == cudaMemoryTypeDevice && attributes.device == 0 && !attributes.hostPointer;
  }
  tell("on device", is_on_device);
}

long long latest_on_host() {
  return static_cast<long long>(parity::bytes_on_host(latest_block().start, latest_block().bytes));
}

/// Repeats the body until nothing of the latest block lies on the host.
void await_return(const Step& step) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(60);
  while (latest_on_host() > 0) {
    must(std::chrono::steady_clock::now() > deadline);
    step.run_body();
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
}

/// As a library does before it hands a block to a network card.
void register_block(const Step&) {
  const unsigned on = 1;
  must(cuPointerSetAttribute(&on, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, address_of(latest_block().start)));
}

/// The body sees the oldest block as the latest.
void with_oldest(const Step& step) {
  keep(oldest_block());
  step.run_body();
  take_block();
}

const Vocabulary page_verbs{
    {"mapped", [](const Step& step) { map_pieces(step, usual_piece); }},
    {"mapped-whole", [](const Step& step) { map_pieces(step, step.number); }},
    {"unmap", unmap_pieces},
    {"try-array", try_array},
    {"try-malloc-async", try_in_stream_order},
    {"sizes", show_sizes},
    {"on-device", tell_if_on_device},
    {"on-host", [](const Step&) { show("on host", latest_on_host()); }},
    {"await-return", await_return},
    {"register", register_block},
    {"oldest", with_oldest},
};

}  // namespace
}  // namespace scenario::steps
