// A device's memory over the whole run, in bounded space: as the run grows longer, neighbouring intervals merge.
#pragma once

#include <map>

#include "shim/ledger/levels.hpp"
#include "shim/ledger/roles.hpp"

namespace corral {

class Chronicle {
 public:
  static constexpr std::size_t most_intervals = 256, most_sites = 8;

  explicit Chronicle(Time start) : times_{start} {}

  /// Takes in what has happened since the call before, and restarts the accounts' ranges. `total` is the process's.
  void note(Time now, Accounts& accounts, Roles& roles, const Reserves& reserves, const Attribution& attribution,
            pool::Range total);

  /// A pool has told of its first block. What it had taken until then was its cache, and not in use.
  void hear_from(Library pool);

  /// When the next call is worth its cost.
  Time due() const { return times_.back() + std::max(width_ / 2, 200 * cost_); }

  report::History history() const;

 private:
  struct Key {
    std::string_view kind;
    Library library{};
    report::StackId stack = 0;
    report::Role role{};
    auto operator<=>(const Key&) const = default;  // NOLINT(modernize-use-nullptr): it sees a 0 in here.
  };
  using Stretch = std::map<Key, pool::Range>;
  /// A figure for each interval; but a site has none before it was among the largest.
  using Series = std::vector<std::optional<pool::Range>>;

  static Stretch rows_of(const Accounts& accounts, const Reserves& reserves, const Attribution& attribution);
  void add_sites(Stretch& stretch, Accounts& accounts, const Attribution& attribution);
  void merge_intervals();

  Time width_ = std::chrono::milliseconds(8);
  Time cost_{};  // Of the latest call, which goes through every site.
  std::vector<Time> times_;
  std::map<Key, Series> series_;            // The total's has no kind, nor has a role's.
  std::map<Key, Bytes> most_of_each_site_;  // Of those that are followed.
};

}  // namespace corral
