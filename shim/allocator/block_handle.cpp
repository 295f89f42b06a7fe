#include "shim/allocator/block_handle.hpp"

#include <unistd.h>

#include <array>
#include <bit>

#include "pool/policy.hpp"

namespace corral {
namespace {

/// As driver 580 lays it out.
struct HandleFields {
  std::uint64_t context;
  std::uint64_t pid;
  std::uint64_t size;
  std::uint32_t host_pages;  ///< Of 4 KiB, that the importer maps.
  std::uint32_t offset;      ///< Within those.
  std::array<std::uint64_t, 4> names;
};

// Each field that is changed, and its neighbours, must say what is known of the allocation.
bool describes(const HandleFields& fields, Extent allocation) {
  const Bytes mapped = Bytes{fields.host_pages} * 4 * KiB;
  return fields.pid == static_cast<std::uint64_t>(getpid()) && fields.size == allocation.size &&
         fields.offset == allocation.start % pool::page && mapped >= fields.offset + allocation.size &&
         mapped <= round_up(allocation.size, pool::page);
}

}  // namespace

std::optional<CUipcMemHandle> narrow(const CUipcMemHandle& handle, Extent allocation, Extent block) {
  auto fields = std::bit_cast<HandleFields>(handle);
  const Bytes offset = fields.offset + (block.start - allocation.start);
  if (!describes(fields, allocation) || offset > UINT32_MAX) return std::nullopt;
  fields.size = block.size;
  fields.offset = static_cast<std::uint32_t>(offset);
  return std::bit_cast<CUipcMemHandle>(fields);
}

}  // namespace corral
