// Starting threads: corral's own, and the program's once they have passed the pthread_create door.
#pragma once

#include <pthread.h>

#include <atomic>
#include <functional>

namespace corral {

/// pthread_create as it would be without us.
int create_thread(pthread_t* thread, const pthread_attr_t* attributes, void* (*routine)(void*), void* argument);

/// Whether the calling thread is one that `start_own_thread` started.
inline constinit thread_local bool is_own_thread = false;

/// While the calling thread is in `start_own_thread`.
inline constinit thread_local bool starts_own_thread = false;

/// Starts a detached thread of corral's, which takes none of the program's signals. Returns an errno, or 0.
int start_own_thread(const char* name, std::function<void()> body);

}  // namespace corral
