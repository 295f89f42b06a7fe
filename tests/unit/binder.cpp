// Telling a thread's choice of a context from the runtime's default, by the calls around it.
#include "tests/unit/recording.hpp"

namespace unit::binder {

struct Caller {
  /// As cudaSetDevice.
  void choose(int device) {
    CUcontext handle = rig->enter(device);
    binder.note_made(handle, device, true, "cuDevicePrimaryCtxRetain");
    binder.note_set(handle);
  }

  /// The runtime finds no context, sets GPU 0's, and goes on to these calls.
  void bind_and_call(std::initializer_list<const char*> calls) {
    binder.note_unbound();
    CUcontext handle = rig->enter(0);
    rig->contexts.add(handle, 0, true, {});
    binder.before("cuCtxSetCurrent");
    binder.note_set(handle);
    for (const char* call : calls) binder.before(call);
  }

  std::unique_ptr<Recording> rig = std::make_unique<Recording>();
  Thread thread{rig->contexts, rig->stacks};
  Binder& binder = thread.binder;
};

TEST_CASE("A context that is set with no question before it is chosen") {
  Caller caller;
  caller.choose(1);
  CHECK(caller.binder.current_use()->chosen);
  CHECK(caller.binder.bindings().empty());
}

TEST_CASE("A default binding is named by the first call that is not the runtime's preparation") {
  Caller caller;
  caller.bind_and_call({"cuCtxGetApiVersion", "cuModuleGetLoadingMode"});
  CHECK(caller.binder.bindings().at(0).culprit.is_unnamed);
  caller.binder.before("cuMemAlloc_v2");
  const report::Culprit culprit = caller.binder.bindings().at(0).culprit;
  CHECK((culprit.call == "cudaMalloc" && !culprit.is_unnamed));
  CHECK(!caller.binder.current_use()->chosen);
  CHECK(!corral_binding_in_progress);
}

TEST_CASE("Code that finds no context, sets one and goes straight to work has chosen it") {
  Caller caller;
  caller.bind_and_call({"cuMemAlloc_v2"});
  CHECK(caller.binder.current_use()->chosen);
  CHECK(caller.binder.bindings().empty());
}

TEST_CASE("A later choice ends a default binding, and a push does not") {
  Caller caller;
  caller.bind_and_call({"cuCtxGetApiVersion", "cuMemAlloc_v2"});
  CUcontext first = caller.rig->driver.current(), pushed = caller.rig->enter(1);
  caller.rig->contexts.add(pushed, 1, true, {});
  caller.binder.note_push(pushed, false);
  caller.rig->driver.set_current(first);
  caller.binder.note_pop();
  CHECK(!caller.binder.current_use()->chosen);
  CHECK(!caller.binder.bindings().at(0).chose_later);
  caller.choose(1);
  CHECK(caller.binder.bindings().at(0).chose_later);
}

}  // namespace unit::binder
