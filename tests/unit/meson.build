unit = executable('unit',
  'homecoming.cpp', 'host.cpp', 'pool_model.cpp', 'pool_policy.cpp', 'pool_waste.cpp', 'reports.cpp', 'settings.cpp', 'strays.cpp',
  'advice.cpp', 'combiner.cpp', 'pool_sharing.cpp',
  'demand.cpp', 'sites.cpp', 'verdicts.cpp', 'wait_times.cpp',
  dependencies: [support, settings, cuda_headers], override_options: quick_to_build)
test('unit', unit, protocol: 'tap', suite: 'unit', timeout: 600)

recording_unit = executable('recording-unit', recording_sources,
  'binder.cpp', 'chronicle.cpp', 'frameworks.cpp', 'levels.cpp', 'meter.cpp', 'roles.cpp', 'stack_table.cpp',
  'unsampled.cpp', 'waiter.cpp',
  cpp_args: '-D__CUDA_API_VERSION_INTERNAL', link_args: '-Wl,--wrap=dl_iterate_phdr',
  dependencies: [support, settings, spdlog, backtrace, sim_driver, dl], override_options: quick_to_build)
test('recording-unit', recording_unit, protocol: 'tap', suite: 'unit', timeout: 600, depends: sim_nvml_library,
  env: {'LD_LIBRARY_PATH': sim_dir, 'TSAN_OPTIONS': tsan_options})
