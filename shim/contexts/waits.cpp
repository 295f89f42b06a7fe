#include "shim/contexts/waits.hpp"

#include "shim/system/log.hpp"

namespace corral {

[[gnu::noinline]] void Waits::end(const Wait& wait) noexcept {
  const Time waited = precise_now() - wait.call_.since;
  const std::lock_guard lock(lock_);
  Wait** link = &latest_;
  while (*link != &wait) link = &(*link)->next_;
  *link = wait.next_;
  if (waited < wait.least_ || !is_free(wait.call_.what)) return;
  guarded([&] {
    Frees& site = frees_[wait.call_.tag.stack];
    site = {wait.call_, site.count + 1, site.time + waited};
    in_all_ += waited;
    if (site.time > longest_.time) longest_ = site;
  });
}

}  // namespace corral
