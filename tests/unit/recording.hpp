// The library's records on the simulated driver, with no hook between them: a test tells them what a hook would.
#pragma once

#include "shim/contexts/thread.hpp"
#include "tests/support/catch.hpp"

namespace unit {

using namespace corral;

struct Recording final : Contexts::Listener {
  explicit Recording(settings::StackMode mode = settings::StackMode::off) : stacks(mode) {
    REQUIRE(cuInit(0) == CUDA_SUCCESS);
  }
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;
  ~Recording() {
    driver.set_current(nullptr);
    for (const int device : retained) driver.primary_release(device);
    corral_binding_in_progress = false;
  }

  /// Makes a GPU's primary context current in the driver.
  CUcontext enter(int device) {
    CUcontext handle = nullptr;
    REQUIRE(driver.primary_retain(&handle, retained.emplace_back(device)) == CUDA_SUCCESS);
    driver.set_current(handle);
    return handle;
  }

  /// A stack that is that library's.
  report::StackId stack_of(std::string_view library, bool is_cache = false) {
    return stacks.named(std::string(library) + (is_cache ? "'s pool" : ""), {*library_named(library), is_cache});
  }

  std::unique_ptr<Context::Attachment> attach_to(Context& /*context*/) override {
    struct Nothing final : Context::Attachment {
      void begin_life() override {}
    };
    return std::make_unique<Nothing>();
  }
  void context_began(Context& /*context*/) override {}
  void context_ended(Context& /*context*/) override {}
  void facts_changed(const report::DefaultBinding* /*binding*/) override {}

  const Driver driver;
  const settings::Settings settings;
  StackTable stacks;
  Ledger ledger{driver, settings, stacks};
  Contexts contexts{driver, ledger, *this};
  std::vector<int> retained;
};

}  // namespace unit
