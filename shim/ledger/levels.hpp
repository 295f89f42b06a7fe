// A device's memory at one moment, by kind and by library.
#pragma once

#include "pool/account.hpp"
#include "shim/ledger/attribution.hpp"
#include "shim/ledger/unsampled.hpp"

namespace corral {

using Accounts = std::array<pool::Account, kinds.size()>;

/// What the driver has set aside for stream-ordered allocations, in use or not. None where it does not say.
struct DriverPools {
  std::optional<Bytes> for_streams;
  std::optional<Bytes> for_graphs;
  Bytes kept_alive = 0;  ///< Imported memory that has passed to this process's figure, since its owner has freed it.
};

/// What is still open of `pools.kept_alive`, with `growth` of the process's figure added.
Bytes kept_alive(const Accounts& accounts, const DriverPools& pools, std::int64_t growth = 0);

/// What a device has beside its sites.
struct Reserves {
  static Reserves of(const Accounts& accounts, const DriverPools& pools, std::int64_t unexplained,
                     Unsampled::Sum unsampled = {});

  Bytes paged = 0;  ///< In the chunks for cudaMalloc.
  Bytes idle = 0;
  Bytes page_slack = 0;
  Bytes guard = 0;
  DriverPools pools;
  bool has_captured = false;  ///< Any graph's block has a site.
  std::int64_t unexplained = 0;
  Unsampled::Sum unsampled;
};

/// What one owner has of one kind.
struct Share {
  Kind kind;
  Owner owner;
  std::uint64_t count = 0;
  pool::Taken taken;
};
std::vector<Share> shares_of(const Accounts& accounts);

/// What the accounts and the driver's pools have of the device: the sum of `Levels`, but for what the driver has taken
/// for itself.
Bytes known_bytes(const Accounts& accounts, const DriverPools& pools);

class Levels {
 public:
  Levels() = default;
  Levels(std::span<const Share> shares, const Reserves& reserves, const Attribution& attribution);

  /// Live allocations only, with each share at that end of its range.
  static Levels live_at(Bytes pool::Range::*end, std::vector<Share> shares, const Reserves& reserves,
                        const Attribution& attribution);

  struct Amount {
    Bytes bytes = 0;
    std::uint64_t count = 0;
  };
  Amount& at(report::EntryKind kind, Library library) {
    return amounts_[static_cast<std::size_t>(kind)][static_cast<std::size_t>(library)];
  }

  /// Calls `visit(kind, library, amount)` for each that there can be.
  void for_each(auto visit) {
    for (std::size_t library = 0, count = library_count(); library < count; ++library) {
      for (std::size_t kind = 0; kind < amounts_.size(); ++kind)
        visit(report::EntryKind(kind), Library(library), amounts_[kind][library]);
    }
  }

  Bytes total() const;
  /// In the blocks of all pools.
  Bytes in_blocks() const;

  /// Raises each amount's bytes to the other's.
  void keep_highest(const Levels& other);

  /// Frameworks that have a pool of their own here, and tell nothing of what is in it.
  std::array<bool, most_libraries> unseen{};

 private:
  void take_blocks_out(Library pool, Bytes for_graphs);

  std::array<std::array<Amount, most_libraries>, report::entry_kinds.size()> amounts_{};
};

}  // namespace corral
