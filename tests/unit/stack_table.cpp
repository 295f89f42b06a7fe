// Giving up stacks when the table is full.
#include "tests/unit/recording.hpp"

namespace unit::stack_table {

TEST_CASE("A full table gives up its smallest dead sites, and no id comes to stand for another stack") {
  const auto rig = std::make_unique<Recording>(settings::StackMode::sampled);
  StackTable& stacks = rig->stacks;
  stacks.dead_sites = [&] { return rig->ledger.dead_sites(); };
  Device& device = rig->ledger.device(0);
  const auto use = [&](int line, Bytes size, bool keeps) {
    const report::StackId id = stacks.keep({.python = {{"f", "f.py", line}}});
    rig->ledger.add({Kind::pinned_in_order, &device, 0, {{}, Address(line), size, {0, id}}});
    if (!keeps) rig->ledger.take(Kind::pinned_in_order, line);
    return id;
  };
  const auto line_of = [&](report::StackId id) {
    const StackTable::Readable stack = stacks.readable(id);
    return stack.python_frames.empty() ? 0 : stack.python_frames[0].line;
  };
  const report::StackId at_peak = use(1, 2 * GiB, false), large = use(2, GiB, false), alive = use(3, 1, true),
                        pinned = stacks.pin(use(4, 1, false)), small = use(5, 1, false);
  report::StackId latest = 0;
  for (int line = 6; line <= 40'000; ++line) latest = use(line, KiB, false);

  CHECK(std::array{line_of(at_peak), line_of(large), line_of(alive), line_of(pinned)} == std::array{1, 2, 3, 4});
  CHECK(line_of(small) == 0);
  CHECK(line_of(latest) == 40'000);
  CHECK(device.account(Kind::pinned_in_order).sites.all().size() <= 16384);
}

}  // namespace unit::stack_table
