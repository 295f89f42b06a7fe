// A device's memory at one moment, by kind and by library.
#pragma once

#include <map>

#include "pool/account.hpp"
#include "shim/ledger/attribution.hpp"

namespace corral {

using Accounts = std::array<pool::Account, kinds.size()>;

/// Memory that the driver took for itself, in one call.
struct Charge {
  int context = 0;
  report::EntryKind kind{};
  report::StackId stack = 0;
  auto operator<=>(const Charge&) const = default;  // NOLINT(modernize-use-nullptr): it sees a 0 in here.
};
using Charges = std::map<Charge, Bytes>;

/// What the driver has set aside for stream-ordered allocations, in use or not. None where it does not say.
struct DriverPools {
  std::optional<Bytes> for_streams;
  std::optional<Bytes> for_graphs;
};

/// What the accounts and the driver's pools have of the device: the sum of `Levels`, but for the charges.
Bytes known_bytes(const Accounts& accounts, const DriverPools& pools);

class Levels {
 public:
  Levels() = default;
  Levels(const Accounts& accounts, const DriverPools& pools, const Charges& charges, const Attribution& attribution);

  /// Live allocations only, with each kind as it was at its own peak.
  static Levels at_own_peaks(const Accounts& accounts, const Attribution& attribution);

  struct Amount {
    Bytes bytes = 0;
    std::uint64_t count = 0;
  };
  Amount& at(report::EntryKind kind, Library library) {
    return amounts_[static_cast<std::size_t>(kind)][static_cast<std::size_t>(library)];
  }

  Bytes total() const;
  /// In the blocks of all pools.
  Bytes in_blocks() const;

  /// Raises each amount's bytes to the other's.
  void keep_highest(const Levels& other);

  /// Frameworks that have a pool of their own here, and tell nothing of what is in it.
  std::array<bool, most_libraries> unseen{};

 private:
  void take_blocks_out(Library pool);

  std::array<std::array<Amount, most_libraries>, report::entry_kinds.size()> amounts_{};
};

Bytes bytes_on_device(Kind kind, const pool::Site& site);

}  // namespace corral
