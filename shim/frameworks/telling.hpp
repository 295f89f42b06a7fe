// How an adapter tells of a pool's blocks: by the two functions of corral.h that any pool can call; and where it knows
// what they are for, by these too. `pool` is its row's name.
#pragma once

#include "shim/frameworks/libraries.hpp"

#pragma GCC visibility push(default)
extern "C" int corral_pool_allocated(const char* pool, int device, const void* block, std::uint64_t size);
extern "C" int corral_pool_freed(const char* pool, const void* block);
#pragma GCC visibility pop

namespace corral {

/// As corral_pool_allocated. Returns the block's stack, or 0.
report::StackId tell_allocated(const char* pool, int device, const void* block, Bytes size, const Errand& errand);

/// The stack that a block would have, if the calling thread made one now.
report::StackId stack_inside(const char* pool);

/// With a `stack`, a block that was made elsewhere is left as it is.
void tell_news(const char* pool, const void* block, News news, report::StackId stack = 0);

/// None if there is no such block.
report::Role ask_role(const char* pool, const void* block);

/// On the thread that asks for a backward pass. They may nest, and overlap with other threads'.
void tell_backward(bool begins);

}  // namespace corral
