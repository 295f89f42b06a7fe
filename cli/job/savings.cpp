#include "cli/job/savings.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "report/text.hpp"

namespace corral::cli {
namespace {

using report::Role;
using Holder = report::Holdings::Holder;

/// The tensors at a job's peak, and what its other moments come to.
class Peak {
 public:
  explicit Peak(const DeviceLedger& one)
      : report(*one.report), device(*one.device), highs(*device.highs), sums_(report::sum_by_role(device.peak)) {
    for (const Bytes bytes : std::span(sums_).subspan(1)) tensors += bytes;
  }

  Bytes of(Role role) const { return sums_[static_cast<std::size_t>(role)]; }
  Bytes of(report::EntryKind kind) const {
    return sum([&](const Holder& holder) { return holder.kind == row_of(kind).key; });
  }

  /// What has that role, and was made under a function whose name holds `function`, in a path that holds `file`.
  Bytes of(Role role, std::string_view function, std::string_view file = "") const {
    return sum(
        [&](const Holder& holder) { return holder.role == row_of(role).key && is_under(holder, function, file); });
  }

  Bytes sum(auto is_wanted, std::uint64_t Holder::*figure = &Holder::bytes) const {
    Bytes bytes = 0;
    for (const Holder& holder : device.peak.holders) bytes += is_wanted(holder) ? holder.*figure : 0;
    return bytes;
  }

  bool is_under(const Holder& holder, std::string_view function, std::string_view file) const {
    const report::Stack* stack = find_stack(report, holder.stack);
    return stack != nullptr && has_frame(*stack, function, file);
  }

  bool ever_calls(std::string_view function, std::string_view file) const {
    return std::any_of(report.stacks.begin(), report.stacks.end(),
                       [&](const report::Stack& stack) { return has_frame(stack, function, file); });
  }

  Bytes most_ever(Role role) const {
    Bytes most = of(role);
    for (const report::History::Series& series : device.history.roles) {
      if (series.role != row_of(role).key) continue;
      for (const Bytes bytes : series.most) most = std::max(most, bytes);
    }
    return most;
  }

  /// How far the peak falls without `bytes`, when another moment has `floor` whatever is done.
  Bytes fall(Bytes bytes, Bytes floor) const { return std::min(bytes, less(tensors, floor)); }

  bool trains() const { return highs.backward_passes > 0; }

  const report::Report& report;
  const report::Device& device;
  const report::Highs& highs;
  Bytes tensors = 0;

 private:
  static bool has_frame(const report::Stack& stack, std::string_view function, std::string_view file) {
    return std::any_of(stack.python_frames.begin(), stack.python_frames.end(), [&](const report::Frame& frame) {
      return frame.function.find(function) != std::string::npos && frame.file.find(file) != std::string::npos;
    });
  }

  report::RoleSums sums_;
};

/// Those of a pass that ran out of memory, or is under way, have had no backward pass either.
bool has_unused_activations(const Peak& peak) {
  return peak.report.complete && peak.device.out_of_memory.empty() &&
         peak.highs.unused_activations > peak.of(Role::activation) / 2;
}

bool checkpoints(const Peak& peak) { return peak.ever_calls("", "/torch/utils/checkpoint.py"); }

// Of n tensors in a chain, checkpointing keeps about twice the square root.
Saving checkpointing(const Peak& peak) {
  const auto is_of_layers = [](const Holder& holder) {
    return holder.role == row_of(Role::activation).key && holder.count >= 3;
  };
  const double kept = std::min(2 / std::sqrt(static_cast<double>(peak.sum(is_of_layers, &Holder::count))), 1.0);
  const auto dropped = static_cast<Bytes>(static_cast<double>(peak.sum(is_of_layers)) * (1 - kept));
  const bool applies = peak.highs.backward_passes + peak.device.out_of_memory.size() > 0 && !checkpoints(peak) &&
                       !has_unused_activations(peak);
  return {"checkpointing", applies ? peak.fall(dropped, peak.highs.without_batch) : 0,
          fmt::format("{} activations again in the backward pass: {}. Each step then runs the forward pass twice.",
                      peak.trains() ? "Compute" : "If this is training, compute",
                      peak.ever_calls("forward", "/transformers/")
                          ? "call model.gradient_checkpointing_enable()"
                          : "call each block of layers through torch.utils.checkpoint.checkpoint")};
}

Saving accumulation(const Peak& peak) {
  const Bytes gradients_to_keep = peak.most_ever(Role::gradient) - peak.of(Role::gradient);
  const Bytes then = peak.highs.beside_batch + peak.highs.batch / 2 + gradients_to_keep;
  const bool applies = peak.trains() && !has_unused_activations(peak);
  return {"accumulation", applies ? less(peak.tensors, std::max(then, peak.highs.without_batch)) : 0,
          "Halve the batch, and add up the gradients of twice as many batches for each step of the optimizer."};
}

Saving chunked_loss(const Peak& peak) {
  Bytes logits = 0;
  for (const Role role : {Role::activation, Role::temporary})
    logits += peak.of(role, "cross_entropy", "/torch/nn/functional.py");
  const bool applies = peak.trains() && !peak.ever_calls("recompute_fn", "");
  return {"chunked-loss", applies ? peak.fall(logits / 8 * 7, peak.highs.without_batch) : 0,
          "The loss holds several copies of the logits. Run the last layer and the loss on an eighth of the rows at a "
          "time, each through torch.utils.checkpoint.checkpoint; or use a fused linear cross-entropy."};
}

// Without a graph, a pass still has a few of its largest tensors at a time.
Saving no_grad(const Peak& peak) {
  Bytes largest = 0;
  for (const Holder& holder : peak.device.peak.holders) {
    if (holder.role == row_of(Role::activation).key && holder.stack != 0)
      largest = std::max(largest, holder.bytes / std::max<std::uint64_t>(holder.count, 1));
  }
  const Bytes floor = std::max(peak.highs.backward, peak.highs.optimizer);
  const bool applies = has_unused_activations(peak) && (!peak.trains() || !checkpoints(peak));
  return {"no-grad", applies ? peak.fall(less(peak.highs.unused_activations, largest), floor) : 0,
          "No backward pass used the activations of the peak. Run that forward pass under torch.no_grad()."};
}

Saving fused_optimizer(const Peak& peak) {
  Bytes temporaries = 0;
  for (const char* function : {"_multi_tensor_adam", "_multi_tensor_sgd"})
    temporaries += peak.of(Role::temporary, function, "/torch/optim/");
  // Adamax has no fused form.
  temporaries = less(temporaries, peak.of(Role::temporary, "_multi_tensor_adamax"));
  return {"fused-optimizer", peak.fall(temporaries, std::max(peak.highs.forward, peak.highs.backward)),
          "The optimizer's step makes a temporary for every parameter at once. Make the optimizer with fused=True."};
}

Bytes in_buckets(const Peak& peak) {
  return peak.of(Role::gradient, "_ddp_init_helper") + peak.of(Role::gradient, "_pre_forward", "/torch/nn/parallel/");
}

// A job with several backward passes for each step keeps its gradients on purpose.
Saving early_zero_grad(const Peak& peak) {
  const Bytes stale = less(std::min(peak.highs.gradients_in_forward, peak.of(Role::gradient)), in_buckets(peak));
  const Bytes floor = std::max(peak.highs.without_batch, peak.highs.backward < peak.tensors ? peak.highs.backward : 0);
  const bool applies = peak.highs.optimizer_steps + 1 >= peak.highs.backward_passes && peak.highs.optimizer_steps > 1;
  return {"zero-grad", applies ? peak.fall(stale, floor) : 0,
          "One step's gradients are still held in the next forward pass. Call optimizer.zero_grad(set_to_none=True) "
          "right after optimizer.step()."};
}

Saving bucket_views(const Peak& peak) {
  const Bytes buckets = in_buckets(peak);
  const Bytes own = less(peak.of(Role::gradient), buckets);
  const Bytes floor = less(peak.highs.beside_batch + peak.highs.batch, less(peak.highs.gradients_in_forward, buckets));
  return {"bucket-views", peak.fall(std::min(buckets, own), floor),
          "DistributedDataParallel keeps a second copy of the gradients. Make it with gradient_as_bucket_view=True."};
}

Bytes loaded_bytes(const Peak& peak) { return peak.of(Role::other, "load", "/torch/serialization.py"); }

Saving loaded_checkpoint(const Peak& peak) {
  const Bytes loaded = loaded_bytes(peak);
  return {"loaded-checkpoint", peak.of(Role::parameter) > 0 ? std::min(loaded, 4 * peak.of(Role::parameter)) : 0,
          "What torch.load returned is still on the GPU. If it is a checkpoint, load it with map_location=\"cpu\"."};
}

Saving shared_graph_pool(const Peak& peak) {
  return {"graph-pool", less(peak.of(report::EntryKind::graph_pool), peak.highs.one_graph),
          std::string(report::advice_on_graph_pools)};
}

// A job needs one for its forward pass, and one for the thread of its backward pass.
Saving fewer_streams(const Peak& peak) {
  const auto is_blas = [&](const Holder& holder) { return peak.is_under(holder, report::blas_workspace, ""); };
  const std::uint64_t count = peak.sum(is_blas, &Holder::count), needed = peak.trains() ? 4 : 2;
  return {"streams", count > needed ? peak.sum(is_blas) / count * (count - needed / 2) : 0,
          std::string(report::advice_on_workspaces)};
}

// A plan holds what cuFFT allocates for it. CuPy keeps a work area with each too.
Saving fewer_plans(const Peak& peak) {
  const Bytes areas = peak.of(Role::workspace, report::fft_plan);
  const auto is_area = [&](const Holder& holder) { return peak.is_under(holder, report::fft_plan, ""); };
  const auto is_cuffts = [](const Holder& holder) {
    return holder.library == "cuFFT" && holder.stack != 0 && holder.kind == row_of(report::EntryKind::malloc).key;
  };
  const std::uint64_t count = areas > 0 ? peak.sum(is_area, &Holder::count) : peak.sum(is_cuffts, &Holder::count);
  const bool applies = count > 2 && (areas > 0 || peak.tensors > 0);
  return {"fft-plans", applies ? (areas + peak.sum(is_cuffts)) / count * (count - 1) : 0,
          fmt::format("An FFT plan is kept for each shape. Pad to one shape, or keep none: {}.",
                      areas > 0 ? "cupy.fft.config.get_plan_cache().set_size(0)"
                                : "torch.backends.cuda.cufft_plan_cache.max_size = 0")};
}

/// A possible one counts too, if no pass explains it.
bool has_leak(const DeviceLedger& one) {
  const auto is_kept = [&](report::StackId stack) {
    return std::any_of(one.device->peak.holders.begin(), one.device->peak.holders.end(), [&](const Holder& holder) {
      return holder.stack == stack && holder.role == row_of(Role::other).key && holder.count >= 100;
    });
  };
  if (!one.device->out_of_memory.empty() && one.device->out_of_memory.back().cause == "leak") return true;
  return std::any_of(one.report->findings.begin(), one.report->findings.end(), [&](const report::Finding& finding) {
    return finding.device == one.device->ordinal && finding.bytes > one.device->peak.total_bytes / 10 &&
           (finding.kind == report::kind::steady_growth || finding.kind == report::kind::garbage) &&
           (finding.severity > report::Severity::note || is_kept(stack_id_of(*one.report, finding)));
  });
}

}  // namespace

std::vector<Saving> savings_of(const DeviceLedger& one) {
  std::vector<Saving> savings;
  if (!one.device->highs) return savings;
  const Peak peak(one);
  for (const auto rule : {no_grad, loaded_checkpoint, shared_graph_pool, fewer_streams, fewer_plans, fused_optimizer,
                          early_zero_grad, bucket_views})
    savings.push_back(rule(peak));
  // A leak has advice of its own, and these would only put off its end.
  for (const auto rule : {checkpointing, accumulation, chunked_loss}) {
    if (!has_leak(one)) savings.push_back(rule(peak));
  }
  std::erase_if(savings, [&](const Saving& saving) { return saving.bytes <= one.device->peak.total_bytes / 20; });
  std::stable_sort(savings.begin(), savings.end(),
                   [](const Saving& first, const Saving& second) { return first.bytes > second.bytes; });
  return savings;
}

std::optional<double> batches_that_fit(const DeviceLedger& one, bool inputs_grow) {
  constexpr double usable = 0.95;  // PyTorch's cache cannot fill its last holes.
  if (!one.device->highs || !one.device->out_of_memory.empty() || one.device->spill || has_leak(one))
    return std::nullopt;
  const Peak peak(one);
  if (peak.of(Role::parameter) == 0 || peak.highs.batch <= peak.tensors / 100) return std::nullopt;
  const auto is_large_leak = [&](const report::Finding& finding) {
    return finding.trend && finding.device == peak.device.ordinal && finding.bytes > peak.highs.batch / 4;
  };
  if (std::any_of(one.report->findings.begin(), one.report->findings.end(), is_large_leak)) return std::nullopt;
  // Those would grow too, and by how much is not known.
  if (peak.of(report::EntryKind::graph_pool) > peak.tensors / 20) return std::nullopt;
  const Bytes own = less(peak.device.peak.total_bytes, peak.tensors + peak.of(report::EntryKind::framework_cache));
  const Bytes room = less(peak.device.total_bytes, own + one.ledger.other_processes.value_or(0));
  const Bytes outside = less(peak.of(Role::other), peak.of(Role::other, "forward") + loaded_bytes(peak));
  const Bytes inputs = inputs_grow ? std::min(outside, peak.highs.beside_batch) : 0;
  const double left = static_cast<double>(room) * usable - static_cast<double>(peak.highs.beside_batch - inputs);
  return std::max(left / static_cast<double>(peak.highs.batch + inputs), 1.0);
}

std::vector<std::string> saving_sentences(const DeviceLedger& one, std::size_t most) {
  std::vector<std::string> sentences;
  for (const Saving& saving : savings_of(one)) {
    if (sentences.size() < most)
      sentences.push_back(fmt::format("About {}: {}", report::format_bytes(saving.bytes), saving.advice));
  }
  return sentences;
}

std::string batch_sentence(const DeviceLedger& one) {
  const std::optional<double> times = batches_that_fit(one);
  if (!times) return "";
  const double most = batches_that_fit(one, false).value_or(*times);
  const auto shown = [](double number) { return fmt::format("{:.{}f}", number, number < 10 ? 1 : 0); };
  const std::string fit =
      most < 1.1 ? "No larger one would fit on this GPU."
      : most < *times * 1.15
          ? fmt::format("One about {} times as large would fit on this GPU.", shown(*times))
          : fmt::format("One {} times as large would fit on this GPU; or {}, if `other` does not grow with it.",
                        shown(*times), shown(most));
  return fmt::format("{} grows with the batch. {}", report::format_bytes(one.device->highs->batch), fit);
}

}  // namespace corral::cli
