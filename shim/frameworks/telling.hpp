// How an adapter tells of a pool's blocks: by the two functions of corral.h that any pool can call.
#pragma once

#include <cstdint>

#pragma GCC visibility push(default)
extern "C" int corral_pool_allocated(const char* pool, int device, const void* block, std::uint64_t size);
extern "C" int corral_pool_freed(const char* pool, const void* block);
#pragma GCC visibility pop
