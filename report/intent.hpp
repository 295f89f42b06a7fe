// Where a process means to work, inferred from what it chose and what it then did.
#pragma once

#include <map>
#include <set>

#include "report/facts.hpp"

namespace corral::report {

class Intent {
 public:
  explicit Intent(const Facts& facts);

  /// Whether any thread ever chose a device. If none did, the default is what the program wants.
  bool anything_chosen() const { return anything_chosen_; }

  /// Whether `activity` is as much as the process does anywhere it means to be: work, or in a job that runs
  /// nothing, copies or mere allocations.
  bool counts_as_use(Activity activity) const { return activity >= level_; }

  /// The main thread's use of the default device counts as choosing it.
  bool adopts_default(const DefaultBinding& binding) const;

  /// Whether it is there for the sake of another context or process. To open a handle or enable peers is not enough:
  /// start-up code does that on every GPU.
  static bool serves_others(const ContextFacts& context);

  /// Chosen, and in use.
  bool works_in(const ContextFacts& context) const { return own_contexts_.contains(context.id); }

  /// Made to ask something, and destroyed again by the thread that made it.
  bool is_probe(const ContextFacts& context) const;

  /// Young enough that it may yet come into use.
  bool in_grace(Time since) const { return !facts_.final && facts_.now - since < facts_.grace; }

  bool is_unintended(int device) const;

  /// The devices of the contexts that it works in, other than `context`.
  std::set<int> own_gpus_besides(const ContextFacts& context) const;
  bool works_on(int device) const { return devices_.contains(device); }

  /// The earliest context that it works in. Requires that there is one.
  const ContextFacts& first_own_context() const { return facts_.contexts[*own_contexts_.begin()]; }

 private:
  const Facts& facts_;
  bool anything_chosen_ = false;
  Activity level_ = Activity::none;
  std::set<int> own_contexts_;
  struct OwnContexts {
    int primary = 0, created = 0;
  };
  std::map<int, OwnContexts> devices_;
};

}  // namespace corral::report
