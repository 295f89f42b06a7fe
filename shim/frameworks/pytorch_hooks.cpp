// The functions of PyTorch's that corral stands in front of. Each goes on to PyTorch's own.
//
// They are known by their mangled names, which hold their parameters' types. So a release that has changed one does
// not reach ours, and what that one would have told is missing. Nothing here is declared through PyTorch's headers.
#include <pthread.h>

#include <deque>
#include <typeinfo>

#include "base/address_table.hpp"
#include "base/locks.hpp"
#include "host/memory.hpp"
#include "shim/frameworks/pytorch.hpp"
#include "shim/frameworks/telling.hpp"
#include "shim/stacks/python.hpp"
#include "shim/system/loader.hpp"
#include "shim/system/log.hpp"

namespace corral::pytorch {

using report::Role;

struct Device {
  static constexpr std::int8_t cuda = 1;

  std::int8_t type;
  std::int8_t index;
};

/// Objects with a destructor are passed and returned by their address, so these can be smaller than PyTorch's.
struct Opaque {
  Opaque(const Opaque&) = delete;
  Opaque& operator=(const Opaque&) = delete;
  ~Opaque() {}

  const void* first;  ///< A tensor's implementation, an edge's node, or a vector's items.
};

struct OptionalByte {
  std::int8_t value;
  bool has_value;
};

namespace {

const char* const name = adapter.name.data();

/// Null until Python has put a tensor on a GPU, and in a forked child. The hooks then only pass their calls on.
constinit std::atomic<class Nodes*> the_nodes{nullptr};

bool has_roles() { return the_nodes.load(std::memory_order_relaxed) != nullptr; }

constinit thread_local Errand errand;

/// The calling thread's latest block, until an operation has claimed it as its result.
struct Result {
  const void* block = nullptr;
  report::StackId stack = 0;
};
constinit thread_local Result latest;

class OnErrand {
 public:
  explicit OnErrand(const Errand& inner) : outer_(std::exchange(errand, inner)) {}
  ~OnErrand() { errand = outer_; }
  OnErrand(const OnErrand&) = delete;
  OnErrand& operator=(const OnErrand&) = delete;

 private:
  const Errand outer_;
};

class InBackward {
 public:
  InBackward() {
    if (is_told_) tell_backward(true);
  }
  ~InBackward() {
    if (is_told_) tell_backward(false);
  }
  InBackward(const InBackward&) = delete;
  InBackward& operator=(const InBackward&) = delete;

 private:
  const bool is_told_ = has_roles();
};

/// A tensor points to its storage, and that to its block. Which of their words do so has changed between releases, so
/// it is found out: by reading, in a way that cannot fault, until that leads to a block.
class Layout {
 public:
  /// Null for a tensor without storage, and while the layout is not known.
  const void* block_of(const Opaque& tensor) {
    const auto* words = static_cast<const void* const*>(tensor.first);
    if (words == nullptr) return nullptr;
    if (places_.load(std::memory_order_relaxed).storage == 0) search(words);
    const Places places = places_.load(std::memory_order_relaxed);
    const auto* storage = places.storage != 0 ? static_cast<const void* const*>(words[places.storage]) : nullptr;
    return storage != nullptr ? storage[places.block] : nullptr;
  }

  /// Tensors on the CPU lead to no block, and a program may have any number. So each block allows a few tries, and once
  /// many have been in vain, as in a release that has no such layout, only one block in a thousand does.
  void note_block() {
    constexpr int tries = 8;
    if (places_.load(std::memory_order_relaxed).storage != 0 || tries_left_.load(std::memory_order_relaxed) == tries)
      return;
    if (const std::uint64_t block = ++blocks_; block < 20'000 || block % 1000 == 0) tries_left_ = tries;
  }

 private:
  struct alignas(2) Places {
    std::uint8_t storage = 0, block = 0;
  };

  [[gnu::noinline]] void search(const void* const* words) {
    constexpr std::uint8_t reach = 4;
    if (tries_left_.load(std::memory_order_relaxed) <= 0) return;
    --tries_left_;
    for (std::uint8_t storage = 1; storage < reach; ++storage) {
      std::array<const void*, reach> inner{};
      if (!host::read_if_mapped(words[storage], std::as_writable_bytes(std::span(inner)))) continue;
      for (std::uint8_t block = 1; block < reach; ++block) {
        if (ask_role(name, inner[block]) != Role::none) return places_.store({storage, block});
      }
    }
  }

  std::atomic<Places> places_{};
  std::atomic<std::uint64_t> blocks_{0};
  std::atomic<int> tries_left_{0};
};
constinit Layout layout;

void tell_of(const Opaque& tensor, News news) {
  if (const void* block = layout.block_of(tensor)) tell_news(name, block, news);
}

/// The forward line and the result of each node of autograd's graphs, until its backward pass. That may never come, so
/// an entry is also given up for a new one, the oldest first.
class Nodes {
 public:
  void add(const void* node, Result result) {
    const std::lock_guard lock(lock_);
    table_.make_room();
    Entry* entry = table_.extract(reinterpret_cast<Address>(node));
    if (entry == nullptr && spare_ != nullptr) entry = std::exchange(spare_, spare_->next);
    if (entry == nullptr && entries_.size() < most) entry = &entries_.emplace_back();
    if (entry == nullptr) entry = table_.extract(entries_[oldest_++ % most].address);
    *entry = {reinterpret_cast<Address>(node), nullptr, result};
    table_.insert(*entry);
  }

  Result take(const void* node) {
    const std::lock_guard lock(lock_);
    Entry* entry = table_.extract(reinterpret_cast<Address>(node));
    if (entry == nullptr) return {};
    entry->next = std::exchange(spare_, entry);
    return entry->result;
  }

 private:
  static constexpr std::size_t most = 1 << 18;

  struct Entry {
    Address address = 0;
    Entry* next = nullptr;
    Result result;
  };

  SpinLock<> lock_;
  AddressTable<Entry> table_;
  std::deque<Entry> entries_;
  Entry* spare_ = nullptr;
  std::size_t oldest_ = 0;
};

void begin_roles() {
  auto made = std::make_unique<Nodes>();
  if (Nodes* none = nullptr; !the_nodes.compare_exchange_strong(none, made.get())) return;
  [[maybe_unused]] const Nodes* kept = made.release();
  pthread_atfork(nullptr, nullptr, [] { the_nodes = nullptr; });
}

void with_nodes(auto action) {
  if (has_roles() && !Busy::now()) guarded([&] { action(*the_nodes.load(std::memory_order_acquire)); });
}

const char* type_of(const void* node) {
  struct Polymorphic {
    virtual ~Polymorphic() = default;
  };
  return typeid(*static_cast<const Polymorphic*>(node)).name();
}

Errand making_workspace() { return {report::blas_workspace, errand.origin, {Role::workspace}}; }

}  // namespace

// Begins the definition of a hook, in which `original` is PyTorch's own function.
#define CORRAL_BEFORE(library, symbol, Returned, hook, parameters)     \
  [[gnu::visibility("default")]] Returned hook parameters asm(symbol); \
  Returned hook parameters {                                           \
    static constinit Original known(library ".so", symbol);            \
    const auto original = reinterpret_cast<decltype(&(hook))>(known.find(__builtin_return_address(0)));
#define CORRAL_END }

// clang-format off

// libc10_cuda tells libc10 of each block and each failure, for the profiler's sake.
CORRAL_BEFORE("libc10", "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE", void, on_block,
              (void* block, std::int64_t change, std::size_t allocated, std::size_t reserved, Device device))
  if (device.type == Device::cuda && change > 0) {
    latest = {block, tell_allocated(name, device.index, block, change, errand)};
    layout.note_block();
    if (!has_roles() && latest.stack != 0 && python::present()) guarded(begin_roles);
  }
  if (device.type == Device::cuda && change < 0) corral_pool_freed(name, block);
  if (original != nullptr) original(block, change, allocated, reserved, device);
CORRAL_END

CORRAL_BEFORE("libc10", "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE", void, on_refusal,
              (std::int64_t size, std::size_t allocated, std::size_t reserved, Device device))
  if (device.type == Device::cuda) tell_allocated(name, device.index, nullptr, size, errand);
  if (original != nullptr) original(size, allocated, reserved, device);
CORRAL_END

// Every Parameter is made by this call, a frozen one too.
CORRAL_BEFORE("libc10", "_ZN3c1010TensorImpl17set_requires_gradEb", void, on_requires_grad,
              (void* implementation, bool is_required))
  if (has_roles() && python::is_running("__new__", "/torch/nn/parameter.py"))
    tell_of(reinterpret_cast<const Opaque&>(implementation), News::parameter);
  original(implementation, is_required);
CORRAL_END

// An optimizer that loads its state takes over the tensors that are on the right device already.
CORRAL_BEFORE("libtorch_cpu",
              "_ZN2at4_ops9to_device4callERKNS_6TensorEN3c106DeviceENS5_10ScalarTypeEbbSt8optionalINS5_12MemoryFormatEE",
              Opaque, on_moving,
              (const Opaque& tensor, Device device, std::int8_t type, bool is_async, bool copies, OptionalByte format))
  if (has_roles() && python::is_running("_process_value_according_to_param_policy", "/torch/optim/optimizer.py"))
    tell_of(tensor, News::optimizer_state);
  return original(tensor, device, type, is_async, copies, format);
CORRAL_END

// An operation has made `result`, and `edge` leads to the node for its backward pass.
CORRAL_BEFORE("libtorch_cpu", "_ZN5torch8autograd4impl17set_gradient_edgeERKN2at6TensorENS0_4EdgeE", void, on_computed,
              (const Opaque& result, const Opaque& edge))
  with_nodes([&](Nodes& nodes) {
    const void* block = layout.block_of(result);
    if (block == nullptr) return;
    // A view, or an operation in place, has made no block.
    const Result made = std::exchange(latest, {});
    const Result forward = block == made.block ? made : Result{nullptr, stack_inside(name)};
    if (forward.stack != 0) tell_news(name, block, News::computed, forward.stack);
    nodes.add(edge.first, forward);
  });
  original(result, edge);
CORRAL_END

CORRAL_BEFORE("libtorch_cpu", "_ZN5torch8autograd13SavedVariableC1ERKN2at6TensorEbb", void, on_saving,
              (void* saved, const Opaque& tensor, bool is_result, bool is_in_place))
  if (has_roles()) tell_of(tensor, is_result ? News::saved_result : News::saved);
  original(saved, tensor, is_result, is_in_place);
CORRAL_END

CORRAL_BEFORE("libtorch_cpu",
              "_ZN5torch8autograd6Engine7executeERKSt6vectorINS0_4EdgeESaIS3_EERKS2_IN2at6TensorESaIS9_EEbbbS7_",
              Opaque, on_backward,
              (void* engine, void* roots, void* inputs, bool keeps, bool creates, bool accumulates, void* outputs))
  const InBackward in_backward;
  return original(engine, roots, inputs, keeps, creates, accumulates, outputs);
CORRAL_END

CORRAL_BEFORE("libtorch_cpu",
              "_ZN5torch8autograd6Engine17evaluate_functionERSt10shared_ptrINS0_9GraphTaskEEPNS0_4NodeERNS0_11InputBuffer"
              "ERKS2_INS0_10ReadyQueueEE",
              void, on_node, (void* engine, void* task, void* node, void* inputs, void* queue))
  Result forward;
  with_nodes([&](Nodes& nodes) { forward = nodes.take(node); });
  const OnErrand on_errand({type_of(node), forward.stack, {Role::temporary, Pass::backward}});
  original(engine, task, node, inputs, queue);
  if (forward.block != nullptr) tell_news(name, forward.block, News::spent, forward.stack);
CORRAL_END

// A new gradient is either added to the parameter's and freed, or becomes the parameter's.
CORRAL_BEFORE("libtorch_cpu", "_ZN5torch8autograd14AccumulateGrad5applyEOSt6vectorIN2at6TensorESaIS4_EE", Opaque,
              on_gradient, (void* node, const Opaque& gradients))
  struct Afterwards {
    ~Afterwards() {
      if (block != nullptr) tell_news(name, block, News::gradient);
    }
    const void* block;
  };
  const auto* gradient = static_cast<const Opaque*>(gradients.first);
  const Afterwards afterwards{has_roles() && gradient != nullptr ? layout.block_of(*gradient) : nullptr};
  const OnErrand on_errand({errand.name, errand.origin, {Role::gradient, Pass::backward}});
  return original(node, gradients);
CORRAL_END

CORRAL_BEFORE("libtorch_cpu", "_ZN2at8autocast11cached_castEN3c1010ScalarTypeERKNS_6TensorENS1_10DeviceTypeE", Opaque,
              on_cast, (std::int8_t type, const Opaque& tensor, std::int8_t device_type))
  const bool is_weight = has_roles() && ask_role(name, layout.block_of(tensor)) == Role::parameter;
  const OnErrand on_errand(
      is_weight ? Errand{report::cast_weight, errand.origin, {.pass = errand.intent.pass, .is_weight_sized = true}} : errand);
  return original(type, tensor, device_type);
CORRAL_END

// These make a workspace at the first call for each stream and thread. The first gained its parameter after 2.10.
CORRAL_BEFORE("libtorch_cuda", "_ZN2at4cuda24getCurrentCUDABlasHandleEb", void*, on_blas, (bool sets_up))
  const OnErrand on_errand(making_workspace());
  return original(sets_up);
CORRAL_END

CORRAL_BEFORE("libtorch_cuda", "_ZN2at4cuda24getCurrentCUDABlasHandleEv", void*, on_older_blas, ())
  const OnErrand on_errand(making_workspace());
  return original();
CORRAL_END

CORRAL_BEFORE("libtorch_cuda", "_ZN2at4cuda22getCUDABlasLtWorkspaceEv", void*, on_blas_lt, ())
  const OnErrand on_errand(making_workspace());
  return original();
CORRAL_END

// clang-format on

}  // namespace corral::pytorch
