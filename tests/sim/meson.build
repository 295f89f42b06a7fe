sim_dir = meson.current_build_dir()
sim_exports = files('exports.map')
sim_link_args = ['-Wl,-Bsymbolic', '-Wl,-z,nodelete',
                 '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map']
sim_needs = [cuda_headers, threads, dl]

sim_driver_library = shared_library('cuda',
  'driver/allocations.cpp', 'driver/capture.cpp', 'driver/contexts.cpp', 'driver/copies.cpp', 'driver/devices.cpp',
  'driver/engine.cpp', 'driver/entry_points.cpp', 'driver/green_contexts.cpp', 'driver/ipc.cpp', 'driver/launches.cpp',
  'driver/mappings.cpp', 'driver/memory.cpp', 'driver/pointers.cpp', 'driver/reservations.cpp',
  'driver/shaped_copies.cpp', 'driver/state.cpp', 'driver/streams.cpp', 'driver/views.cpp',
  'driver/managed.cpp', 'driver/multicast.cpp', 'driver/stream_pools.cpp',
  soversion: '1', include_directories: root, dependencies: sim_needs,
  link_args: sim_link_args, link_depends: sim_exports, override_options: ['unity=on'])

# Stacks must look as they do over NVIDIA's runtime: a frame for each cudaXxx call, and no source lines.
# It is always optimised, since its lambdas would otherwise be frames with names like a program's.
sim_runtime_archive = static_library('cudart_static',
  'runtime/binding.cpp', 'runtime/copies.cpp', 'runtime/devices.cpp', 'runtime/driver_table.cpp', 'runtime/memory.cpp',
  'runtime/streams.cpp',
  cpp_args: ['-O2', '-g0', '-fno-optimize-sibling-calls'], pic: true,
  include_directories: root, dependencies: sim_needs)
sim_runtime_library = shared_library('cudart',
  link_whole: sim_runtime_archive, soversion: '13', dependencies: sim_needs,
  link_args: sim_link_args, link_depends: sim_exports)

sim_nvml_library = shared_library('nvidia-ml', 'nvml.cpp',
  soversion: '1', include_directories: root, dependencies: sim_needs,
  link_args: sim_link_args, link_depends: sim_exports)

sim_driver = declare_dependency(link_with: sim_driver_library, dependencies: cuda_headers)
sim_runtime_shared = declare_dependency(link_with: sim_runtime_library, dependencies: cuda_headers)
sim_runtime_static = declare_dependency(link_with: sim_runtime_archive, dependencies: sim_needs)
