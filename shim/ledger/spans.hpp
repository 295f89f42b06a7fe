// Spans: stretches of a program's run, each with the memory that was allocated in it, as at its peak and as it is now.
#pragma once

#include <map>

#include "report/report.hpp"
#include "shim/ledger/device.hpp"

namespace corral {

/// One stretch. What was allocated before it does not count, even when it is freed.
class Span {
 public:
  struct Place {
    int device;
    Kind kind;
    report::StackId stack;
    auto operator<=>(const Place&) const = default;  // NOLINT(modernize-use-nullptr): it sees a 0 in here.
  };
  struct Tally {
    std::uint64_t count = 0, count_at_peak = 0;
    Bytes bytes = 0, bytes_at_peak = 0;
    std::uint64_t peak_number = 0;  ///< Which of its device's peaks those figures are of.
  };
  using Tallies = std::map<Place, Tally>;

  void note(const Place& place, Owner owner, const pool::Event& event);

  /// After this, only frees are followed.
  void end() { ended_ = true; }

  /// Of the device where it was highest. Pinned memory and frameworks' pools have no part in it.
  Bytes peak() const;
  Tallies tallies() const;

 private:
  struct Level {
    Bytes now = 0, peak = 0;
    std::uint64_t peaks = 0;
  };
  static void save(Tally& tally, const Level& level);

  bool ended_ = false;
  std::multimap<std::pair<Place, Address>, Bytes> live_;  // An address may be recorded again before its end is.
  Tallies tallies_;
  std::map<int, Level> levels_;
};

/// The spans of a process. They stand apart from `Process`, since one may begin before the first CUDA call. While
/// there is none, no account has a listener.
class Spans {
 public:
  static Spans& get();
  static Spans* existing() { return the_spans_; }
  /// In a forked child.
  static void abandon() { the_spans_ = nullptr; }

  /// After a span has begun or been forgotten, and for a new device.
  void update_listeners(Device& device, const StackTable& stacks);

  int begin();
  // These give false for an id that is not known.
  bool forget(int id);
  bool with(int id, auto use) {
    const std::lock_guard lock(mutex_);
    const auto found = spans_.find(id);
    if (found != spans_.end()) use(found->second);
    return found != spans_.end();
  }

 private:
  struct Tap final : pool::Account::Listener {
    Tap(Spans& all, const StackTable& table, int ordinal, Kind tapped)
        : spans(all), stacks(table), device(ordinal), kind(tapped) {}
    void counted(const pool::Event& event) override;

    Spans& spans;
    const StackTable& stacks;
    const int device;
    const Kind kind;
  };

  static constinit inline std::atomic<Spans*> the_spans_{nullptr};
  Mutex<Rank::spans> mutex_;
  std::map<const pool::Account*, Tap> taps_;
  std::map<int, Span> spans_;
  static constinit inline std::atomic<int> last_id_{0};  // So that a forked child does not reuse its parent's ids.
};

/// A device's tallies in the report's form. A pool whose inside is not seen is a site of the kind `framework-cache`.
std::vector<report::Site> sites_in(const Span::Tallies& tallies, const Device& device);

}  // namespace corral
