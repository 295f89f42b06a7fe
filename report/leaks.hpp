// What docs/leaks.md says of a call site that leaks, or whose memory waits for a garbage collector.
#pragma once

#include "pool/sites.hpp"
#include "report/report.hpp"
#include "report/rise.hpp"

namespace corral::report {

/// Something that a program makes, and should give back.
struct Resource {
  /// Those that have a rule or advice of their own.
  enum class Special : std::uint8_t { no, context, tensor, workspace, code, unexplained, imported, registered };

  std::string_view key;   ///< In the report.
  std::string_view noun;  ///< For one of them.
  std::string_view call;  ///< The usual way to make one. Empty where a library's pool hands them out.
  bool fills_device = false;
  Special special = Special::no;
  const char* advice = "Give back what is made here, or make it once and use it again.";
};

/// One call site's allocations of one resource on one device.
struct Suspect {
  Resource resource;
  int device = 0;
  Holder holder;           ///< Its bytes are the driver's, for a resource that has no size.
  bool collected = false;  ///< A garbage collector frees them at the end, whether or not they leaked.
  std::string_view library;
  bool is_cache = false;   ///< This is that library's own pool, which hides the lines that use it.
  Bytes on_device = 0;     ///< What they take there, with the driver's rounding.
  bool by_nvidia = false;  ///< That library is one of NVIDIA's.
  Rise rise;
  Holder before_free;           ///< What it had after its latest allocation.
  bool spans_steps = false;     ///< Of training.
  std::size_t other_lines = 0;  ///< Of the same function, which are counted in.
};

/// How things stand on the suspect's device.
struct Circumstances {
  Time now{};
  bool final = false;
  Time grace{};
  Bytes free_bytes = 0;
  Bytes total_bytes = 0;
};

/// Whether it has risen more often, or more slowly, than it would in one pass through the layers of a deep model.
bool outlasts_a_pass(const Suspect& suspect);

/// None if it has given back what it kept, or does no harm.
std::optional<Finding> judge_rise(const Suspect& suspect, const Circumstances& circumstances);

/// Whether most of what a site has freed was freed by a garbage collector.
bool waits_for_collector(const pool::Site& site, const pool::Past& past);

/// None unless much has waited, again and again.
std::optional<Finding> judge_garbage(const Suspect& suspect, const pool::Past::Garbage& garbage,
                                     const Circumstances& circumstances);
inline constexpr std::string_view advice_on_garbage =
    "The objects that hold them refer to each other, or to themselves. Break that cycle, with weakref or by setting "
    "the attribute to None; or call gc.collect() each time round.";

Finding live_at_exit(const Suspect& suspect);

}  // namespace corral::report
