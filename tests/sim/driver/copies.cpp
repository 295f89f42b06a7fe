// Copies and memsets: checked against the allocation's bounds when submitted, done in stream order.

#include <cstring>

#include "tests/sim/driver/calls.hpp"

namespace sim {
namespace {

bool in_bounds(const Rows& rows, std::size_t width, std::size_t height) {
  if (height > 1 && rows.pitch < width) return false;
  if (rows.origin != 0 && !driver().memory.reserved_around(rows.origin) &&
      driver().memory.containing(rows.origin) != driver().memory.containing(rows.address))
    return false;
  if (driver().memory.is_pageable(rows.address)) return rows.may_be_pageable && rows.address != 0;
  const Allocation* allocation = driver().memory.containing(rows.address);
  std::size_t extent = 0;
  if (__builtin_mul_overflow(rows.pitch, height - 1, &extent) || __builtin_add_overflow(extent, width, &extent)) {
    return false;
  }
  if (allocation && allocation->kind() == MemoryKind::mapped) return driver().memory.is_mapped(rows.address, extent);
  return allocation && extent <= allocation->base + allocation->size - rows.address;
}

bool host_can_see(const Rows& rows) {
  const Allocation* allocation = driver().memory.containing(rows.address);
  return !allocation || allocation->is_pinned() || allocation->is_managed();
}

void* row_at(const Rows& rows, std::size_t row) { return host_view(rows.address + row * rows.pitch); }

void copy_rows(const Rows& to, const Rows& from, std::size_t width, std::size_t height) {
  for (std::size_t row = 0; row < height; ++row) std::memmove(row_at(to, row), row_at(from, row), width);
}

CUresult transfer(const Stream& stream, Task task, bool wait) {
  if (const CUresult error = enqueue(stream, std::move(task))) return error;
  if (!wait || capture_of(stream)) return CUDA_SUCCESS;
  driver().engine.wait(driver().engine.ahead_of(stream));
  return health(stream.context);
}

}  // namespace

CUresult copy(Rows to, Rows from, std::size_t width, std::size_t height, CUstream handle, Timing timing) {
  return enter_stream(handle, [&](const Stream& stream) {
    if (width == 0 || height == 0) return CUDA_SUCCESS;
    if (!in_bounds(to, width, height) || !in_bounds(from, width, height)) return CUDA_ERROR_INVALID_VALUE;
    const Memory& memory = driver().memory;
    const bool wait =
        timing == Timing::synchronous ? host_can_see(to) || host_can_see(from) : memory.is_pageable(to.address);

    // The caller may reuse a pageable source as soon as the call returns.
    std::shared_ptr<char[]> staging;
    if (!wait && memory.is_pageable(from.address) && !capture_of(stream)) {
      staging.reset(new char[width * height]);
      const Rows staged{address_of(staging.get()), true, width};
      copy_rows(staged, from, width, height);
      from = staged;
    }
    const auto effect = [to, from, width, height, staging] {
      copy_rows(to, from, width, height);
      return CUDA_SUCCESS;
    };
    return transfer(stream, {effect}, wait);
  });
}

CUresult fill(Rows to, unsigned value, std::size_t element, std::size_t count, std::size_t height, CUstream handle,
              Timing timing) {
  return enter_stream(handle, [&](const Stream& stream) {
    const std::size_t width = count * element;
    if (width == 0 || height == 0) return CUDA_SUCCESS;
    if (!in_bounds(to, width, height)) return capture_of(stream) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
    const auto effect = [=] {
      for (std::size_t row = 0; row < height; ++row) {
        char* start = static_cast<char*>(row_at(to, row));
        std::memset(start, static_cast<unsigned char>(value), width);
        for (std::size_t at = 0; element > 1 && at < width; at += element) std::memcpy(start + at, &value, element);
      }
      return CUDA_SUCCESS;
    };
    return transfer(stream, {effect}, timing == Timing::synchronous && host_can_see(to));
  });
}

CUresult check_bounds(Rows rows, std::size_t width, std::size_t height) {
  return enter_context(
      [&](const Context&) { return in_bounds(rows, width, height) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE; });
}

}  // namespace sim
