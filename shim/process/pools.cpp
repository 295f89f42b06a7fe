// The functions by which a pool tells of its blocks. It may do so under its own lock, so reading
// symbols and writing the report are left to corral's thread, where there is one.
#include "shim/frameworks/telling.hpp"
#include "shim/ledger/spans.hpp"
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
    device.reclassify(memory, [&] { retag(stacks.of_pool(pool)); });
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

/// A pool may be given managed memory to hand out, and that is in no process's figure.
[[gnu::noinline]] bool is_managed(Process& process, const void* block) {
  for (Heap& heap : process.addresses.heaps()) {
    if (heap.kind == Kind::managed && heap.blocks.allocation_at(reinterpret_cast<Address>(block))) return true;
  }
  return false;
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

Thread& this_thread(Process& process) {
  return Thread::current != nullptr ? *Thread::current : process.threads.enrol();
}

Passage this_passage() { return Thread::current != nullptr ? Thread::current->passage : Passage{}; }

Address block_key(Library pool, const void* block) { return inner_key(pool, reinterpret_cast<Address>(block)); }

/// Spilling goes by roles, and so needs every block's.
void hear_from(Process& process, Device& device, Library pool) {
  StackTable& stacks = process.records.stacks;
  const bool goes_by_stacks = row_of(pool).recognise != nullptr;
  device.meter.hear_from(pool, goes_by_stacks && !stacks.enabled);
  if (!goes_by_stacks || process.settings.stacks == settings::StackMode::all || process.spill.is_on) return;
  const report::StackId stack = stacks.named(fmt::format("{}'s small blocks, not sampled", row_of(pool).name), {pool});
  device.meter.unsampled.offer(pool, stack != 0 ? stack : StackTable::blank_for(pool));
}

/// Returns the block's stack.
[[gnu::noinline]] report::StackId record(Process& process, Device& device, Library pool, const void* block, Bytes size,
                                         Errand errand) {
  Thread& thread = this_thread(process);
  errand.intent.is_for_graphs = row_of(pool).has_graph_pools && process.contexts.captures.any();
  const SiteFinder::Found site = thread.site_inside(pool, errand);
  thread.awaits_block = thread.is_retrying = false;
  if (!device.attribution.hears_from(pool)) hear_from(process, device, pool);
  if (block == nullptr) return process.failures.note_refusal(thread, device, pool, size, site.stack), site.stack;

  if (row_of(pool).recognise == nullptr || note_pool_is_on(pool, true))
    claim_memory(process, device, pool, reinterpret_cast<Address>(block));
  const Pass pass = site.intent.pass;
  if (site.intent.role != report::Role::none && pass != Pass::backward &&
      (pass != thread.passage.pass || thread.passage.number == 0))
    thread.passage = process.ledger.turn(thread.passage, pass);
  const pool::Tag tag{static_cast<std::uint32_t>(thread.tid), site.stack};
  process.ledger.add({Kind::inner, &device, -1, {{}, block_key(pool, block), size, tag}}, site.intent, thread.passage);
  process.failures.note_allocated(thread, size, pool);
  python::watch_collector();
  return site.stack;
}

/// Whether a block from this thread, now, would change nothing but a site's figures.
bool is_routine(const Process& process, const Thread* thread) {
  return thread != nullptr && !thread->awaits_block && !thread->is_retrying && thread->to_recover == 0 &&
         !process.contexts.captures.any() && Spans::existing() == nullptr;
}

bool add_unsampled(const Process& process, Device& device, Library pool, const void* block, Bytes size) {
  if (block == nullptr || !is_routine(process, Thread::current) ||
      !device.meter.unsampled.add(pool, block_key(pool, block), size))
    return false;
  device.course.progress.advance();  // As it would if it were recorded. Leaks are judged by an even clock.
  device.meter.note_use();
  return true;
}

/// None if the block cannot be one.
std::optional<report::StackId> note_allocated(const char* pool, int device, const void* block, Bytes size,
                                              const Errand& errand) {
  std::optional<report::StackId> stack;
  with_pool(pool, [&](Process& process, Library library) {
    Device* on = size <= pool::largest_request || block == nullptr ? device_of(process, device) : nullptr;
    if (on == nullptr || (!row_of(library).has_tensors && is_managed(process, block))) return false;
    stack = add_unsampled(process, *on, library, block, size) ? 0 : record(process, *on, library, block, size, errand);
    return true;
  });
  return stack;
}

report::Role learn(const char* pool, const void* block, std::optional<News> news, report::StackId stack) {
  report::Role role{};
  with_pool(pool, [&](Process& process, Library library) {
    if (news) {
      for (Context& context : process.contexts.live()) context.device.meter.unsampled.pause();
    }
    role = process.ledger.learn(block_key(library, block), news, stack, this_passage());
    return true;
  });
  return role;
}

}  // namespace

report::StackId tell_allocated(const char* pool, int device, const void* block, Bytes size, const Errand& errand) {
  return StackTable::shown(note_allocated(pool, device, block, size, errand).value_or(0));
}

report::StackId stack_inside(const char* pool) {
  report::StackId stack = 0;
  with_pool(pool, [&](Process& process, Library library) {
    stack = StackTable::shown(this_thread(process).site_inside(library, {}).stack);
    return true;
  });
  return stack;
}

void tell_news(const char* pool, const void* block, News news, report::StackId stack) {
  learn(pool, block, news, stack);
}

report::Role ask_role(const char* pool, const void* block) { return learn(pool, block, std::nullopt, 0); }

void tell_backward(bool begins) {
  with_process([&](Process& process) {
    if (Thread* thread = Thread::current) thread->passage = process.ledger.turn(thread->passage, Pass::none);
    process.ledger.note_backward(begins);
    return true;
  });
}

}  // namespace corral

int corral_pool_allocated(const char* pool, int device, const void* block, std::uint64_t size) {
  return corral::note_allocated(pool, device, block, size, {}) ? 0 : -1;
}

int corral_pool_freed(const char* pool, const void* block) {
  using namespace corral;
  return with_pool(pool, [&](Process& process, Library library) {
    // The interpreter frees everything as it ends, and the report should show what the program left.
    if (row_of(library).is_collected && python::has_ended()) return true;
    for (Context& context : process.contexts.live()) {
      if (context.device.meter.unsampled.remove(block_key(library, block))) return true;
    }
    return process.ledger.take(Kind::inner, block_key(library, block), python::collection(), this_passage())
        .has_value();
  });
}
