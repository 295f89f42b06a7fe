#include "shim/ledger/chronicle.hpp"

#include "host/startup.hpp"

namespace corral {

void Chronicle::note(Time now, Accounts& accounts, Roles& roles, const Reserves& reserves,
                     const Attribution& attribution, pool::Range total) {
  const Time start = read_clock(CLOCK_THREAD_CPUTIME_ID);
  Stretch stretch = rows_of(accounts, reserves, attribution);
  stretch[{}] = total;
  add_sites(stretch, accounts, attribution);
  std::unique_lock lock(accounts[index_of(Kind::inner)].lock);
  const auto by_role = roles.taken;
  for (pool::Taken& taken : roles.taken) taken.restart();
  lock.unlock();
  for (std::size_t role = 0; role < by_role.size(); ++role) {
    const Bytes more = role > 0 && report::Role(role) == reserves.unsampled.role() ? reserves.unsampled.bytes : 0;
    const pool::Range range{by_role[role].range.least + more, by_role[role].range.most + more};
    if (range.most > 0) stretch[{.role = report::Role(role)}] = range;
  }

  for (const auto& [key, range] : stretch)
    series_.try_emplace(key, times_.size() - 1, key.stack == 0 ? std::optional(pool::Range{}) : std::nullopt);
  for (auto& [key, series] : series_) series.emplace_back(stretch[key]);
  times_.push_back(std::max(now, times_.back()));
  merge_intervals();
  while (times_.size() > most_intervals + 1) {
    width_ *= 2;
    merge_intervals();
  }
  cost_ = read_clock(CLOCK_THREAD_CPUTIME_ID) - start;
}

void Chronicle::hear_from(Library pool) {
  const Key cache{row_of(Attribution::cache_kind(pool)).key, pool};
  for (const report::EntryKind kind : Attribution::kinds_before_heard) {
    const auto taken = series_.extract({row_of(kind).key, pool});
    if (!taken) continue;
    Series& into = series_.try_emplace(cache, times_.size() - 1, pool::Range{}).first->second;
    std::transform(into.begin(), into.end(), taken.mapped().begin(), into.begin(), [](auto one, auto other) {
      const pool::Range first = one.value_or(pool::Range{}), second = other.value_or(pool::Range{});
      return pool::Range{first.least + second.least, std::max(first.most, second.most)};
    });
  }
}

// Live memory has a true least and most. The rest, such as caches, is as it stands now.
Chronicle::Stretch Chronicle::rows_of(const Accounts& accounts, const Reserves& reserves,
                                      const Attribution& attribution) {
  const std::vector<Share> shares = shares_of(accounts);
  const auto least = std::make_unique<Levels>(Levels::live_at(&pool::Range::least, shares, reserves, attribution));
  const auto most = std::make_unique<Levels>(Levels::live_at(&pool::Range::most, shares, reserves, attribution));
  const auto now = std::make_unique<Levels>(shares, reserves, attribution);
  now->at(report::EntryKind::unexplained, Library::unknown).bytes = std::max<std::int64_t>(reserves.unexplained, 0);

  Stretch stretch;
  now->for_each([&](report::EntryKind kind, Library library, Levels::Amount amount) {
    pool::Range range{amount.bytes, amount.bytes};
    if (row_of(kind).group <= report::Group::allocations)
      range.take_in({least->at(kind, library).bytes, most->at(kind, library).bytes});
    if (range.most > 0) stretch[{row_of(kind).key, library}] = range;
  });
  for (const Share& share : shares) {
    if (is_on_device(share.kind) || share.kind == Kind::unexplained || share.taken.range.most == 0) continue;
    pool::Range& range = stretch[{row_of(share.kind).resource.key, share.owner.library}];
    range.least += share.taken.range.least;
    range.most += share.taken.range.most;
  }
  return stretch;
}

// A site takes the place of the one that has had the least, once it has had more.
void Chronicle::add_sites(Stretch& stretch, Accounts& accounts, const Attribution& attribution) {
  const auto smallest = [&] {
    return std::min_element(most_of_each_site_.begin(), most_of_each_site_.end(),
                            [](const auto& one, const auto& other) { return one.second < other.second; });
  };
  const auto bar = [&] { return most_of_each_site_.size() < most_sites ? 0 : smallest()->second; };
  for (const KindRow& row : kinds) {
    pool::Account& account = accounts[index_of(row.kind)];
    const bool is_drivers = row.entry && row_of(*row.entry).group == report::Group::driver;
    const std::lock_guard lock(account.lock);
    const auto key_of = [&](const pool::Site& site) {
      const Attribution::Entry entry = attribution.of(row.kind, site.stack);
      return Key{entry.key, entry.library, entry.holds_blocks ? 0 : StackTable::shown(site.stack)};
    };
    Bytes to_beat = is_drivers ? SIZE_MAX : bar();
    for (const pool::Site& site : account.sites.all()) {
      if (site.taken.range.most <= to_beat || key_of(site).stack == 0) continue;
      Bytes& most = most_of_each_site_[key_of(site)];
      most = std::max(most, site.taken.range.most);
      if (most_of_each_site_.size() > most_sites) {
        const Key dropped = most_of_each_site_.extract(smallest()).key();
        series_.erase(dropped);
        stretch.erase(dropped);
      }
      to_beat = bar();
    }
    for (const auto& [key, most] : most_of_each_site_) {
      const pool::Site* site = account.sites.find(key.stack);
      if (site != nullptr && key_of(*site) == key) stretch[key] = site->taken.range;
    }
    account.sites.restart();
  }
}

/// Those that end within one multiple of the width become one.
void Chronicle::merge_intervals() {
  std::size_t kept = 1;
  for (std::size_t index = 1; index + 1 < times_.size(); ++index) {
    const bool joins = times_[index + 1] / width_ == times_[kept] / width_;
    kept += joins ? 0 : 1;
    if (!joins && kept == index + 1) continue;
    times_[kept] = times_[index + 1];
    for (auto& [key, series] : series_) {
      std::optional<pool::Range>& into = series[kept - 1];
      joins&& into&& series[index] ? into->take_in(*series[index]) : void(into = series[index]);
    }
  }
  times_.resize(kept + 1);
  for (auto& [key, series] : series_) series.resize(kept);
}

report::History Chronicle::history() const {
  report::History history{times_};
  for (const auto& [key, ranges] : series_) {
    report::History::Series& series = key.role != report::Role::none ? history.roles.emplace_back()
                                      : key.kind.empty()             ? history.total
                                      : key.stack == 0               ? history.rows.emplace_back()
                                                                     : history.sites.emplace_back();
    if (!key.kind.empty()) series = {std::string(key.kind), std::string(row_of(key.library).name), key.stack};
    series.role = row_of(key.role).key;
    for (const std::optional<pool::Range>& range : ranges) {
      series.first += range ? 0 : 1;
      if (!range) continue;
      series.least.push_back(range->least);
      series.most.push_back(range->most);
    }
  }
  return history;
}

}  // namespace corral
