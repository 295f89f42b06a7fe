#include "report/pytorch_options.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "base/typed_text.hpp"

namespace corral::report {
namespace {

/// A list in brackets is cut up too, but none of its pieces has an option's name.
std::vector<std::string> pieces_of(std::string value) {
  std::erase(value, ' ');
  std::vector<std::string> pieces;
  for (const std::string_view piece : split(value, ',')) {
    if (!piece.empty()) pieces.emplace_back(piece);
  }
  return pieces;
}

}  // namespace

bool PyTorchOptions::has(std::string_view name, std::string_view setting) const {
  const std::vector<std::string> pieces = pieces_of(value);
  return std::count(pieces.begin(), pieces.end(), fmt::format("{}:{}", name, setting)) > 0;
}

std::string PyTorchOptions::with(std::string_view name, std::string_view setting) const {
  std::vector<std::string> pieces = pieces_of(value);
  std::erase_if(pieces, [&](const std::string& piece) { return piece.substr(0, piece.find(':')) == name; });
  pieces.push_back(fmt::format("{}:{}", name, setting));
  const char* quote = value.find_first_of("[>") != std::string::npos ? "'" : "";
  return fmt::format("{0}={1}{2}{1}", variable, quote, fmt::join(pieces, ","));
}

}  // namespace corral::report
