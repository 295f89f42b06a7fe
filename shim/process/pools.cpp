// The two functions of corral.h by which a pool tells of its blocks. It may do so under its own lock, so nothing here
// reads symbols or writes a file.
#include "shim/frameworks/telling.hpp"
#include "shim/ledger/spans.hpp"
#include "shim/process/entering.hpp"
#include "shim/stacks/python.hpp"

namespace corral {
namespace {

Device* device_of(Process& process, int ordinal) {
  for (Context& context : process.contexts.live()) {
    if (context.device.ordinal == ordinal) return &context.device;
  }
  return process.ledger.device_if_any(ordinal);
}

/// Who allocated the memory at `address`. One of the driver's own pools is asked only for an allocation's start.
std::optional<pool::Tag> allocation_around(Process& process, Address address) {
  for (const Heap& heap : process.addresses.heaps()) {
    if (const auto tag = heap.kind != Kind::pinned ? heap.blocks.tag_at(address) : std::nullopt) return tag;
  }
  const auto [start, handle] = process.ledger.mappings.at_or_below(address);
  std::optional<Allocation> found = process.ledger.find(Kind::physical, handle);
  if (!found || address - start >= found->event.size) found = process.ledger.find(Kind::stream_ordered, address);
  return found ? std::optional(found->event.tag) : std::nullopt;
}

/// Whatever is allocated at the same place as the memory around a pool's block is that pool's own.
void claim_memory(Process& process, Library pool, Address block) {
  const std::optional<pool::Tag> tag = allocation_around(process, block);
  if (!tag || !process.records.stacks.claim(tag->stack, pool)) return;
  if (Spans* spans = Spans::existing()) spans->note_claim(tag->stack, {pool, true});
}

int with_pool(const char* name, auto action) {
  return with_process([&](Process& process) {
    const std::optional<Library> pool = name != nullptr && *name != 0 ? library_named(name) : std::nullopt;
    return pool && pool != Library::unknown && action(process, *pool);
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
    on->attribution.note_told_by(library);
    if (row_of(library).recognise == nullptr) claim_memory(process, library, address);
    process.ledger.add({Kind::inner, on, -1, {{}, inner_key(library, address), size, thread.tag_inside(library)}});
    process.failures.note_allocated(thread, size);
    return true;
  });
}

int corral_pool_freed(const char* pool, const void* block) {
  using namespace corral;
  return with_pool(pool, [&](Process& process, Library library) {
    // The interpreter frees everything as it ends, and the report should show what the program left.
    if (row_of(library).is_collected && python::has_ended()) return true;
    return process.ledger.take(Kind::inner, inner_key(library, reinterpret_cast<Address>(block))).has_value();
  });
}
