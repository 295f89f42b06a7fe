// Sorting a device's memory by kind and by library.
#include "tests/unit/recording.hpp"

namespace unit::levels {

using report::EntryKind;

struct Gpu {
  void add(Kind kind, Address address, Bytes size, report::StackId stack) {
    rig->ledger.add({kind, &device, 0, {{}, address, size, {0, stack}}});
  }
  Levels levels(const DriverPools& pools = {}) {
    return {shares_of(device.accounts), Reserves::of(device.accounts, pools, 0), device.attribution};
  }

  std::unique_ptr<Recording> rig = std::make_unique<Recording>();
  Device& device = rig->ledger.device(0);
  const Library pytorch = *library_named("PyTorch");
};

TEST_CASE("A pool's memory is unseen until it tells of its blocks, and is then split without changing the total") {
  Gpu gpu;
  gpu.add(Kind::physical, 1, 64 * MiB, gpu.rig->stack_of("PyTorch", true));
  CHECK(gpu.levels().unseen[static_cast<std::size_t>(gpu.pytorch)]);
  CHECK(gpu.levels().at(EntryKind::physical, gpu.pytorch).bytes == 64 * MiB);

  gpu.device.attribution.note_told_by(gpu.pytorch);
  gpu.add(Kind::inner, 1, 24 * MiB, gpu.rig->stack_of("PyTorch"));
  Levels levels = gpu.levels();
  CHECK(!levels.unseen[static_cast<std::size_t>(gpu.pytorch)]);
  CHECK(levels.at(EntryKind::tensor, gpu.pytorch).bytes == 24 * MiB);
  CHECK(levels.at(EntryKind::framework_cache, gpu.pytorch).bytes == 40 * MiB);
  CHECK(levels.total() == 64 * MiB);
}

TEST_CASE("Blocks for which no memory is known add nothing, and take none of another library's") {
  Gpu gpu;
  gpu.add(Kind::physical, 1, 64 * MiB, gpu.rig->stack_of("CuPy", true));
  gpu.device.attribution.note_told_by(gpu.pytorch);
  gpu.add(Kind::inner, 1, 24 * MiB, gpu.rig->stack_of("PyTorch"));
  CHECK(gpu.levels().in_blocks() == 0);
  CHECK(gpu.levels().total() == 64 * MiB);
}

TEST_CASE("What a driver's pool holds beyond its allocations is cache, and charges go to their callers") {
  Gpu gpu;
  gpu.add(Kind::stream_ordered, 1, 10 * MiB, gpu.rig->stack_of("program"));
  const DriverPools pools{.for_streams = 32 * MiB};
  pool::Sites& code = gpu.device.account(charged_as(EntryKind::code)).sites;
  code.make_room(gpu.rig->stack_of("cuBLAS"));
  code.charge(gpu.rig->stack_of("cuBLAS"), 5 * MiB);
  Levels levels = gpu.levels(pools);
  CHECK(levels.at(EntryKind::stream_ordered_cache, Library::cuda).bytes == 22 * MiB);
  CHECK(levels.at(EntryKind::code, *library_named("cuBLAS")).bytes == 5 * MiB);
  CHECK(levels.total() == known_bytes(gpu.device.accounts, pools) + 5 * MiB);
}

}  // namespace unit::levels
