#include "shim/stacks/collector.hpp"

#include <atomic>

#include "shim/stacks/python.hpp"

namespace corral::python {
namespace {

constinit thread_local std::uint64_t under_way = 0;

// These are used with the GIL.
constinit std::uint64_t collections = 0;
Object (*item_of)(Object, std::ptrdiff_t) = nullptr;
int (*compare)(Object, const char*) = nullptr;
Object (*build)(const char*, ...) = nullptr;
Object (*call_method)(Object, const char*, const char*, ...) = nullptr;
long (*number_of)(Object) = nullptr;
void (*release)(Object) = nullptr;

/// The first number of the tuple that one of gc's functions gives; or -1, with an exception set.
long first_of(Object module, const char* function) {
  Object numbers = call_method(module, function, nullptr);
  Object first = numbers != nullptr ? item_of(numbers, 0) : nullptr;
  const long number = first != nullptr ? number_of(first) : -1;
  release(numbers);
  return number;
}

// Nothing waits for a collection that the program asks for. One that Python starts has a count at its threshold.
Object on_collection(Object module, Object arguments) {
  Object phase = item_of(arguments, 0);
  if (phase == nullptr) return nullptr;
  under_way = 0;
  if (compare(phase, "start") == 0) {
    const long count = first_of(module, "get_count");
    const long threshold = count >= 0 ? first_of(module, "get_threshold") : -1;
    if (threshold < 0) return nullptr;
    if (threshold > 0 && count >= threshold - threshold / 16) under_way = ++collections;
  }
  return build("");
}

// This runs between any two lines of the program's, where an import is not safe. Every framework has imported gc.
int add_callback(void* /*argument*/) {
  static constinit Method method{"corral_on_collection", on_collection, Method::takes_a_tuple};

  item_of = api<Object(Object, std::ptrdiff_t)>("PyTuple_GetItem");
  compare = api<int(Object, const char*)>("PyUnicode_CompareWithASCIIString");
  build = api<Object(const char*, ...)>("Py_BuildValue");
  call_method = api<Object(Object, const char*, const char*, ...)>("PyObject_CallMethod");
  number_of = api<long(Object)>("PyLong_AsLong");
  release = api<void(Object)>("Py_DecRef");
  const auto attribute_of = api<Object(Object, const char*)>("PyObject_GetAttrString");
  const auto append = api<int(Object, Object)>("PyList_Append");
  const auto clear_error = api<void()>("PyErr_Clear");
  if (!item_of || !compare || !build || !call_method || !number_of || !release || !attribute_of || !append ||
      !clear_error)
    return 0;
  Object module = imported("gc");
  if (module == nullptr) return 0;
  Object callbacks = attribute_of(module, "callbacks");
  Object function = callbacks != nullptr ? function_of(method, module) : nullptr;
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
