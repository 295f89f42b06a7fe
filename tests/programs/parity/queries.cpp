// Address ranges and pointer attributes of live, interior, past-the-end and freed pointers.

#include <cstdint>
#include <cstdio>
#include <set>

#include "tests/programs/parity/observe.hpp"

namespace scenario::parity::queries {

constexpr std::uint64_t untouched = 0xaaaa'aaaa'aaaa'aaaa;

struct Attribute {
  const char* name;
  CUpointer_attribute id;
};

constexpr Attribute attributes[] = {
    {"context", CU_POINTER_ATTRIBUTE_CONTEXT},
    {"memory type", CU_POINTER_ATTRIBUTE_MEMORY_TYPE},
    {"device pointer", CU_POINTER_ATTRIBUTE_DEVICE_POINTER},
    {"host pointer", CU_POINTER_ATTRIBUTE_HOST_POINTER},
    {"sync memops", CU_POINTER_ATTRIBUTE_SYNC_MEMOPS},
    {"buffer id", CU_POINTER_ATTRIBUTE_BUFFER_ID},
    {"managed", CU_POINTER_ATTRIBUTE_IS_MANAGED},
    {"ordinal", CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL},
    {"legacy IPC", CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE},
    {"range start", CU_POINTER_ATTRIBUTE_RANGE_START_ADDR},
    {"range size", CU_POINTER_ATTRIBUTE_RANGE_SIZE},
    {"mapped", CU_POINTER_ATTRIBUTE_MAPPED},
    {"handle types", CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES},
    {"access", CU_POINTER_ATTRIBUTE_ACCESS_FLAGS},
    {"memory pool", CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE},
};

/// Puts a word in the place of anything that differs from run to run.
std::string in_words(std::uint64_t value, CUpointer_attribute attribute, const char* block, CUcontext context) {
  if (value == untouched) return "untouched";
  if (value >> 32 == untouched >> 32) return std::to_string(static_cast<std::int32_t>(value)) + " in 32 bits";
  if (value == 0) return "0";
  if (attribute == CU_POINTER_ATTRIBUTE_BUFFER_ID) return "an id";
  if (attribute == CU_POINTER_ATTRIBUTE_RANGE_SIZE) return std::to_string(value);
  if (value == address_of(context)) return "the context";
  if (value - address_of(block) < 64 * mib) return "block + " + std::to_string(value - address_of(block));
  return "something else";
}

void describe(const char* title, const char* block, std::size_t offset, CUcontext context) {
  std::printf("%s\n", title);
  const CUdeviceptr address = address_of(block) + offset;
  for (auto [name, id] : attributes) {
    std::uint64_t alone = untouched;
    std::uint64_t listed = untouched;
    void* results[] = {&listed};
    const CUresult alone_status = cuPointerGetAttribute(&alone, id, address);
    const CUresult listed_status = cuPointerGetAttributes(1, &id, results, address);
    std::printf("  %s: %d, %s; in a list: %d, %s\n", name, alone_status, in_words(alone, id, block, context).c_str(),
                listed_status, in_words(listed, id, block, context).c_str());
  }
  CUdeviceptr base = 0;
  std::size_t size = 0;
  const CUresult status = cuMemGetAddressRange(&base, &size, address);
  std::printf("  range: %d, %s, %zu\n", status,
              in_words(base, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, block, context).c_str(), size);

  cudaPointerAttributes seen{};
  const cudaError_t runtime_status = cudaPointerGetAttributes(&seen, block + offset);
  std::printf("  runtime: %d, type %d, device %d\n", runtime_status, seen.type, seen.device);
}

void pointer_attributes() {
  must(cudaSetDevice(0));
  CUcontext context = nullptr;
  must(cuCtxGetCurrent(&context));
  churn_until_shared();
  for (const std::size_t bytes : {std::size_t{1000}, 5 * mib + 8}) {
    show("size", static_cast<long long>(bytes));
    allocate(bytes);
    char* block = allocate(bytes);
    allocate(bytes);
    describe("start", block, 0, context);
    describe("last byte", block, bytes - 1, context);
    describe("past the end", block, bytes + 4, context);
    std::thread([&] { describe("with no current context", block, 8, context); }).join();
    must(cudaFree(block));
    describe("freed", block, 0, context);
  }
}

void pinned_attributes() {
  must(cudaSetDevice(0));
  CUcontext context = nullptr;
  must(cuCtxGetCurrent(&context));
  void* blocks[3] = {};
  for (void*& block : blocks) must(cudaMallocHost(&block, 1000));
  const char* middle = static_cast<char*>(blocks[1]);
  describe("interior", middle, 8, context);
  describe("past the end", middle, 1004, context);
  must(cudaFreeHost(blocks[1]));
  describe("freed", middle, 0, context);
}

void ranges() {
  for (const std::size_t bytes :
       {std::size_t{1}, std::size_t{512}, std::size_t{1000}, mib, mib + 1, 2 * mib, 70 * mib + 1}) {
    bool right = true;
    for (int repeat = 0; repeat < 3; ++repeat) {
      const char* block = allocate(bytes);
      for (const std::size_t offset : {std::size_t{0}, bytes / 2, bytes - 1})
        right &= has_range(block + offset, block, bytes);
    }
    tell("blocks of " + std::to_string(bytes) + " have their own range", right);
  }
  const CUdeviceptr block = address_of(allocate(3000));
  CUdeviceptr base = 0;
  std::size_t size = 0;
  show("base alone", cuMemGetAddressRange(&base, nullptr, block + 9));
  show("size alone", cuMemGetAddressRange(nullptr, &size, block + 9));
  tell("both right", base == block && size == 3000);
  show("null pointer", cuMemGetAddressRange(&base, &size, 0));
}

template <class Value>
Value attribute(CUpointer_attribute id, const char* pointer) {
  Value value = 0;
  must(cuPointerGetAttribute(&value, id, address_of(pointer)));
  return value;
}

void buffer_ids() {
  const auto id_of = [](const char* pointer) {
    return attribute<std::uint64_t>(CU_POINTER_ATTRIBUTE_BUFFER_ID, pointer);
  };
  std::set<std::uint64_t> seen;
  bool all_new = true;
  bool steady = true;
  for (int round = 0; round < 60; ++round) {
    const std::size_t bytes = round % 3 == 0 ? 4 * mib : 1000;
    char* block = allocate(bytes);
    all_new &= seen.insert(id_of(block)).second;
    steady &= id_of(block) == id_of(block + bytes - 1);
    if (round % 4 != 0) must(cudaFree(block));

    void* managed = nullptr;
    must(cudaMallocManaged(&managed, 64));
    all_new &= seen.insert(id_of(static_cast<char*>(managed))).second;
  }
  tell("every allocation has a new id", all_new);
  tell("one id throughout a block", steady);
}

void sync_memops() {
  const auto flag_of = [](const char* pointer) {
    return attribute<unsigned>(CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, pointer);
  };
  const auto set = [](const char* pointer, unsigned value) {
    return cuPointerSetAttribute(&value, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, address_of(pointer));
  };
  char* neighbour = allocate(1000);
  char* block = allocate(1000);
  show("at first", flag_of(block));
  show("set through an interior pointer", set(block + 8, 1));
  show("the block's", flag_of(block));
  show("its neighbour's", flag_of(neighbour));
  show("clear the neighbour's", set(neighbour, 0));
  show("the block's", flag_of(block));
  show("set past the end", set(block + 1004, 1));
  must(cudaFree(block));
  show("set after the free", set(block, 1));
  show("the next block's", flag_of(allocate(1000)));
}

const Registration registrations[] = {
    {"parity/attributes", pointer_attributes},
    {"parity/pinned-attributes", pinned_attributes},
    {"parity/ranges", ranges},
    {"parity/buffer-ids", buffer_ids},
    {"parity/sync-memops", sync_memops},
};

}  // namespace scenario::parity::queries
