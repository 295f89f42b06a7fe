// Knowing the call site of every allocation, in a few nanoseconds.
//
// Unwinding a stack takes microseconds, so it is done once for each site, noting where each return address lies. A
// later call that starts at the same height, and finds the same addresses in the same places, has the same stack.
#pragma once

#include <deque>
#include <unordered_map>

#include "base/hash.hpp"
#include "shim/sites/stack_table.hpp"

namespace corral {

/// Each thread has its own.
class SiteFinder {
 public:
  explicit SiteFinder(StackTable& stacks) : stacks_(stacks) {}

  report::StackId here(Purpose purpose);

  struct Found {
    report::StackId stack = 0;
    Intent intent;
  };
  /// The same for a block of that library's pool. In Python only the line matters.
  Found inside(Library pool, const Errand& errand);

 private:
  struct Path {
    std::vector<Return> returns;
    std::uint64_t python = 0;   // The fingerprint at the latest call on this path.
    report::StackId stack = 0;  // At that call.
    const void* height = nullptr;
    Path* next = nullptr;  // The path of the call after that one.
  };

  /// What leads to a path or a stack: a height; or another path, with what was found at one of its places, or with
  /// Python's fingerprint; or an errand, with the same.
  struct Key {
    const void* from;
    std::size_t step;
    std::uint64_t found;
    bool operator==(const Key&) const = default;
  };
  struct Hash {
    std::size_t operator()(const Key& key) const {
      return (reinterpret_cast<std::uintptr_t>(key.from) + key.step) * golden ^ key.found;
    }
  };

  /// Where a pool's blocks are made.
  struct Line {
    Key key;
    Found found;
    Line* next = nullptr;  // That of the block after the latest one here.
  };

  report::StackId search(const void* height, Purpose purpose);
  Path* follow(Key& key) const;
  Path* add_path(const Key& key, const void* height, std::vector<Return> returns);
  Found read(Library pool, const Errand& errand, bool is_native);
  void make_room();

  StackTable& stacks_;
  Path* latest_ = nullptr;
  Path* expected_ = nullptr;   // A loop makes its calls in the same order. Null where matching it would not be enough.
  std::uint64_t version_ = 0;  // Of the places, for which the paths hold.
  bool searching_ = false;
  std::deque<Path> paths_;
  std::unordered_map<Key, Path*, Hash> forks_;
  std::unordered_map<Key, report::StackId, Hash> python_stacks_;
  std::unordered_map<Key, Line, Hash> lines_;
  Line* latest_line_ = nullptr;
};

}  // namespace corral
