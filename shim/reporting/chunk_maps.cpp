// CORRAL_DUMP: the chunk map, printed.
#include <fmt/format.h>

#include "report/text.hpp"
#include "shim/reporting/reporter.hpp"

namespace corral {
namespace {

void print_map(Log& log, const ContextPool& pool, std::string_view occasion) {
  constexpr std::size_t most = 1000;
  std::vector<pool::ChunkView> chunks;
  std::size_t count = 0;
  pool.blocks.walk([&](const pool::ChunkView& chunk) {
    if (++count <= most) chunks.push_back(chunk);
  });
  log.critical("{}chunk map of GPU {}, context {}, {}:{}{}",
               pool.kind == Kind::device ? "" : fmt::format("{} ", row_of(pool.kind).resource.key),
               pool.context.device.ordinal, pool.context.id, occasion, report::describe_chunks(chunks),
               count > most ? fmt::format("\n  and {} more chunks", count - most) : "");
}

}  // namespace

void Reporter::dump(std::string_view occasion) {
  for (const Context* context : with_.contexts.all()) {
    if (context->facts().destroyed) continue;
    ContextPools::of(*context).for_each([&](const ContextPool& pool) {
      if (pool.kind == Kind::device || pool.blocks.may_have_blocks()) print_map(with_.log, pool, occasion);
    });
  }
}

void Reporter::pool_grows(const ContextPool& pool, Bytes size, bool after) {
  if (!with_.settings.dump.grow) return;
  print_map(with_.log, pool, fmt::format("{} growing for {}", after ? "after" : "before", report::format_bytes(size)));
}

void Reporter::pool_released(const ContextPool& pool, Bytes size) {
  with_.review.note_change();
  with_.log.debug("released {} on GPU {}", report::format_bytes(size), pool.device.ordinal);
  if (with_.settings.dump.release) print_map(with_.log, pool, "after releasing " + report::format_bytes(size));
}

}  // namespace corral
