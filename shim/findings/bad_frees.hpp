// Frees that failed, and gave nothing back; and one whose lack makes another call fail.
#pragma once

#include <tuple>

#include "shim/strays/records.hpp"

namespace corral {

class BadFrees {
 public:
  /// `changed` is told whether the finding is a new one.
  BadFrees(const Records& records, std::function<void(bool)> changed) : with_(records), changed_(std::move(changed)) {}

  void note_bad_pointer(Thread& thread, ApiCall call, Address address);

  /// A call has failed with error 800. The runtime gives up before it reaches the driver's free, so this may be any.
  void note_call_in_callback(Thread& thread, std::string_view driver_call);

  /// cudaHostRegister has refused a range, since some of it is registered.
  void note_still_registered(Extent range);

  void add_to(std::vector<report::Finding>& findings);

 private:
  void keep(const report::Finding& finding);

  const Records& with_;
  const std::function<void(bool)> changed_;
  Mutex<> mutex_;
  std::map<std::tuple<std::string, report::Severity, int, report::StackId>, report::Finding> findings_;
};

}  // namespace corral
