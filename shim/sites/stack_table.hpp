// Every distinct stack, kept once, and its readable form.
#pragma once

#include <deque>
#include <unordered_map>

#include "base/locks.hpp"
#include "settings/settings.hpp"
#include "shim/frameworks/libraries.hpp"
#include "shim/stacks/capture.hpp"
#include "shim/stacks/modules.hpp"

namespace corral {

class StackTable {
 public:
  /// Without the runtime's frames, and the C library's.
  struct Readable : report::Stack {
    std::string runtime_call;  ///< The cudaXxx function that it goes through, if symbols tell.
  };

  explicit StackTable(settings::StackMode mode);

  // These give 0 if stacks are off or the table is full.
  report::StackId here();
  /// A block of a `pool` is that library's, whatever the stack shows.
  report::StackId keep(const RawStack& stack, Purpose purpose = Purpose::other, Library pool = Library::unknown);
  /// A stack of one frame that has only a name.
  report::StackId named(const std::string& name, Owner owner);
  /// All growth of a library's pool has this one stack, which names only that.
  report::StackId of_pool(Library pool);

  /// In place of 0, for a pool's block whose stack is not kept: it tells only the library.
  static report::StackId blank_for(Library pool) { return static_cast<report::StackId>(pool); }
  /// As a report has it, where a blank stack is none.
  static report::StackId shown(report::StackId id) { return id < most_libraries ? 0 : id; }

  /// How many frames an allocation's stack should have. As the table fills they get fewer, so that stacks which differ
  /// only far from the call count as one, and there is always room for a new site.
  std::size_t depth() const { return depth_.load(std::memory_order_relaxed); }

  Owner owner_of(report::StackId id) const { return owners_[id].load(std::memory_order_relaxed); }

  /// `same_call` was taken later in the same runtime call. Where symbols cannot tell which frames of the stack are
  /// the runtime's, those that the two do not share are. Returns the first stack compared that has the same other
  /// frames: the runtime takes another path when it makes a context, but the program's place is the same.
  report::StackId compare(report::StackId id, const RawStack& same_call);

  /// Slow for a module's first frame: it reads the file.
  Readable readable(report::StackId id);

  const bool enabled;

 private:
  static constexpr std::size_t capacity = 32768;

  struct Entry {
    std::vector<std::uintptr_t> addresses;
    std::vector<const report::Frame*> places;
    std::vector<const report::Frame*> python;
    std::size_t unshared = 0;
  };

  std::string function_at(const report::Frame& place);
  // These require the lock.
  report::StackId add(std::size_t hash, Entry entry, Owner owner);
  void forget_stale_addresses();
  const report::Frame* shared_copy(report::Frame frame);

  const bool shortens_;
  std::atomic<std::size_t> depth_{deepest_stack};
  std::array<std::atomic<Owner>, capacity + 1> owners_{};
  Mutex<> mutex_;
  std::unordered_map<std::size_t, report::StackId> ids_;  // By a 64-bit hash of the frames.

  // These go by addresses, and so hold only until a module is unloaded.
  std::uint64_t unloaded_ = 0;
  std::unordered_map<std::size_t, report::StackId> by_addresses_;
  std::unordered_map<std::size_t, report::StackId> first_from_;  // By the program's alone.

  std::deque<Entry> entries_;
  std::unordered_map<std::string, report::Frame> frames_;

  Mutex<Rank::symbols> symbols_mutex_;
  Symbols symbols_;
};

}  // namespace corral
