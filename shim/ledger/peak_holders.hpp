// Who held a device's memory at its peak, by call site. Fed only under CORRAL_STACKS=all.
#pragma once

#include <unordered_map>

#include "base/locks.hpp"
#include "pool/block.hpp"
#include "report/report.hpp"

namespace corral {

/// Nothing is copied at a new peak. A site saves its own figure when it first changes after one.
class PeakHolders {
 public:
  void note(const pool::Event& event) {
    const std::lock_guard lock(mutex_);
    report::Holder& holder = before_change(event.tag.stack);
    const Bytes change = event.is_free ? -event.size : event.size;
    if (!event.is_free) holder.tid = static_cast<int>(event.tag.thread);
    holder.stack = event.tag.stack;
    holder.count += event.is_free ? -1 : 1;
    holder.bytes += change;
    if ((total_ += change) > peak_) mark_peak();
  }

  void reset() {
    const std::lock_guard lock(mutex_);
    mark_peak();
  }

  std::vector<report::Holder> list() const {
    const std::lock_guard lock(mutex_);
    std::vector<report::Holder> holders;
    for (const auto& [stack, site] : sites_) {
      const report::Holder& holder = site.saved_for == peaks_ ? site.at_peak : site.now;
      if (holder.count > 0) holders.push_back(holder);
    }
    return holders;
  }

 private:
  struct Site {
    report::Holder now;
    report::Holder at_peak;
    std::uint64_t saved_for = 0;
  };

  report::Holder& before_change(report::StackId stack) {
    Site& site = sites_[stack];
    if (std::exchange(site.saved_for, peaks_) != peaks_) site.at_peak = site.now;
    return site.now;
  }

  void mark_peak() {
    peak_ = total_;
    ++peaks_;
  }

  mutable Mutex<> mutex_;
  std::unordered_map<report::StackId, Site> sites_;
  Bytes total_ = 0;
  Bytes peak_ = 0;
  std::uint64_t peaks_ = 0;
};

}  // namespace corral
