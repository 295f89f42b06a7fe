#include "tests/preload/stand_in.hpp"

#include <filesystem>

namespace preload {
namespace {

const char* const prelude = R"(import ctypes, gc, sys, threading
library = ctypes.CDLL(sys.argv[1])
library.tensor_new.restype = ctypes.c_void_p
class Tensor:
    def __init__(self, mib):
        self.size, self.delete = ctypes.c_long(mib << 20), library.tensor_delete
        self.block = ctypes.c_void_p(library.tensor_new(self.size))
        if not self.block: raise MemoryError
    def __del__(self):
        if self.block: self.delete(self.block, self.size)
def use_scratch(runtime=ctypes.CDLL("libcudart.so.13"), block=ctypes.c_void_p()):
    runtime.cudaMalloc(ctypes.byref(block), ctypes.c_size_t(1)), runtime.cudaFree(block)
class Linear:
    def forward(self, mib): return use_scratch(), Tensor(mib)
class Attention:
    def forward(self, mib): return Linear().forward(mib)
class Feed:
    def forward(self, mib): return Linear().forward(3 * mib)
class Model:
    def __init__(self, layers): self.layers, self.weights = layers, [Tensor(4) for layer in range(layers)]
    def forward(self, mib):
        saved = []
        for layer in range(self.layers):
            saved.append(Attention().forward(mib))
            saved.append(Feed().forward(mib))
        return saved
class Optimizer:
    def step(self, model):
        if not hasattr(self, "state"): self.state = [Tensor(8) for weight in model.weights]
def fit(model, mib, steps, optimizer=None):
    for step in range(steps):
        model.forward(mib)
        if optimizer: optimizer.step(model)
)";

}  // namespace

bool lacks_python() {
  return skipped(sanitized, "Python is not built with the sanitizer") ||
         skipped(!support::on_path("python3"), "no python3");
}

Run run_python(const std::string& script, const Environment& environment) {
  const Scratch scratch;
  std::filesystem::create_directory(scratch.path() + "/site-packages");
  scratch.write("site-packages/stand_in.py", prelude);
  Command command =
      preloaded({"python3", scratch.write("train.py", script), test_program("libc10_cuda.so")}, environment);
  command.environment["PYTHONPATH"] = scratch.path() + "/site-packages";
  return launch(command);
}

}  // namespace preload
