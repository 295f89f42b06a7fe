#include "shim/hooks/metered.hpp"

namespace corral::hooks {
namespace {

using report::EntryKind;

/// After a launch has taken memory: for its threads' stacks, or else for its code. The question would wait for any
/// free that is under way.
EntryKind kind_of_growth(const Driver& driver, Context& context) {
  const RelaxedCapture relaxed(driver);
  Bytes size = 0;
  if (context.device.meter.is_changing() || driver.current_limit(&size, CU_LIMIT_STACK_SIZE) != CUDA_SUCCESS)
    return EntryKind::code;
  return context.stack_size.exchange(size) != size ? EntryKind::local_memory : EntryKind::code;
}

}  // namespace

CUresult metered(CallBase& call, std::optional<EntryKind> kind, bool rationed,
                 const std::function<CUresult()>& driver_call) {
  Process& process = call.process;
  const bool may_measure = call.thread.hook_depth == 1 && !process.contexts.exiting;
  if (Context* context = may_measure ? process.contexts.find(process.driver.current()) : nullptr) {
    Meter& meter = context->device.meter;
    if (kind == EntryKind::graph) meter.expect_graphs();
    Meter::Watch watch(meter, rationed);
    driver_call();
    if (kind == EntryKind::graph) meter.note_growth(Kind::graph_memory, 0);
    if (watch.moved()) {
      watch.charge({context->id, kind ? *kind : kind_of_growth(process.driver, *context),
                    call.thread.tag(Purpose::other).stack});
    }
  } else {
    driver_call();
  }
  return call.finish();
}

CUresult set_limit(Call<CUlimit, size_t>& call, CUlimit limit, size_t value) {
  const bool of_stack = limit == CU_LIMIT_STACK_SIZE;
  metered(call, of_stack ? EntryKind::local_memory : EntryKind::context, true, [&] { return call.real(limit, value); });
  Context* context = call.thread.binder.latest_context();
  if (call.outcome == CUDA_SUCCESS && of_stack && context != nullptr) context->stack_size = round_up(value, 16);
  return call.outcome;
}

CUresult graph_exec_destroy(Call<CUgraphExec>& call, CUgraphExec graph) {
  call.process.ledger.first_sight.forget(subject_of(call, graph));
  return metered(call, EntryKind::graph, true, [&] { return destroy(call, {}, Kind::executable_graph, graph); });
}

}  // namespace corral::hooks
