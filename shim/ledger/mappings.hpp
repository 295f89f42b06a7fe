// The lives of cuMemCreate's allocations. One lasts until its last handle is released and its last mapping has gone.
#pragma once

#include <map>
#include <unordered_map>
#include <vector>

#include "base/locks.hpp"
#include "base/units.hpp"

namespace corral {

/// Tell it of a release or an unmapping before the driver, which may then give the handle or the range to another
/// thread; and undo that if the driver refuses.
class Mappings {
 public:
  using Handle = unsigned long long;

  void create(Handle handle) {
    const std::lock_guard lock(mutex_);
    references_[handle] = 1;
  }

  /// Does nothing for a handle that another process made.
  void retain(Handle handle) {
    const std::lock_guard lock(mutex_);
    if (const auto found = references_.find(handle); found != references_.end()) ++found->second;
  }

  /// Returns whether that was the last reference.
  bool release(Handle handle) {
    const std::lock_guard lock(mutex_);
    const auto found = references_.find(handle);
    if (found == references_.end() || --found->second > 0) return false;
    references_.erase(found);
    return true;
  }

  void map(Address address, Handle handle) {
    retain(handle);
    const std::lock_guard lock(mutex_);
    mapped_[address] = handle;
  }

  /// Takes out the mappings that start in the range. Each must then be released.
  std::vector<std::pair<Address, Handle>> unmap(Address address, Bytes size) {
    const std::lock_guard lock(mutex_);
    const auto first = mapped_.lower_bound(address);
    const auto last = mapped_.lower_bound(std::max(address, address + size));
    std::vector<std::pair<Address, Handle>> taken(first, last);
    mapped_.erase(first, last);
    return taken;
  }

  /// Sleep mode, as in vLLM, takes the pages from under a pool, and another library later maps new ones there.
  void note_vacated(Address address, Bytes size, std::uint32_t pools_stack) {
    const std::lock_guard lock(mutex_);
    vacated_[{address, size}] = pools_stack;
  }

  /// That stack, once; or 0.
  std::uint32_t take_vacated(Address address, Bytes size) {
    const std::lock_guard lock(mutex_);
    const auto found = vacated_.extract({address, size});
    return found ? found.mapped() : 0;
  }

  /// The mapping that starts at `address`, or nearest below it.
  std::pair<Address, Handle> at_or_below(Address address) {
    const std::lock_guard lock(mutex_);
    const auto next = mapped_.upper_bound(address);
    return next != mapped_.begin() ? std::pair<Address, Handle>(*std::prev(next)) : std::pair<Address, Handle>();
  }

  /// One place where each handle is mapped.
  std::unordered_map<Handle, Address> addresses() {
    const std::lock_guard lock(mutex_);
    std::unordered_map<Handle, Address> places;
    for (const auto& [address, handle] : mapped_) places[handle] = address;
    return places;
  }

 private:
  Mutex<> mutex_;
  std::unordered_map<Handle, int> references_;
  std::map<Address, Handle> mapped_;
  std::map<std::pair<Address, Bytes>, std::uint32_t> vacated_;
};

}  // namespace corral
