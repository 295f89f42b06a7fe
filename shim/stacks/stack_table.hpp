// Every distinct stack, kept once, and its readable form.
#pragma once

#include <deque>
#include <unordered_map>

#include "base/locks.hpp"
#include "shim/stacks/capture.hpp"
#include "shim/stacks/modules.hpp"

namespace corral {

class StackTable {
 public:
  struct Readable {
    std::vector<report::Frame> frames;  ///< Without the runtime's and the C library's.
    std::vector<report::Frame> python_frames;
    std::string runtime_call;  ///< The cudaXxx function that it goes through, if symbols tell.
  };

  explicit StackTable(bool enabled) : enabled_(enabled) {}

  // These give 0 if stacks are off or the table is full.
  report::StackId here();
  report::StackId keep(const RawStack& stack);

  /// `same_call` was taken later in the same runtime call. Where symbols cannot tell which frames of the stack are
  /// the runtime's, those that the two do not share are. Returns the first stack compared that has the same other
  /// frames: the runtime takes another path when it makes a context, but the program's place is the same.
  report::StackId compare(report::StackId id, const RawStack& same_call);

  /// Slow for a module's first frame: it reads the file.
  Readable readable(report::StackId id);

 private:
  struct Entry {
    std::vector<std::uintptr_t> addresses;
    std::vector<const report::Frame*> places;
    std::vector<const report::Frame*> python;
    std::size_t unshared = 0;
  };

  const report::Frame* shared_copy(report::Frame frame);

  const bool enabled_;
  Mutex<> mutex_;
  std::unordered_map<std::size_t, report::StackId> ids_;         // By a 64-bit hash of the frames.
  std::unordered_map<std::size_t, report::StackId> first_from_;  // By a hash of the program's frames.
  std::deque<Entry> entries_;
  std::unordered_map<std::string, report::Frame> frames_;

  Mutex<> symbols_mutex_;
  Symbols symbols_;
};

}  // namespace corral
