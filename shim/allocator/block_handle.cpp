#include "shim/allocator/block_handle.hpp"

#include <unistd.h>

#include <array>
#include <bit>
#include <cstring>

namespace corral {
namespace {

// Driver 580 opens whatever bytes 48 to 55 of a handle name, and looks at no other to tell whether it is one. It keeps
// the exporter's pid, which it does not check, at byte 8.
constexpr std::size_t pid_at = 8;
constexpr std::size_t name_at = 48;

constexpr std::array<char, 7> tag{'c', 'o', 'r', 'r', 'a', 'l', '2'};

struct [[gnu::packed]] Packed {
  std::uint64_t present;  // A bit for each byte of the chunk's handle that is not zero.
  std::uint64_t offset_in_steps : 32;
  std::uint64_t size : 40;
  std::array<char, 31> bytes;
  std::uint64_t no_name;
  std::array<char, 7> tag;
  char unused;
};
static_assert(sizeof(Packed) == sizeof(CUipcMemHandle) && offsetof(Packed, no_name) == name_at);

constexpr Bytes offset_step = 512;

bool has_known_layout(const CUipcMemHandle& handle) {
  const auto words = std::bit_cast<std::array<std::int32_t, 16>>(handle);
  return words[pid_at / 4] == getpid() && words[name_at / 4] != 0 && words[name_at / 4 + 1] != 0;
}

}  // namespace

std::optional<CUipcMemHandle> pack(const BlockHandle& block) {
  if (block.size >= TiB || !has_known_layout(block.chunk)) return std::nullopt;
  Packed packed{.offset_in_steps = block.offset / offset_step, .size = block.size, .tag = tag};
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
  if (packed.tag != tag || packed.no_name != 0 ||
      static_cast<std::size_t>(std::popcount(present)) > packed.bytes.size())
    return std::nullopt;
  BlockHandle block{{}, packed.offset_in_steps * offset_step, packed.size};
  for (std::size_t index = 0, count = 0; index < sizeof block.chunk.reserved; ++index) {
    if ((present >> index & 1) != 0) block.chunk.reserved[index] = packed.bytes[count++];
  }
  return block;
}

}  // namespace corral
