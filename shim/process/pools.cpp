// The two functions of corral.h by which a pool tells of its blocks. It may do so under its own lock, so reading
// symbols and writing the report are left to corral's thread, where there is one.
#include "shim/frameworks/telling.hpp"
#include "shim/process/entering.hpp"
#include "shim/stacks/collector.hpp"
#include "shim/stacks/python.hpp"

namespace corral {
namespace {

Device* device_of(Process& process, int ordinal) {
  for (Context& context : process.contexts.live()) {
    if (context.device.ordinal == ordinal) return &context.device;
  }
  return nullptr;
}

/// The allocation around a pool's block is that pool's own, unless it is another pool's already.
void claim_memory(Process& process, Device& device, Library pool, Address block) {
  StackTable& stacks = process.records.stacks;
  const auto claim = [&](const pool::Event& memory, auto retag) {
    if (stacks.owner_of(memory.tag.stack).is_cache) return;
    device.meter.reclassify([&] { retag(stacks.of_pool(pool)); }, memory.born != device.course.peaks ? memory.size : 0);
  };
  for (Heap& heap : process.addresses.heaps()) {
    if (const auto memory = heap.kind != Kind::pinned ? heap.blocks.allocation_at(block) : std::nullopt)
      return claim(*memory, [&](report::StackId stack) { heap.blocks.retag(block, stack); });
  }
  const auto [start, handle] = process.ledger.mappings.at_or_below(block);
  std::optional<Allocation> found = process.ledger.find(Kind::physical, handle);
  if (!found || block - start >= found->event.size) found = process.ledger.around(Kind::stream_ordered, block);
  if (found) claim(found->event, [&](report::StackId stack) { process.ledger.retag(*found, stack); });
}

int with_pool(const char* name, auto action) {
  return with_process([&](Process& process) {
    // An adapter passes its row's own name.
    static constinit thread_local Library latest = Library::unknown;
    if (name == nullptr || *name == 0) return false;
    if (name != row_of(latest).name.data()) latest = library_named(name).value_or(Library::unknown);
    return latest != Library::unknown && action(process, latest);
  });
}

}  // namespace
}  // namespace corral

int corral_pool_allocated(const char* pool, int device, const void* block, std::uint64_t size) {
  using namespace corral;
  return with_pool(pool, [&](Process& process, Library library) {
    Device* on = size <= pool::largest_request || block == nullptr ? device_of(process, device) : nullptr;
    if (on == nullptr) return false;
    Thread& thread = Thread::current != nullptr ? *Thread::current : process.threads.enrol();
    if (block == nullptr) return process.failures.note_refusal(thread, *on, library, size), true;
    const auto address = reinterpret_cast<Address>(block);
    const bool goes_by_stacks = row_of(library).recognise != nullptr;
    if (!on->attribution.hears_from(library))
      on->meter.hear_from(library, goes_by_stacks && !process.records.stacks.enabled);
    if (!goes_by_stacks) claim_memory(process, *on, library, address);
    process.ledger.add({Kind::inner, on, -1, {{}, inner_key(library, address), size, thread.tag_inside(library)}});
    process.failures.note_allocated(thread, size, library);
    python::watch_collector();
    return true;
  });
}

int corral_pool_freed(const char* pool, const void* block) {
  using namespace corral;
  return with_pool(pool, [&](Process& process, Library library) {
    // The interpreter frees everything as it ends, and the report should show what the program left.
    if (row_of(library).is_collected && python::has_ended()) return true;
    const Address key = inner_key(library, reinterpret_cast<Address>(block));
    return process.ledger.take(Kind::inner, key, python::collection()).has_value();
  });
}
