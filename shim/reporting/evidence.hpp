// How a device's memory stood when a call ran out of it.
#pragma once

#include "shim/findings/report_file.hpp"
#include "shim/reporting/site_survey.hpp"

namespace corral {

class Evidence {
 public:
  /// Copies the facts, and reads no symbols. `asker` is the library that made the call.
  Evidence(const Records& with, const SiteSurvey& sites, Device& on, const report::Culprit& culprit, Library asker,
           Bytes size);

  /// Whether it holds for a later failure too. A program may try again and again while nothing changes.
  bool covers(Device& on, const report::Culprit& culprit, Library asker, Bytes size) const;

  /// The record of a failure to get `size` bytes. The first call reads symbols. Not thread-safe.
  report::OutOfMemory judge(const Records& with, SiteSurvey& sites, Bytes size);

  Device& device;

 private:
  void measure_device(const Records& with);

  report::OutOfMemory event_;
  report::CacheAdvice advice_;
  std::optional<SiteSurvey::Growing> growing_;  // These two until the first judgement.
  std::vector<report::Site> sites_;
};

}  // namespace corral
