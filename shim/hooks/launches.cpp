// A launch under the guard: what it runs, and which blocks it is given.
#include "shim/hooks/launches.hpp"

#include "shim/guard/guarded_heap.hpp"

namespace corral::hooks {
namespace {

/// A stream may be another context's.
Context* context_of(CallBase& call, CUstream stream) {
  const Contexts& contexts = call.process.contexts;
  if (CUcontext handle = nullptr;
      contexts.live().size() > 1 && contexts.driver.stream_context(stream, &handle) == CUDA_SUCCESS) {
    if (Context* context = contexts.find(handle)) return context;
  }
  const Use* use = call.thread.binder.current_use();
  return use != nullptr ? &use->context : nullptr;
}

/// The first question about a kernel makes the driver load its code.
const std::string* read_kernel(CallBase& call, const LaunchRequest& request, std::vector<ArgumentWord>& words) {
  Kernels& kernels = call.process.guard->kernels;
  const std::string* name = nullptr;
  const auto read = [&] { name = kernels.read(request.function, request.parameters, request.extra, words); };
  if (kernels.knows(request.function)) {
    read();
  } else {
    CallBase asking{call.process, call.thread, call.variant, CUDA_SUCCESS};
    metered(asking, report::EntryKind::code, false, [&] { return read(), CUDA_SUCCESS; });
  }
  return name;
}

/// Acts on what can be seen to be wrong before the kernel runs.
void examine(Guard& guard, const Context& context, LoggedLaunch& launch) {
  for (const PassedBlock& passed : launch.blocks) {
    const BlockFacts& block = passed.block;
    if (block.freed && block.mapped && guard.is_meant(launch.site, passed.word) &&
        guard.may_wait_at(launch.site.tag.stack))
      GuardedHeap::memory_of(guard.contexts.with_id(block.context)).unmap_soon(block.address);
    if (!block.freed && block.device != context.device.ordinal && passed.word.is_plain && !launch.is_stale &&
        guard.settings.stray != settings::StrayMode::off && !guard.contexts.with_id(block.context).has_peer(context)) {
      launch.is_stale = true;
      guard.note_stale(context.device.ordinal, launch, passed);
    }
  }
  guard.tell();
}

}  // namespace

CUresult log_launch(CallBase& call, const LaunchRequest& request, const std::function<CUresult()>& driver_call) {
  Guard& guard = *call.process.guard;
  CUstream stream =
      request.stream != nullptr || call.variant.per_thread ? call.explicit_stream(request.stream) : CU_STREAM_LEGACY;
  const bool is_known = (request.function != nullptr || request.is_graph) && !call.process.contexts.exiting;
  Context* context = is_known ? context_of(call, stream) : nullptr;
  if (context == nullptr) return driver_call();

  LoggedLaunch launch{.call = request.is_graph ? "cudaGraphLaunch" : "cudaLaunchKernel",
                      .time = precise_now(),
                      .stream = {stream, stream == CU_STREAM_PER_THREAD ? call.thread.tid : 0}};
  const bool is_captured = call.is_capturing(stream);
  guarded([&] {
    std::vector<ArgumentWord> words;
    words.reserve(32);
    launch.site.tag = call.thread.tag(Purpose::other);
    if (!request.is_graph) launch.site.kernel = read_kernel(call, request, words);
    guard.blocks.note_launch(launch.site, words, launch.blocks);
    if (!is_captured) examine(guard, *context, launch);
  });
  return is_captured ? driver_call() : GuardedHeap::memory_of(*context).launches.run(std::move(launch), driver_call);
}

}  // namespace corral::hooks
