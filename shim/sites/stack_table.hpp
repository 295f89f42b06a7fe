// Every distinct stack, kept once, and its readable form.
#pragma once

#include <deque>
#include <memory>
#include <unordered_map>

#include "base/locks.hpp"
#include "pool/event.hpp"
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
  /// A pool's block has its `owner`, whatever the stack shows.
  report::StackId keep(const RawStack& stack, Purpose purpose = Purpose::other, Owner owner = {});
  /// A stack of one frame that has only a name.
  report::StackId named(const std::string& name, Owner owner);
  /// All growth of a library's pool has this one stack, which names only that.
  report::StackId of_pool(Library pool, bool is_for_graphs = false);

  /// In place of 0, for a pool's block whose stack is not kept: it tells only the library.
  static report::StackId blank_for(Library pool) { return static_cast<report::StackId>(pool); }
  /// As a report has it, where a blank stack is none.
  static report::StackId shown(report::StackId id) { return id < most_libraries ? 0 : id; }

  /// Keeps a stack for good. Otherwise a site's may be given up while it is dead, and its id then stands for none.
  report::StackId pin(report::StackId id);

  /// Asked when the table is full: the stacks that may be given up, in that order.
  std::function<std::vector<report::StackId>()> dead_sites;

  /// Whether a stack has found no room.
  bool has_overflowed() const { return has_overflowed_; }

  Owner owner_of(report::StackId id) const { return owners_[pool::slot_of(id)].load(std::memory_order_relaxed); }

  /// `same_call` was taken later in the same runtime call. Where symbols cannot tell which frames of the stack are
  /// the runtime's, those that the two do not share are. Returns the first stack compared that has the same other
  /// frames: the runtime takes another path when it makes a context, but the program's place is the same.
  report::StackId compare(report::StackId id, const RawStack& same_call);

  std::vector<report::Frame> python_frames(report::StackId id);

  /// Slow for a module's first frame: it reads the file.
  Readable readable(report::StackId id);

  std::string function_at(const report::Frame& place);

  /// Of the calling thread's stack, even with stacks off.
  Owner owner_here(Purpose purpose);

  const bool enabled;

 private:
  /// It grows beyond this only with the sites that are alive.
  static constexpr std::size_t usual_capacity = 16384;

  using SharedFrame = std::shared_ptr<const report::Frame>;
  struct Entry {
    report::StackId id = 0;
    std::size_t hash = 0;
    bool is_pinned = false;
    std::vector<std::uintptr_t> addresses;
    std::vector<SharedFrame> places;
    std::vector<SharedFrame> python;
    std::size_t unshared = 0;
  };

  Owner owner_in(const RawStack& stack, std::span<const report::Frame> places, Purpose purpose);
  void give_up_dead_sites();
  // These require the lock.
  Entry* find(report::StackId id);
  report::StackId add(std::size_t hash, Entry entry, Owner owner);
  void forget_stale_addresses();
  SharedFrame shared_copy(report::Frame frame);

  std::atomic<bool> has_overflowed_{false};
  std::array<std::atomic<Owner>, pool::slots> owners_{};
  Mutex<> mutex_;
  std::unordered_map<std::size_t, report::StackId> ids_;  // By a 64-bit hash of the frames.

  // These go by addresses, and so hold only for one version of the places.
  std::uint64_t version_ = 0;
  std::unordered_map<std::size_t, report::StackId> by_addresses_;
  std::unordered_map<std::size_t, report::StackId> first_from_;  // By the program's alone.

  std::deque<Entry> entries_;  // By slot.
  std::vector<report::StackId> spare_ids_;
  std::size_t capacity_ = usual_capacity;
  std::unordered_map<std::string, SharedFrame> frames_;

  Mutex<Rank::symbols> symbols_mutex_;
  Symbols symbols_;
};

}  // namespace corral
