// Text, suppressions and the size of the report.
#include "base/typed_text.hpp"
#include "report/json.hpp"
#include "report/runtime_frames.hpp"
#include "report/suppressions.hpp"
#include "report/text.hpp"
#include "tests/support/catch.hpp"

namespace unit::reports {

using namespace corral;
using namespace corral::report;
using namespace std::string_view_literals;
using support::Containing;
using support::Text;

TEST_CASE("Sizes read as people say them") {
  CHECK(format_bytes(1023) == "1023 B");
  CHECK(format_bytes(1536) == "1.5 KiB");
  CHECK(format_bytes(523 * MiB) == "523 MiB");
  CHECK(format_bytes(GiB - 1) == "1 GiB");
  CHECK(format_bytes(~Bytes{}) == "16 EiB");
}

TEST_CASE("Text from outside cannot control a terminal") {
  CHECK(printable("a\x1b[2J\xff\xc2\x9b") == "a\\x1b[2J\\xff\\xc2\\x9b");
  CHECK(printable("größe 日本") == "größe 日本");
}

TEST_CASE("Long text is not cut inside a character") {
  CHECK(first_bytes("xé€", 9) == "xé€");
  CHECK(first_bytes("xé€", 5) == "xé");
  CHECK(first_bytes("xé€", 3) == "xé");
  CHECK(first_bytes("xé€", 2) == "x");
  CHECK(first_bytes("\x80\x80\x80\x80\x80\x80", 5).size() == 2);
}

TEST_CASE("The program's own line is chosen over an installed library's, wherever the program lies") {
  for (const char* library :
       {"/usr/include/c++/12/thread", "/usr/local/cuda-13.0/targets/x86_64-linux/include/cub.cuh",
        "/usr/lib/python3/dist-packages/a.py", "/opt/env/site-packages/torch/a.py", "/usr/src/debug/glibc/start.c",
        "/opt/rh/gcc-toolset-13/root/usr/include/c++/13/bits/invoke.h",
        "/opt/conda/targets/x86_64-linux/include/cuda_runtime.h", "/sw/cuda/12.4/include/thrust/device_malloc.h",
        "<frozen runpy>"}) {
    for (const char* own : {"/home/user/solver/include/grid.hpp", "/usr/src/app/train.py", "/usr/src/app/lib/a.py",
                            "/usr/local/src/a.cu"}) {
      const std::vector<Frame> frames{{"inner", library}, {"outer", own}};
      CHECK(best_frame(frames, {})->file == own);
    }
  }
}

TEST_CASE("A wheel's own C++ is not the program's, but an extension that was built here is") {
  const std::string module = GENERATE("/env/lib/python3.12/site-packages/package/core.so",
                                      "/usr/local/lib/python3.12/dist-packages/package/core.so");
  const std::vector<Frame> python{{.function = "serve", .file = "/env/lib/python3.12/site-packages/server.py"}};
  CHECK(best_frame({{.file = "cupy/cuda/memory.cpp", .module = module}}, python)->function == "serve");
  CHECK(is_own_source({.file = "/home/me/kernels.cu", .module = module}));
}

TEST_CASE("Patterns match as the sanitizers' do") {
  CHECK(matches("Timer", "my::Timer::init()"));
  CHECK(matches("^my::*init()$", "my::Timer::init()"));
  CHECK(!matches("^Timer", "my::Timer"));
  CHECK(!matches("Timer$", "Timer::init"));
  CHECK(!matches("^ab*ba$", "aba"));
}

TEST_CASE("A suppression file reads the same however an editor saved it") {
  const Finding finding{.kind = kind::unset_device, .stack = {{.function = "Timer::init()"}}};
  for (const std::string_view text :
       {"unset-device:Timer::init"sv, "\xEF\xBB\xBF# why\r\n\r\n  Unset-Device : Timer::init  # ours\r\n"sv,
        "# why\r*:Timer\r"sv, "\xFF\xFE*\0:\0T\0i\0m\0e\0r\0"sv}) {
    std::vector<std::string> problems;
    CHECK(Suppressions::parse(text, problems).cover(finding));
    CHECK(problems.empty());
  }
  std::vector<std::string> problems;
  CHECK(!Suppressions::parse("idle-context:Timer\n\nTimer\nunset:Timer\n", problems).cover(finding));
  REQUIRE(problems.size() == 2);
  CHECK(problems[0].starts_with("line 3:"));
  CHECK(problems[1].starts_with("line 4:"));
}

TEST_CASE("The runtime's frames are hidden, and a function of the program's that is named like them is not") {
  std::vector<Frame> frames{{""},
                            {"libcudart_static_0123"},
                            {"cudaMalloc"},
                            {"cudaError cudaMalloc<float>(float**, unsigned long)", "/x/cuda_runtime.h"},
                            {"cudaSetUp", "main.c"},
                            {"main", "main.c"}};
  CHECK(drop_runtime_frames(frames, 0) == "cudaMalloc");
  CHECK(frames.size() == 2);

  std::vector<Frame> stripped(5);
  CHECK(drop_runtime_frames(stripped, 3).empty());
  CHECK(stripped.size() == 2);
}

TEST_CASE("A stripped program's places are told apart by their callers") {
  const auto place_in = [](const std::string& module, std::size_t depth) {
    Stack stack;
    while (stack.frames.size() < depth) stack.frames.push_back({.module = module, .offset = stack.frames.size() + 10});
    stack.frames.push_back({.module = "/lib/libother.so", .offset = 1});
    return place_of(stack);
  };
  CHECK(place_in("/bin/job", 2) == "job+0xa < +0xb");
  CHECK(place_in("/bin/job", 9) == "job+0xa < +0xb < +0xc < +0xd < +0xe < +0xf");
  CHECK(place_in("/home/a.sorensen/job", 2) == "job+0xa < +0xb");
  CHECK(place_in("/lib/libjob.so.1", 2) == "libjob.so.1+0xa");
}

TEST_CASE("Driver calls are given the runtime's names") {
  CHECK(runtime_name("cuMemAllocPitch") == "cudaMallocPitch");
  CHECK(runtime_name("cuMemcpyHtoDAsync_v2") == "cudaMemcpyAsync");
  CHECK(runtime_name("cuCtxSynchronize") == "cudaDeviceSynchronize");
  CHECK(runtime_name("cuStreamCreate") == "cudaStreamCreate");
}

TEST_CASE("A report with too much detail is thinned, and says what it left out") {
  Report report;
  report.stacks.assign(8, {1, {8, {.function = std::string(100'000, 'f')}}});
  report.threads.push_back({.name = "caf\xe9"});
  const std::string text = to_json(report);
  CHECK(text.size() < largest_report);
  CHECK(Text{text.substr(text.size() - 200)} == Containing{"\"stacks\":4"});
  CHECK(text.find("caf\xEF\xBF\xBD") != std::string::npos);
}

}  // namespace unit::reports
