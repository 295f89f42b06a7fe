#include "shim/memory/block_handle.hpp"

#include <array>
#include <bit>
#include <cstring>

namespace corral {
namespace {

// The tag covers the bytes in which the driver's own handles name their process.
constexpr std::array<char, 12> tag{'c', 'o', 'r', 'r', 'a', 'l', ' ', 'i', 'p', 'c', ' ', '1'};

struct [[gnu::packed]] Packed {
  std::array<char, 12> tag;
  std::uint64_t present;  // A bit for each byte of the chunk's handle that is not zero.
  std::uint64_t offset_in_steps : 32;
  std::uint64_t size : 40;
  std::array<char, 35> bytes;
};
static_assert(sizeof(Packed) == sizeof(CUipcMemHandle));

constexpr Bytes offset_step = 512;

}  // namespace

std::optional<CUipcMemHandle> pack(const BlockHandle& block) {
  if (block.size >= TiB) return std::nullopt;
  Packed packed{tag, 0, block.offset / offset_step, block.size, {}};
  std::size_t count = 0;
  for (std::size_t index = 0; index < sizeof block.chunk.reserved; ++index) {
    if (block.chunk.reserved[index] == 0) continue;
    if (count == packed.bytes.size()) return std::nullopt;
    packed.present |= 1ULL << index;
    packed.bytes[count++] = block.chunk.reserved[index];
  }
  CUipcMemHandle handle;
  std::memcpy(&handle, &packed, sizeof handle);
  return handle;
}

std::optional<BlockHandle> unpack(const CUipcMemHandle& handle) {
  Packed packed;
  std::memcpy(&packed, &handle, sizeof packed);
  const std::uint64_t present = packed.present;
  if (packed.tag != tag || static_cast<std::size_t>(std::popcount(present)) > packed.bytes.size()) return std::nullopt;
  BlockHandle block{{}, packed.offset_in_steps * offset_step, packed.size};
  for (std::size_t index = 0, count = 0; index < sizeof block.chunk.reserved; ++index) {
    if ((present >> index & 1) != 0) block.chunk.reserved[index] = packed.bytes[count++];
  }
  return block;
}

}  // namespace corral
