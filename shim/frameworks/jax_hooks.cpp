// How JAX's pool comes to tell of its arrays.
//
// JAX drives a GPU through a plugin, whose interface is PJRT: a table of C functions that each take a struct. corral
// hands out a copy of the table, with its own functions in the places that make and end buffers. A buffer's address
// may not be known until its computation has run, so its handle stands for it.
#include <map>

#include "base/locks.hpp"
#include "settings/values.hpp"
#include "shim/frameworks/jax.hpp"
#include "shim/frameworks/lookups.hpp"
#include "shim/frameworks/pjrt.hpp"
#include "shim/frameworks/telling.hpp"
#include "shim/system/loader.hpp"
#include "shim/system/log.hpp"

namespace corral::jax {
namespace {

using namespace pjrt;

const char* const name = adapter.name.data();

constinit const Api* plugin = nullptr;
constinit std::atomic<int> latest_device{0};
constinit std::atomic<bool> has_failed{false};
constinit std::atomic<Bytes> refused{0};  ///< Until the next block. One error is read several times.

Word call(Function function, Arguments& arguments) { return plugin->functions[function](&arguments); }

/// For the two functions that return nothing, and take an error.
Arguments apply(Function function, Word error) {
  Arguments arguments{.words = {error}};
  call(function, arguments);
  return arguments;
}

/// A function that takes one thing, and puts its answers after that. They are 0 if it fails.
Arguments ask(Function function, Word subject) {
  Arguments arguments{.words = {subject}};
  const Word error = subject != 0 ? call(function, arguments) : 0;
  if (error == 0) return arguments;
  apply(error_destroy, error);
  return {};
}

std::string_view text_in(const Arguments& answers) { return {answers.get<const char*>(1), answers.words[2]}; }

/// None for a buffer in the host's memory.
std::optional<int> device_of(Word buffer) {
  if (text_in(ask(memory_kind, ask(buffer_memory, buffer).words[1])) != "device") return std::nullopt;
  return ask(device_hardware_id, ask(buffer_device, buffer).words[1]).get<int>(1);
}

void tell_block(int device, Word handle, Bytes size, const Errand& errand = {}) {
  constexpr Bytes step = 256;
  if (size > 0) tell_allocated(name, device, std::bit_cast<const void*>(handle), round_up(size, step), errand);
  latest_device.store(device, std::memory_order_relaxed);
  refused.store(0, std::memory_order_relaxed);
}

void tell_made(Word buffer) {
  if (const auto device = device_of(buffer)) tell_block(*device, buffer, ask(buffer_size, buffer).words[1]);
}

void tell_freed(Word handle) { corral_pool_freed(name, std::bit_cast<const void*>(handle)); }

/// The size is only in the text: "Out of memory while trying to allocate 64.00GiB.", or "... 1024 bytes."
void tell_of_error(std::string_view message) {
  for (const std::string_view start : {"Out of memory while trying to allocate ", "Failed to allocate request for "}) {
    const std::size_t at = message.find(start);
    if (at == std::string_view::npos) continue;
    const std::string_view rest = message.substr(at + start.size());
    has_failed = true;
    guarded([&] {
      const Bytes size = settings::parse_size(rest.substr(0, rest.find_first_of(" B")));
      if (refused.exchange(size) != size) tell_allocated(name, latest_device, nullptr, size, {});
    });
  }
}

/// A call that finds no room may still give a buffer, which holds the error for whoever uses it. Asking costs a
/// microsecond, and the pool waits for seconds before it gives up. So only a slow call is doubted, until one has
/// failed.
bool holds_error(Word buffer, Time start) {
  if (!has_failed && precise_now() - start < std::chrono::milliseconds(1)) return false;
  const Word event = ask(buffer_ready_event, buffer).words[1];
  Arguments arguments{.words = {event}};
  const Word error = ask(event_is_ready, event).get<bool>(1) ? call(event_error, arguments) : 0;
  ask(event_destroy, event);
  if (error == 0) return false;
  latest_device = device_of(buffer).value_or(latest_device);
  tell_of_error(text_in(apply(error_message, error)));
  apply(error_destroy, error);
  return true;
}

/// What is the same in each run of a computation on one device.
struct Computation {
  struct Output {
    std::optional<int> device;
    Bytes size;
  };

  Computation(Word loaded, const Word* buffers) {
    const Word executable = ask(loaded_executable, loaded).words[1];
    const Arguments sizes = ask(executable_memory, executable);
    takes_inputs = sizes.words[4] > 0;
    temporaries = sizes.words[5];
    for (const Word buffer : std::span(buffers, ask(executable_outputs, executable).words[1]))
      outputs.push_back({device_of(buffer), ask(buffer_size, buffer).words[1]});
    ask(executable_destroy, executable);
  }

  /// The pool has the temporaries back as soon as the computation is on its stream.
  void tell_of_run(std::span<const Word> inputs, const Word* buffers) const {
    for (const Word input : takes_inputs ? inputs : inputs.first(0)) {
      if (ask(buffer_is_deleted, input).get<bool>(1)) tell_freed(input);
    }
    std::optional<int> device;
    for (std::size_t index = 0; const Output& output : outputs) {
      if (output.device) tell_block(*(device = output.device), buffers[index], output.size);
      ++index;
    }
    if (!device || temporaries == 0) return;
    const auto handle = std::bit_cast<Word>(&device);
    tell_block(*device, handle, temporaries, {report::computations_temporaries});
    tell_freed(handle);
  }

  std::vector<Output> outputs;
  Bytes temporaries = 0;
  bool takes_inputs = false;  ///< Over, to put outputs in their place.
};

class Computations {
 public:
  /// `place` tells its devices apart. The result lasts as long as `loaded`.
  const Computation& of(Word loaded, Word place, const Word* outputs) {
    std::unique_lock lock(lock_);
    if (const auto known = known_.find({loaded, place}); known != known_.end()) return known->second;
    lock.unlock();
    Computation found(loaded, outputs);
    lock.lock();
    return known_.emplace(std::pair(loaded, place), std::move(found)).first->second;
  }

  void forget(Word loaded) {
    const std::lock_guard lock(lock_);
    known_.erase(known_.lower_bound({loaded, 0}), known_.lower_bound({loaded + 1, 0}));
  }

 private:
  SpinLock<> lock_;
  std::map<std::pair<Word, Word>, Computation> known_;
};
constinit Computations* computations = nullptr;

Word on_execute(Arguments* arguments) {
  const Time start = precise_now();
  if (const Word error = call(execute, *arguments)) return error;
  guarded([&] {
    const auto *inputs = arguments->get<const Word*const*>(2), *outputs = arguments->get<const Word*const*>(5);
    const std::size_t devices = arguments->words[3], count = arguments->words[4], only_device = arguments->words[7];
    for (std::size_t index = 0; index < devices && outputs != nullptr; ++index) {
      const Computation& computation = computations->of(arguments->words[0], only_device + index, outputs[index]);
      if (!computation.outputs.empty() && !holds_error(outputs[index][0], start))
        computation.tell_of_run({count > 0 ? inputs[index] : nullptr, count}, outputs[index]);
    }
  });
  return 0;
}

/// For a function that makes one buffer, and puts it in that word.
template <Function function, std::size_t word>
Word on_making(Arguments* arguments) {
  const Time start = precise_now();
  const Word error = call(function, *arguments);
  if (error == 0 && !holds_error(arguments->words[word], start)) tell_made(arguments->words[word]);
  return error;
}

template <Function function>
Word on_ending(Arguments* arguments) {
  function == loaded_destroy ? computations->forget(arguments->words[0]) : tell_freed(arguments->words[0]);
  return call(function, *arguments);
}

// JAX reads an error's message as it raises that.
Word on_error(Arguments* arguments) {
  call(error_message, *arguments);
  tell_of_error(text_in(*arguments));
  return 0;
}

using GetApi = const Api* (*)();
constinit GetApi get_plugins_api = nullptr;

const Api* wrap(const Api* original) {
  if (original == nullptr || !original->is_known()) return original;
  auto* copy = static_cast<Api*>(std::memcpy(operator new(original->size), original, original->size));
  plugin = original;
  computations = new Computations;
  const auto put = [&](Function function, Word (*hook)(Arguments*)) {
    if (original->has(function)) copy->functions[function] = hook;
  };
  put(error_message, on_error);
  put(execute, on_execute);
  put(buffer_from_host, on_making<buffer_from_host, 12>);
  put(buffer_to_device, on_making<buffer_to_device, 2>);
  put(buffer_to_memory, on_making<buffer_to_memory, 2>);
  put(buffer_of_transfer, on_making<buffer_of_transfer, 2>);
  put(buffer_uninitialized, on_making<buffer_uninitialized, 7>);
  put(buffer_delete, on_ending<buffer_delete>);
  put(buffer_destroy, on_ending<buffer_destroy>);
  put(loaded_destroy, on_ending<loaded_destroy>);
  return copy;
}

const Api* get_api() {
  static const Api* const api = wrap(get_plugins_api());
  return api;
}

}  // namespace

// Other programs have plugins too, and JAX has them for other devices. Only its first for CUDA is wrapped.
void* meet_plugin(void* handle, const char* symbol) {
  const auto found = reinterpret_cast<GetApi>(plain_dlsym(handle, symbol));
  if (found == nullptr || !report::is_module(path_of_module(reinterpret_cast<void*>(found)), plugin_files))
    return nullptr;
  if (get_plugins_api == nullptr) get_plugins_api = found;
  return found == get_plugins_api ? reinterpret_cast<void*>(get_api) : nullptr;
}

}  // namespace corral::jax
