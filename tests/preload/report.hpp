// Reading a report as its users do: as JSON, with none of corral's own code.
#pragma once

#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

namespace preload {

using Strings = std::vector<std::string>;

inline constexpr long long KiB = 1024;
inline constexpr long long MiB = 1024 * KiB;
inline constexpr long long GiB = 1024 * MiB;

/// A report, or a part of one. Paths look like "devices/0/health/hits"; a missing one throws, which fails the test.
class Json {
 public:
  /// Throws if the text is not JSON.
  explicit Json(const std::string& text);

  Json at(const std::string& path) const;
  std::vector<Json> list(const std::string& path) const;
  long long number(const std::string& path) const;
  double real(const std::string& path) const;
  std::string text(const std::string& path) const;
  bool flag(const std::string& path) const;
  bool is_null(const std::string& path) const;

  /// The items of the list at `path` whose `key` is the text `value`.
  std::vector<Json> where(const std::string& path, const std::string& key, const std::string& value) const;

  /// Throws unless there is exactly one such item.
  Json only(const std::string& path, const std::string& key, const std::string& value) const;

 private:
  explicit Json(std::shared_ptr<const nlohmann::json> value) : value_(std::move(value)) {}

  std::shared_ptr<const nlohmann::json> value_;
};

/// Each finding as "error unset-device 0", with " fixed" or " suppressed" after it, sorted. Leaks are left out.
Strings findings_in(const Json& report);

/// The sum of one figure over a ledger's entries of a kind.
long long entry_of(const Json& ledger, const std::string& kind, const std::string& figure = "bytes");

/// The functions of the stack with this id, native and then Python, with a space after each.
std::string functions_in(const Json& report, long long stack);
/// The same for a list of frames.
std::string functions_in(const std::vector<Json>& frames);

/// How often all threads together made a call, such as "cudaMalloc".
long long count_of(const Json& report, const std::string& call);

/// The sum of one figure, such as "health/hits", over all devices.
long long total_of(const Json& report, const std::string& path);

}  // namespace preload
