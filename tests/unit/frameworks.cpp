// The libraries that memory is charged to, and their adapters.
#include "shim/frameworks/pytorch.hpp"
#include "tests/support/catch.hpp"

namespace unit::frameworks {

using namespace corral;

TEST_CASE("Advice on PyTorch's allocator changes one option, and keeps the user's others") {
  const auto with = [](const char* value) {
    return pytorch::Options{"NAME", value}.with("expandable_segments", "True");
  };
  CHECK(with("") == "NAME=expandable_segments:True");
  CHECK(with("expandable_segments:False, max_split_size_mb:128") ==
        "NAME=max_split_size_mb:128,expandable_segments:True");
  CHECK(with("roundup_power2_divisions:[256:1,>:8]") ==
        "NAME='roundup_power2_divisions:[256:1,>:8],expandable_segments:True'");
  CHECK(pytorch::Options{"NAME", "a:1, expandable_segments : True"}.has("expandable_segments", "True"));
  CHECK(!pytorch::Options{"NAME", "expandable_segments:False"}.has("expandable_segments", "True"));
}

TEST_CASE("A library is known by its own files, and not by a name that a path happens to hold") {
  const auto owner = [](const char* module) {
    return row_of(identify({std::array{report::Frame{.module = module}}, Purpose::other, {}}).library).name;
  };
  CHECK(owner("/env/torch/lib/libtorch_cuda_linalg.so") == "PyTorch");
  CHECK(owner("/env/x.libs/libcublasLt-0a1b2c3d.so.12.4") == "cuBLAS");
  CHECK(owner("/env/cupy/_core/core.cpython-312-x86_64-linux-gnu.so") == "CuPy");
  CHECK(owner("/envs/cupy/lib/site-packages/cupy/cuda/memory.cpython-312-x86_64-linux-gnu.so") == "CuPy");
  CHECK(owner("/env/jax_plugins/xla_cuda13/xla_cuda_plugin.so") == "JAX");
  for (const char* own :
       {"/home/libtorch-demo/app", "/home/libtorch-demo/libmodel.so", "/opt/libtorch_demo.so", "/home/cupy/solver",
        "/home/cupy/libsolver.so", "/home/libcudart-test/app", "/opt/libcublas_bench.so", "/opt/libpthreadpool.so",
        "/envs/cupy/lib/python3.12/site-packages/own/_ext.cpython-312-x86_64-linux-gnu.so"}) {
    INFO(own);
    CHECK(owner(own) == "program");
  }
}

}  // namespace unit::frameworks
