// CORRAL_DUMP: the chunk map, printed.
#pragma once

#include "shim/findings/report_file.hpp"

namespace corral {

void dump_chunks(const Records& records, std::string_view occasion);

struct ChunkMaps final : Heap::Listener {
  ChunkMaps(const Records& records, ReportFile& report) : with(records), file(report) {}

  void heap_grows(const Heap& heap, Bytes size, bool after) override;
  void heap_released(const Heap& heap, Bytes size) override;

  const Records& with;
  ReportFile& file;
};

}  // namespace corral
