#include "pool/sites.hpp"

#include "host/startup.hpp"

namespace corral::pool {

void Growth::note(const Round& round) {
  if (rounds == 0 || round.progress != last.progress) {
    if (sampled == samples.size()) {
      sampled /= 2;
      stride *= 2;
      for (std::size_t index = 0; index < sampled; ++index) samples[index] = samples[2 * index];
    }
    if (rounds++ % stride == 0) samples[sampled++] = round.progress;
  }
  last = round;
  if (rounds == 1) first = round;
}

[[gnu::noinline]] void Sites::add(std::uint32_t stack) {
  if (stack >= places_.size()) places_.resize(stack + 1);
  growths_.resize(sites_.size() + 1);
  sites_.push_back({.stack = stack});
  places_[stack] = static_cast<std::uint32_t>(sites_.size());
}

[[gnu::noinline]] void Sites::grow(Site& site) {
  site.most_count = site.count;
  growths_[&site - sites_.data()].note({progress->now(), now(), site.count, site.bytes});
}

}  // namespace corral::pool
