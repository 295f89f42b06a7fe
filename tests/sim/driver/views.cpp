// What refers to memory without owning any: registered host memory, and texture and surface objects.

#include <map>
#include <set>

#include "tests/sim/driver/calls.hpp"

namespace sim {
namespace {

struct Views {
  std::map<const char*, std::size_t> registered;
  std::set<unsigned long long> objects;
  unsigned long long latest_object = 0;
};

Views& views() {
  static Views& all = *new Views;
  return all;
}

CUresult create_object(unsigned long long* object, const CUDA_RESOURCE_DESC* resource) {
  return enter_context([&](const Context&) {
    if (!resource) return CUDA_ERROR_INVALID_VALUE;
    return answer(object, *views().objects.insert(++views().latest_object).first);
  });
}

CUresult destroy_object(unsigned long long object) {
  return enter_context(
      [&](const Context&) { return views().objects.erase(object) > 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE; });
}

}  // namespace

extern "C" {

CUresult cuMemHostRegister(void* buffer, std::size_t size, unsigned) {
  return enter_context([&](const Context&) {
    const auto* start = static_cast<const char*>(buffer);
    if (!start || size == 0) return CUDA_ERROR_INVALID_VALUE;
    const auto next = views().registered.lower_bound(start + size);
    if (next != views().registered.begin() && std::prev(next)->first + std::prev(next)->second > start)
      return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
    views().registered[start] = size;
    return CUDA_SUCCESS;
  });
}

CUresult cuMemHostUnregister(void* buffer) {
  return enter_context([&](const Context&) {
    return views().registered.erase(static_cast<const char*>(buffer)) > 0 ? CUDA_SUCCESS
                                                                          : CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED;
  });
}

CUresult cuTexObjectCreate(CUtexObject* object, const CUDA_RESOURCE_DESC* resource, const CUDA_TEXTURE_DESC*,
                           const CUDA_RESOURCE_VIEW_DESC*) {
  return create_object(object, resource);
}

CUresult cuSurfObjectCreate(CUsurfObject* object, const CUDA_RESOURCE_DESC* resource) {
  return create_object(object, resource);
}

CUresult cuTexObjectDestroy(CUtexObject object) { return destroy_object(object); }
CUresult cuSurfObjectDestroy(CUsurfObject object) { return destroy_object(object); }

}  // extern "C"
}  // namespace sim
