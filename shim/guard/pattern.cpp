#include "shim/guard/pattern.hpp"

#include <algorithm>

#include "arch/inspect_kernel.hpp"
#include "pool/policy.hpp"

namespace corral {

CUresult Pattern::start(CUstream idle) {
  idle_ = idle;
  CUmodule module = nullptr;
  void* pinned = nullptr;
  if (const CUresult result = driver_.module_load(&module, arch::inspect_ptx)) return result;
  if (const CUresult result = driver_.module_function(&kernel_, module, arch::inspect_name)) return result;
  if (const CUresult result = driver_.stream_create(&inspecting_, CU_STREAM_NON_BLOCKING)) return result;
  if (const CUresult result = driver_.host_alloc(&pinned, sizeof(Host), 0)) return result;
  host_ = new (pinned) Host{};
  host_->pattern.fill(arch::pattern_byte);
  return CUDA_SUCCESS;
}

// Copied, since a memset is a kernel, and would wait while the program's kernels fill the GPU.
CUresult Pattern::lay(Address front, Address front_end, Address back, Address back_end) const {
  const void* source = host_->pattern.data();
  if (const CUresult result = driver_.copy_to_device(front, source, front_end - front, idle_)) return result;
  if (const CUresult result = driver_.copy_to_device(back, source, back_end - back, idle_)) return result;
  return driver_.stream_synchronize(idle_);
}

void Pattern::begin_inspection(std::span<const GuardedBlock> blocks) {
  arch::InspectedSpans spans{};
  unsigned count = 0;
  const auto launch = [&] {
    void* argument = &spans;
    if (count > 0)
      driver_.launch_kernel(kernel_, std::exchange(count, 0), 16, 1, 512, 1, 1, 0, inspecting_, &argument, nullptr);
  };
  const auto add = [&](Address begin, Address end, const Signal* flag) {
    if (begin < end) spans[count++] = {begin, end, reinterpret_cast<Address>(flag)};
    if (count == spans.size()) launch();
  };
  for (std::size_t index = 0; index < blocks.size(); ++index) {
    const GuardedBlock& block = blocks[index];
    const Address end = block.address + block.size;
    host_->spoilt[index] = 0;
    add(block.low, block.address, &host_->spoilt[index]);
    add(end, block.high, &host_->spoilt[index]);
    if (!block.freed || block.protection != Protection::pages) continue;
    add(block.address, std::min(end - end % 8, block.low + pool::page), nullptr);
    add(std::max(block.address, block.high - margin), end, nullptr);
  }
  launch();
  driver_.stream_write(inspecting_, reinterpret_cast<Address>(&host_->finished), ++inspections_, 0);
}

std::optional<Address> Pattern::find_change(const GuardedBlock& block) const {
  const auto read = [&](Address begin, Address end) {
    std::vector<unsigned char> bytes(end - begin, arch::pattern_byte);
    if (!bytes.empty()) driver_.copy_to_host(bytes.data(), begin, bytes.size(), idle_);
    driver_.stream_synchronize(idle_);
    return bytes;
  };
  const auto differs = [](unsigned char byte) { return byte != arch::pattern_byte; };
  const std::vector after = read(block.address + block.size, block.high), before = read(block.low, block.address);
  if (const auto found = std::find_if(after.begin(), after.end(), differs); found != after.end())
    return block.address + block.size + (found - after.begin());
  if (const auto found = std::find_if(before.rbegin(), before.rend(), differs); found != before.rend())
    return block.address - 1 - (found - before.rbegin());
  return std::nullopt;
}

}  // namespace corral
