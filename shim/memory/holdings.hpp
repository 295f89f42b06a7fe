// What the program holds that the driver serves itself: other kinds of memory, and events.
#pragma once

#include <map>
#include <mutex>
#include <unordered_map>

#include "pool/block.hpp"
#include "report/report.hpp"

namespace corral {

class Context;

enum class HoldingKind : std::uint8_t { managed, stream_ordered, pinned, array, physical, event };

struct Holding {
  HoldingKind kind;
  int device = 0;
  Context* context = nullptr;  ///< That it ends with; null if it outlives any.
  Bytes size = 0;
  pool::Tag tag;
};

class Holdings {
 public:
  /// `key` is the pointer or handle that the driver gave.
  void add(std::uint64_t key, const Holding& holding);

  /// Take it before the driver frees it, and add it again if that fails: another thread may be given the same key.
  /// Managed and stream-ordered memory are freed by the same calls, so either kind finds both.
  std::optional<Holding> take(HoldingKind kind, std::uint64_t key);

  void forget(const Context& context);

  std::vector<report::Outside> totals(int device) const;
  report::Outside total(int device, HoldingKind kind) const;

  /// The bytes of the device's own memory among them.
  Bytes device_bytes(int device) const;

  std::vector<report::Holder> event_holders(int device) const;

 private:
  struct Shelf {
    mutable std::mutex mutex;
    std::unordered_map<std::uint64_t, Holding> held;
    std::map<std::pair<int, HoldingKind>, report::Outside> totals;

    void count_out(const Holding& holding);
  };

  static std::size_t shelf_for(HoldingKind kind) {
    return std::max<std::size_t>(static_cast<std::size_t>(kind), 1) - 1;
  }

  std::array<Shelf, 5> shelves_;
};

}  // namespace corral
