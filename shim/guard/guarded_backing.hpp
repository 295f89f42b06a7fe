// Device memory under the guard. Each block is an allocation of its own, with the best protection that can be had.
#pragma once

#include "shim/backing/backing.hpp"
#include "shim/guard/guard.hpp"
#include "shim/guard/pages.hpp"
#include "shim/guard/quarantine.hpp"
#include "shim/guard/spares.hpp"

namespace corral {

class GuardedBacking final : public DeviceBacking {
 public:
  GuardedBacking(Guard& guard, Context& context);

  /// As the context begins: loading a kernel later would wait for those that are running.
  void start();
  void forget_context() override;
  bool is_mapped(Address block) const override { return pages.in_ring(block); }

  /// Whether a block that was allocated there is a tensor of a framework whose cache is off.
  bool is_tensor(pool::Tag allocated) const;

  /// False for a block that the driver made, in a context that was not yet known.
  bool has(Address address) const;

  /// Whether the address lies in a block of the guard's, in its pattern, or among its unmapped addresses.
  bool surrounds(Address address) const;

  /// A tensor that was made during a capture is never given back: the graph may use it at any time.
  bool is_kept_for_graph(Address address) const;

  /// Takes a block back. If the caller `has_waited` for the GPU, its addresses are not used again early.
  void retire(Address address, pool::Tag freer, bool has_waited);

  /// Waits a little for a freed block to be unmapped.
  void unmap_soon(Address address);

  /// For a timer. Returns whether there is more to do.
  bool tend();

  /// Waits a little for the GPU, and checks every pattern.
  void inspect_all();

  Bytes reclaimable() const { return held(); }
  void release_spares();

  /// The error that has ended the context, if any.
  CUresult fault();

  void add_counts(report::GuardCounts& counts) const;

  Pages pages;
  LaunchLog launches;

 private:
  static constexpr Time usual_patience = std::chrono::seconds(1);

  CUresult allocate(Address& address, Bytes size, bool direct, pool::Tag asker) override;
  bool is_within_budget(Bytes size) const;
  void place_at(Address base, GuardedBlock& block);
  bool place_in_spare(GuardedBlock& block);
  bool place_in_pages(GuardedBlock& block);
  bool place_in_margins(GuardedBlock& block);
  Address take_spare(GuardedBlock& block);
  Address reuse(GuardedBlock& block);
  Address make_way(GuardedBlock& block);
  void conclude(const GuardedBlock& block, std::optional<Address> change);
  bool move_spare(const std::function<std::optional<Spares::Spare>()>& take);
  void release_pages(Address base);
  bool release_oldest(Time latest = Time::max());
  Bytes held() const { return quarantine_.bytes() + at_old_addresses_.bytes() + at_new_addresses_.bytes(); }
  void advance_until(const std::function<bool()>& done, Time patience = usual_patience);
  void work(const std::function<void()>& action);
  void count_overhead(std::int64_t change);

  Guard& guard_;
  const Bytes budget_;
  const Bytes most_held_;
  Pattern pattern_;
  Quarantine quarantine_;
  Spares at_old_addresses_;
  Spares at_new_addresses_;
  std::atomic<bool> started_{false};
  std::atomic<Time> waited_in_vain_{};  // The longest wait that timed out, since a block last came back.
  std::atomic<Time> last_free_{};
  std::atomic<int> in_hand_{0};  // Spares that are in neither list.
  std::atomic<Bytes> slack_{0};  // In the pages of small live blocks.
  std::atomic<std::int64_t> overhead_{0};
  std::array<std::atomic<std::uint64_t>, 3> counts_{};  // By protection.
  std::atomic<std::uint64_t> reused_early_{0};
  Time last_look_{};  // Only `tend` touches it.
};

}  // namespace corral
