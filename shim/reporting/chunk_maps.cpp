// CORRAL_DUMP: the chunk map, printed.
#include <fmt/format.h>

#include "report/text.hpp"
#include "shim/process.hpp"

namespace corral {
namespace {

void print_map(const Log& log, const ContextPool& pool, std::string_view occasion) {
  constexpr std::size_t most = 1000;
  std::vector<pool::ChunkView> chunks;
  std::size_t count = 0;
  pool.blocks.walk([&](const pool::ChunkView& chunk) {
    if (++count <= most) chunks.push_back(chunk);
  });
  log.answer(fmt::format("{}chunk map of GPU {}, context {}, {}:{}{}", pool.pinned() ? "pinned " : "",
                         pool.context.device.ordinal, pool.context.id, occasion, report::describe_chunks(chunks),
                         count > most ? fmt::format("\n  and {} more chunks", count - most) : ""));
}

}  // namespace

void Reporter::dump(std::string_view occasion) {
  for (const Context* context : process_.contexts.all()) {
    if (context->facts().destroyed) continue;
    print_map(process_.log, context->memory, occasion);
    context->for_each_pinned_pool([&](const ContextPool& pool) {
      if (pool.acquire_time() > Time{}) print_map(process_.log, pool, occasion);
    });
  }
}

void Reporter::dump_growth(const ContextPool& pool, Bytes size, bool after) {
  print_map(process_.log, pool,
            fmt::format("{} growing for {}", after ? "after" : "before", report::format_bytes(size)));
}

void Reporter::note_release(const ContextPool& pool, Bytes size) {
  process_.review.note_change();
  if (process_.log.shows(LogLevel::debug)) {
    process_.log.write(LogLevel::debug,
                       fmt::format("released {} on GPU {}", report::format_bytes(size), pool.context.device.ordinal));
  }
  if (process_.settings.dump.release) print_map(process_.log, pool, "after releasing " + report::format_bytes(size));
}

}  // namespace corral
