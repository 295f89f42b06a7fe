backtrace = cpp.find_library('backtrace', static: true, has_headers: 'backtrace.h')

# Sealed: it exports only its hooks and corral_*, and brings its own C++ library. libgcc_s stays shared, since a thread
# that is cancelled inside a hook must be unwound by the same code as everywhere else.
shim_link_args = [
  '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map',
  '-Wl,--wrap=dl_iterate_phdr',
  '-Wl,--gc-sections',
  '-Wl,-z,nodelete',
]
if not sanitized
  shim_link_args += '-static-libstdc++'
endif

# What records and waits, without what serves or hooks. It has unit tests.
recording_sources = files(
  'system/deep_stack.cpp', 'system/loader.cpp', 'system/log.cpp', 'system/own_thread.cpp',
  'driver/driver.cpp', 'driver/nvml.cpp',
  'stacks/capture.cpp', 'stacks/collector.cpp', 'stacks/modules.cpp', 'stacks/python.cpp', 'stacks/symbols.cpp',
  'frameworks/libraries.cpp', 'frameworks/pytorch.cpp',
  'sites/site_finder.cpp', 'sites/stack_table.cpp',
  'ledger/chronicle.cpp', 'ledger/holdings.cpp',
  'ledger/ledger.cpp', 'ledger/levels.cpp', 'ledger/meter.cpp', 'ledger/meter_peaks.cpp', 'ledger/roles.cpp', 'ledger/spans.cpp', 'ledger/trace.cpp',
  'ledger/unsampled.cpp',
  'contexts/binder.cpp', 'contexts/context.cpp', 'contexts/contexts.cpp',
  'contexts/thread.cpp', 'contexts/thread_list.cpp', 'contexts/waiter.cpp', 'contexts/waits.cpp')

shim = shared_library('corral',
  pool_sources, recording_sources,
  'frameworks/cupy_hooks.cpp', 'frameworks/jax_hooks.cpp', 'frameworks/pytorch_hooks.cpp',
  'backing/backing.cpp', 'backing/managed_backing.cpp', 'backing/movable_pages.cpp', 'backing/pinned_backing.cpp',
  'heaps/address_map.cpp', 'heaps/heap.cpp', 'heaps/movable_heap.cpp', 'heaps/pooled_heap.cpp',
  'guard/block_index.cpp', 'guard/guard.cpp', 'guard/guarded_backing.cpp', 'guard/guarded_heap.cpp', 'guard/kernels.cpp',
  'guard/launch_log.cpp', 'guard/pages.cpp', 'guard/pattern.cpp', 'guard/quarantine.cpp', 'guard/rounds.cpp',
  'allocator/allocator.cpp', 'allocator/block_handle.cpp', 'allocator/rescues.cpp', 'allocator/spill.cpp',
  'allocator/stream_pools.cpp',
  'strays/repair.cpp', 'strays/review.cpp', 'strays/start.cpp',
  'findings/bad_frees.cpp', 'findings/findings.cpp', 'findings/report_file.cpp',
  'reporting/antecedents.cpp', 'reporting/assemble.cpp', 'reporting/blocks.cpp', 'reporting/leak_survey.cpp',
  'reporting/chunk_maps.cpp', 'reporting/evidence.cpp', 'reporting/failures.cpp',
  'reporting/report_thread.cpp', 'reporting/reporter.cpp', 'reporting/site_survey.cpp', 'reporting/survey.cpp',
  'process/api.cpp', 'process/pools.cpp', 'process/process.cpp',
  'hooks/binding.cpp', 'hooks/captures.cpp', 'hooks/copies.cpp', 'hooks/launches.cpp', 'hooks/lifetimes.cpp',
  'hooks/memory.cpp', 'hooks/metered.cpp', 'hooks/physical.cpp', 'hooks/queries.cpp', 'hooks/recorded.cpp',
  'hooks/managed.cpp', 'hooks/sharing.cpp', 'hooks/stream_ordered.cpp',
  'door/admission.cpp', 'door/dlclose.cpp', 'door/dlsym.cpp', 'door/endings.cpp', 'door/interposer.cpp',
  'door/proc_address.cpp', 'door/slots.cpp', 'door/thread_start.cpp', 'door/watch.cpp',
  # With the first of these, cuda.h keeps each name as it is, and cudaTypedefs.h has the older variants too. The last
  # keeps neighbouring counters from being read as one, which stalls where they were written apart.
  cpp_args: library_args + ['-D__CUDA_API_VERSION_INTERNAL', '-ftls-model=initial-exec', '-fno-plt',
                            '-fno-tree-slp-vectorize'],
  dependencies: [settings, spdlog, cuda_headers, backtrace, threads, dl],
  link_args: shim_link_args,
  link_depends: 'exports.map',
  install: true,
  install_dir: library_dir,
  gnu_symbol_visibility: 'inlineshidden',
  # One unit, so that a call is inlined all the way from the door to the pool.
  override_options: ['unity=on'])
