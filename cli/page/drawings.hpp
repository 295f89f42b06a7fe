// The data that the page's script draws from, each as an element that the script fills.
#pragma once

#include <unordered_map>

#include "cli/formats/json.hpp"
#include "cli/job/ledgers.hpp"

namespace corral::cli {

class Drawings {
 public:
  /// Memory over time, and a flame graph of each moment. The first is at least as high as `scale`.
  std::string explorer(const DeviceLedger& one, Bytes scale = 0);

  /// A flame graph of what grew and what shrank between the peaks. Frames are matched without their lines.
  std::string difference(std::span<const DeviceLedger> before, std::span<const DeviceLedger> after);

  /// Of the first of them, `segments` are a framework's.
  std::string chunk_map(const report::Report& report, std::span<const pool::ChunkView> chunks, std::size_t segments);

  /// Those that all of the above refer to. Ranks have most of them in common.
  std::string stacks() const;

 private:
  class Explorer;
  static constexpr int none = -1;

  int frame_of(const report::Frame& frame, bool with_line);
  /// A `heading` goes outermost.
  int stack_of(const report::Stack* stack, std::string_view heading = "", bool with_lines = true);

  Json frames_ = Json::array(), stacks_ = Json::array();
  std::unordered_map<std::string, int> frame_indices_;
  std::map<std::vector<int>, int> stack_indices_;
};

}  // namespace corral::cli
