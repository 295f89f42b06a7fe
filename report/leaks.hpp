// The rules of docs/leaks.md: which call sites leak, and what is said of them.
#pragma once

#include "pool/sites.hpp"
#include "report/report.hpp"

namespace corral::report {

/// Something that a program makes, and should give back.
struct Resource {
  /// Those that have a rule or advice of their own.
  enum class Special : std::uint8_t { no, context, tensor };

  std::string_view key;   ///< In the report.
  std::string_view noun;  ///< For one of them.
  std::string_view call;  ///< The usual way to make one. Empty where a library's pool hands them out.
  bool fills_device = false;
  Special special = Special::no;
};

/// One call site's allocations of one resource on one device.
struct Suspect {
  Resource resource;
  int device = 0;
  Holder holder;  ///< Its bytes are the driver's, for a resource that has no size.
  pool::Growth growth;
  bool collected = false;  ///< A garbage collector frees them at the end, whether or not they leaked.
  std::string_view library;
  bool is_cache = false;  ///< This is that library's own pool, which hides the lines that use it.
  Bytes on_device = 0;    ///< What they take there, with the driver's rounding.
};

/// How things stand on the suspect's device.
struct Circumstances {
  std::uint64_t progress = 0;
  Time now{};
  bool final = false;
  Time grace{};
  std::optional<Bytes> free_bytes;
};

/// Whether the site has grown in many rounds, over a fair part of the work so far, and has neither stopped nor is
/// levelling off.
bool keeps_growing(const pool::Growth& growth, std::uint64_t progress);

/// Whether it has grown more often, or more slowly, than it would in one pass through the layers of a deep model.
/// Requires that it keeps growing.
bool outlasts_a_pass(const Suspect& suspect);

/// None if the suspect does not leak.
std::optional<Finding> judge_growth(const Suspect& suspect, const Circumstances& circumstances);

Finding live_at_exit(const Suspect& suspect);

}  // namespace corral::report
