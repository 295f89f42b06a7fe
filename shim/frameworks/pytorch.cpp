#include "shim/frameworks/pytorch.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

#include "base/typed_text.hpp"
#include "host/memory.hpp"
#include "shim/stacks/modules.hpp"
#include "shim/stacks/python.hpp"

namespace corral::pytorch {
namespace {

using report::Role;

constexpr const char* compiled_code = "compiled code";
constexpr const char* cache_switch = "PYTORCH_NO_CUDA_MEMORY_CACHING";

// The graphs of torch.compile check where in PyTorch's cache each tensor lies, and fail without that cache. No variable
// turns them off once a mode has asked for them. The same kernels then run one by one, each under the guard.
constexpr const char* compile_without_graphs = R"(exec("""
import sys
wrapper = getattr(sys.modules.get("torch"), "_TorchCompileInductorWrapper", None)
def without_graphs(self, *arguments, **options):
    self.config["triton.cudagraphs"] = False
    return with_graphs(self, *arguments, **options)
if wrapper is not None:
    with_graphs, wrapper.__call__ = wrapper.__call__, without_graphs
""", {}))";

/// The variable is only a first guess. Releases read it in different ways, and a program can switch the cache itself.
std::atomic<bool>& caches() {
  static std::atomic<bool> is_on = std::getenv(cache_switch) == nullptr || is_set_to(cache_switch, "0");
  return is_on;
}

/// A list in brackets is cut up too, but none of its pieces has an option's name.
std::vector<std::string> pieces_of(std::string value) {
  std::erase(value, ' ');
  std::vector<std::string> pieces;
  for (const std::string_view piece : split(value, ',')) {
    if (!piece.empty()) pieces.emplace_back(piece);
  }
  return pieces;
}

/// A frame that tells what the tensors made under it are.
struct Sign {
  std::string_view function;
  std::string_view file;  ///< A part of its path.
  Role role;
  Pass pass = Pass::none;
  bool must_be_innermost = false;
  bool is_weight_sized = false;
};

constexpr std::string_view fsdp = "/torch/distributed/fsdp/", ddp = "/torch/nn/parallel/distributed.py";

// The innermost frame that has a sign decides. Lightning runs a whole training step as the optimizer's closure.
constexpr std::array<Sign, 25> signs{{
    {"_apply", "/torch/nn/modules/module.py", Role::parameter},
    {"__init__", "/torch/nn/modules/", Role::parameter},
    {"flatten_parameters", "/torch/nn/modules/", Role::parameter},
    {"_alloc_storage", "/torch/distributed/", Role::parameter},
    {"alloc_storage", fsdp, Role::parameter},
    {"init_all_gather_outputs", fsdp, Role::parameter},
    {"_init_sharded_param", fsdp, Role::parameter},
    {"init_flat_param_attributes", fsdp, Role::parameter},
    {"flatten_tensors", fsdp, Role::parameter},
    {"_get_shard", fsdp, Role::parameter},
    {"foreach_reduce", fsdp, Role::temporary, Pass::backward},
    {"_ddp_init_helper", ddp, Role::gradient, Pass::none, true},
    {"_pre_forward", ddp, Role::gradient, Pass::none, true},
    {"_init_group", "/optim/", Role::optimizer_state, Pass::optimizer},
    {"load_state_dict", "/torch/optim/", Role::optimizer_state},
    {"wrapper", "/torch/optim/optimizer.py", Role::temporary, Pass::optimizer},
    {"closure", "", Role::other},
    {"_wrap_closure", "", Role::other},
    {"forward", "/torch/nn/utils/parametriz", Role::temporary, Pass::forward, false, true},
    {"compute_weight", "/torch/nn/utils/", Role::temporary, Pass::forward, false, true},
    {"get_weight_norm", "/peft/", Role::temporary, Pass::forward, false, true},
    {"dequantize_4bit", "/bitsandbytes/", Role::temporary, Pass::forward, false, true},
    {"dequantize", "", Role::temporary, Pass::forward, false, true},
    {"forward", "", Role::temporary, Pass::forward},
    {compiled_code, "", Role::temporary, Pass::forward},
}};

bool is_in(const report::Frame& frame, std::string_view part) { return frame.file.find(part) != std::string::npos; }

/// Inductor names a file by a hash of 52 letters, in a directory named by two of them.
bool is_generated(const report::Frame& frame) {
  const std::string_view file = frame.file;
  const std::size_t name = file.rfind('/') + 1;
  return file.starts_with("<eval_with_key>") ||
         (name >= 3 && file.size() - name == 55 && file.substr(name - 3, 2) == file.substr(name + 1, 2));
}

bool is_compilers(const report::Frame& frame) {
  return is_generated(frame) || is_in(frame, "/torch/_inductor/") || is_in(frame, "/torch/_functorch/") ||
         is_in(frame, "/torch/_dynamo/") || is_in(frame, "/torch/fx/");
}

}  // namespace

// The function that was compiled has a frame of its own. One more stands for all that torch.compile runs under it.
void fold_compiled_code(std::vector<report::Frame>& frames) {
  const auto generated = std::find_if(frames.rbegin(), frames.rend(), is_generated);
  if (generated != frames.rend()) {
    frames.erase(frames.begin() + 1, generated.base());
    frames.front() = {compiled_code, report::compiled_file};
  }
  std::erase_if(frames, is_compilers);
  constexpr std::string_view resumed = "torch_dynamo_resume_in_";
  for (report::Frame& frame : frames) {
    if (frame.function.starts_with(resumed))
      frame.function = frame.function.substr(resumed.size(), frame.function.rfind("_at_") - resumed.size());
  }
}

// Every release reads the older variable, and ignores the newer while that is set. One that reads the newer names it.
Options Options::in_force() {
  constexpr const char *older = "PYTORCH_CUDA_ALLOC_CONF", *newer = "PYTORCH_ALLOC_CONF";
  const bool reads_newer =
      std::getenv(older) == nullptr && std::getenv(newer) != nullptr && module_has_text("libc10_cuda", newer);
  const char* value = std::getenv(reads_newer ? newer : older);
  return {reads_newer ? newer : older, value != nullptr ? value : ""};
}

bool Options::has(std::string_view name, std::string_view setting) const {
  const std::vector<std::string> pieces = pieces_of(value);
  return std::count(pieces.begin(), pieces.end(), fmt::format("{}:{}", name, setting)) > 0;
}

std::string Options::with(std::string_view name, std::string_view setting) const {
  std::vector<std::string> pieces = pieces_of(value);
  std::erase_if(pieces, [&](const std::string& piece) { return piece.substr(0, piece.find(':')) == name; });
  pieces.push_back(fmt::format("{}:{}", name, setting));
  const char* quote = value.find_first_of("[>") != std::string::npos ? "'" : "";
  return fmt::format("{0}={1}{2}{1}", variable, quote, fmt::join(pieces, ","));
}

// Its allocator may have its segments made by another library, as for a MemPool.
Claim recognise(const Allocating& call) {
  if (call.purpose == Purpose::host_memory && call.is_caller) return Claim::own_pool;
  const auto is_allocator = [](const report::Frame& place) { return report::is_module(place.module, "libc10_cuda"); };
  if (std::none_of(call.places.begin(), call.places.end(), is_allocator)) return Claim::none;
  return caches() ? Claim::own_pool : Claim::own_block;
}

bool note_is_on(bool is_on) {
  return caches().load(std::memory_order_relaxed) != is_on && caches().exchange(is_on) != is_on;
}

Intent read_stack(std::vector<report::Frame>& frames) {
  const auto has_file = [&](std::string_view part) {
    return std::find_if(frames.begin(), frames.end(), [&](const report::Frame& frame) { return is_in(frame, part); });
  };
  // Where the backward pass runs on the thread that asked for it, the frames of that call tell nothing.
  frames.erase(has_file("/torch/autograd/graph.py"), frames.end());
  const bool is_for_graphs = has_file("/torch/_inductor/cudagraph_trees.py") != frames.end();
  fold_compiled_code(frames);
  for (const report::Frame& frame : frames) {
    for (const Sign& sign : signs) {
      if (frame.function == sign.function && is_in(frame, sign.file) &&
          (!sign.must_be_innermost || &frame == frames.data()))
        return {sign.role, sign.pass, is_for_graphs, sign.is_weight_sized};
    }
  }
  return {Role::other, Pass::none, is_for_graphs};
}

report::CacheAdvice advise() {
  const Options options = Options::in_force();
  return {adapter.name, "torch.cuda.empty_cache()",
          options.has("expandable_segments", "True") ? "" : options.with("expandable_segments", "True")};
}

// emptyCache is not exported, and its place among the allocator's virtual functions moves between releases. So it is
// found there by its name in the symbol table. Newer ones take the id of a pool, which is two words, and 0 for all.
std::function<void()> find_release(const FunctionAt& function_at) {
  static constinit Original allocator("libc10_cuda.so", "_ZN3c104cuda20CUDACachingAllocator9allocatorE");
  const auto word_at = [](std::uintptr_t address) {
    std::uintptr_t word = 0;
    host::read_if_mapped(reinterpret_cast<const void*>(address), std::as_writable_bytes(std::span(&word, 1)));
    return word;
  };
  const std::uintptr_t object = word_at(reinterpret_cast<std::uintptr_t>(allocator.find(nullptr)));
  for (std::uintptr_t slot = word_at(object); const std::uintptr_t function = word_at(slot); slot += sizeof slot) {
    const std::string name = function_at(locate({&function, 1}).front());
    if (name.ends_with("::NativeCachingAllocator::emptyCache()") ||
        name.ends_with("::NativeCachingAllocator::emptyCache(std::pair<unsigned long long, unsigned long long>)"))
      return [=] { reinterpret_cast<void (*)(std::uintptr_t, std::uint64_t, std::uint64_t)>(function)(object, 0, 0); };
  }
  return {};
}

void turn_pool_off() { setenv(cache_switch, "1", 0); }

std::string meet_guard(Owner owner, bool is_guarded) {
  if (owner.is_cache)
    return hidden_from_guard(owner, true, fmt::format("Leave {} unset, and corral turns it off.", cache_switch));
  if (!is_guarded) {
    return fmt::format("PyTorch takes its tensors from cudaMallocAsync, so the guard covers none of them. Set {}.",
                       Options::in_force().with("backend", "native"));
  }
  python::run_soon(compile_without_graphs);
  return fmt::format("PyTorch's cache is off for this run ({}=1), so that the guard sees each tensor.", cache_switch);
}

}  // namespace corral::pytorch
