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

shim = shared_library('corral',
  pool_sources,
  'api.cpp', 'driver.cpp', 'log.cpp', 'nvml.cpp', 'process.cpp', 'startup.cpp',
  'door/loader.cpp', 'door/proc_address.cpp', 'door/slots.cpp', 'door/thread_start.cpp', 'door/watch.cpp',
  'hooks/binding.cpp', 'hooks/call.cpp', 'hooks/captures.cpp', 'hooks/copies.cpp', 'hooks/lifetimes.cpp', 'hooks/memory.cpp',
  'hooks/queries.cpp', 'hooks/record.cpp', 'hooks/recorded.cpp', 'hooks/sharing.cpp',
  'memory/block_handle.cpp', 'memory/captures.cpp', 'memory/context.cpp', 'memory/context_pool.cpp',
  'memory/context_pool_chunks.cpp', 'memory/contexts.cpp', 'memory/device.cpp', 'memory/holdings.cpp',
  'memory/imports.cpp', 'memory/trimmer.cpp', 'memory/waiter.cpp',
  'reporting/assemble.cpp', 'reporting/chunk_maps.cpp', 'reporting/keeper.cpp', 'reporting/out_of_memory.cpp',
  'reporting/reporter.cpp', 'reporting/review.cpp', 'reporting/survey.cpp', 'reporting/trace.cpp',
  'stacks/capture.cpp', 'stacks/modules.cpp', 'stacks/python.cpp', 'stacks/stack_table.cpp', 'stacks/symbols.cpp',
  'threads/binder.cpp', 'threads/repair.cpp', 'threads/thread.cpp', 'threads/thread_list.cpp',
  cpp_args: library_args + ['-ftls-model=initial-exec', '-fno-plt'],
  dependencies: [host, spdlog, cuda_headers, backtrace, threads, dl],
  link_args: shim_link_args,
  link_depends: 'exports.map',
  install: true,
  gnu_symbol_visibility: 'inlineshidden',
  # One unit, so that a call is inlined all the way from the door to the pool.
  override_options: ['unity=on'])
