// Gathering the facts about contexts and threads, for the stray rules to judge.
#pragma once

#include "shim/strays/records.hpp"
#include "shim/strays/start.hpp"

namespace corral {

class StrayReview {
 public:
  /// `is_one_of_many` processes of a job.
  StrayReview(const Records& records, bool is_one_of_many)
      : start(records.stacks), with_(records), is_one_of_many_(is_one_of_many) {}

  /// Those of CORRAL_DEVICES that CUDA has. Only after cuInit.
  std::vector<int> intended_devices();
  int device_count();

  /// Asks NVML whether the process is on a GPU where CUDA made no context.
  void look_for_foreign_contexts(bool even_without_suspects);

  /// As things stand, or as they would if the program ended now.
  std::vector<report::Finding> findings(bool final);

  StartWatch start;

 private:
  report::Facts facts(bool final);

  const Records& with_;
  const bool is_one_of_many_;
  std::atomic<int> device_count_{0};
  Mutex<> mutex_;
  std::vector<report::ForeignContext> foreign_contexts_;
};

}  // namespace corral
