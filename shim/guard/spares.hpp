// Pages that hold no block and have their pattern, kept because making new ones is slow.
#pragma once

#include <map>
#include <optional>

#include "base/locks.hpp"
#include "base/units.hpp"

namespace corral {

class Spares {
 public:
  struct Spare {
    Address base = 0;
    Bytes size = 0;
    Time since{};
  };

  void add(const Spare& spare) {
    const std::lock_guard lock(mutex_);
    by_age_.emplace(++serial_, spare);
    by_size_.emplace(std::pair(spare.size, serial_), spare.base);
    bytes_ += spare.size;
  }

  /// The oldest of that size, or the one that is at `base`.
  std::optional<Spare> take(Bytes size, Address base = 0) {
    const std::lock_guard lock(mutex_);
    for (auto entry = by_size_.lower_bound({size, 0}); entry != by_size_.end() && entry->first.first == size; ++entry) {
      if (base == 0 || entry->second == base) return remove(entry->first.second);
    }
    return std::nullopt;
  }

  /// The oldest of all, unless that came after `latest`.
  std::optional<Spare> take_oldest(Time latest = Time::max()) {
    const std::lock_guard lock(mutex_);
    if (by_age_.empty() || by_age_.begin()->second.since > latest) return std::nullopt;
    return remove(by_age_.begin()->first);
  }

  Bytes bytes() const { return bytes_; }

 private:
  Spare remove(std::uint64_t serial) {
    const Spare spare = by_age_.extract(serial).mapped();
    by_size_.erase({spare.size, serial});
    bytes_ -= spare.size;
    return spare;
  }

  Mutex<> mutex_;
  std::uint64_t serial_ = 0;
  std::map<std::uint64_t, Spare> by_age_;
  std::map<std::pair<Bytes, std::uint64_t>, Address> by_size_;
  std::atomic<Bytes> bytes_{0};
};

}  // namespace corral
