#include "shim/reporting/chunk_maps.hpp"

#include <fmt/format.h>

#include "report/text.hpp"

namespace corral {
namespace {

void print_map(Log& log, const Heap& heap, std::string_view occasion) {
  constexpr std::size_t most = 1000;
  std::vector<pool::ChunkView> chunks;
  std::size_t count = 0;
  heap.blocks.walk([&](const pool::ChunkView& chunk) {
    if (++count <= most) chunks.push_back(chunk);
  });
  log.critical("{}chunk map of GPU {}, context {}, {}:{}{}",
               heap.kind == Kind::device ? "" : fmt::format("{} ", row_of(heap.kind).resource.key), heap.device.ordinal,
               heap.context.id, occasion, report::describe_chunks(chunks),
               count > most ? fmt::format("\n  and {} more chunks", count - most) : "");
}

}  // namespace

void dump_chunks(const Records& records, std::string_view occasion) {
  for (const Context* context : records.contexts.all()) {
    if (context->facts().destroyed) continue;
    for (const auto& heap : ContextHeaps::of(*context).all) {
      if (heap->kind == Kind::device || heap->blocks.may_have_blocks()) print_map(records.log, *heap, occasion);
    }
  }
}

void ChunkMaps::heap_grows(const Heap& heap, Bytes size, bool after) {
  if (!with.settings.dump.grow) return;
  print_map(with.log, heap, fmt::format("{} growing for {}", after ? "after" : "before", report::format_bytes(size)));
}

void ChunkMaps::heap_released(const Heap& heap, Bytes size) {
  file.note_change();
  with.log.debug("released {} on GPU {}", report::format_bytes(size), heap.device.ordinal);
  if (with.settings.dump.release) print_map(with.log, heap, "after releasing " + report::format_bytes(size));
}

}  // namespace corral
