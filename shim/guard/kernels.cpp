#include "shim/guard/kernels.hpp"

#include <cstring>

namespace corral {
namespace {

/// The one buffer that a launch may give in place of a pointer to each argument.
std::span<const char> packed_arguments(void** extra) {
  const char* start = nullptr;
  std::size_t size = 0;
  for (; extra != nullptr && *extra != CU_LAUNCH_PARAM_END; extra += 2) {
    if (*extra == CU_LAUNCH_PARAM_BUFFER_POINTER) start = static_cast<const char*>(extra[1]);
    if (*extra == CU_LAUNCH_PARAM_BUFFER_SIZE && extra[1] != nullptr) size = *static_cast<std::size_t*>(extra[1]);
  }
  return {start, start != nullptr ? size : 0};
}

}  // namespace

// The runtime launches a CUkernel as if it were a CUfunction. The name is asked for each time, in case code has come
// and gone where no hook saw it.
std::shared_ptr<const Kernels::Kernel> Kernels::describe(CUfunction function) {
  auto* const handle = reinterpret_cast<CUkernel>(function);
  const char* name = nullptr;
  const bool is_kernel = driver_.kernel_name(&name, handle) == CUDA_SUCCESS;
  if (!is_kernel && driver_.function_name(&name, function) != CUDA_SUCCESS) name = "?";
  std::unique_lock lock(mutex_);
  if (const auto known = known_.find(function); known != known_.end() && *known->second->name == name)
    return known->second;
  Kernel kernel{&*names_.emplace(name).first};
  lock.unlock();

  for (Parameter next; (is_kernel ? driver_.kernel_parameter(handle, kernel.parameters.size(), &next.offset, &next.size)
                                  : driver_.function_parameter(function, kernel.parameters.size(), &next.offset,
                                                               &next.size)) == CUDA_SUCCESS;)
    kernel.parameters.push_back(next);
  lock.lock();
  return known_[function] = std::make_shared<Kernel>(std::move(kernel));
}

const std::string* Kernels::read(CUfunction function, void** parameters, void** extra,
                                 std::vector<ArgumentWord>& words) {
  constexpr std::size_t largest_plain = 64;
  const std::shared_ptr<const Kernel> kernel = describe(function);
  const std::span<const char> packed = packed_arguments(extra);
  for (int index = 0; const auto& [offset, size] : kernel->parameters) {
    const char* bytes = parameters != nullptr            ? static_cast<const char*>(parameters[index])
                        : offset + size <= packed.size() ? packed.data() + offset
                                                         : nullptr;
    ArgumentWord word{0, ++index, size <= largest_plain};
    for (std::size_t at = 0; bytes != nullptr && at + sizeof word.value <= size; at += sizeof word.value) {
      std::memcpy(&word.value, bytes + at, sizeof word.value);
      if (word.value >> 32 != 0 && word.value >> 57 == 0) words.push_back(word);
    }
  }
  return kernel->name;
}

bool Kernels::knows(CUfunction function) {
  const std::lock_guard lock(mutex_);
  return known_.contains(function);
}

void Kernels::forget() {
  const std::lock_guard lock(mutex_);
  known_.clear();
}

}  // namespace corral
