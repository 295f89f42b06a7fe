// A program with a pool of its own, which tells corral of its blocks. Without corral, those two calls do nothing.
#include <cuda_runtime_api.h>

#include <cstdio>
#include <vector>

#include "check.hpp"
#include "shim/corral.h"

namespace {

constexpr std::size_t MiB = 1 << 20;

/// Blocks of one size, cut from one allocation.
class TilePool {
 public:
  TilePool(std::size_t tile_size, std::size_t count) : tile_size_(tile_size) {
    void* memory = nullptr;
    check(cudaMalloc(&memory, tile_size * count));
    while (count-- > 0) unused_.push_back(static_cast<char*>(memory) + count * tile_size);
  }

  /// Null if there is none left.
  void* take() {
    void* tile = unused_.empty() ? nullptr : unused_.back();
    if (tile != nullptr) unused_.pop_back();
    corral_pool_allocated("tiles", 0, tile, tile_size_);
    return tile;
  }

  void give_back(void* tile) {
    corral_pool_freed("tiles", tile);
    unused_.push_back(tile);
  }

 private:
  std::size_t tile_size_;
  std::vector<void*> unused_;
};

void load_map(TilePool& pool) {
  for (int tile = 0; tile < 24; ++tile) pool.take();
}

void render(TilePool& pool) {
  std::vector<void*> scratch(8);
  for (void*& tile : scratch) tile = pool.take();
  for (void* tile : scratch) pool.give_back(tile);
}

}  // namespace

int main() {
  TilePool pool(16 * MiB, 64);
  load_map(pool);
  for (int frame = 0; frame < 100; ++frame) render(pool);
  std::puts("rendered");
}
