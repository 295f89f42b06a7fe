/* Asking corral for things from inside a program.
 *
 * Nothing needs to be linked but, before glibc 2.34, -ldl. Every function returns 0 on success. Without the shim, or
 * before the program's first CUDA call, each does nothing and returns -1. libcorral.so exports the same names, so
 * from Python: ctypes.CDLL(None).corral_write_report().
 */
#ifndef CORRAL_H
#define CORRAL_H

#include <dlfcn.h>
#include <stdint.h>
#include <string.h>

/* Sets the function pointer at `function` to the shim's `name`, and returns whether there is one. */
static inline int corral_find_(const char* name, void* function) {
  void* found = dlsym(NULL /* RTLD_DEFAULT */, name); /* NOLINT(modernize-use-nullptr) */
  if (!found) dlerror();
  memcpy(function, &found, sizeof found);
  return found != NULL; /* NOLINT(modernize-use-nullptr) */
}

static inline int corral_call_(const char* name) {
  int (*function)(void);
  return corral_find_(name, &function) ? function() : -1;
}

/* Writes the report now. */
static inline int corral_write_report(void) { return corral_call_("corral_write_report"); }

/* Prints the chunk map. */
static inline int corral_dump(void) { return corral_call_("corral_dump"); }

/* Sets every peak in the statistics to its current value. */
static inline int corral_reset_peaks(void) { return corral_call_("corral_reset_peaks"); }

/* Gives every idle chunk back to the driver. */
static inline int corral_release_idle(void) { return corral_call_("corral_release_idle"); }

/* Marks the start of a phase in the report and the trace. */
static inline int corral_mark(const char* phase) {
  int (*function)(const char*);
  return corral_find_("corral_mark", &function) ? function(phase) : -1;
}

/* Reads one of a device's statistics, named as in torch.cuda.memory_stats(): "requested_bytes.all.peak". */
static inline int corral_stat(int device, const char* name, uint64_t* value) {
  int (*function)(int, const char*, uint64_t*);
  return corral_find_("corral_stat", &function) ? function(device, name, value) : -1;
}

#endif
