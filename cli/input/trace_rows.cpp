#include "cli/input/trace_rows.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "base/typed_text.hpp"
#include "cli/console.hpp"
#include "cli/input/csv.hpp"
#include "pool/policy.hpp"
#include "report/text.hpp"

namespace corral::cli {

constexpr Time longest_trace = std::chrono::years(30);

namespace {

/// Too few digits to overflow need no check for that, which is most of what from_chars costs.
std::optional<std::int64_t> parse_decimal(std::string_view text) {
  std::uint64_t value = 0;
  bool plain = !text.empty() && text.size() <= std::numeric_limits<std::int64_t>::digits10;
  for (const char letter : text) {
    const unsigned digit = letter - '0';
    plain &= digit <= 9;
    value = value * 10 + digit;
  }
  return plain ? static_cast<std::int64_t>(value) : parse_integer<std::int64_t>(text);
}

[[gnu::noinline]] std::string range(std::int64_t least, std::int64_t most) {
  return fmt::format("between {} and {}", least, most);
}

}  // namespace

std::optional<RowReader> RowReader::for_header(std::string_view line) {
  RowReader reader;
  for (const char separator : {',', ';', '\t', '|'}) {
    reader.separator_ = separator;
    split_cells(line, separator, reader.cells_);
    reader.width_ = reader.cells_.size();
    for (const Names* names : {&corral_names, &rmm_names}) {
      reader.names_ = names;
      if (reader.find_columns()) return reader;
    }
  }
  return std::nullopt;
}

bool RowReader::find_columns() {
  for (std::size_t column = 0; column < columns && !(*names_)[column].empty(); ++column) {
    const auto is_it = [&](std::string_view heading) {
      std::string name = lower_case(heading);
      std::replace(name.begin(), name.end(), ' ', '_');
      return name == (*names_)[column];
    };
    if (std::count_if(cells_.begin(), cells_.end(), is_it) != 1) return false;
    places_[column] = std::find_if(cells_.begin(), cells_.end(), is_it) - cells_.begin();
  }
  return true;
}

[[gnu::flatten]] std::optional<TraceRow> RowReader::read(std::string_view line) {
  split_cells(line, separator_, cells_);
  const auto is_empty = [](std::string_view text) { return text.empty(); };
  if (std::all_of(cells_.begin(), cells_.end(), is_empty)) return std::nullopt;
  while (cells_.size() > width_ && cells_.back().empty()) cells_.pop_back();
  if (cells_.size() > width_ || cells_.size() <= *std::max_element(places_.begin(), places_.end())) {
    throw Unusable(fmt::format("the header has {} cells, and this line {}", width_, cells_.size()));
  }
  if (cell(time).size() == (*names_)[time].size() && lower_case(cell(time)) == (*names_)[time]) return std::nullopt;

  constexpr auto largest = std::numeric_limits<std::int64_t>::max();
  return TraceRow{.time = is_rmm() ? time_of_day() : Time(number(time, 0, longest_trace.count())),
                  .tid = static_cast<std::uint64_t>(number(tid, 0, largest)),
                  .device = is_rmm() ? 0 : static_cast<int>(number(device, -1, 1023)),
                  .call = action(),
                  .address = pointer(),
                  .bytes = static_cast<Bytes>(number(bytes, 0, largest))};
}

[[gnu::noinline]] void RowReader::refuse(Column column, std::string_view wanted) const {
  throw Unusable(fmt::format("{} is \"{}\", which is not {}", (*names_)[column],
                             report::printable(first_bytes(cell(column), 40)), wanted));
}

std::int64_t RowReader::number(Column column, std::int64_t least, std::int64_t most) const {
  std::string_view text = cell(column);
  // Three zeros could be thousands.
  if (text.ends_with(".0") || text.ends_with(".00")) text = text.substr(0, text.rfind('.'));
  const auto value = parse_decimal(text);
  if (!value) refuse(column, "a whole number in plain digits");
  if (*value < least || *value > most) refuse(column, range(least, most));
  return *value;
}

Address RowReader::pointer() const {
  const std::string_view text = cell(address);
  if (text == "0" || text == "(nil)") return 0;
  const bool prefixed = text.starts_with("0x") || text.starts_with("0X");
  const auto value = prefixed ? parse_integer<Address>(text.substr(2), 16) : parse_integer<Address>(text);
  if (!value) refuse(address, "an address such as 0x7f0000200000");
  return *value;
}

std::string_view RowReader::action() const {
  if (!is_rmm()) {
    const auto is_letter = [](unsigned char letter) {
      return ((letter | 0x20) >= 'a' && (letter | 0x20) <= 'z') || (letter >= '0' && letter <= '9') || letter == '_';
    };
    if (cell(call).empty() || !std::all_of(cell(call).begin(), cell(call).end(), is_letter)) refuse(call, "a name");
    return cell(call);
  }
  const std::string word = lower_case(cell(call));
  if (word == "allocate") return "cudaMalloc";
  if (word == "free") return "cudaFree";
  if (word != "allocate failure") refuse(call, "allocate, free or allocate failure");
  return "allocateFailure";
}

Time RowReader::time_of_day() {
  const auto parts = split(cell(time), ':');
  const auto part = [&](std::string_view text) {
    const auto value = parse_integer<std::uint32_t>(text);
    if (!value || text.size() > 9) refuse(time, "a time such as 14:21:19.998533");
    return *value;
  };
  if (parts.size() < 3 || parts.size() > 4) refuse(time, "a time such as 14:21:19.998533");

  // Early versions of RMM put a colon before the fraction.
  const std::size_t point = parts[2].find_first_of(".,");
  std::string fraction(parts.size() == 4 ? parts[3] : point == std::string::npos ? "" : parts[2].substr(point + 1));
  fraction.resize(9, '0');
  const std::uint64_t whole = (part(parts[0]) * 60ULL + part(parts[1])) * 60 + part(parts[2].substr(0, point));
  constexpr std::chrono::seconds day = std::chrono::days(1);
  if (whole > static_cast<std::uint64_t>(day.count())) refuse(time, "a time of day");

  const Time clock = std::chrono::seconds(whole) + Time(part(fraction));
  if (!origin_) origin_ = clock;
  if (clock - *origin_ < latest_ - day / 2) *origin_ -= day;  // Midnight has passed.
  latest_ = clock - *origin_;
  if (latest_ > longest_trace) refuse(time, "within 30 years of the start");
  return latest_;
}

}  // namespace corral::cli
