#include "shim/stacks/collector.hpp"

#include <atomic>

#include "shim/stacks/python.hpp"

namespace corral::python {
namespace {

using Object = void*;

constinit thread_local std::uint64_t under_way = 0;

// These are used with the GIL.
constinit std::uint64_t collections = 0;
Object (*item_of)(Object, std::ptrdiff_t) = nullptr;
int (*compare)(Object, const char*) = nullptr;
Object (*build)(const char*, ...) = nullptr;

Object on_collection(Object /*self*/, Object arguments) {
  Object phase = item_of(arguments, 0);
  if (phase == nullptr) return nullptr;
  under_way = compare(phase, "start") == 0 ? ++collections : 0;
  return build("");
}

// This runs between any two lines of the program's, where an import is not safe. Every framework has imported gc.
int add_callback(void* /*argument*/) {
  struct Method {
    const char* name;
    Object (*function)(Object, Object);
    int flags;
    const char* text;
  };
  constexpr int takes_a_tuple = 1;
  static constinit Method method{"corral_on_collection", on_collection, takes_a_tuple, nullptr};

  item_of = api<Object(Object, std::ptrdiff_t)>("PyTuple_GetItem");
  compare = api<int(Object, const char*)>("PyUnicode_CompareWithASCIIString");
  build = api<Object(const char*, ...)>("Py_BuildValue");
  const auto modules = api<Object()>("PyImport_GetModuleDict");
  const auto entry_of = api<Object(Object, const char*)>("PyDict_GetItemString");
  const auto attribute_of = api<Object(Object, const char*)>("PyObject_GetAttrString");
  const auto make_function = api<Object(Method*, Object, Object)>("PyCFunction_NewEx");
  const auto append = api<int(Object, Object)>("PyList_Append");
  const auto clear_error = api<void()>("PyErr_Clear");
  if (!item_of || !compare || !build || !modules || !entry_of || !attribute_of || !make_function || !append ||
      !clear_error)
    return 0;
  Object module = entry_of(modules(), "gc");
  if (module == nullptr) return 0;
  Object callbacks = attribute_of(module, "callbacks");
  Object function = callbacks != nullptr ? make_function(&method, nullptr, nullptr) : nullptr;
  if (function == nullptr || append(callbacks, function) != 0) clear_error();
  return 0;
}

}  // namespace

void watch_collector() {
  static constinit std::atomic<bool> asked{false};
  if (!asked.load(std::memory_order_relaxed) && !asked.exchange(true) && present()) call_soon(add_callback, nullptr);
}

std::uint64_t collection() { return under_way; }

}  // namespace corral::python
