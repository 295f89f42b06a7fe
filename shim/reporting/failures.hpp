// The log of calls that ran out of device memory, and of whether the program got over each.
//
// A pool tells of its failure under its own lock, and the program frees much as soon as it hears of it. So the failing
// call only copies the facts. Reading symbols, printing and saving come later, in `settle`.
#pragma once

#include <deque>

#include "shim/reporting/evidence.hpp"

namespace corral {

class Failures {
 public:
  /// `ask_to_settle` has corral's thread call `settle`, and returns false if there is no such thread.
  Failures(const Records& records, SiteSurvey& sites, LeakSurvey& leaks, ReportFile& file,
           std::function<bool()> ask_to_settle)
      : with_(records), sites_(sites), leaks_(leaks), file_(file), ask_to_settle_(std::move(ask_to_settle)) {}

  /// A driver call has failed. The program may crash next, so this settles it at once.
  void note_failed_call(Thread& thread, Device& device, const std::string& call, Bytes size);

  /// A library's pool has refused a block, which would have had that stack.
  void note_refusal(Thread& thread, Device& device, Library pool, Bytes size, report::StackId stack);

  /// The thread has been given device memory, by the driver or else by `pool`.
  void note_allocated(Thread& thread, Bytes size, Library pool = Library::unknown) {
    if (thread.to_recover > 0) [[unlikely]] {
      note_recovery(thread, size, pool);
    }
  }

  /// Judges and prints what has been noted, and saves the report if that is due.
  void settle();
  bool is_settled() const { return settled_ == noted_; }

  /// At exit: prints the failures that stand, and have not been printed.
  void finish(bool succeeded);

  /// Of those that the program has not recovered from, as far as is known now.
  std::vector<report::Finding> findings();
  std::vector<report::OutOfMemory> records_of(const Device& device);

 private:
  /// A thread's latest lack of memory; or, with no evidence, the end of that.
  struct Failure {
    report::Culprit culprit;
    Bytes size = 0;
    std::shared_ptr<Evidence> evidence;
    std::uint64_t progress = 0;
    report::OutOfMemory event;  ///< Once it is judged.
    bool printed = false;
    bool saved = false;
  };

  void note(Thread& thread, Device& device, report::Culprit culprit, Library library, Bytes size,
            std::span<const report::StackId> stacks);
  void note_recovery(Thread& thread, Bytes size, Library pool);
  void hand_over(Library pool);
  void enqueue(Failure failure);

  // These require `judging_`.
  void judge_noted();
  void judge(Failure failure);
  void print(const report::OutOfMemory& event, spdlog::level::level_enum level) const;
  std::vector<const Failure*> unrecovered();

  const Records& with_;
  SiteSurvey& sites_;
  LeakSurvey& leaks_;
  ReportFile& file_;
  const std::function<bool()> ask_to_settle_;
  std::atomic<std::uint64_t> noted_{0}, settled_{0}, waits_{0};

  Mutex<> noting_;
  std::deque<Failure> unjudged_;
  std::map<int, std::shared_ptr<Evidence>> latest_;  // By thread.

  Mutex<Rank::failures> judging_;
  std::map<int, std::vector<report::OutOfMemory>> records_;  // By device.
  std::map<int, Failure> failures_;                          // By thread.
  std::map<int, std::shared_ptr<Evidence>> earlier_;         // By thread: its latest, whether or not it got over that.
  Time next_urgent_save_ = Time::min();
  std::uint64_t saves_due_ = 0;
  std::atomic<std::uint64_t> saves_made_{0};
  bool succeeded_ = false;
};

}  // namespace corral
