// A recorded sequence of calls, read from corral's trace or from an RMM log.
#pragma once

#include <deque>
#include <istream>
#include <string>
#include <vector>

#include "report/report.hpp"

namespace corral::cli {

inline constexpr std::size_t most_traced_calls = 100'000'000;

/// What a call means to the pool.
enum class Effect : std::uint8_t { none, allocate, free };

struct TracedCall {
  Time time{};  ///< Never before that of the call above.
  Address address = 0;
  Bytes bytes = 0;
  std::uint64_t tid = 0;
  std::uint32_t slot = 0;   ///< Shared by an allocation and its free, and by no other block live between them.
  std::int16_t device = 0;  ///< Not negative where there is an effect. A free has its block's device and bytes.
  std::uint8_t name = 0;    ///< An index in `Trace::names`.
  Effect effect = Effect::none;
};

struct Trace {
  std::deque<TracedCall> calls;
  std::vector<std::string> names;
  std::vector<report::Phase> phases;
  std::size_t slots = 0;
  std::size_t allocations = 0;
  std::size_t devices = 0;           ///< One more than the highest that is allocated on.
  std::vector<std::string> caveats;  ///< Ways in which this is not the whole story.
};

/// Takes the calls and phases as they are read, so that the trace keeps none.
class TraceSink {
 public:
  virtual void take(const TracedCall& call, std::string_view name) = 0;
  virtual void take(const report::Phase& phase) = 0;

 protected:
  ~TraceSink() = default;
};

/// Throws Unusable, with a phrase to follow the file's name. `size`, if it is known, is for showing progress.
Trace parse_trace(std::istream& stream, TraceSink* sink = nullptr, Bytes size = 0);

/// Prints the caveats. Throws Unusable.
Trace read_trace(const std::string& path, TraceSink* sink = nullptr);

}  // namespace corral::cli
