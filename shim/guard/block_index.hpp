// The guard's record of each block, live or lately freed, for all of the process's devices.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <span>

#include "base/locks.hpp"
#include "pool/event.hpp"
#include "report/finding.hpp"

namespace corral {

enum class Protection : std::uint8_t { none, margins, pages };

/// A place that launches a kernel.
struct LaunchSite {
  const std::string* kernel = nullptr;  ///< Mangled, and never freed. Null for a graph.
  pool::Tag tag;
};

/// What a finding says of a block.
struct BlockFacts {
  Address address = 0;
  Bytes size = 0;
  int device = 0;
  int context = 0;
  pool::Tag allocated;
  std::optional<pool::Tag> freed;
  bool mapped = true;

  report::AccessedBlock seen_at(Address pointer) const;
};

struct GuardedBlock : BlockFacts {
  Protection protection = Protection::none;
  Address low = 0;  ///< From here to `high`, all but the block itself holds the pattern.
  Address high = 0;
  bool in_graph = false;              ///< A graph may use it after its free.
  bool reused_early = false;          ///< It lies where a freed block did.
  bool must_rest = false;             ///< After its free, no block may take its addresses early.
  std::array<LaunchSite, 8> users{};  ///< That were given it, the latest first.
  std::size_t user_count = 0;         ///< Above their number, once some have been left out.
};

/// Eight bytes of a kernel's argument.
struct ArgumentWord {
  Address value = 0;
  int argument = 0;
  bool is_plain = false;  ///< The argument is too small to hold leftovers, as an unused part of an array does.
};

struct PassedBlock {
  BlockFacts block;
  ArgumentWord word;
};

class BlockIndex {
 public:
  /// It takes the place of a freed one in the same pages.
  void add(const GuardedBlock& block);

  /// The block that has `address` in it or in its pattern, after `change` was called on it under the lock.
  std::optional<GuardedBlock> find(Address address, const std::function<void(GuardedBlock&)>& change = {});

  /// A freed block's pages have gone. Only the latest such blocks are remembered.
  void note_unmapped(Address low);

  /// The driver may now give its addresses to anyone.
  void remove(Address low);
  void forget_context(int context);

  std::vector<GuardedBlock> live_in(int context);

  /// Finds the blocks that `words` point into, each once, and notes `site` as a user of each.
  void note_launch(const LaunchSite& site, std::span<const ArgumentWord> words, std::vector<PassedBlock>& passed);

 private:
  using Blocks = std::map<Address, GuardedBlock>;  // By `low`.
  GuardedBlock* at(Address address);

  Mutex<> mutex_;
  Blocks blocks_;
  Blocks unmapped_;  // Apart, since they are many, and seldom asked for.
  std::deque<Address> unmapped_order_;
  Address lowest_ = UINT64_MAX, highest_ = 0;  // Of all that there have been.
};

}  // namespace corral
