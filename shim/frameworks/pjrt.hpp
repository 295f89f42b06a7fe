// The part of PJRT, the interface of XLA's plugins, that corral uses. Within a major version, its table and its structs
// only grow at their ends.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>

namespace corral::pjrt {

/// A handle, a number, or an error.
using Word = std::uintptr_t;

/// Any function's struct. Each field takes a word, and a plugin accepts a struct that is longer than it knows.
struct Arguments {
  template <class Value>
  Value get(std::size_t index) const {
    Value value;
    std::memcpy(static_cast<void*>(&value), &words[index], sizeof(Value));  // NOLINT(bugprone-sizeof-expression)
    return value;
  }

  std::size_t size = sizeof(Arguments);
  void* extensions = nullptr;
  std::array<Word, 30> words{};
};

/// Places in the table.
enum Function : std::uint8_t {
  error_destroy = 0,
  error_message = 1,
  event_destroy = 5,
  event_is_ready = 6,
  event_error = 7,
  buffer_from_host = 22,
  device_hardware_id = 31,
  memory_kind = 36,
  executable_destroy = 40,
  executable_outputs = 44,
  loaded_destroy = 50,
  loaded_executable = 51,
  execute = 55,
  buffer_destroy = 58,
  buffer_size = 64,
  buffer_device = 65,
  buffer_memory = 66,
  buffer_delete = 67,
  buffer_is_deleted = 68,
  buffer_to_device = 69,
  buffer_ready_event = 72,
  buffer_to_memory = 92,
  executable_memory = 96,
  buffer_of_transfer = 104,
  buffer_uninitialized = 112,
};

struct Api {
  /// The table was last rearranged in 0.57.
  bool is_known() const { return major_version == 0 && minor_version >= 57 && has(executable_memory); }
  bool has(Function function) const { return offsetof(Api, functions) + function * sizeof functions[0] < size; }

  std::size_t size;
  std::array<void*, 3> extensions;
  int major_version, minor_version;
  std::array<Word (*)(Arguments*), buffer_uninitialized + 1> functions;
};

}  // namespace corral::pjrt
