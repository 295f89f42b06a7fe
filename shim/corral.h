/* Asking corral for things from inside a program.
 *
 * Nothing needs to be linked but, before glibc 2.34, -ldl. Every function returns 0 on success. Without the shim, or
 * before the program's first CUDA call, each does nothing and returns -1; but spans and sizes need no CUDA call.
 * libcorral.so exports the same names, for other languages. Python has the package `corral`.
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

static inline int corral_read_(const char* name, char** json) {
  int (*function)(char**);
  return corral_find_(name, &function) ? function(json) : -1;
}

/* Gives the report as it stands, without writing it. Release the text with free(). */
static inline int corral_read_report(char** json) { return corral_read_("corral_read_report", json); }

/* Gives a report with only `process`, `config`, and each device's `stats` and `ledger`. That takes the same short time
 * however large the program is. Release the text with free(). */
static inline int corral_read_totals(char** json) { return corral_read_("corral_read_totals", json); }

/* Gives a report with only `process`, `config` and the findings about calls: strays, bad frees, bad accesses and
 * waits. They are judged as if the program ended now. Release the text with free(). */
static inline int corral_read_findings(char** json) { return corral_read_("corral_read_findings", json); }

/* Reads a size such as "1.5G", as the settings do. */
static inline int corral_parse_size(const char* text, uint64_t* bytes) {
  int (*function)(const char*, uint64_t*);
  return corral_find_("corral_parse_size", &function) ? function(text, bytes) : -1;
}

/* Writes one as corral's messages do. Release the text with free(). */
static inline int corral_format_size(int64_t bytes, char** text) {
  int (*function)(int64_t, char**);
  return corral_find_("corral_format_size", &function) ? function(bytes, text) : -1;
}

/* As corral_find_, for a function that is called often: `cache` starts null, and the look-up is made once. */
static inline int corral_find_once_(const char* name, void** cache, void* function) {
  void* found = __atomic_load_n(cache, __ATOMIC_RELAXED);
  if (!found) __atomic_store_n(cache, found = corral_find_(name, &found) ? found : (void*)cache, __ATOMIC_RELAXED);
  memcpy(function, &found, sizeof found);
  return found != (void*)cache;
}

/* A pool has handed out `size` bytes of a GPU's memory at `block`, or with a null `block` has refused them. The ledger,
 * the sites and the leaks then show its blocks, under the name `pool`, in place of the allocations that they lie in.
 * It may be called under the pool's own lock. A process can have eight such names. */
static inline int corral_pool_allocated(const char* pool, int device, const void* block, uint64_t size) {
  static void* cache;
  int (*function)(const char*, int, const void*, uint64_t);
  return corral_find_once_("corral_pool_allocated", &cache, &function) ? function(pool, device, block, size) : -1;
}

/* The pool has taken the block back. Call this before another thread can be given it. A pool that releases its memory
 * whole must still call it for each block. */
static inline int corral_pool_freed(const char* pool, const void* block) {
  static void* cache;
  int (*function)(const char*, const void*);
  return corral_find_once_("corral_pool_freed", &cache, &function) ? function(pool, block) : -1;
}

/* A span follows the memory that any thread allocates between its beginning and its end. It leaves out contexts, code
 * and what NVIDIA's libraries allocate for themselves. Spans may overlap, and change no statistic. */
static inline int corral_span_begin(int* span) {
  int (*function)(int*);
  return corral_find_("corral_span_begin", &function) ? function(span) : -1;
}

static inline int corral_call_span_(const char* name, int span) {
  int (*function)(int);
  return corral_find_(name, &function) ? function(span) : -1;
}

/* Later allocations are not the span's. Frees of its own still count. */
static inline int corral_span_end(int span) { return corral_call_span_("corral_span_end", span); }

static inline int corral_span_figure_(const char* name, int span, uint64_t* bytes) {
  int (*function)(int, uint64_t*);
  return corral_find_(name, &function) ? function(span, bytes) : -1;
}

/* The most that the span's allocations held at once on one GPU. */
static inline int corral_span_peak(int span, uint64_t* bytes) {
  return corral_span_figure_("corral_span_peak", span, bytes);
}

/* What they hold now, on all GPUs and on the host: the sum of the sites that corral_span_read would give. */
static inline int corral_span_held(int span, uint64_t* bytes) {
  return corral_span_figure_("corral_span_held", span, bytes);
}

/* Gives a report with only `process`, `config`, each device's `sites` and their `stacks`: what the span's allocations
 * hold now, and held at its peak there. Release the text with free(). */
static inline int corral_span_read(int span, char** json) {
  int (*function)(int, char**);
  return corral_find_("corral_span_read", &function) ? function(span, json) : -1;
}

/* Every span must be forgotten in the end: until then, each allocation and free takes longer. */
static inline int corral_span_forget(int span) { return corral_call_span_("corral_span_forget", span); }

#endif
