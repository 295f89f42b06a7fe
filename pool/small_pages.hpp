// The pages in which the driver has placed small allocations. One of them is enough to keep a whole page in use.
#pragma once

#include <unordered_map>

#include "pool/policy.hpp"

namespace corral::pool {

class SmallPages {
 public:
  /// Must come before `add`, which then allocates nothing.
  void prepare_for(Address address) { used_.try_emplace(address / page); }

  void add(Address address, Bytes size) {
    Bytes& used = used_[address / page];
    pages_ += used == 0 ? 1 : 0;
    used += size;
    bytes_ += size;
  }

  void remove(Address address, Bytes size) {
    const auto entry = used_.find(address / page);
    bytes_ -= size;
    if ((entry->second -= size) > 0) return;
    used_.erase(entry);
    --pages_;
  }

  /// What those pages have beyond the allocations.
  Bytes slack() const { return pages_ * page - std::min(pages_ * page, bytes_); }

 private:
  std::unordered_map<Address, Bytes> used_;
  std::size_t pages_ = 0;
  Bytes bytes_ = 0;
};

}  // namespace corral::pool
