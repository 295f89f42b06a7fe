// The examples, on the simulator with two GPUs and as nvcc builds them for a real one.
#include <sstream>

#include "tests/gpu/observed.hpp"

namespace {

enum class Platform { simulator, gpu };

support::Command example(const std::string& name, Platform platform) {
  if (platform == Platform::gpu) return {{support::in_build("examples/" + name)}};
  return {{support::in_build("examples/" + name + "-sim")},
          {{"LD_LIBRARY_PATH", support::in_build("tests/sim")}, {"CUDA_SIM_DEVICES", "2"}}};
}

int trainer_line(const std::string& text) {
  std::istringstream source(support::read_text(support::in_source("examples/trainer.cpp")));
  int number = 1;
  for (std::string line; std::getline(source, line) && line.find(text) == std::string::npos;) ++number;
  return number;
}

void check_trainer(Platform platform) {
  const gpu::Observed observed = gpu::observe(example("trainer", platform));
  INFO(observed.outcome.err);
  CHECK(observed.outcome.out == "training finished\n");
  REQUIRE(observed.report.at("findings").size() == 1);
  const auto& finding = observed.report["findings"][0];
  CHECK(finding.at("kind") == "unset-device");
  CHECK(finding.at("severity") == "error");
  CHECK(finding.at("device") == 0);
  CHECK(finding.at("thread_name") == "prefetch");
  CHECK(finding.at("tid") != observed.outcome.pid);
  CHECK(finding.at("call") == "cudaEventCreate");
  CHECK(finding.at("stack").at(0).at("function") == "Timer::init()");
  CHECK(finding["stack"][0].at("line") == trainer_line("cudaEventCreate("));
  CHECK(support::Text{observed.outcome.err} == support::Containing{"started by DataLayer::start(), trainer.cpp:" +
                                                                   std::to_string(trainer_line("void start("))});

  const gpu::Observed mended = gpu::observe(example("trainer-mended", platform));
  CHECK(mended.outcome.err.empty());
  CHECK(mended.report.at("findings").empty());
  CHECK(mended.calls("cudaEventCreate") == 1);
}

void check_doors(Platform platform) {
  for (const auto& [name, rounds] :
       {std::pair{"allocation-loop", 2000}, {"allocation-loop-shared", 2000}, {"driver-api", 100}}) {
    const gpu::Observed observed = gpu::observe(example(name, platform));
    INFO(name << ": " << observed.outcome.err);
    CHECK(observed.outcome.status == 0);
    CHECK(observed.outcome.out == support::run(example(name, platform)).out);
    CHECK(observed.calls("cudaMalloc") == rounds);
    CHECK(observed.report.at("devices").at(0).at("health").at("hits") > rounds - 16);
  }
}

}  // namespace

TEST_CASE("The trainer's prefetch thread is found on GPU 0, and the mended trainer is clean", "[sim]") {
  check_trainer(Platform::simulator);
}

TEST_CASE("On a GPU, the trainer's prefetch thread is found, and the mended trainer is clean") {
  if (gpu::present()) check_trainer(Platform::gpu);
}

TEST_CASE("Static, shared and -lcuda examples give the same results from the pool", "[sim]") {
  check_doors(Platform::simulator);
}

TEST_CASE("On a GPU, static, shared and -lcuda examples give the same results from the pool") {
  if (gpu::present()) check_doors(Platform::gpu);
}
