// What PyTorch's allocator tells of its blocks. It does so under its own lock, so nothing here waits for long.
#include "shim/hooks/hooks.hpp"
#include "shim/stacks/python.hpp"

namespace corral::hooks {
namespace {

Thread& this_thread(Process& process) {
  return Thread::current != nullptr ? *Thread::current : process.threads.enrol();
}

Device* device_of(Process& process, int ordinal) {
  for (Context& context : process.contexts.live()) {
    if (context.device.ordinal == ordinal) return &context.device;
  }
  return process.ledger.device_if_any(ordinal);
}

}  // namespace

void note_tensor(Process& process, int ordinal, Address address, std::int64_t change) {
  // The interpreter frees everything as it ends, and the report should show what the program left.
  if (change < 0 && !python::has_ended()) process.ledger.take(Kind::tensor, address);
  Device* device = change > 0 ? device_of(process, ordinal) : nullptr;
  if (device == nullptr) return;
  Thread& thread = this_thread(process);
  process.ledger.add({Kind::tensor, device, -1, {{}, address, static_cast<Bytes>(change), thread.tensor_tag()}});
  process.reporter.note_allocated(thread, change);
}

void note_tensor_refused(Process& process, int ordinal, Bytes size) {
  if (Device* device = device_of(process, ordinal))
    process.reporter.ran_out_of_memory(this_thread(process), *device, row_of(Kind::tensor).resource.call, size);
}

}  // namespace corral::hooks
