// Legacy IPC. An exported mapping moves into a memory file, which importers open through the exporter's /proc entry.

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <string>

#include "tests/sim/driver/state.hpp"

namespace sim {
namespace {

constexpr std::uint64_t handle_signature = 0x5c00'51a0'c1d0'001a;

/// The contents of a CUipcMemHandle. All up to the offset lies where driver 580 has it.
struct Export {
  std::uint64_t file;
  std::uint64_t process;
  std::uint64_t size;
  std::uint32_t host_pages;
  std::uint32_t offset;
  /// Tells the exported file from a later one with the same descriptor.
  std::uint64_t inode;
  std::uint64_t allocation_id;
  std::uint64_t signature;
  std::uint64_t unused;
};

/// As another driver might lay its handles out. Doing it twice undoes it.
CUipcMemHandle in_layout(CUipcMemHandle handle) {
  if (setting("CUDA_SIM_OTHER_IPC", 0) != 0) std::reverse(std::begin(handle.reserved), std::end(handle.reserved));
  return handle;
}

/// Leaves out runs of zeros, so that untouched memory stays uncommitted.
bool write_contents(const Mapping& mapping, int file) {
  static constexpr char zeros[4096] = {};
  for (std::size_t offset = 0; offset < mapping.size; offset += sizeof zeros) {
    const void* piece = host_view(mapping.base + offset);
    if (std::memcmp(piece, zeros, sizeof zeros) == 0) continue;
    if (pwrite(file, piece, sizeof zeros, static_cast<off_t>(offset)) != sizeof zeros) return false;
  }
  return true;
}

bool back_with_file(Mapping& mapping, int file) {
  struct stat status {};
  if (fstat(file, &status) != 0) return false;
  void* base = host_view(mapping.base);
  if (mmap(base, mapping.size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0) != base) return false;
  mapping.file = file;
  mapping.inode = status.st_ino;
  return true;
}

bool make_shareable(Mapping& mapping) {
  if (mapping.file >= 0) return true;
  const int file = memfd_create("simulated-gpu-memory", MFD_CLOEXEC);
  if (file < 0) return false;
  if (ftruncate(file, static_cast<off_t>(mapping.size)) == 0 && write_contents(mapping, file) &&
      back_with_file(mapping, file)) {
    return true;
  }
  close(file);
  return false;
}

/// Null if the exporter has freed the mapping, or is gone.
Allocation* import_allocation(Context& context, const Export& exported) {
  Memory& memory = driver().memory;
  const std::string path = "/proc/" + std::to_string(exported.process) + "/fd/" + std::to_string(exported.file);
  struct stat status {};
  if (stat(path.c_str(), &status) != 0 || status.st_ino != exported.inode) return nullptr;
  const auto file_size = static_cast<std::size_t>(status.st_size);
  if (exported.offset >= file_size || exported.size > file_size - exported.offset) return nullptr;

  Mapping* mapping = memory.imported_from(exported.inode);
  if (!mapping) mapping = memory.map(context, MemoryKind::imported, file_size);
  if (!mapping) return nullptr;
  mapping->exporters_file = path;
  Allocation& allocation = memory.place(*mapping, mapping->base + exported.offset, exported.size);
  if (mapping->file >= 0) return &allocation;
  const int file = open(path.c_str(), O_RDWR | O_CLOEXEC);
  if (file >= 0 && back_with_file(*mapping, file)) return &allocation;
  if (file >= 0) close(file);
  memory.release(allocation);
  return nullptr;
}

Allocation* already_open(const Export& exported) {
  const Mapping* mapping = driver().memory.imported_from(exported.inode);
  return mapping ? driver().memory.starting_at(mapping->base + exported.offset) : nullptr;
}

}  // namespace

extern "C" {

CUresult cuIpcGetMemHandle(CUipcMemHandle* handle, CUdeviceptr address) {
  return enter_context([&](const Context&) {
    const Allocation* allocation = driver().memory.containing(address);
    if (!handle || !allocation || allocation->kind() != MemoryKind::device) return CUDA_ERROR_INVALID_VALUE;
    Mapping& mapping = *allocation->mapping;
    if (!make_shareable(mapping)) return CUDA_ERROR_OUT_OF_MEMORY;
    const Export exported{.file = static_cast<std::uint64_t>(mapping.file),
                          .process = static_cast<std::uint64_t>(getpid()),
                          .size = allocation->size,
                          .host_pages = static_cast<std::uint32_t>(mapping.size / 4096),
                          .offset = static_cast<std::uint32_t>(allocation->base - mapping.base),
                          .inode = mapping.inode,
                          .allocation_id = allocation->id,
                          .signature = handle_signature};
    return answer(handle, in_layout(std::bit_cast<CUipcMemHandle>(exported)));
  });
}

CUresult cuIpcOpenMemHandle(CUdeviceptr* address, CUipcMemHandle handle, unsigned flags) {
  return enter_context([&](const Context& context) {
    const auto exported = std::bit_cast<Export>(in_layout(handle));
    if (!address || flags > CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS || exported.signature != handle_signature) {
      return CUDA_ERROR_INVALID_VALUE;
    }
    if (exported.process == static_cast<std::uint64_t>(getpid())) return CUDA_ERROR_INVALID_CONTEXT;
    Allocation* allocation = already_open(exported);
    if (!allocation) allocation = import_allocation(*context.owner, exported);
    if (!allocation) return CUDA_ERROR_INVALID_VALUE;
    ++allocation->opens;
    return answer(address, allocation->base);
  });
}

CUresult cuIpcCloseMemHandle(CUdeviceptr address) {
  return enter_context([&](Context& context) {
    const Allocation* opened = driver().memory.starting_at(address);
    if (opened && opened->opens == 1) driver().engine.wait(driver().engine.ahead_of({&context, Stream::whole_context}));
    Allocation* allocation = driver().memory.starting_at(address);
    if (!allocation || allocation->kind() != MemoryKind::imported) return CUDA_ERROR_INVALID_VALUE;
    if (--allocation->opens == 0) driver().memory.release(*allocation);
    return CUDA_SUCCESS;
  });
}

}  // extern "C"
}  // namespace sim
