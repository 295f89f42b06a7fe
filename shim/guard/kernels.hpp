// What the driver says of each kernel. It must be asked before a launch: after a fault it answers nothing.
#pragma once

#include <memory>
#include <set>
#include <unordered_map>

#include "shim/driver/driver.hpp"
#include "shim/guard/block_index.hpp"

namespace corral {

class Kernels {
 public:
  explicit Kernels(const Driver& driver) : driver_(driver) {}

  /// Returns the kernel's mangled name, which is never freed, and adds what may be pointers in its arguments to
  /// `words`. The arguments are given as to cuLaunchKernel.
  const std::string* read(CUfunction function, void** parameters, void** extra, std::vector<ArgumentWord>& words);

  bool knows(CUfunction function);

  /// Code has been loaded or unloaded, so a handle may now stand for another kernel.
  void forget();

 private:
  struct Parameter {
    std::size_t offset = 0, size = 0;
  };
  struct Kernel {
    const std::string* name = nullptr;
    std::vector<Parameter> parameters;
  };

  std::shared_ptr<const Kernel> describe(CUfunction function);

  const Driver& driver_;
  Mutex<> mutex_;
  std::set<std::string, std::less<>> names_;
  std::unordered_map<CUfunction, std::shared_ptr<const Kernel>> known_;
};

}  // namespace corral
