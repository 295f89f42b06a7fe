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
  const pool::Site& site = gpu.context.device.account(Kind::module).sites.all()[0];
  CHECK(site.bytes == 8 * MiB);
  CHECK(gpu.meter.read().unexplained_bytes == 0);
  gpu.meter.forget_context(gpu.context.id);
  CHECK(site.bytes == 0);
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

TEST_CASE("The peak is when the most was in use, of all kinds together, and not when a cache was largest") {
  const Metered gpu;
  Device& device = gpu.context.device;
  const Library pytorch = *library_named("PyTorch");
  const report::StackId cache = gpu.rig->stack_of("PyTorch", true), tensor = gpu.rig->stack_of("PyTorch"),
                        own = gpu.rig->stack_of("program");
  const auto add = [&](Kind kind, Address key, Bytes size, report::StackId stack) {
    gpu.rig->ledger.add({kind, &device, 0, {{}, key, size, {0, stack}}});
  };
  const Bytes at_rest = gpu.meter.read().total_bytes;
  add(Kind::physical, 1, 4 * GiB, cache);
  gpu.meter.hear_from(pytorch);
  add(Kind::inner, 1, 2 * GiB, tensor);
  gpu.rig->ledger.take(Kind::inner, 1);
  add(Kind::inner, 1, GiB, tensor);
  add(Kind::physical, 2, 1536 * MiB, own);
  gpu.rig->ledger.take(Kind::physical, 2);
  add(Kind::physical, 3, 8 * GiB, cache);

  const report::Holdings peak = gpu.meter.holdings(report::Moment::peak);
  std::map<report::StackId, Bytes> by_stack;
  for (const report::Holdings::Holder& holder : peak.holders) by_stack[holder.stack] += holder.bytes;
  CHECK(by_stack == std::map<report::StackId, Bytes>{{0, at_rest + 3 * GiB}, {tensor, GiB}, {own, 1536 * MiB}});
  CHECK(peak.total_bytes == at_rest + 4 * GiB + 1536 * MiB);
  CHECK(gpu.meter.read(false).peak_total_bytes == at_rest + 12 * GiB);
}

}  // namespace unit::meter
