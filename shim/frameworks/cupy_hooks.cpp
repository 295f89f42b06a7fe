// How CuPy's pools come to tell of their blocks.
//
// They are compiled code that calls no function by name. But for each block a pool makes a PooledMemory, fills it in,
// and then makes a MemoryPointer. So corral takes over how Python allocates and ends objects of those two types. That
// covers every pool and every thread, and a program sees no change. Everything here runs with the GIL.
#include "shim/frameworks/cupy.hpp"
#include "shim/frameworks/lookups.hpp"
#include "shim/frameworks/telling.hpp"
#include "shim/stacks/python.hpp"

namespace corral::cupy {
namespace {

using python::api;
using python::Object;

/// CPython's PyTypeObject, which is the same in every release that corral knows.
struct Type {
  std::array<void*, 4> before_size;
  std::size_t size, item_size;
  void (*end)(Object);
  std::array<void*, 26> before_members;
  Object members;
  std::array<void*, 4> before_allocate;
  Object (*allocate)(Type*, std::ptrdiff_t);
  std::array<void*, 10> before_finalize;
  void* finalize;
};

const char* const name = adapter.name.data();

/// Where in a PooledMemory those are.
constinit std::size_t address_at = 0, size_at = 0, device_at = 0;
constinit Type memory_type{}, pointer_type{};  // As they were.
constinit thread_local Object unfinished = nullptr;

template <class Value>
Value read(Object memory, std::size_t offset) {
  return *reinterpret_cast<const Value*>(static_cast<const char*>(memory) + offset);
}

Object allocate_memory(Type* type, std::ptrdiff_t items) { return unfinished = memory_type.allocate(type, items); }

Object allocate_pointer(Type* type, std::ptrdiff_t items) {
  Object memory = std::exchange(unfinished, nullptr);
  if (const auto* block = memory != nullptr ? read<const void*>(memory, address_at) : nullptr)
    tell_allocated(name, read<int>(memory, device_at), block, read<Bytes>(memory, size_at), {});
  return pointer_type.allocate(type, items);
}

void tell_freed(Object memory) {
  if (const auto* block = read<const void*>(memory, address_at)) corral_pool_freed(name, block);
}

void end_memory(Object memory) {
  if (unfinished == memory) unfinished = nullptr;
  tell_freed(memory);
  memory_type.end(memory);
}

/// A program may give a block back before its object ends.
void watch_free(Type& type) {
  static constinit Type* watched = nullptr;
  static constinit python::Method method{"free",
                                         [](Object original, Object memory) {
                                           if (read<Type*>(memory, sizeof(std::size_t)) == watched) tell_freed(memory);
                                           return api<Object(Object, Object)>("PyObject_CallOneArg")(original, memory);
                                         },
                                         python::Method::takes_one};
  watched = &type;
  Object original = api<Object(Object, const char*)>("PyDict_GetItemString")(type.members, method.name);
  Object function = original != nullptr ? python::function_of(method, original) : nullptr;
  Object bound = function != nullptr ? api<Object(Object)>("PyInstanceMethod_New")(function) : nullptr;
  if (bound != nullptr) api<int(Object, const char*, Object)>("PyDict_SetItemString")(type.members, method.name, bound);
  api<void(Type*)>("PyType_Modified")(&type);
}

/// Sets that attribute of a new object, and sees where the value went. 0 if nowhere.
template <class Value>
std::size_t offset_of(Type& type, const char* attribute) {
  constexpr int mark = 0x5AFEC0DE;
  Object memory = api<Object(Type*)>("PyObject_CallNoArgs")(&type);
  const auto call = api<Object(Object, const char*, const char*, ...)>("PyObject_CallMethod");
  const auto release = api<void(Object)>("Py_DecRef");
  if (memory == nullptr) return 0;
  release(call(memory, "__setattr__", "si", attribute, mark));
  std::size_t found = 0;
  for (std::size_t offset = 0; offset + sizeof(Value) <= type.size; offset += sizeof(Value))
    found = read<Value>(memory, offset) == mark ? offset : found;
  release(memory);
  return found;
}

Type* type_in(Object module, const char* type_name) {
  Object found = api<Object(Object, const char*)>("PyObject_GetAttrString")(module, type_name);
  if (found != nullptr && read<Object>(found, sizeof(std::size_t)) == api<char>("PyType_Type"))
    return static_cast<Type*>(found);
  api<void()>("PyErr_Clear")();
  return nullptr;
}

bool take_over(Object module) {
  Type *base = type_in(module, "BaseMemory"), *memory = type_in(module, "PooledMemory"),
       *pointer = type_in(module, "MemoryPointer");
  if (base == nullptr || memory == nullptr || pointer == nullptr) return false;
  // A class that is written in Python, or has a finalizer, looks at its own slots as an object ends.
  const bool is_known = api<int(Type*, Type*)>("PyType_IsSubtype")(memory, base) != 0 && memory->finalize == nullptr &&
                        (address_at = offset_of<Address>(*base, "ptr")) != 0 &&
                        (size_at = offset_of<Bytes>(*base, "size")) != 0 &&
                        (device_at = offset_of<int>(*base, "device_id")) != 0;
  if (is_known) {
    memory_type.allocate = std::exchange(memory->allocate, allocate_memory);
    memory_type.end = std::exchange(memory->end, end_memory);
    pointer_type.allocate = std::exchange(pointer->allocate, allocate_pointer);
    watch_free(*memory);
  }
  api<void()>("PyErr_Clear")();
  return true;
}

}  // namespace

// Python is about to start a compiled module. `import cupy` starts dozens after the one with the pools.
void* meet_module(void* /*handle*/, const char* /*name*/) {
  static constinit bool is_done = false;
  if (!python::holds_lock() || is_done) return nullptr;
  if (Object module = python::imported("cupy.cuda.memory")) is_done = take_over(module);
  return nullptr;
}

}  // namespace corral::cupy
