// Holding a device's accounts to NVML's figure.
#include "tests/unit/recording.hpp"

namespace unit::meter {

struct Metered {
  /// Takes memory that no account hears of.
  void take(Bytes size) const {
    CUdeviceptr block = 0;
    REQUIRE(rig->driver.mem_alloc(&block, size) == CUDA_SUCCESS);
  }

  std::unique_ptr<Recording> rig = std::make_unique<Recording>();
  Context& context = *rig->contexts.add(rig->enter(0), 0, true, {});
  Meter& meter = context.device.meter;
};

TEST_CASE("A new context is charged what it costs, and later growth that no call was watched for is unexplained") {
  const Metered gpu;
  const report::Ledger before = gpu.meter.read();
  CHECK(before.measured);
  CHECK(before.total_bytes == gpu.context.facts().measured_cost);
  gpu.take(64 * MiB);
  CHECK(gpu.meter.read().unexplained_bytes == 64 * MiB);
}

TEST_CASE("What a watched call takes is charged to it, until its context ends") {
  const Metered gpu;
  const Charge code{gpu.context.id, report::EntryKind::code};
  {
    Meter::Watch watch(gpu.meter, false);
    CHECK(!watch.moved());
    gpu.take(8 * MiB);
    REQUIRE(watch.moved());
    watch.charge(code);
  }
  CHECK(gpu.meter.charges().at(code) == 8 * MiB);
  CHECK(gpu.meter.read().unexplained_bytes == 0);
  gpu.meter.forget_context(gpu.context.id);
  CHECK(gpu.meter.charges().empty());
}

TEST_CASE("No reading counts while the driver and the accounts disagree") {
  const Metered gpu;
  const Meter::Change change(gpu.meter);
  gpu.take(64 * MiB);
  const report::Ledger ledger = gpu.meter.read();
  CHECK(!ledger.measured);
  CHECK(ledger.unexplained_bytes == 0);
}

TEST_CASE("A peak between two readings is kept, until the peaks are reset") {
  const Metered gpu;
  const Bytes at_rest = gpu.meter.read().total_bytes;
  gpu.rig->ledger.add({Kind::physical, &gpu.context.device, 0, {{}, 1, GiB}});
  gpu.rig->ledger.take(Kind::physical, 1);
  CHECK(gpu.meter.read().peak_total_bytes == at_rest + GiB);
  gpu.meter.reset_peaks();
  CHECK(gpu.meter.read().peak_total_bytes == at_rest);
}

}  // namespace unit::meter
