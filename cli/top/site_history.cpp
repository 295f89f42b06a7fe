#include "cli/top/site_history.hpp"

#include <algorithm>

#include "cli/job/job.hpp"
#include "report/text.hpp"

namespace corral::cli {
namespace {

/// A few samples of memory that comes and goes often rise by chance, so a site that ever falls needs more of them.
constexpr std::size_t fewest_samples = 6, fewest_with_a_fall = 24, most_samples = 60;

}  // namespace

void SiteHistory::add(const report::Report& report, Time now) {
  std::map<Key, Bytes> sizes;
  for (const report::Device& device : report.devices) {
    for (const report::Site& site : device.sites) {
      const report::Stack* stack = find_stack(report, site.stack);
      sizes[{device.ordinal, site.kind, stack != nullptr ? report::place_of(*stack) : ""}] += site.bytes;
    }
  }
  std::erase_if(samples_, [&](const auto& entry) { return !sizes.contains(entry.first); });
  for (const auto& [key, bytes] : sizes) {
    std::deque<Sample>& samples = samples_[key];
    samples.push_back({now, bytes});
    if (samples.size() > most_samples) samples.pop_front();
  }
}

std::vector<GrowingSite> SiteHistory::growing() const {
  const auto is_less = [](const Sample& one, const Sample& other) { return one.bytes < other.bytes; };
  std::vector<GrowingSite> sites;
  for (const auto& [key, samples] : samples_) {
    const bool falls = !std::is_sorted(samples.begin(), samples.end(), is_less);
    if (samples.size() < (falls ? fewest_with_a_fall : fewest_samples)) continue;
    const std::ptrdiff_t third = std::ssize(samples) / 3;
    const auto middle = samples.begin() + third, last = samples.end() - third;
    const Bytes early_ceiling = std::max_element(samples.begin(), middle, is_less)->bytes;
    const Sample early = *std::min_element(samples.begin(), middle, is_less);
    const Sample between = *std::min_element(middle, last, is_less);
    const Sample late = *std::min_element(last, samples.end(), is_less);
    if (early.bytes >= between.bytes || between.bytes >= late.bytes || early_ceiling >= late.bytes) continue;
    const auto& [device, kind, place] = key;
    sites.push_back({device, kind, place, samples.back().bytes,
                     static_cast<double>(late.bytes - early.bytes) / seconds(late.time - early.time)});
  }
  return sites;
}

}  // namespace corral::cli
