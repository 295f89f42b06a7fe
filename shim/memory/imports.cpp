#include "shim/memory/imports.hpp"

namespace corral {

void Imports::open(Import import) {
  const std::lock_guard lock(mutex_);
  import.serial = ++opened_;
  import.opens = 0;
  ++blocks_.try_emplace(import.address, import).first->second.opens;
}

std::optional<Import> Imports::close(Address address) {
  const std::lock_guard lock(mutex_);
  const auto entry = blocks_.find(address);
  if (entry == blocks_.end()) return std::nullopt;
  const Import import = entry->second;
  if (--entry->second.opens == 0) blocks_.erase(entry);
  return import;
}

std::optional<Import> Imports::find(Address address) const {
  if (opened_.load(std::memory_order_relaxed) == 0) return std::nullopt;
  const std::lock_guard lock(mutex_);
  const auto after = blocks_.upper_bound(address);
  if (after == blocks_.begin()) return std::nullopt;
  const Import& import = std::prev(after)->second;
  return address - import.address < import.size ? std::optional(import) : std::nullopt;
}

void Imports::forget(CUcontext context) {
  const std::lock_guard lock(mutex_);
  std::erase_if(blocks_, [&](const auto& entry) { return entry.second.context == context; });
}

}  // namespace corral
