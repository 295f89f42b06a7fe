#include "report/strays.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <tuple>

#include "report/intent.hpp"
#include "report/text.hpp"

namespace corral::report {
namespace {

std::string gpus(const auto& devices) {
  return fmt::format("GPU{} {}", devices.size() == 1 ? "" : "s", fmt::join(devices, ", "));
}

std::string choose_first(const std::set<int>& own_gpus) {
  return own_gpus.size() == 1 ? fmt::format("cudaSetDevice({})", *own_gpus.begin()) : "cudaSetDevice";
}

/// What an idle context was for, and how to do without it.
struct Excuse {
  const char* what;
  std::string advice;
};

Excuse excuse_of(const ContextFacts& context, const std::set<int>& own_gpus) {
  const std::string own = gpus(own_gpus);
  if (context.activity >= Activity::copies)
    return {"and memory was put there, but nothing ever ran on it",
            "If that is not deliberate, load the data to " + own + " instead."};
  if (context.activity == Activity::allocations) {
    return {"and memory was reserved there, but no copy and no kernel of its own ever used it",
            fmt::format("Reserve memory{} only on {}.", context.enabled_peers ? " and enable peers" : "", own)};
  }
  if (context.opened_handle) {
    return {"only to open an IPC handle",
            "Open the handle with " + own + " selected, and cudaIpcMemLazyEnablePeerAccess."};
  }
  if (context.enabled_peers || context.has_peers)
    return {"only to enable peer access", "Enable peer access only between the GPUs that are used."};
  if (context.pinned)
    return {"only to pin host memory", "Select " + own + " here instead: any GPU can use pinned memory."};
  return {"and nothing was done in it",
          fmt::format("Do not select GPU {} here, not even to restore or query it.", context.device)};
}

class Judge {
 public:
  explicit Judge(const Facts& facts) : facts_(facts), intent_(facts) {
    for (const ContextFacts& context : facts.contexts) {
      if (context.activity == Activity::work) working_on_.insert(context.device);
      does_nothing_ = does_nothing_ && context.activity == Activity::none;
    }
    for (const DefaultBinding& binding : facts.bindings) {
      if (!binding.repaired_to) defaults_[binding.context] |= binding.main_thread;
    }
  }

  std::vector<Finding> findings() && {
    for (const DefaultBinding& binding : facts_.bindings) judge_binding(binding);
    for (const DefaultBinding& read : facts_.chosen_defaults) judge_read_default(read);
    for (const ContextFacts& context : facts_.contexts) judge_idleness(context);
    for (const ContextFacts& context : facts_.contexts) judge_device(context);
    for (const ForeignContext& foreign : facts_.foreign_contexts) judge_foreign(foreign);
    for (Finding& finding : findings_) {
      if (finding.count > 1) finding.message += fmt::format(" {} threads did so.", finding.count);
    }
    return std::move(findings_);
  }

 private:
  /// A thread fell onto the default device.
  void judge_binding(const DefaultBinding& binding) {
    if (binding.repaired_to) return add_repair(binding);
    const ContextFacts& context = facts_.contexts[binding.context];
    if (!intent_.anything_chosen() || intent_.adopts_default(binding) || intent_.is_probe(context)) return;

    const std::set<int> own_gpus = intent_.own_gpus_besides(context);
    const bool same_device = own_gpus == std::set{context.device};
    const bool worked = binding.activity == Activity::work;

    if (own_gpus.empty() || (intent_.works_in(context) && same_device)) {
      // A framework's device guard reads the device, and later selects it again.
      if (binding.is_frameworks || (binding.main_thread && binding.asked_first && binding.chose_later)) return;
      // PyTorch skips cudaSetDevice when cudaGetDevice already gives the device that it wants.
      add(binding, Severity::note,
          fmt::format(
              "that is harmless here, where the process works on GPU {}{}", context.device,
              binding.asked_first
                  ? ". It had asked which device it was on, so it may well choose in a process that works on another"
                  : ", but it will stray in a process that works on another"),
          "Call cudaSetDevice at the start of this thread.");
    } else if (intent_.works_in(context)) {
      std::set<int> all = own_gpus;
      all.insert(context.device);
      const bool deliberate = binding.asked_first || binding.main_thread || binding.chose_later;
      add(binding, deliberate ? Severity::note : Severity::warning, "this process works on " + gpus(all),
          "Call cudaSetDevice at the start of this thread.");
    } else if (may_yet_be_meant(binding, context)) {
      return;
    } else if (same_device) {
      add(binding, worked ? Severity::warning : Severity::error,
          "this process works there in a context of its own, and the thread woke the primary context beside it",
          advice_for(binding, own_gpus));
    } else {
      // One thread for each GPU, in a framework that skips cudaSetDevice when cudaGetDevice has the right answer.
      const bool deliberate = binding.asked_first && worked && !binding.chose_later && !facts_.main_thread_chose;
      add(binding, deliberate ? Severity::note : Severity::error, "this process works on " + gpus(own_gpus),
          advice_for(binding, own_gpus));
    }
  }

  /// `fix` can give a thread only a context that is there already, or a primary one that it is told of.
  std::string advice_for(const DefaultBinding& binding, const std::set<int>& own_gpus) const {
    const ContextFacts& own = intent_.first_own_context();
    const bool came_first = binding.culprit.time < own.maker.time;
    if (!own.primary && came_first)
      return "Make the process's own context before this call, and have it current in this thread.";
    const std::string mend =
        !own.primary ? "Call cuCtxSetCurrent with the process's own context" : "Call " + choose_first(own_gpus);
    const bool needs_devices = (came_first || own_gpus.size() > 1) && facts_.intended_devices.empty();
    const std::string settings =
        fmt::format("{}{}{}", facts_.repairs ? "" : "CORRAL_STRAY=fix", needs_devices && !facts_.repairs ? " and " : "",
                    needs_devices ? fmt::format("CORRAL_DEVICES={}", fmt::join(own_gpus, ",")) : "");
    return fmt::format("{} {}{}{}.", mend, binding.chose_later ? "before this call" : "at the start of this thread",
                       settings.empty() ? "" : ", or run with ", settings);
  }

  /// A thread that had chosen nothing read the default, and that was then selected as if it had been meant.
  void judge_read_default(const DefaultBinding& read) {
    const ContextFacts& context = facts_.contexts[read.context];
    const std::set<int> own_gpus = intent_.own_gpus_besides(context);
    if (read.chose_later || own_gpus.empty() || intent_.works_on(context.device) || intent_.is_probe(context) ||
        intent_.in_grace(context.maker.time))
      return;
    const bool fix_would_do =
        own_gpus.size() == 1 && read.culprit.time > intent_.first_own_context().maker.time && !facts_.repairs;
    merge({.kind = kind::unset_device,
           .severity = Severity::error,
           .device = context.device,
           .culprit = read.culprit,
           .message = fmt::format(
               "{} read its device before it had chosen one, got the default, and GPU {} was then selected; "
               "this process works on {}.",
               thread_label(read.culprit), context.device, gpus(own_gpus)),
           .advice = fmt::format("Hand this thread the device that is meant, instead of asking for it{}.",
                                 fix_would_do ? ", or run with CORRAL_STRAY=fix" : ""),
           .count = read.threads,
           .context = cost_of(context, false)});
  }

  bool may_yet_be_meant(const DefaultBinding& binding, const ContextFacts& context) const {
    if (!intent_.in_grace(binding.culprit.time) || intent_.is_unintended(context.device)) return false;
    // Where the thread will be at least warned of, it gets only a moment in which to choose.
    const bool may_be_note = binding.main_thread || binding.asked_first || binding.chose_later;
    if (context.chosen) return may_be_note || facts_.now - binding.culprit.time < std::chrono::seconds(1);
    if (!binding.main_thread) return defaults_.at(context.id);
    return !(facts_.impatient && binding.chose_later && binding.activity <= Activity::allocations &&
             !working_on_.empty());
  }

  /// A context was asked for, and then hardly used.
  void judge_idleness(const ContextFacts& context) {
    if (has_error(context) || intent_.is_probe(context) || Intent::serves_others(context)) return;
    if ((!context.chosen && defaults_.contains(context.id)) || intent_.in_grace(context.maker.time)) return;
    if (does_nothing_) return judge_lone_idleness(context);
    const std::set<int> own_gpus = intent_.own_gpus_besides(context);
    if (intent_.counts_as_use(context.activity) || own_gpus.empty() || intent_.works_on(context.device)) return;

    const Severity severity = intent_.is_unintended(context.device) ? Severity::error
                              : context.activity < Activity::copies ? Severity::warning
                                                                    : Severity::note;
    Excuse excuse = excuse_of(context, own_gpus);
    add(context, kind::idle_context, severity, excuse.what, "this process works on " + gpus(own_gpus),
        std::move(excuse.advice));
  }

  /// Its process never used a GPU at all, as a loader that only joins a group.
  void judge_lone_idleness(const ContextFacts& context) {
    if (!context.chosen || context.destroyed || context.made_objects || context.opened_handle ||
        intent_.is_unintended(context.device))
      return;
    add(context, kind::idle_context, facts_.is_one_of_many ? Severity::warning : Severity::note, "and never used it",
        "this process does nothing on any GPU", "Do not select a device in a process that does not need one.");
  }

  /// A context is on a device that this process should not touch.
  void judge_device(const ContextFacts& context) {
    if (has_error(context)) return;
    if (intent_.is_unintended(context.device)) {
      return add(context, kind::unexpected_device, Severity::error, "outside CORRAL_DEVICES",
                 "this process is meant to use " + gpus(facts_.intended_devices),
                 fmt::format("Call cudaSetDevice({}) before this call, or correct CORRAL_DEVICES.",
                             facts_.intended_devices.front()));
    }
    const int rank = facts_.local_rank.value_or(0);
    if (rank > 0 && context.device == 0 && facts_.intended_devices.empty() && !Intent::serves_others(context) &&
        !intent_.is_probe(context) && working_on_.contains(rank) && !may_be_probe(context)) {
      add(context, kind::unexpected_device, Severity::warning, "which belongs to local rank 0",
          fmt::format("this process is local rank {0} and works on GPU {0}", rank),
          fmt::format("Use GPU {0} here, or say that both are meant with CORRAL_DEVICES={0},0.", rank));
    }
  }

  void judge_foreign(const ForeignContext& foreign) {
    Finding& finding = findings_.emplace_back(Finding{.kind = kind::foreign_context,
                                                      .severity = Severity::warning,
                                                      .device = foreign.device,
                                                      .device_uuid = foreign.uuid,
                                                      .bytes = foreign.bytes.value_or(0)});
    finding.message = fmt::format("NVML shows this process on {}{}, where CUDA made no context.",
                                  foreign.device < 0 ? foreign.uuid : fmt::format("GPU {}", foreign.device),
                                  foreign.bytes ? " with " + format_bytes(*foreign.bytes) : "");
    finding.advice = foreign.libraries.empty()
                         ? "Look for a library that opens GPUs without CUDA, through OpenCL, EGL or Vulkan."
                         : fmt::format(
                               "The process has loaded {}, which opens GPUs without CUDA. Turn it off, or "
                               "give it the right GPU.",
                               foreign.libraries);
  }

  void add_repair(const DefaultBinding& binding) {
    merge({.kind = binding.chose_later ? kind::late_set_device : kind::unset_device,
           .culprit = binding.culprit,
           .message = fmt::format("{} had not chosen a device; corral gave it {} instead of the default.",
                                  thread_label(binding.culprit),
                                  *binding.repaired_to == 0 ? "the process's own context on GPU 0"
                                                            : fmt::format("GPU {}", *binding.repaired_to)),
           .advice = "To do without CORRAL_STRAY=fix, choose the device before this call.",
           .count = binding.threads,
           .fixed = true});
  }

  void add(const DefaultBinding& binding, Severity severity, const std::string& why, std::string advice) {
    const ContextFacts& context = facts_.contexts[binding.context];
    merge(
        {.kind = binding.chose_later ? kind::late_set_device : kind::unset_device,
         .severity = severity,
         .device = context.device,
         .culprit = binding.culprit,
         .message = fmt::format("{} used GPU {}{}; {}.", thread_label(binding.culprit), context.device,
                                binding.chose_later ? " before it chose a device" : ", but never chose a device", why),
         .advice = std::move(advice),
         .count = binding.threads,
         .bytes = binding.allocated,
         .context = cost_of(context, binding.made_context)});
  }

  void add(const ContextFacts& context, const char* kind, Severity severity, const char* what, const std::string& why,
           std::string advice) {
    findings_.push_back({.kind = kind,
                         .severity = severity,
                         .device = context.device,
                         .culprit = context.maker,
                         .message = fmt::format("{} made a context on GPU {}, {}; {}.", thread_label(context.maker),
                                                context.device, what, why),
                         .advice = std::move(advice),
                         .bytes = context.allocated,
                         .context = cost_of(context, true)});
    note_error(findings_.back());
  }

  /// The earliest thread stands for all that went wrong at the same place.
  void merge(Finding finding) {
    note_error(finding);
    const Culprit& culprit = finding.culprit;
    const auto [entry, is_new] = alike_.try_emplace(
        {finding.kind, finding.severity, finding.fixed, finding.device, culprit.call, culprit.stack}, findings_.size());
    if (is_new) return findings_.push_back(std::move(finding));
    Finding& kept = findings_[entry->second];
    if (precedes(finding, kept)) std::swap(finding, kept);
    kept.count += finding.count;
    kept.bytes += finding.bytes;
  }

  static bool precedes(const Finding& one, const Finding& other) {
    const auto order = [](const Finding& finding) {
      return std::tuple(!(finding.context && finding.context->made_here), finding.culprit.time, finding.culprit.tid);
    };
    return order(one) < order(other);
  }

  static StrayContext cost_of(const ContextFacts& context, bool made_here) {
    return {context.id, made_here, context.measured_cost.value_or(estimated_context_bytes),
            context.measured_cost.has_value()};
  }

  bool may_be_probe(const ContextFacts& context) const {
    return context.activity <= Activity::allocations && intent_.in_grace(context.maker.time);
  }
  bool has_error(const ContextFacts& context) const { return with_errors_.contains(context.id); }
  void note_error(const Finding& finding) {
    if (finding.severity == Severity::error && finding.context) with_errors_.insert(finding.context->id);
  }

  const Facts& facts_;
  const Intent intent_;
  bool does_nothing_ = true;
  std::set<int> working_on_;      // Devices.
  std::map<int, bool> defaults_;  // The contexts that threads fell into, and whether the main thread did.
  std::set<int> with_errors_;     // Contexts.
  std::vector<Finding> findings_;
  std::map<std::tuple<std::string, Severity, bool, int, std::string, StackId>, std::size_t> alike_;
};

}  // namespace

std::vector<Finding> find_strays(const Facts& facts) { return Judge(facts).findings(); }

}  // namespace corral::report
