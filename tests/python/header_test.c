/* The functions of corral.h that the package reaches by name, as a C program calls them. */
#include <assert.h>
#include <stdlib.h>

#include "shim/corral.h"

int cudaMalloc(void** block, size_t size);

int main(void) {
  int span = 0;
  uint64_t peak = 0, held = 0;
  void* block = NULL;
  char* json = NULL;
  assert(corral_pool_freed("pool", NULL) == -1);
  if (corral_span_begin(&span) != 0) return corral_read_report(&json) == -1 ? 3 : 1;
  cudaMalloc(&block, 1000);
  assert(corral_span_end(span) == 0);
  cudaMalloc(&block, 2000);
  assert(corral_span_peak(span, &peak) == 0 && peak == 1000);
  assert(corral_span_held(span, &held) == 0 && held == 1000 && corral_span_held(span, NULL) == -1);
  assert(corral_span_read(span, &json) == 0 && strstr(json, "\"bytes\": 1000") != NULL);
  free(json);
  assert(corral_read_totals(&json) == 0 && strstr(json, "\"unexplained_bytes\"") != NULL);
  free(json);
  assert(corral_read_findings(&json) == 0 && strstr(json, "\"findings\": []") != NULL);
  free(json);
  assert(corral_read_report(&json) == 0 && strstr(json, "\"peak\": 3000") != NULL);
  free(json);

  assert(corral_parse_size("1.5 KiB", &peak) == 0 && peak == 1536 && corral_parse_size("1.5", &peak) == -1);
  assert(corral_format_size(-1536, &json) == 0 && strcmp(json, "-1.5 KiB") == 0);
  free(json);
  assert(corral_pool_allocated("pool", 0, block, 100) == 0 && corral_pool_allocated("pool", 99, block, 100) == -1);
  assert(corral_pool_freed("pool", block) == 0 && corral_pool_freed("pool", block) == -1);

  assert(corral_span_begin(NULL) == -1 && corral_span_peak(span, NULL) == -1 && corral_span_read(span, NULL) == -1);
  assert(corral_read_report(NULL) == -1 && corral_read_findings(NULL) == -1 && corral_read_totals(NULL) == -1);
  assert(corral_span_forget(span) == 0);
  assert(corral_span_forget(span) == -1 && corral_span_end(span) == -1 && corral_span_read(span, &json) == -1);
  return 0;
}
