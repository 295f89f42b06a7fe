// The columns of a trace or an RMM log, and the values in one row of them.
#pragma once

#include <array>
#include <optional>
#include <string_view>
#include <vector>

#include "base/units.hpp"

namespace corral::cli {

struct TraceRow {
  Time time{};
  std::uint64_t tid = 0;
  int device = 0;
  std::string_view call;  ///< RMM's actions are given CUDA's names.
  Address address = 0;
  Bytes bytes = 0;
};

class RowReader {
 public:
  /// None unless `line` names every column of one of the formats, in any order.
  static std::optional<RowReader> for_header(std::string_view line);

  /// None for a row without a call: an empty one, or a repeat of the header. Throws Unusable.
  std::optional<TraceRow> read(std::string_view line);

  /// Whether a row that is cut off can still look whole, with too small a size.
  bool ends_in_bytes() const { return places_[bytes] + 1 == width_; }

 private:
  enum Column : std::uint8_t { time, tid, call, address, bytes, device, columns };
  using Names = std::array<std::string_view, columns>;

  static constexpr Names corral_names{"time_ns", "tid", "call", "address", "bytes", "device"};
  static constexpr Names rmm_names{"time", "thread", "action", "pointer", "size", ""};

  bool find_columns();
  bool is_rmm() const { return names_ == &rmm_names; }
  std::string_view cell(Column column) const { return cells_[places_[column]]; }
  [[noreturn]] void refuse(Column column, std::string_view wanted) const;

  std::int64_t number(Column column, std::int64_t least, std::int64_t most) const;
  Address pointer() const;
  std::string_view action() const;
  Time time_of_day();

  const Names* names_ = nullptr;
  char separator_ = ',';
  std::array<std::size_t, columns> places_{};
  std::size_t width_ = 0;
  std::vector<std::string_view> cells_;
  std::optional<Time> origin_;  ///< The time of day that is 0 in the trace.
  Time latest_{};
};

}  // namespace corral::cli
