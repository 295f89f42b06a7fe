unit = executable('unit',
  'host.cpp', 'pool_model.cpp', 'pool_policy.cpp', 'pool_waste.cpp', 'reports.cpp', 'settings.cpp', 'strays.cpp',
  'advice.cpp', 'combiner.cpp', 'pool_repeats.cpp', 'pool_sharing.cpp',
  'release_threshold.cpp', 'verdicts.cpp', 'wait_times.cpp',
  dependencies: [support, settings, cuda_headers], override_options: quick_to_build)
test('unit', unit, protocol: 'tap', suite: 'unit', timeout: 600)
